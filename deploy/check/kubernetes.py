"""A real Kubernetes control plane with no nodes: pods are admitted, and stay Pending."""

import base64
import json
import os
import secrets
from pathlib import Path
from typing import Any

from host import Container, Host, eventually, run

CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount,garbagecollector,disruption"


class Cluster:
    def __init__(self, host: Host) -> None:
        folder, ip, token = host.folder, host.address("control-plane"), secrets.token_hex()
        self.env = os.environ | {"KUBECONFIG": f"{folder}/kubeconfig", "HOME": str(folder)}
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
        host.start(
            "etcd",
            *f"""etcd --unsafe-no-fsync --initial-cluster default=http://{ip}:2380
            --listen-client-urls http://{ip}:2379 --advertise-client-urls http://{ip}:2379
            --listen-peer-urls http://{ip}:2380 --initial-advertise-peer-urls http://{ip}:2380
            """.split(),
        )
        host.start(
            "kube-apiserver",
            *f"""kube-apiserver --etcd-servers http://{ip}:2379 --cert-dir certs
            --bind-address {ip} --advertise-address {ip} --endpoint-reconciler-type none
            --token-auth-file tokens.csv --authorization-mode RBAC
            --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://{ip}:6443
            --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
            """.split(),
        )
        server = {"server": f"https://{ip}:6443", "certificate-authority": "certs/apiserver.crt"}
        kubeconfig = {
            "clusters": [{"name": "check", "cluster": server}],
            "users": [{"name": "check", "user": {"token": token}}],
            "contexts": [{"name": "check", "context": {"cluster": "check", "user": "check"}}],
            "current-context": "check",
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        eventually("the API server", lambda: run("kubectl", "get", "--raw=/readyz", env=self.env))
        host.start(
            "kube-controller-manager",
            *f"""kube-controller-manager --kubeconfig kubeconfig --secure-port 0
            --leader-elect=false --controllers {CONTROLLERS}""".split(),
        )
        # Stand-ins for the Prometheus Operator's definitions, which take any spec.
        for kind in ("ServiceMonitor", "PrometheusRule"):
            run("kubectl", "create", "-f-", stdin=json.dumps(definition(kind)), env=self.env)


def definition(kind: str) -> dict[str, Any]:
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


class Namespace:
    """A new namespace that enforces Pod Security "restricted"."""

    def __init__(self, cluster: Cluster) -> None:
        self.name = f"check-{secrets.token_hex(3)}"
        self._env = cluster.env
        self.kubectl("create", "namespace", self.name)
        modes = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", self.name, *modes)
        eventually("its service account", lambda: self.get("serviceaccounts"))

    def kubectl(self, *words: str, stdin: str = "") -> str:
        return run("kubectl", "--namespace", self.name, *words, stdin=stdin, env=self._env)

    def helm(self, *words: str | Path) -> str:
        return run("helm", "--namespace", self.name, *words, env=self._env)

    def get(self, *what: str) -> Any:
        found = json.loads(self.kubectl("get", *what, "--output=json"))
        return found.get("items", found)

    def secret(self, name: str) -> dict[str, str]:
        entries = self.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in entries.items()}

    def create_secret(self, name: str, entries: dict[str, str]) -> None:
        literals = [f"--from-literal={key}={value}" for key, value in entries.items()]
        self.kubectl("create", "secret", "generic", name, *literals)

    def container(self, host: Host, pod: Any) -> Container:
        """Does the kubelet's part: fills in the pod's volumes and environment."""
        name, (spec,) = pod["metadata"]["name"], pod["spec"]["containers"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounts = {}
        for mount in spec["volumeMounts"]:
            folder = mounts[mount["mountPath"]] = host.folder / name / mount["name"]
            folder.mkdir(parents=True)
            for path, text in self._files(volumes[mount["name"]]).items():
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_text(text)

        env = {variable["name"]: self._value(variable) for variable in spec["env"]}
        command = spec.get("command", ["ritmo"]) + spec["args"]
        for variable, value in env.items():
            command = [word.replace(f"$({variable})", value) for word in command]

        services = [
            f"{service['metadata']['name']}.{self.name}.svc"
            for service in self.get("services")
            if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
            and service["spec"]["ports"][0]["targetPort"] == spec.get("ports", [{}])[0].get("name")
            and service["spec"]["ports"][0]["name"] != "telemetry"
        ]
        return Container(name, host.address(next(iter(services), name)), command, env, mounts)

    def _files(self, volume: Any) -> dict[str, str]:
        if "configMap" in volume:
            return dict(self.get("configmap", volume["configMap"]["name"])["data"])
        files: dict[str, str] = {}
        for source in volume.get("projected", {}).get("sources", []):
            entries = self.secret(source["secret"]["name"])
            files |= {item["path"]: entries[item["key"]] for item in source["secret"]["items"]}
        return files

    def _value(self, variable: Any) -> str:
        if "value" in variable:
            return str(variable["value"])
        reference = variable["valueFrom"]["secretKeyRef"]
        return self.secret(reference["name"])[reference["key"]]
