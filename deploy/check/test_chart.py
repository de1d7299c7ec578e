"""The chart on a real API server."""

from typing import Any

import pytest
from host import eventually, run
from kubernetes import Cluster, Namespace
from release import CHART, PRODUCTION, admitted


def checksums(pods: dict[str, Any]) -> dict[str, str]:
    return {name: pod["metadata"].get("annotations") for name, pod in pods.items()}


def generated(namespace: Namespace) -> list[Any]:
    return [s["data"] for s in namespace.get("secrets", "-lapp.kubernetes.io/name=ritmo")]


@pytest.mark.parametrize(
    ("values", "components", "secret_count"),
    [
        pytest.param([], {"coordinator", "proxy", "redis", "worker"}, 3, id="default"),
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


def test_the_sealing_key_is_rotated_and_outlives_the_release(cluster: Cluster) -> None:
    namespace = Namespace(cluster)
    namespace.helm("install", "ritmo", CHART)
    before = namespace.secret("ritmo-sealing")
    namespace.helm("uninstall", "ritmo")
    namespace.helm("install", "ritmo", CHART, "--set=sealing.keys={second,first}")
    after = namespace.secret("ritmo-sealing")
    assert after.pop("second") not in before.values()
    assert after == before


def test_no_sealing_key_is_made_where_a_generated_one_could_not_be_kept() -> None:
    rendered = run("helm", "template", CHART, "--set=auth.existingSecret=keys")
    assert "sealing" not in rendered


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


@pytest.mark.parametrize(("values", "cached"), [([], 30), (["--set=dnsCacheSeconds=60"], 60)])
def test_an_old_coordinator_outlives_every_dns_answer_that_lacks_its_successor(
    cluster: Cluster, values: list[str], cached: int
) -> None:
    namespace = Namespace(cluster)
    namespace.helm("install", "ritmo", CHART, *values)
    strategy = namespace.get("deployment", "ritmo-coordinator")["spec"]["strategy"]
    assert strategy["rollingUpdate"]["maxUnavailable"] == 0, "the successor is ready first"

    pod = admitted(namespace)["coordinator"]["spec"]
    serves_on = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    client_keeps_an_answer, drain = 5, 70
    assert serves_on > cached + client_keeps_an_answer
    assert pod["terminationGracePeriodSeconds"] > serves_on + drain


@pytest.mark.parametrize("replicas", [None, 0, 2])
def test_redis_replicas_reaches_the_config_only_when_it_is_set(replicas: int | None) -> None:
    values = [] if replicas is None else [f"--set=redis.replicas={replicas}"]
    lines = map(str.strip, run("helm", "template", CHART, *values).splitlines())
    expected = [] if replicas is None else [f"redis.replicas = {replicas}"]
    assert [line for line in lines if line.startswith("redis.replicas")] == expected
