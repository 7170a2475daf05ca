"""The components of NVIDIA's operator that Stoker does not replace, and the workloads that use
them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from stoker.api import names
from stoker.api.base import Model, Object
from stoker.api.policy import ClusterPolicySpec
from stoker.components.adoption.conflicts import DEPLOY_PREFIX, is_operator_owned
from stoker.core.text import format_list
from stoker.core.views import get_required_terms

_NFD, _NFD_PREFIX = "node-feature-discovery", "feature.node.kubernetes.io/"
_VALIDATIONS = f"{names.DRIVER_RUN}/validations"
_DCGM_SERVICE = re.compile(r"nvidia-dcgm(?![-a-z])")


class UnreplacedComponent(Model):
    what: str
    advice: str
    users: list[str]
    """The workloads that depend on it."""


@dataclass
class DependentWorkloads:
    """The workloads that use each component. Pods are added one at a time, to bound memory."""

    operator_uids: set[str]
    """The UIDs of the DaemonSets of NVIDIA's operator."""
    users: dict[str, set[str]] = field(default_factory=dict)

    def add_pod(self, pod: Object) -> None:
        metadata = pod["metadata"]
        owner: Object = next(iter(metadata.get("ownerReferences", ())), {})
        is_stoker_pod = names.APP.items() <= metadata.get("labels", {}).items()
        if is_stoker_pod or owner.get("uid") in self.operator_uids or is_operator_owned(pod):
            return
        name = owner.get("name", metadata["name"])
        for dependency in _iter_dependencies(pod["spec"]):
            workload = f"{owner.get('kind', 'Pod')} {metadata['namespace']}/{name}"
            self.users.setdefault(dependency, set()).add(workload)

    def list_users(self, dependency: str) -> list[str]:
        return sorted(self.users.get(dependency, ()))


def _iter_dependencies(spec: Object) -> Iterator[str]:
    if name := spec.get("runtimeClassName"):
        yield f"RuntimeClass {name}"
    for key in _iter_selected_keys(spec):
        yield from (prefix for prefix in (_NFD_PREFIX, DEPLOY_PREFIX) if key.startswith(prefix))
    paths = {
        item.get("hostPath", {}).get("path", "").rstrip("/") for item in spec.get("volumes", ())
    }
    if any(item == names.DRIVER_RUN or item.startswith(_VALIDATIONS) for item in paths):
        yield _VALIDATIONS
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        values = (variable.get("value", "") for variable in container.get("env", ()))
        arguments = (*container.get("command", ()), *container.get("args", ()), *values)
        if any(map(_DCGM_SERVICE.search, arguments)):
            yield "DCGM"


def _iter_selected_keys(spec: Object) -> Iterator[str]:
    yield from spec.get("nodeSelector", ())
    for term in get_required_terms(spec):
        positive = (
            requirement
            for requirement in term.get("matchExpressions", ())
            if requirement["operator"] != "NotIn"
        )
        yield from (requirement["key"] for requirement in positive)


def find_unreplaced_components(
    daemon_sets: Sequence[Object],
    runtime_classes: Iterable[Object],
    dependents: DependentWorkloads,
    policy: ClusterPolicySpec,
) -> Iterator[UnreplacedComponent]:
    operator_owned = [item for item in daemon_sets if is_operator_owned(item)]
    apps = {_get_pod_labels(item).get("app") for item in operator_owned}
    if nfd := find_bundled_nfd(daemon_sets):
        is_required = policy.node_features.discovery == "NFD"
        yield UnreplacedComponent(
            what=f"Node Feature Discovery ({format_list([_format_key(item) for item in nfd])})",
            advice="It is removed, with its labels, when NVIDIA's chart is uninstalled. If "
            "anything relies on them, install NFD from its own chart.",
            users=["spec.nodeFeatures.discovery"] * is_required
            + dependents.list_users(_NFD_PREFIX),
        )
    for name in (item["metadata"]["name"] for item in runtime_classes if is_operator_owned(item)):
        is_recreated = name == names.NVIDIA_RUNTIME_CLASS and policy.toolkit.nvidia_source
        yield UnreplacedComponent(
            what=f"RuntimeClass {name}",
            advice="Stoker recreates it for spec.toolkit.nvidiaRuntime. Check that no node "
            "reports NvidiaRuntimeUnavailable."
            if is_recreated
            else "Its handler is removed from each adopted node, and new pods that name it then "
            "fail. Stoker's GPU pods need no runtimeClassName. To keep the class nvidia, set "
            "spec.toolkit.nvidiaRuntime.",
            users=dependents.list_users(f"RuntimeClass {name}"),
        )
    if "nvidia-dcgm" in apps:
        yield UnreplacedComponent(
            what="DCGM's host engine (nvidia-dcgm, port 5555)",
            advice="It is removed from each adopted node, and Stoker runs none. Run your own for "
            "dcgmi, its diagnostics and other clients.",
            users=dependents.list_users("DCGM"),
        )
    if "nvidia-dcgm-exporter" in apps:
        yield UnreplacedComponent(
            what="dcgm-exporter, with its Service and ServiceMonitor",
            advice="It is removed from each adopted node. Stoker's agents serve DCGM's fields, "
            "so have Prometheus scrape those.",
            users=[],
        )
    if "nvidia-operator-validator" in apps or dependents.list_users(_VALIDATIONS):
        yield UnreplacedComponent(
            what=f"The files in {_VALIDATIONS}",
            advice="They are removed from each adopted node, and a pod that waits for one then "
            f"waits indefinitely. Have it select {names.HEALTH_LABEL}, or use spec.startupTaint.",
            users=dependents.list_users(_VALIDATIONS),
        )
    if users := dependents.list_users(DEPLOY_PREFIX):
        yield UnreplacedComponent(
            what=f"The labels {DEPLOY_PREFIX}*",
            advice=f"They are removed from each adopted node. Select {names.PRESENT_LABEL}=true.",
            users=users,
        )


def find_bundled_nfd(daemon_sets: Sequence[Object]) -> list[Object]:
    """Return the NFD DaemonSets that NVIDIA's chart installs in its operator's namespace."""
    namespaces = {
        daemon_set["metadata"]["namespace"]
        for daemon_set in daemon_sets
        if is_operator_owned(daemon_set)
    }
    return [
        daemon_set
        for daemon_set in daemon_sets
        if daemon_set["metadata"]["namespace"] in namespaces
        and _get_pod_labels(daemon_set).get("app.kubernetes.io/name") == _NFD
    ]


def _get_pod_labels(daemon_set: Object) -> dict[str, str]:
    return dict(daemon_set["spec"]["template"]["metadata"].get("labels", {}))


def _format_key(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"
