"""Stoker's labels, taints and annotations on a Node, patched so that they are fully reversible."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from stoker.api import names
from stoker.api.base import Object
from stoker.api.installer import InstallerSpec, InstallerStep
from stoker.api.policy import NodeSettings
from stoker.api.selectors import HARDWARE_LABELS
from stoker.core import conditions
from stoker.core.conditions import ConditionState
from stoker.core.views import NodeView
from stoker.vendors import load_families

_MANAGED_LABELS = (
    names.PRESENT_LABEL,
    names.HEALTH_LABEL,
    names.TOOLKIT_LABEL,
    names.MPS_LABEL,
    names.IMEX_LABEL,
    names.DISCOVERY_PENDING_LABEL,
    *names.DRIVER_LABELS,
    *HARDWARE_LABELS.values(),
    *map(names.format_accelerator_label, load_families()),
)
_MANAGED_TAINTS = frozenset(
    {names.DEGRADED_TAINT, names.GPU_LOST_TAINT, names.DEVICES_CHANGING_TAINT}
)
# The agent reports its node's labels, so a compromised agent must be limited to these prefixes.
_FEATURE_PREFIXES = tuple(
    f"nvidia.com/{group}"
    for group in (
        *("gpu.", "cuda.", "mps.capable"),
        *("mig-", "mig.capable", "mig.strategy", "mig.config.state"),
    )
)


@dataclass(frozen=True)
class StartupTaintState:
    """The startup taint. The policy sets its key, and a node may register with it."""

    key: str | None = None
    is_tainted: bool = False
    validated_boot_id: str | None = None


@dataclass(frozen=True)
class NodeMetadata:
    """The labels, taints, annotations and condition that Stoker sets on a Node."""

    labels: Mapping[str, str] = field(default_factory=dict)
    taints: frozenset[str] = frozenset()
    gpuless_boot_id: str | None = None
    condition: ConditionState | None = None
    startup: StartupTaintState = StartupTaintState()


def make_gpuless_metadata(boot_id: str) -> NodeMetadata:
    return NodeMetadata({names.PRESENT_LABEL: "false"}, gpuless_boot_id=boot_id)


def format_inspection_key(boot_id: str, spec: NodeSettings) -> str:
    """Return the scope of a "no GPU" result: the boot, and the accelerator drivers that were
    checked.
    """
    return ",".join([boot_id, *sorted(set(spec.accelerators.drivers))])


def add_driver_labels(metadata: NodeMetadata, installer: InstallerSpec | None) -> NodeMetadata:
    """These labels select DaemonSets, so they follow the stored `installer` and never an agent's
    status.
    """
    labels = {
        key: value for key, value in metadata.labels.items() if key not in names.DRIVER_LABELS
    }
    if installer:
        # Keeps the agent on the node until the driver is unloaded.
        labels[names.PRESENT_LABEL] = "true"
        if installer.step not in (InstallerStep.STOP, InstallerStep.UNLOAD):
            labels[names.DRIVER_LABEL] = installer.current.revision
        if installer.next:
            labels[names.NEXT_DRIVER_LABEL] = installer.next.revision
    return replace(metadata, labels=labels)


def get_current_metadata(node: NodeView) -> NodeMetadata:
    """Return Stoker's metadata on `node`, except the separately computed startup taint."""
    keys = (*_MANAGED_LABELS, *node.owned_labels)
    labels = {key: node.labels[key] for key in keys if key in node.labels}
    return NodeMetadata(
        labels, _MANAGED_TAINTS & node.taint_keys, node.gpuless_boot_id, node.gpu_condition
    )


def get_original_labels(node: NodeView) -> dict[str, str]:
    """Return the labels that `node` would have after Stoker has removed its own."""
    labels = {**node.labels, **dict.fromkeys(_MANAGED_LABELS), **node.owned_labels}
    return {key: value for key, value in labels.items() if value is not None}


def build_node_patch(node: NodeView, metadata: NodeMetadata) -> Object | None:
    """Return the merge patch that gives `node` exactly this `metadata`, or None if it already has
    it.
    """
    features = {
        key: value for key, value in metadata.labels.items() if key.startswith(_FEATURE_PREFIXES)
    }
    # A label that already had the right value is not owned. A replaced value is restored later.
    owned = {
        key: node.owned_labels.get(key, node.labels.get(key))
        for key, value in features.items()
        if key in node.owned_labels or node.labels.get(key) != value
    }
    desired = {
        **node.owned_labels,
        **features,
        **{key: metadata.labels.get(key) for key in _MANAGED_LABELS},
    }
    labels = {key: value for key, value in desired.items() if node.labels.get(key) != value}

    startup = metadata.startup
    old_and_new = {
        names.EXAMINED_BOOT_ANNOTATION: (node.gpuless_boot_id, metadata.gpuless_boot_id),
        names.VALIDATED_BOOT_ANNOTATION: (node.validated_boot_id, startup.validated_boot_id),
        names.STARTUP_TAINT_ANNOTATION: (
            node.startup_taint_key,
            startup.key if startup.is_tainted else None,
        ),
    }
    annotations = {key: new for key, (old, new) in old_and_new.items() if new != old}
    if owned != node.owned_labels:
        text = json.dumps(owned, sort_keys=True, separators=(",", ":"))
        annotations[names.OWNED_LABELS_ANNOTATION] = text if owned else None

    patch: Object = {}
    if labels or annotations:
        patch["metadata"] = {"labels": labels, "annotations": annotations}
    if (taints := _build_taints(node, metadata)) != list(node.taints):
        patch["spec"] = {"taints": taints or None}
    return patch or None


def _build_taints(node: NodeView, metadata: NodeMetadata) -> list[Object]:
    startup = metadata.startup
    desired = metadata.taints | ({startup.key} if startup.key and startup.is_tainted else set())
    obsolete = {*_MANAGED_TAINTS, node.startup_taint_key, startup.key} - desired
    return [
        *(taint for taint in node.taints if taint["key"] not in obsolete),
        *({"key": key, "effect": "NoSchedule"} for key in sorted(desired - node.taint_keys)),
    ]


def build_condition_patch(
    node: NodeView, desired: ConditionState | None, now: datetime
) -> Object | None:
    """Return a strategic merge patch for the Node's status that preserves other conditions."""
    if desired == node.gpu_condition:
        return None
    condition: Object = {"type": names.NODE_CONDITION}
    if desired is None:
        condition["$patch"] = "delete"
    else:
        condition |= {**desired._asdict(), "lastHeartbeatTime": conditions.format_timestamp(now)}
        if not (node.gpu_condition and node.gpu_condition.status == desired.status):
            condition["lastTransitionTime"] = conditions.format_timestamp(now)
    return {"status": {"conditions": [condition]}}
