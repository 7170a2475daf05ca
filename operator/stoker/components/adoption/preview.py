"""Previews what Stoker would do on a node that it only observes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from stoker.api import names
from stoker.api.adoption import AdoptionPreview, ComponentRole, ConflictingComponent
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import Platform
from stoker.components.driver import builds
from stoker.core import devices as core_devices
from stoker.core.hardware import HardwareSnapshot
from stoker.core.reasons import Diagnostic
from stoker.core.text import format_count

DRAIN_REASONS: dict[str, str] = {
    ComponentRole.DRIVER: "Its driver is in NVIDIA's container, and has to be unloaded.",
    ComponentRole.DRA_DRIVER: "Only NVIDIA's DRA driver can release the claims it has prepared.",
    ComponentRole.CHANNEL_DRIVER: "Its ComputeDomains are removed with NVIDIA's DRA driver.",
    ComponentRole.VM_STACK: "Its GPUs are set up for virtual machines by NVIDIA's stack.",
    ComponentRole.WORKLOAD: "Its pods have GPUs under device names that Stoker cannot identify.",
}
_MPS_DRAIN_REASON = "Its pods are clients of NVIDIA's MPS daemon, which is removed with the plugin."
NO_DRIVER_MESSAGE = "The host has no pre-installed driver. Set spec.driver.enabled to true."
_DRIVER_ON_DISK_MESSAGE = (
    "Its driver is in NVIDIA's container, but Stoker installs none while a driver's libraries are "
    "on the host's disk. Remove those packages."
)


@dataclass(frozen=True)
class PreviewInput:
    """The node's properties that can be read without opening a GPU."""

    gpu_count: int
    accelerator_count: int
    platform: Platform
    """The platform as it will be once the other stack's driver is unloaded."""
    loaded_version: str | None
    runtime_change: str | None
    labels: Mapping[str, str]
    has_driver_container: bool = False
    """Whether another stack's driver container is running."""


def build_observation(
    spec: GPUNodeSpec, inputs: PreviewInput, conflicts: Sequence[ConflictingComponent]
) -> AdoptionPreview:
    driver, blocker = _preview_driver(spec, inputs) if inputs.gpu_count else (None, None)
    installs_toolkit = inputs.gpu_count and spec.toolkit.nvidia_source == "Image"
    toolkit = (
        f"Install NVIDIA's runtime from {spec.toolkit.image}. If the container runtime then lacks "
        "the handler nvidia, add that, which restarts it."
    )
    steps = [
        driver,
        toolkit if installs_toolkit else None,
        inputs.runtime_change,
        *(_preview_advertising(spec, inputs) if inputs.gpu_count else ()),
    ]
    if inputs.accelerator_count:
        steps.append(
            f"Publish {format_count(inputs.accelerator_count, 'other accelerator')} through DRA."
        )
    if spec.node_features.enabled:
        steps.append("Label the Node.")
    if spec.monitoring.enabled:
        steps.append(f"Serve metrics on port {names.METRICS_PORT} of the agent's pod.")
    return AdoptionPreview(
        rivals=list(conflicts),
        steps=list(filter(None, steps)),
        drain=_get_drain_reason(inputs, conflicts),
        obstacle=blocker,
    )


def _preview_driver(spec: GPUNodeSpec, inputs: PreviewInput) -> tuple[str | None, str | None]:
    """Return the driver step, or else the blocker."""
    if inputs.platform.owner == "Host" and inputs.has_driver_container:
        return None, _DRIVER_ON_DISK_MESSAGE
    if inputs.platform.owner == "Host":
        unmet = core_devices.check_driver_version(
            HardwareSnapshot(module_version=inputs.loaded_version), spec.driver
        )
        step = f"Keep the pre-installed driver, {inputs.loaded_version or 'which is not loaded'}."
        return f"{step} {unmet.detail}" if unmet else step, None
    if spec.installer:
        return f"Keep Stoker's driver, {spec.installer.current.image}.", None
    if not spec.driver.enabled:
        return None, NO_DRIVER_MESSAGE
    config = builds.get_node_target(
        spec.driver, builds.resolve_target(spec.driver, None), inputs.platform
    )
    build = builds.resolve_build(config, inputs.platform, "")
    if isinstance(build, Diagnostic):
        return None, build.message
    replaced = f", replacing NVIDIA's {inputs.loaded_version}" if inputs.loaded_version else ""
    return f"Install the driver from {build.image}{replaced}.", None


def _preview_advertising(spec: GPUNodeSpec, inputs: PreviewInput) -> Iterator[str]:
    gpus, sharing, passthrough = (
        format_count(inputs.gpu_count, "GPU"),
        spec.sharing,
        spec.passthrough,
    )
    if layout := inputs.labels.get(names.LAYOUT_LABEL) or spec.mig.layout:
        yield f"Apply the MIG layout {layout}, after draining each GPU that must change."
    if passthrough.enabled and (passthrough.all_gpus or passthrough.addresses):
        yield "Drain the GPUs that spec.passthrough reserves, and bind them to vfio-pci."
    if spec.dra.enabled:
        yield f"Check CUDA on {gpus}, drain the pods of any device plugin, and switch to DRA."
    elif not spec.device_plugin.enabled:
        yield f"Check CUDA on {gpus}, and advertise none."
    elif sharing.replicas > 1:
        resource = names.SHARED_GPU_RESOURCE if sharing.rename else names.GPU_RESOURCE
        description = f"{sharing.replicas} {resource} for each shared GPU, by {sharing.strategy}"
        yield f"Check CUDA on {gpus}, and advertise {description}."
    else:
        yield f"Check CUDA on {gpus}, and replace any device plugin."
    if spec.compute_domains.enabled:
        yield "Publish an IMEX channel, if the node has multi-node NVLink."


def _get_drain_reason(
    inputs: PreviewInput, conflicts: Sequence[ConflictingComponent]
) -> str | None:
    roles = {conflict.role for conflict in conflicts}
    if inputs.platform.owner == "Host" and not inputs.has_driver_container:
        roles.discard(ComponentRole.DRIVER)  # NVIDIA's driver pod leaves such a node by itself.
    uses_mps = roles and inputs.labels.get("nvidia.com/gpu.sharing-strategy") == "mps"
    return next(
        (reason for role, reason in DRAIN_REASONS.items() if role in roles),
        _MPS_DRAIN_REASON if uses_mps else None,
    )
