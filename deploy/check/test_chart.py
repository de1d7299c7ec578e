"""The chart on a real API server, and its admitted pods as local processes."""

import json
import secrets
from pathlib import Path
from typing import Any

import pytest
import yaml
from host import ROOT, Container, Host, eventually, fetch, fetch_json, run
from kubernetes import Cluster, Namespace

CHART = ROOT / "helm/ritmo"
PRODUCTION = ["--values", str(CHART / "ci/production-values.yaml")]
ACCOUNT = {"provider": "zapster", "instance": "i", "tokenSecret": {"name": "t", "key": "zapster"}}
ONE_ACCOUNT = ["--set-json", f"accounts.shop={json.dumps(ACCOUNT)}"]


def label(pod: Any) -> str:
    return str(pod["metadata"]["labels"]["app.kubernetes.io/component"])


def admitted(namespace: Namespace) -> dict[str, Any]:
    """Waits for a pod of every workload's present template, and gives them by component."""
    pods = {}
    for workload in namespace.get("deployments,statefulsets"):
        wanted = workload["spec"]["template"]["metadata"]

        def current(wanted: Any = wanted) -> list[Any]:
            return [
                pod
                for pod in namespace.get("pods")
                if wanted["labels"].items() <= pod["metadata"]["labels"].items()
                and wanted.get("annotations") == pod["metadata"].get("annotations")
            ]

        pods[label(workload)] = eventually(f"a pod of the {label(workload)}", current)[0]
    return pods


def checksums(pods: dict[str, Any]) -> dict[str, str]:
    return {name: pod["metadata"].get("annotations") for name, pod in pods.items()}


def generated(namespace: Namespace) -> list[Any]:
    return [s["data"] for s in namespace.get("secrets", "-lapp.kubernetes.io/name=ritmo")]


@pytest.mark.parametrize(
    ("values", "components", "secret_count"),
    [
        pytest.param([], {"coordinator", "proxy", "redis"}, 2, id="default"),
        pytest.param(PRODUCTION, {"coordinator", "proxy", "worker"}, 0, id="production"),
    ],
)
def test_it_installs_upgrades_and_rolls_back_in_a_restricted_namespace(
    cluster: Cluster, values: list[str], components: set[str], secret_count: int
) -> None:
    namespace = Namespace(cluster)
    rendered = namespace.helm("template", "ritmo", CHART, *values)
    namespace.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f-", stdin=rendered)

    namespace.helm("install", "ritmo", CHART, *values)
    installed, keys = checksums(admitted(namespace)), generated(namespace)
    assert set(installed) == components
    assert len(keys) == secret_count

    namespace.helm("upgrade", "ritmo", CHART, *values)
    assert checksums(admitted(namespace)) == installed, "an idle upgrade restarts nothing"

    namespace.helm("upgrade", "ritmo", CHART, *values, "--set=config.telemetry.log=debug")
    upgraded = checksums(admitted(namespace))
    assert all(upgraded[name] != installed[name] for name in components - {"redis"})
    assert generated(namespace) == keys

    namespace.helm("rollback", "ritmo", "1")
    assert checksums(admitted(namespace)) == installed
    assert generated(namespace) == keys


def test_the_namespace_does_refuse_a_pod_that_is_not_restricted(cluster: Cluster) -> None:
    namespace = Namespace(cluster)
    namespace.helm("install", "ritmo", CHART, "--set=podSecurityContext.runAsUser=0")
    eventually("a refusal", lambda: "violates PodSecurity" in namespace.kubectl("get", "events"))
    assert namespace.get("pods") == []


def test_a_key_is_rotated_without_touching_the_others(cluster: Cluster) -> None:
    namespace = Namespace(cluster)
    namespace.helm("install", "ritmo", CHART)
    before = namespace.secret("ritmo-keys")
    namespace.helm("upgrade", "ritmo", CHART, "--set=auth.keys.next={permits},auth.keys.app=null")
    after = namespace.secret("ritmo-keys")
    assert after.pop("next") not in before.values()
    assert after == {name: key for name, key in before.items() if name != "app"}


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("worker.replicaz=3", "replicaz"),
        ("accounts.shop.provider=zapster", "tokenSecret"),
        ("redis.url=redis://:password@redis:6379", "url"),
        ("config.auth.keys.mine.key=in-the-clear", "auth"),
        ("tls.mutual=true", "existingSecret"),
        ("proxy.apiKey=absent", "not in auth.keys"),
    ],
)
def test_wrong_values_are_refused_by_name(setting: str, named: str) -> None:
    with pytest.raises(AssertionError, match=f"(?s)failed:.*{named}"):
        run("helm", "template", CHART, "--set", setting)


def run_release(
    host: Host, namespace: Namespace, values: list[str]
) -> tuple[dict[str, Container], str]:
    """Installs the chart, runs one pod of each kind until its probes pass, then `helm test`'s."""
    sandbox = f"{host.address('sandbox')}:7423"
    host.start("sandbox", "ritmo", "sandbox", "--listen", sandbox)
    for provider in ("zapster", "wappfy"):
        values = [*values, f"--set=config.providers.{provider}.base_url=http://{sandbox}"]
    namespace.helm("install", "ritmo", CHART, *values)

    pods = admitted(namespace)
    containers = {name: namespace.container(host, pod) for name, pod in pods.items()}
    for container in containers.values():
        host.start_container(container)
    for name, pod in pods.items():
        await_probes(host, containers[name], pod["spec"]["containers"][0])
        assert name == "redis" or host.is_guarded(containers[name])

    test = yaml.safe_load(namespace.helm("get", "hooks", "ritmo"))
    assert "shop" in host.execute(namespace.container(host, test))
    return containers, f"http://{sandbox}"


def await_probes(host: Host, container: Container, spec: Any) -> None:
    ports = {port["name"]: port["containerPort"] for port in spec["ports"]}

    def passes(probe: Any) -> bool:
        if get := probe.get("httpGet"):
            return fetch(f"http://{container.address}:{ports[get['port']]}{get['path']}")[0] == 200
        if "exec" in probe:
            program, *words = probe["exec"]["command"]
            return bool(host.execute(container, program, "-h", container.address, *words))
        return probe["tcpSocket"]["port"] in ports

    probes = spec["livenessProbe"], spec["readinessProbe"]
    eventually(f"the probes of {container.name}", lambda: all(map(passes, probes)))


def send(host: Host, container: Container, account: str) -> None:
    words = f"ritmo send --account {account} --to 5511900000001 --text for-{account} --wait"
    host.execute(container, *words.split())


def delivered(sandbox: str) -> list[tuple[str, str]]:
    return [(a["token"], a["text"]) for a in fetch_json(f"{sandbox}/_log") if a["delivered"]]


def secret_files(container: Container) -> set[str]:
    folder = container.mounts["/etc/ritmo/secrets"]
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_its_default_pods_deliver_a_message(cluster: Cluster, host: Host) -> None:
    namespace = Namespace(cluster)
    namespace.create_secret("t", {"zapster": "shop-token\n"})
    containers, sandbox = run_release(host, namespace, ONE_ACCOUNT)
    send(host, containers["coordinator"], "shop")

    url = f"http://{containers['proxy'].address}:7421/zapster/v1/wa/messages"
    body = json.dumps({"recipient": "5511900000002", "text": "proxied"}).encode()
    headers = {"Authorization": "Bearer own-token", "X-Instance-ID": "i"}
    assert fetch(url, headers, body)[0] in (401, 403, 407)
    assert (
        fetch(url, headers | {"Ritmo-Key": namespace.secret("ritmo-keys")["app"]}, body)[0] == 200
    )

    assert delivered(sandbox) == [("shop-token", "for-shop"), ("own-token", "proxied")]
    assert secret_files(containers["worker"]) == {"keys/metrics", "keys/worker", "tokens/shop"}
    assert secret_files(containers["proxy"]) == {"keys/app", "keys/metrics", "keys/proxy"}
    assert "tokens/shop" not in secret_files(containers["coordinator"])
    for name in ("worker", "proxy", "coordinator"):
        assert host.stop(containers[name].name) == 0, f"the {name} drains on SIGTERM"


def certificate(folder: Path, addresses: list[str]) -> dict[str, str]:
    """A CA, and one certificate that serves these addresses and is good for a client too."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    run(*f"{new} -subj /CN=ca -keyout {folder}/ca.key -out {folder}/ca.crt".split())
    run(
        *f"""{new} -subj /CN=ritmo -keyout {folder}/tls.key -out {folder}/tls.crt
        -CA {folder}/ca.crt -CAkey {folder}/ca.key -addext basicConstraints=CA:FALSE
        -addext subjectAltName={",".join(f"IP:{address}" for address in addresses)}""".split()
    )
    return {name: (folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")}


def test_its_production_pods_deliver_over_mutual_tls(cluster: Cluster, host: Host) -> None:
    namespace, password = Namespace(cluster), secrets.token_hex()
    redis = host.address("redis.data")
    served = [
        host.address(f"ritmo-{name}.{namespace.name}.svc") for name in ("coordinator", "proxy")
    ]
    namespace.create_secret("certificate", certificate(host.folder, [redis, *served]))
    namespace.create_secret("redis", {"password": password})
    namespace.create_secret("provider-tokens", {"zapster": "z-token", "wappfy": "w-token"})
    names = ("admin", "app", "metrics", "proxy", "worker")
    namespace.create_secret("api-keys", {name: secrets.token_hex() for name in names})
    host.start(
        "redis",
        *f"""redis-server --bind {redis} --port 0 --tls-port 6379 --tls-auth-clients no
        --tls-cert-file tls.crt --tls-key-file tls.key --appendonly yes --appendfsync always
        --user default off --user ritmo on >{password} ~ritmo:* &ritmo:* +@all""".split(),
    )

    containers, sandbox = run_release(host, namespace, PRODUCTION)
    send(host, containers["coordinator"], "shop")
    send(host, containers["coordinator"], "support")
    assert delivered(sandbox) == [("z-token", "for-shop"), ("w-token", "for-support")]

    (rule,) = namespace.get("prometheusrules")
    assert rule["spec"] == yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())


def test_it_delivers_through_a_sentinel_that_has_its_own_password(
    cluster: Cluster, host: Host
) -> None:
    namespace = Namespace(cluster)
    namespace.create_secret("t", {"zapster": "token", "redis": "one", "sentinel": "other"})
    primary, replica, sentinel = map(host.address, ("primary", "replica", "sentinel"))
    options = "--requirepass one --masterauth one --repl-diskless-sync-delay 0"
    host.start("primary", *f"redis-server --bind {primary} {options}".split())
    following = f"--replicaof {primary} 6379 --replica-announce-ip {replica}"
    host.start("replica", *f"redis-server --bind {replica} {options} {following}".split())
    (host.folder / "sentinel.conf").write_text(
        f"bind {sentinel}\nrequirepass other\n"
        f"sentinel monitor main {primary} 6379 1\nsentinel auth-pass main one\n"
    )
    info = f"redis-cli -h {primary} -a one info replication".split()
    eventually("the replica", lambda: "state=online" in run(*info))
    host.start("sentinel", "redis-server", "sentinel.conf", "--sentinel")

    redis = {
        "url": "redis+sentinel://sentinel:26379/main",
        "passwordSecret": {"name": "t", "key": "redis"},
        "sentinelPasswordSecret": {"name": "t", "key": "sentinel"},
    }
    values = [*ONE_ACCOUNT, "--set-json", f"redis={json.dumps(redis)}"]
    containers, sandbox = run_release(host, namespace, values)
    send(host, containers["coordinator"], "shop")
    assert delivered(sandbox) == [("token", "for-shop")]
