"""A real Jaeger behind an OTLP port.

The Jaeger that conda-forge has is older than OTLP intake, so a bridge hands it Thrift.
"""

import struct
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from host import Host, eventually, fetch, fetch_json
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

# A value in Thrift's binary protocol: its type id and its bytes.
Value = tuple[int, bytes]
KINDS = ["internal", "internal", "server", "client", "producer", "consumer"]


def i32(number: int) -> Value:
    return 8, struct.pack(">i", number)


def i64(number: int) -> Value:
    return 10, struct.pack(">q", number)


def id64(half: bytes) -> Value:
    return 10, half or bytes(8)


def text(words: str) -> Value:
    return 11, struct.pack(">i", len(words.encode())) + words.encode()


def record(fields: dict[int, Value]) -> Value:
    parts = (struct.pack(">bh", kind, number) + data for number, (kind, data) in fields.items())
    return 12, b"".join(parts) + b"\0"


def records(items: list[Value]) -> Value:
    return 15, struct.pack(">bi", 12, len(items)) + b"".join(data for _, data in items)


def tag(key: str, value: object) -> Value:
    match value:
        case bool():
            return record({1: text(key), 2: i32(2), 5: (2, bytes([value]))})
        case int():
            return record({1: text(key), 2: i32(3), 6: i64(value)})
        case float():
            return record({1: text(key), 2: i32(1), 4: (4, struct.pack(">d", value))})
    return record({1: text(key), 2: i32(0), 3: text(str(value))})


def tags(attributes: Iterable[KeyValue]) -> list[Value]:
    return [tag(a.key, value) for a in attributes for _, value in a.value.ListFields()]


def thrift(span: Span) -> Value:
    own = [*tags(span.attributes), tag("span.kind", KINDS[span.kind])]
    if span.status.code == Status.STATUS_CODE_ERROR:
        own += [tag("error", True), tag("otel.status_description", span.status.message)]
    logs = [
        record(
            {
                1: i64(event.time_unix_nano // 1000),
                2: records([tag("event", event.name), *tags(event.attributes)]),
            }
        )
        for event in span.events
    ]
    return record(
        {
            1: id64(span.trace_id[8:]),
            2: id64(span.trace_id[:8]),
            3: id64(span.span_id),
            4: id64(span.parent_span_id),
            5: text(span.name),
            7: i32(1),
            8: i64(span.start_time_unix_nano // 1000),
            9: i64((span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
            10: records(own),
            11: records(logs),
        }
    )


class Jaeger:
    """Answers where Compose's `jaeger` would: OTLP on 4317, the UI and its API on 16686."""

    def __init__(self, host: Host) -> None:
        self._ip = ip = host.address("jaeger")
        self.url = f"http://{ip}:16686"
        host.start(
            "jaeger",
            *f"""env JAEGER_DISABLED=true jaeger-all-in-one --admin.http.host-port={ip}:14269
            --query.http-server.host-port={ip}:16686 --query.grpc-server.host-port={ip}:16685
            --collector.http-server.host-port={ip}:14268 --http-server.host-port={ip}:5778
            --collector.grpc-server.host-port={ip}:14250 --reporter.grpc.host-port={ip}:14250
            --processor.jaeger-compact.server-host-port={ip}:6831
            --processor.jaeger-binary.server-host-port={ip}:6832
            --processor.zipkin-compact.server-host-port={ip}:5775""".split(),
        )
        eventually("Jaeger", lambda: fetch_json(f"{self.url}/api/services"))
        export: Any = grpc.unary_unary_rpc_method_handler(self._export)
        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        handlers = [grpc.method_handlers_generic_handler(service, {"Export": export})]
        self.bridge = grpc.server(ThreadPoolExecutor(4), handlers)
        self.bridge.add_insecure_port(f"{ip}:4317")
        self.bridge.start()

    def _export(self, request: bytes, _context: object) -> bytes:
        for sender in otlp.ExportTraceServiceRequest.FromString(request).resource_spans:
            attributes = {a.key: a for a in sender.resource.attributes}
            name = attributes.pop("service.name").value.string_value
            process = record({1: text(name), 2: records(tags(attributes.values()))})
            spans = [thrift(span) for scope in sender.scope_spans for span in scope.spans]
            _, batch = record({1: process, 2: records(spans)})
            thrift_type = {"Content-Type": "application/x-thrift"}
            assert fetch(f"http://{self._ip}:14268/api/traces", thrift_type, batch)[0] == 202
        return b""

    def traces(self, service: str) -> list[Any]:
        return list(fetch_json(f"{self.url}/api/traces?service={service}&limit=1000")["data"])
