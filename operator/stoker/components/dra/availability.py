"""Whether a node can use DRA, and which of its GPUs a claim can reconfigure."""

from collections.abc import Sequence

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.dra.plan import DRASnapshot
from stoker.components.dra.slices import FeatureGates
from stoker.components.status import ComponentStatus
from stoker.components.toolkit.snapshot import ToolkitSnapshot
from stoker.core.devices import GPUDevice, group_diagnostics
from stoker.core.passthrough import BindingState, PassthroughDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import NodeView

_MIN_KUBELET_VERSION = (1, 34)
_COUNTERS_UNSUPPORTED = Diagnostic(
    Reason.DynamicMIGUnavailable,
    "The API server drops counters from ResourceSlices. Enable the feature gate "
    "DRAPartitionableDevices there and in the scheduler.",
)
_NO_PASSTHROUGH_GPU = Diagnostic(
    Reason.PassthroughRefused,
    "No GPU is reserved for passthrough, and a claim can rebind one only with the feature gate "
    "DRAPartitionableDevices. Enable it, or list GPUs in spec.passthrough.addresses.",
)
SHARING_UNSUPPORTED = Diagnostic(
    Reason.SharingUnmet,
    "spec.sharing is for the device plugin. With DRA, pods share a GPU by sharing its claim.",
)


def check_dra_support(node: NodeView, *, has_cdi: bool) -> Diagnostic | None:
    """Return DRAUnavailable if `node` cannot run a DRA driver."""
    if node.kubelet_version and node.kubelet_version < _MIN_KUBELET_VERSION:
        version = ".".join(map(str, node.kubelet_version))
        detail = f"DRA requires Kubernetes 1.34 or later, and the kubelet is {version}."
        return Diagnostic(Reason.DRAUnavailable, detail)
    if not has_cdi:
        detail = "DRA requires CDI, which is not in use here. The ToolkitReady condition says why."
        return Diagnostic(Reason.DRAUnavailable, detail)
    return None


def get_driver_blocker(
    node: NodeView, toolkit: ToolkitSnapshot, reason: Reason
) -> Diagnostic | None:
    """Return why a DRA driver cannot run: `reason`, or RestartingRuntime if that may enable CDI."""
    if not (blocker := check_dra_support(node, has_cdi=bool(toolkit.cdi_directory))):
        return None
    return toolkit.pending_restart or Diagnostic(reason, blocker.detail)


def evaluate_dynamic_gpus(
    spec: GPUNodeSpec,
    devices: Sequence[GPUDevice],
    passthrough_devices: Sequence[PassthroughDevice],
    feature_gates: FeatureGates,
    *,
    has_layout: bool,
) -> DRASnapshot:
    """Return which GPUs a claim can partition or rebind, and the settings that cannot be met."""
    unmet_settings = [SHARING_UNSUPPORTED] if spec.sharing.replicas > 1 else []
    mig_devices = [
        device
        for device in devices
        if spec.dra.dynamic_mig and _can_partition(device, has_layout=has_layout)
    ]
    if not feature_gates.counters:
        if {device.state for device in passthrough_devices} == {BindingState.AVAILABLE}:
            unmet_settings.append(_NO_PASSTHROUGH_GPU)
        if mig_devices:
            unmet_settings.append(_COUNTERS_UNSUPPORTED)
        return DRASnapshot(status=ComponentStatus(unmet_settings=tuple(unmet_settings)))
    warnings = [(device, warning) for device in mig_devices if (warning := _get_warning(device))]
    unmet_settings += group_diagnostics(devices, warnings)
    whole_gpus = frozenset(
        device.address
        for device in devices
        if not (device.geometry and device.geometry.is_partitioned)
    )
    return DRASnapshot(
        dynamic_mig_gpus=frozenset(
            device.address
            for device in mig_devices
            if device.geometry and not device.geometry.has_failed_to_enable
        ),
        dynamic_vfio_gpus=whole_gpus.intersection(
            device.address
            for device in passthrough_devices
            if device.state is BindingState.AVAILABLE and not device.blocker
        ),
        status=ComponentStatus(unmet_settings=tuple(unmet_settings)),
    )


def _can_partition(device: GPUDevice, *, has_layout: bool) -> bool:
    geometry = device.geometry
    return bool(geometry and geometry.profiles and not (has_layout and geometry.static_instances))


def _get_warning(device: GPUDevice) -> Diagnostic | None:
    assert device.geometry is not None
    if failure := device.geometry.mode_error:
        detail = f"{failure} It is advertised in its current mode, and the change is retried later."
        return Diagnostic(Reason.DynamicMIGUnavailable, detail)
    instances = device.geometry.static_instances
    if profiles := ", ".join(instance.profile.name for instance in instances):
        detail = (
            f"The instances {profiles} were created outside Stoker, or by a previous layout. Only "
            "the remaining capacity, if any, is advertised."
        )
        return Diagnostic(Reason.ForeignInstances, detail)
    return None
