"""Render the reference of labels, taints and annotations.

A key without a description is an error.
"""

from collections.abc import Mapping

from stoker.api import names
from stoker.api.selectors import HARDWARE_LABELS
from stoker.components.adoption.conflicts import OPERANDS_LABEL
from stoker.components.node_features import labels as node_features_labels
from stoker.core.devices import GPUDevice
from stoker.core.hardware import GPUInfo, HardwareSnapshot, Inventory, PciGPU
from stoker.vendors import load_families

_ADMIN_KEYS = {
    names.LAYOUT_LABEL: "This Node label selects the node's [MIG layout](mig.md).",
    names.IGNORE_LABEL: "With this Node label set to `true`, Stoker [removes itself]"
    "(nodes.md#removal) from the node once its GPU pods have ended.",
    OPERANDS_LABEL: "[`stoker adopt`](switching.md) sets this Node label to `false`, so that "
    "NVIDIA's operator leaves the node.",
    "nvidia.com/device-plugin.config": "[Converted](convert.md) pools select on this Node label.",
    "nvidia.com/gpu.workload.config": "Passthrough pools select on this Node label.",
    f"{names.WITHDRAW_PREFIX}UUID": "`stoker withdraw` sets this Node annotation.",
    f"{names.RESTORE_PREFIX}UUID": "`stoker restore` sets this Node annotation.",
    names.RETRY_ANNOTATION: "On the policy, a new value of this annotation retries a "
    "[stopped rollout](upgrades.md) or a timed-out drain. On a GPUNode, it retries a failed "
    "MIG layout.",
    names.FORCE_ANNOTATION: "With this annotation set to `true` on a Node or the policy, "
    "[removal](nodes.md#forced-removal) does not wait for pods.",
}
_LABELS = {
    names.PRESENT_LABEL: "`true` or `false`",
    names.MODEL_LABEL: "The product without a `-SHARED` or `-MIG-` suffix, such as `Tesla-T4`",
    **{
        target: f"The value of `{source}` for the physical GPUs"
        for source, target in HARDWARE_LABELS.items()
        if target != names.MODEL_LABEL
    },
    names.HEALTH_LABEL: "`healthy`, `degraded` or `failed`, as the agent last reported",
    names.LAYOUT_STATE_LABEL: "`pending`, `success` or `failed`, if the node has a MIG layout",
    **{
        names.format_accelerator_label(driver): "The number of these [devices](accelerators.md)"
        for driver in sorted(load_families())
    },
    names.DRIVER_LABEL: "The driver installer that the node runs, such as `580-95-05-1f0c9e2ab4`",
    names.NEXT_DRIVER_LABEL: "The driver installer whose image the node is pulling",
    names.TOOLKIT_LABEL: "The [NVIDIA toolkit](runtimes.md) DaemonSet that the node runs",
    names.MPS_LABEL: "`true` if the node needs the MPS pod",
    names.IMEX_LABEL: "`true` if the node needs the [IMEX pod](domains.md)",
    names.NFD_LABEL: "`true` if Stoker's NFD rule finds an NVIDIA GPU",
    names.NFD_ACCELERATOR_LABEL: "`true` if that rule finds another vendor's accelerator",
    names.DISCOVERY_PENDING_LABEL: "`true` to schedule an agent while the startup taint keeps "
    "NFD's worker off the node, with `discovery: NFD`",
}
_SELECTED_VALUES = {
    "nvidia.com/gpu.product": "The value of `stoker.dev/gpu.model`, which sharing, MIG, "
    "passthrough and driver failures do not change",
    "nvidia.com/gpu.count": "The value of `stoker.dev/gpu.count`, and likewise for each label "
    "that has a `stoker.dev` copy",
    "nvidia.com/gpu.replicas": "`1`, with `gpu.sharing-strategy=none` and `mps.capable=false`",
    "nvidia.com/cuda.*": "The version of a pre-installed driver, and otherwise no label",
    "stoker.dev/gpu.health": "No label, and likewise for `nvidia.com/mig-*` and other results of "
    "settings. `matchExpressions` rejects these keys.",
}
_TAINTS = {
    names.DEGRADED_TAINT: "The node is degraded, and `spec.fallback.mode` is `Taint`.",
    names.GPU_LOST_TAINT: "A GPU is out of service, and `spec.health.taintOnGPULoss` is set.",
    names.DEVICES_CHANGING_TAINT: "A [planned change](failures.md#planned-changes) is in progress.",
    names.STARTUP_TAINT: "The node is not validated yet, and `spec.startupTaint` is enabled.",
}
_INTERNAL_ANNOTATIONS = {
    names.OWNED_LABELS_ANNOTATION: "Node: the labels that Stoker set, and their previous values",
    names.AGENT_LOCK_ANNOTATION: "Agent pod: that its replacement may start beside it",
    names.REPLACEMENT_LABEL: "Agent pod: how it is [replaced](failures.md#replacing-an-agent)",
    names.EXAMINED_BOOT_ANNOTATION: "Node: the ID of the boot in which no GPU was found",
    names.VALIDATED_BOOT_ANNOTATION: "Node: the ID of the boot in which it was validated",
    names.STARTUP_TAINT_ANNOTATION: "Node: the key of its startup taint",
    names.HANDOVER_ANNOTATION: "Node: the progress of `stoker adopt`",
    names.ADOPTED_ANNOTATION: "Node: NVIDIA's original labels, for `stoker adopt --undo`",
    names.RESET_ANNOTATION: "GPUNode: its permit to reset a GPU",
    names.RESTART_ANNOTATION: "GPUNode: its permit to restart the container runtime",
    names.DRAIN_ANNOTATION: "GPUNode: when it got its permit to drain",
    names.REMOVAL_ANNOTATION: "GPUNode: when it got its permit to leave `spec.nodeSelector`",
    names.DISRUPTION_ANNOTATION: "GPUNode: the timeouts and failures of its disruptions",
    names.BUILD_ANNOTATION: "DaemonSet: the driver that it installs",
    names.DIGEST_ANNOTATION: "Objects that Stoker owns: a digest of the desired state",
    names.REVISION_ANNOTATION: "CRD: the revision of its schema",
    names.EXTENDED_RESOURCE_ANNOTATION: "DeviceClass: the `extendedResourceName` that Stoker set",
    names.DOMAIN_ANNOTATION: "ResourceClaim: its ComputeDomain",
}


def render_page() -> str:
    described = " ".join(
        [*_ADMIN_KEYS, *_LABELS, *_TAINTS, *_INTERNAL_ANNOTATIONS, *_build_spark_labels()]
    )
    for constant, key in vars(names).items():
        is_metadata_key = constant.endswith(("_LABEL", "_TAINT", "_ANNOTATION"))
        if is_metadata_key and key != names.COMPONENT_LABEL and key not in described.split():
            raise SystemExit(f"tools/labels.py does not describe {key}")
    example = {key: f"`{value}`" for key, value in sorted(_build_spark_labels().items())}
    return f"""# Labels, taints and annotations

## GPU feature labels

These labels match GPU Feature Discovery's, and describe the most common model if a node has
several. `gpu.memory` is in MiB, and is the system's total for a GPU with unified memory.
[Sharing](sharing.md) changes `gpu.replicas`, `gpu.sharing-strategy`, `gpu.product` and
`mps.capable`. [MIG](mig.md) adds `nvidia.com/mig.strategy` and `nvidia.com/mig-PROFILE.*`, and
multi-node NVLink adds `nvidia.com/gpu.clique`.

{_render_table("Label", "On a DGX Spark", example)}

## Other labels on Nodes

{_render_table("Label", "Value", _LABELS)}

## Selecting nodes

The policy and each [pool](fleet.md) take a `nodeSelector`, `matchExpressions` (with `In`, `NotIn`,
`Exists`, `DoesNotExist`, `Gt` and `Lt`), or both. A node must meet every requirement. A pool's
selector matches the values that labels have before Stoker modifies them, so a pool's settings never
move a node out of it:

{_render_table("Label", "What a pool's selector matches", _SELECTED_VALUES)}

A pool with only a `nodeSelector` also matches modified values such as `Tesla-T4-SHARED`, provided
that it changes no label that it or an earlier pool selects on. Stoker sets its labels only after a
managed node's driver has loaded. A new node therefore starts with the settings that apply without
them, and the top-level selector rejects `stoker.dev/gpu.model` and similar keys.

## Taints

All taints are `NoSchedule`, and only `stoker.dev/devices-changing` is enabled by default.

{_render_table("Key", "When it is set", _TAINTS)}

## Keys that you or the CLI set

{_render_table("Key", "Meaning", _ADMIN_KEYS)}

## Internal annotations

{_render_table("Key", "What it records", _INTERNAL_ANNOTATIONS)}
"""


def _build_spark_labels() -> dict[str, str]:
    pci = PciGPU("000f:01:00.0", 0x0300)
    gpu_info = GPUInfo(pci.address, "GPU-0", 0, "NVIDIA GB10", 122548, (12, 1))
    hardware = HardwareSnapshot(pci=(pci,), module_version="580.95.05", machine="NVIDIA_DGX_Spark")
    return node_features_labels.build_feature_labels(
        hardware, Inventory((gpu_info,), (13, 0)), [GPUDevice(gpu_info, pci)], {}
    )


def _render_table(key_heading: str, value_heading: str, rows: Mapping[str, str]) -> str:
    lines = (f"| `{name}` | {text} |" for name, text in rows.items())
    return "\n".join([f"| {key_heading} | {value_heading} |", "|---|---|", *lines])
