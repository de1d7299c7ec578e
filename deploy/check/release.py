"""The chart, and the pods of one of its releases."""

from typing import Any

from host import ROOT, eventually
from kubernetes import Namespace

CHART = ROOT / "helm/ritmo"
PRODUCTION = ["--values", str(CHART / "ci/production-values.yaml")]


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
