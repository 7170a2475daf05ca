"""The health of each DRA device, which the kubelet copies into the status of its pods."""

from collections.abc import Sequence

from stoker.core.device_health import DeviceHealth
from stoker.core.devices import GPUDevice
from stoker.core.dra_devices import DeviceGroup
from stoker.core.passthrough import (
    TRANSIENT_BINDING_REASONS,
    BindingState,
    PassthroughDevice,
    get_vfio_device_name,
)


def get_gpu_health(
    gpus: Sequence[GPUDevice],
    passthrough_gpus: Sequence[PassthroughDevice],
    device_groups: Sequence[DeviceGroup],
) -> dict[str, DeviceHealth]:
    """Return the health by device name. A MIG instance has the health of its parent GPU.

    A drain makes a GPU unallocatable but does not change its health.
    """
    health_by_uuid = {
        gpu.info.uuid: DeviceHealth.from_diagnostic(gpu.blocker, is_fault=gpu.healthy is False)
        for gpu in gpus
    }
    container_devices = {
        device.name: health_by_uuid[group.gpu]
        for group in device_groups
        if group.gpu in health_by_uuid
        for device in group.devices
    }
    return container_devices | {
        get_vfio_device_name(gpu.address): DeviceHealth.from_diagnostic(
            gpu.blocker,
            is_fault=not (gpu.blocker and gpu.blocker.reason in TRANSIENT_BINDING_REASONS),
        )
        for gpu in passthrough_gpus
        if gpu.state is BindingState.BOUND
    }
