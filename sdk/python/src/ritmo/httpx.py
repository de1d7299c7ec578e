"""Transports that pace an httpx client.

A request waits for a permit, and goes again after a 429. Nothing else is repeated.
If it raises a `RitmoError`, nothing was sent.
"""

from collections.abc import Callable, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from typing import Any

import httpx

from ._client import AsyncRitmo, Ritmo
from ._pacing import Answer, Pacing, Permit, pacing_of, unless_failed

_Answer = Answer[httpx.Response | Exception]


def _is_write(event: str, info: dict[str, Any], permit: Permit) -> bool:
    """Reads one of httpcore's trace events."""
    if event.endswith("connect_tcp.started"):
        permit.connecting()
    return event.endswith("send_request_headers.started") and info["request"].method != b"CONNECT"


@contextmanager
def _traced(request: httpx.Request, trace: object) -> Iterator[None]:
    own, request.extensions = request.extensions, {**request.extensions, "trace": trace}
    try:
        yield
    finally:
        request.extensions = own


def _answer(response: httpx.Response, raw: bytes | Exception | None = None) -> _Answer:
    """`raw` is a body that the coordinator reads. It is put back for the client to read as its own."""
    answer: _Answer = Answer(response, response.status_code, response.headers.multi_items())
    if isinstance(raw, Exception):
        answer.value = raw
    elif raw is not None:
        response.stream = httpx.ByteStream(raw)
        with suppress(httpx.DecodingError):
            answer.body = httpx.Response(200, headers=response.headers, content=raw).content
    return answer


class PacedTransport(httpx.BaseTransport):
    """`httpx.Client(transport=PacedTransport(ritmo, Pacing("zapster", token)))`

    Settings such as `verify` and `limits` belong to the `inner` transport.
    """

    def __init__(
        self,
        ritmo: Ritmo,
        pacing: Pacing | Callable[[httpx.Request], Pacing],
        inner: httpx.BaseTransport | None = None,
    ) -> None:
        self._ritmo, self._pacing, self._inner = ritmo, pacing, inner or httpx.HTTPTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        # A stream can be read only once, and after a 429 it is needed again.
        request.read()
        own_trace = request.extensions.get("trace")

        def attempt(permit: Permit) -> _Answer:
            def trace(event: str, info: dict[str, Any]) -> None:
                if own_trace:
                    own_trace(event, info)
                if _is_write(event, info, permit):
                    self._ritmo._writing(permit)

            with _traced(request, trace):
                response = self._inner.handle_request(request)
            if not (
                permit.needs_body(response.status_code)
                and isinstance(response.stream, httpx.SyncByteStream)
            ):
                return _answer(response)
            try:
                with closing(response.stream) as stream:
                    return _answer(response, b"".join(stream))
            except httpx.TransportError as error:
                return _answer(response, error)

        return unless_failed(self._ritmo.pace(pacing_of(request, self._pacing), attempt))

    def close(self) -> None:
        self._inner.close()


class AsyncPacedTransport(httpx.AsyncBaseTransport):
    """`PacedTransport` for `httpx.AsyncClient`."""

    def __init__(
        self,
        ritmo: AsyncRitmo,
        pacing: Pacing | Callable[[httpx.Request], Pacing],
        inner: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._ritmo, self._pacing, self._inner = ritmo, pacing, inner or httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        own_trace = request.extensions.get("trace")

        async def attempt(permit: Permit) -> _Answer:
            async def trace(event: str, info: dict[str, Any]) -> None:
                if own_trace:
                    await own_trace(event, info)
                if _is_write(event, info, permit):
                    await self._ritmo._calls.writing(permit)

            with _traced(request, trace):
                response = await self._inner.handle_async_request(request)
            if not (
                permit.needs_body(response.status_code)
                and isinstance(response.stream, httpx.AsyncByteStream)
            ):
                return _answer(response)
            try:
                async with aclosing(response.stream) as stream:
                    return _answer(response, b"".join([chunk async for chunk in stream]))
            except httpx.TransportError as error:
                return _answer(response, error)

        return unless_failed(await self._ritmo.pace(pacing_of(request, self._pacing), attempt))

    async def aclose(self) -> None:
        await self._inner.aclose()
