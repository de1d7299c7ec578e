"""The chart's admitted pods, as local processes."""

import json
import secrets
from pathlib import Path
from typing import Any

import yaml
from host import ROOT, Container, Host, eventually, fetch, fetch_json, run
from kubernetes import Cluster, Namespace
from release import CHART, PRODUCTION, admitted

ACCOUNT = {"provider": "zapster", "instance": "i", "tokenSecret": {"name": "t", "key": "zapster"}}
ONE_ACCOUNT = ["--set-json", f"accounts.shop={json.dumps(ACCOUNT)}"]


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
    said = host.execute(namespace.container(host, test))
    assert ("shop" in said) == ("shop" in namespace.helm("get", "values", "ritmo"))
    return containers, f"http://{sandbox}"


def passes(host: Host, container: Container, spec: Any, kind: str) -> bool:
    ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
    probe = spec[kind]
    if get := probe.get("httpGet"):
        return fetch(f"http://{container.address}:{ports[get['port']]}{get['path']}")[0] == 200
    if "exec" in probe:
        program, *words = probe["exec"]["command"]
        return bool(host.execute(container, program, "-h", container.address, *words))
    return probe["tcpSocket"]["port"] in ports


def await_probes(host: Host, container: Container, spec: Any) -> None:
    kinds = [key for key in spec if key.endswith("Probe")]
    eventually(
        f"the probes of {container.name}",
        lambda: all(passes(host, container, spec, kind) for kind in kinds),
    )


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

    url = f"http://{containers['proxy'].address}:7424/v1/accounts/shop/messages?wait=8"
    body = json.dumps({"to": "5511900000003", "text": "posted"}).encode()
    assert fetch(url, {}, body)[0] == 401
    bearer = {"Authorization": f"Bearer {namespace.secret('ritmo-keys')['app']}"}
    assert fetch(url, bearer, body)[0] == 200

    texts = [("shop-token", "for-shop"), ("own-token", "proxied"), ("shop-token", "posted")]
    assert delivered(sandbox) == texts
    assert secret_files(containers["worker"]) == {
        "keys/metrics",
        "keys/worker",
        "sealing/first",
        "tokens/shop",
    }
    assert secret_files(containers["proxy"]) == {"keys/app", "keys/metrics", "keys/proxy"}
    assert "tokens/shop" not in secret_files(containers["coordinator"])
    for name in ("worker", "proxy", "coordinator"):
        assert host.stop(containers[name].name) == 0, f"the {name} drains on SIGTERM"


def test_with_no_account_in_its_values_it_sends_for_one_that_is_added(
    cluster: Cluster, host: Host
) -> None:
    containers, sandbox = run_release(host, Namespace(cluster), [])
    add = "T=its-token ritmo accounts add clinic --provider zapster --instance i --token-env T"
    host.execute(containers["coordinator"], "sh", "-c", add)
    send(host, containers["coordinator"], "clinic")
    assert delivered(sandbox) == [("its-token", "for-clinic")]
    for name in ("coordinator", "proxy"):
        assert "sealing/first" not in secret_files(containers[name])


def test_with_redis_down_the_services_still_lead_to_pods_that_say_so(
    cluster: Cluster, host: Host
) -> None:
    namespace = Namespace(cluster)
    namespace.create_secret("t", {"zapster": "shop-token"})
    containers, sandbox = run_release(host, namespace, ONE_ACCOUNT)
    specs = {name: pod["spec"]["containers"][0] for name, pod in admitted(namespace).items()}

    def probe(name: str, kind: str) -> bool:
        return passes(host, containers[name], specs[name], kind)

    host.stop(containers["redis"].name)
    # These two probes keep a rollout from going on with pods that cannot work.
    eventually("an unready coordinator", lambda: not probe("coordinator", "readinessProbe"))
    eventually("a proxy that knows it", lambda: not probe("proxy", "startupProbe"))
    for name in ("coordinator", "proxy"):
        always = namespace.get("service", f"ritmo-{name}")["spec"].get("publishNotReadyAddresses")
        assert always or probe(name, "readinessProbe"), f"the {name} has left its Service"
        assert probe(name, "livenessProbe")

    said = host.execute(containers["coordinator"], "sh", "-c", "ritmo status 2>&1 || true")
    assert "Redis" in said
    url = f"http://{containers['proxy'].address}:7421/zapster/v1/wa/messages"
    headers = {"Authorization": "Bearer own", "Ritmo-Key": namespace.secret("ritmo-keys")["app"]}
    status, body = fetch(url, headers, b"{}")
    assert (status, b"Redis" in body) == (503, True)
    assert delivered(sandbox) == []


def certificate(folder: Path, names: list[str]) -> dict[str, str]:
    """A CA, and one certificate that serves these names and is good for a client too."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    run(*f"{new} -subj /CN=ca -keyout {folder}/ca.key -out {folder}/ca.crt".split())
    run(
        *f"""{new} -subj /CN=ritmo -keyout {folder}/tls.key -out {folder}/tls.crt
        -CA {folder}/ca.crt -CAkey {folder}/ca.key -addext basicConstraints=CA:FALSE
        -addext subjectAltName={",".join(names)}""".split()
    )
    return {name: (folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")}


def test_its_production_pods_deliver_over_mutual_tls(cluster: Cluster, host: Host) -> None:
    namespace, password = Namespace(cluster), secrets.token_hex()
    redis = host.address("redis.data")
    served = [
        host.address(f"ritmo-{name}.{namespace.name}.svc") for name in ("coordinator", "proxy")
    ]
    # It does not cover Redis's address, so only `redis.tlsServerName` can make it fit.
    covered = ["DNS:redis.example", *(f"IP:{address}" for address in served)]
    namespace.create_secret("certificate", certificate(host.folder, covered))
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
        "replicas": 1,
        "passwordSecret": {"name": "t", "key": "redis"},
        "sentinelPasswordSecret": {"name": "t", "key": "sentinel"},
    }
    values = [*ONE_ACCOUNT, "--set-json", f"redis={json.dumps(redis)}"]
    containers, sandbox = run_release(host, namespace, values)
    send(host, containers["coordinator"], "shop")
    assert delivered(sandbox) == [("token", "for-shop")]
