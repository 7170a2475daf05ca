"""Identifies the components of NVIDIA's stack, and the nodes that their DaemonSets target."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from stoker.api import names
from stoker.api.adoption import ComponentRole, ConflictingComponent
from stoker.api.base import Object
from stoker.api.policy import NodeSettings
from stoker.core import scheduling
from stoker.core.views import NodeView

DEPLOY_PREFIX = "nvidia.com/gpu.deploy."
OPERANDS_LABEL = f"{DEPLOY_PREFIX}operands"

_NAME, _COMPONENT = "app.kubernetes.io/name", names.COMPONENT_LABEL
_POD_LABELS = {
    ("app", "nvidia-device-plugin-daemonset"): ComponentRole.DEVICE_PLUGIN,
    ("app", "nvidia-device-plugin-mps-control-daemon"): ComponentRole.DEVICE_PLUGIN,
    ("name", "nvidia-device-plugin-ds"): ComponentRole.DEVICE_PLUGIN,
    (_NAME, "nvidia-device-plugin"): ComponentRole.DEVICE_PLUGIN,
    ("k8s-app", "nvidia-gpu-device-plugin"): ComponentRole.DEVICE_PLUGIN,  # GKE's
    ("app", "nvidia-dra-driver-kubelet-plugin"): ComponentRole.DRA_DRIVER,
    ("nvidia-dra-driver-gpu-component", "kubelet-plugin"): ComponentRole.DRA_DRIVER,
    ("dra-driver-nvidia-gpu-component", "kubelet-plugin"): ComponentRole.DRA_DRIVER,
    ("app", "nvidia-driver-daemonset"): ComponentRole.DRIVER,
    (_COMPONENT, "nvidia-driver"): ComponentRole.DRIVER,
    ("app", "nvidia-container-toolkit-daemonset"): ComponentRole.TOOLKIT,
    ("app", "nvidia-mig-manager"): ComponentRole.MIG_MANAGER,
    ("name", "nvidia-vfio-manager"): ComponentRole.VM_STACK,
    ("app", "nvidia-sandbox-device-plugin-daemonset"): ComponentRole.VM_STACK,
    ("app", "nvidia-vgpu-manager-daemonset"): ComponentRole.VM_STACK,
    (_COMPONENT, "nvidia-vgpu-host-manager"): ComponentRole.VM_STACK,
}
_ROLE_DESCRIPTIONS: dict[str, str] = {
    ComponentRole.DEVICE_PLUGIN: "a device plugin",
    ComponentRole.DRA_DRIVER: "a DRA driver",
    ComponentRole.CHANNEL_DRIVER: "a DRA driver for ComputeDomains",
    ComponentRole.DRIVER: "a driver container",
    ComponentRole.TOOLKIT: "a toolkit installer",
    ComponentRole.MIG_MANAGER: "a MIG manager",
    ComponentRole.VM_STACK: "a stack for virtual machines",
    ComponentRole.WORKLOAD: "a pod whose GPU Stoker cannot identify",
}
_SCHEDULING_FIELDS = ("nodeSelector", "affinity", "tolerations")
_TRANSIENT_TAINT_PREFIXES = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "stoker.dev/",
)


def get_pod_role(pod_labels: Mapping[str, str]) -> ComponentRole | None:
    return next(filter(None, map(_POD_LABELS.get, pod_labels.items())), None)


def is_operator_owned(item: Object) -> bool:
    """Return whether NVIDIA's operator created `item`."""
    owners = item["metadata"].get("ownerReferences", ())
    return any(owner["apiVersion"].startswith("nvidia.com/") for owner in owners)


@dataclass(frozen=True)
class ConflictingDaemonSet:
    """A DaemonSet of another GPU stack. Its pod may be temporarily absent, as after a reboot."""

    namespace: str
    name: str
    role: ComponentRole
    scheduling: Object
    is_operator_owned: bool

    @classmethod
    def from_object(cls, daemon_set: Object) -> Self | None:
        metadata, pod = daemon_set["metadata"], daemon_set["spec"]["template"]
        if not (role := get_pod_role(pod["metadata"].get("labels", {}))):
            return None
        if [container["name"] for container in pod["spec"].get("containers", ())] == [
            "compute-domains"
        ]:
            role = ComponentRole.CHANNEL_DRIVER
        scheduling_fields = {
            key: pod["spec"][key] for key in _SCHEDULING_FIELDS if key in pod["spec"]
        }
        return cls(
            metadata["namespace"],
            metadata["name"],
            role,
            scheduling_fields,
            is_operator_owned(daemon_set),
        )

    @property
    def conflict(self) -> ConflictingComponent:
        return ConflictingComponent(
            role=self.role.value, source=f"DaemonSet {self.namespace}/{self.name}"
        )

    def targets_node(self, node: NodeView) -> bool:
        persistent_taints = (
            item for item in node.taints if not item["key"].startswith(_TRANSIENT_TAINT_PREFIXES)
        )
        if scheduling.find_untolerated_taints(self.scheduling, persistent_taints):
            return False
        deploy_labels = {
            key: item for key, item in node.labels.items() if key.startswith(DEPLOY_PREFIX)
        }
        if self.is_operator_owned and not deploy_labels:
            return True  # The operator has yet to label this node.
        # Its driver manager pauses the others by rewriting their labels.
        resumed = {key: "true" for key, item in deploy_labels.items() if item.startswith("paused")}
        node = replace(node, labels={**node.labels, **resumed}) if resumed else node
        selector = self.scheduling.get("nodeSelector", {})
        return not (
            scheduling.find_missing_labels(selector, node.labels)
            or scheduling.find_unmet_affinity(self.scheduling, node)
        )


def select_daemon_sets(
    daemon_sets: Iterable[ConflictingDaemonSet], node: NodeView
) -> list[ConflictingDaemonSet]:
    """Return the `daemon_sets` that target `node`, sorted by namespace and name."""
    return sorted(
        (daemon_set for daemon_set in daemon_sets if daemon_set.targets_node(node)),
        key=lambda daemon_set: (daemon_set.namespace, daemon_set.name),
    )


def filter_conflicts(
    spec: NodeSettings, conflicts: Iterable[ConflictingComponent]
) -> list[ConflictingComponent]:
    """Return one conflict for each role. Another stack may provide what `spec` does not enable."""
    uses_channels = spec.compute_domains.enabled
    is_conflicting: dict[str, bool] = {
        ComponentRole.DEVICE_PLUGIN: advertises_gpus(spec),
        ComponentRole.WORKLOAD: advertises_gpus(spec),
        ComponentRole.DRA_DRIVER: advertises_gpus(spec) or uses_channels,
        ComponentRole.CHANNEL_DRIVER: uses_channels,
    }
    first: dict[str, ConflictingComponent] = {}
    for conflict in conflicts:
        if is_conflicting.get(conflict.role, True):
            first.setdefault(conflict.role, conflict)
    return list(first.values())


def advertises_gpus(spec: NodeSettings) -> bool:
    return spec.device_plugin.enabled or spec.dra.enabled


def find_disruptive_conflicts(
    pods: Iterable[ConflictingComponent], *, manages_driver: bool, has_layout: bool
) -> list[ConflictingComponent]:
    """Return the `pods` that would undo Stoker's work on a node that it manages.

    Other pods, such as a plugin that may never work, must not take the node's GPUs out of service.
    """
    roles: dict[str, bool] = {
        ComponentRole.DRIVER: manages_driver,
        ComponentRole.MIG_MANAGER: has_layout,
        ComponentRole.VM_STACK: True,
    }
    return [conflict for conflict in pods if roles.get(conflict.role)]


def format_conflicts(conflicts: Iterable[ConflictingComponent]) -> str:
    return ", ".join(
        f"{_ROLE_DESCRIPTIONS.get(conflict.role, conflict.role)} ({conflict.source})"
        for conflict in conflicts
    )
