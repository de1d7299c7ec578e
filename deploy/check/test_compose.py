"""What Compose resolves, as local processes, under a real Jaeger and a real Prometheus."""

import json
import math
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pytest
from checkout import awkward_checkout
from host import ROOT, Container, Host, eventually, fetch, fetch_json, run
from jaeger import Jaeger


def resolve(checkout: Path = ROOT, **variables: str) -> Any:
    """Compose's services, whatever the developer's own environment and `.env` hold."""
    words = [f"--file={checkout}/docker-compose.yml", f"--env-file={os.devnull}", "config"]
    env = {"PATH": os.environ["PATH"], **variables}
    # It prints a dollar sign as it is written, doubled.
    resolved = run("docker-compose", *words, "--format=json", env=env).replace("$$", "$")
    return json.loads(resolved)["services"]


def containers(host: Host, services: Any) -> dict[str, Container]:
    found = {}
    for name, service in services.items():
        mounts = {
            volume["target"]: host.folder / "volumes" / volume["source"]
            for volume in service.get("volumes", [])
        }
        for folder in mounts.values():
            folder.mkdir(parents=True, exist_ok=True)
        entrypoint = ["ritmo"] if service["image"].startswith("ritmo") else []
        command = (service.get("entrypoint") or entrypoint) + (service.get("command") or [])
        if service.get("user") == "0" and os.geteuid() == 0:
            kept = "".join(f",+{name.lower()}" for name in service.get("cap_add", []))
            command = ["setpriv", f"--bounding-set=-all{kept}", "--inh-caps=-all", *command]
        for replica in range(service.get("deploy", {}).get("replicas", 1)):
            own = f"{name}-{replica + 1}" if replica else name
            found[own] = Container(
                own, host.address(own), command, service.get("environment", {}), mounts
            )
    return found


@dataclass
class Fleet:
    host: Host
    containers: dict[str, Container]
    jaeger: Jaeger
    servers: list[str]

    def key(self, name: str) -> str:
        return (self.containers["setup"].mounts["/keys"] / name).read_text().strip()

    def ritmo(self, *words: str) -> str:
        return self.host.execute(self.containers["coordinator-1"], "ritmo", *words)

    def arrivals(self, text: str) -> list[int]:
        log = fetch_json(f"http://{self.host.address('sandbox')}:7423/_log")
        return [arrival["status"] for arrival in log if text in arrival["body"]]


@pytest.fixture(scope="module")
def fleet(module_host: Host) -> Iterator[Fleet]:
    host = module_host
    found = containers(host, resolve(awkward_checkout(host.folder / "checkout")))
    jaeger = Jaeger(host)
    host.execute(found["setup"])
    for name in found.keys() - {"setup", "jaeger", "traffic"}:
        host.start_container(found[name])
    servers = [
        f"{container.address}:7422"
        for container in found.values()
        if container.command[1:] in (["coordinator"], ["worker"], ["proxy"])
    ]
    eventually("readiness", lambda: all(fetch(f"http://{s}/readyz")[0] == 200 for s in servers))
    yield Fleet(host, found, jaeger, servers)
    jaeger.bridge.stop(None)


def test_ports_are_published_on_loopback_only() -> None:
    ports = [port for service in resolve().values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_a_real_token_reaches_only_workers_drops_the_sandbox_and_ends_the_demo(host: Host) -> None:
    services = resolve(ROOT, PROVIDER_TOKEN="real-token", PROVIDER_INSTANCE="real-instance")
    assert [name for name in services if "real-token" in json.dumps(services[name])] == ["worker"]
    for name in ("worker", "proxy"):
        file = Path(services[name]["environment"]["RITMO_CONFIG"]).name
        config = (ROOT / "deploy/compose" / file).read_text() + json.dumps(services[name])
        assert "base_url" not in config.lower()
        assert "accounts.demo" not in config
    found = containers(host, services)
    host.execute(found["setup"])
    assert "no demo traffic" in host.execute(found["traffic"])


def test_containers_that_are_not_root_mount_only_what_anyone_may_read(fleet: Fleet) -> None:
    others = [container for name, container in fleet.containers.items() if name != "setup"]
    folders = {
        c.mounts[path] for c in others for path in ("/etc/ritmo", "/keys") if path in c.mounts
    }
    files = [file for folder in folders for file in folder.iterdir()]
    assert {"providers.toml", "traffic.sh", "admin"} <= {file.name for file in files}
    assert [file for file in files if not file.stat().st_mode & stat.S_IROTH] == []


def test_listeners_are_guarded_by_keys_that_are_random_and_kept(fleet: Fleet) -> None:
    for name in ("coordinator-1", "worker", "proxy"):
        assert fleet.host.is_guarded(fleet.containers[name]), name
    names = ("admin", "app", "metrics", "worker")
    keys = [fleet.key(name) for name in names]
    assert len(set(keys)) == len(names)
    fleet.host.execute(fleet.containers["setup"])
    assert [fleet.key(name) for name in names] == keys


def test_the_http_api_takes_a_message_only_with_a_key(fleet: Fleet) -> None:
    url = f"http://{fleet.host.address('proxy')}:7424/v1/accounts/shop/messages?wait=8"
    body = json.dumps({"to": "5511900000003", "text": "posted"}).encode()
    assert fetch(url, {"Authorization": "Bearer wrong"}, body)[0] == 401
    assert fetch(url, {"Authorization": f"Bearer {fleet.key('app')}"}, body)[0] == 200
    assert fleet.arrivals("posted") == [200]


def test_only_workers_hold_the_sealing_key_and_send_for_an_added_account(fleet: Fleet) -> None:
    holders = {name for name, c in fleet.containers.items() if "/sealing" in c.mounts}
    assert holders == {"setup", "worker", "worker-2", "worker-3"}
    add = "T=its-token ritmo accounts add clinic --provider zapster --instance i --token-env T"
    fleet.host.execute(fleet.containers["coordinator-1"], "sh", "-c", add)
    fleet.ritmo("send", "--account", "clinic", "--to", "5511900000003", "--text", "added", "--wait")
    assert fleet.arrivals("added") == [200]


def test_a_message_that_meets_a_429_is_one_trace_that_explains_its_delay(fleet: Fleet) -> None:
    assert len(fleet.servers) == 6, "two coordinators, three workers and the proxy"
    to, text = "5511987654321", "canary #429"
    fleet.ritmo("send", "--account", "shop", "--to", to, "--text", text, "--wait")
    assert fleet.arrivals(text) == [429, 200]

    def whole() -> Any:
        (trace,) = [t for t in fleet.jaeger.traces("ritmo-cli") if "shop" in json.dumps(t)] or [{}]
        spans = sorted(trace.get("spans", []), key=lambda span: span["startTime"])
        steps = [
            (trace["processes"][s["processID"]]["serviceName"], s["operationName"]) for s in spans
        ]
        assert steps[:2] == [
            ("ritmo-cli", "ritmo send"),
            ("ritmo-coordinator", "ritmo.v1.Outbox/Enqueue"),
        ]
        for step, times in {
            ("ritmo-coordinator", "redis enqueue"): 1,
            ("ritmo-coordinator", "queued"): 2,
            ("ritmo-coordinator", "redis claim"): 2,
            ("ritmo-coordinator", "paused by 429"): 1,
            ("ritmo-worker", "POST zapster"): 2,
        }.items():
            assert steps.count(step) >= times, f"{step} in {steps}"
        assert ("ritmo-coordinator", "wait for permit: the provider asked for a pause") in steps
        ids = {span["spanID"] for span in spans}
        assert all(span["references"][0]["spanID"] in ids for span in spans[1:])
        return spans

    spans = eventually("the whole trace", whole, seconds=60)
    statuses = [
        int(tag["value"])
        for span in spans
        for tag in span["tags"]
        if span["operationName"] == "POST zapster" and tag["key"] == "http.response.status_code"
    ]
    assert statuses == [429, 200]
    (pause,) = [span for span in spans if span["operationName"] == "paused by 429"]
    assert pause["duration"] > 500_000, "the pause is drawn about as long as the provider asked"
    for secret in (to, "canary", "sandbox-shop", fleet.key("admin")):
        assert secret not in json.dumps(spans)


def test_every_dashboard_query_returns_data_from_the_demo_traffic(fleet: Fleet) -> None:
    host, address = fleet.host, f"{fleet.host.address('prometheus')}:9090"
    scrape = {
        "job_name": "ritmo",
        "authorization": {"credentials": fleet.key("metrics")},
        "static_configs": [{"targets": fleet.servers}],
    }
    config = {"global": {"scrape_interval": "2s"}, "scrape_configs": [scrape]}
    (host.folder / "prometheus.yml").write_text(json.dumps(config))
    host.start("prometheus", "prometheus", f"--web.listen-address={address}")
    host.start_container(fleet.containers["traffic"])

    def values(query: str) -> list[float]:
        for variable, value in {
            "$__rate_interval": "2m",
            "$namespace": ".*",
            "$account": ".*",
        }.items():
            query = query.replace(variable, value)
        found = fetch_json(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
        numbers = [float(series["value"][1]) for series in found["data"]["result"]]
        return [number for number in numbers if not math.isnan(number)]

    eventually("six targets", lambda: values("up") == [1] * 6)
    panels = json.loads((ROOT / "deploy/grafana/ritmo.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert queries
    for query in queries:
        eventually(query, partial(values, query))
    assert 200 in fleet.arrivals("Receipt"), "the demo also sends through the proxy"
