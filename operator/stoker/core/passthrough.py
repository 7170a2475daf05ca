"""The binding state of GPUs that are used for passthrough, and what a VM's pod receives."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from stoker.api.claims import IOMMUConfig
from stoker.core.pci import VFIO_DRIVERS, PciDevice
from stoker.core.reasons import Diagnostic, Reason

TRANSIENT_BINDING_REASONS = (Reason.HandingOver, Reason.TakingBack, Reason.WaitingForVM)
"""The reasons for a change of binding that is in progress, which need no action."""

_CONTAINER_NODE, _IOMMUFD_NODE = "/dev/vfio/vfio", "/dev/iommu"
_DEVICE_NAME_PATTERN = re.compile("gpu-([0-9a-f]{4,5})-([0-9a-f]{2})-([0-9a-f]{2})-([0-7])-vfio$")
_MAX_NAME_LENGTH = 63


class BindingState(Enum):
    AVAILABLE = auto()
    """Used for containers. A claim could rebind it."""
    PENDING = auto()
    """Reserved for passthrough, but still bound to its original driver."""
    BINDING = auto()
    BOUND = auto()
    RESTORING = auto()


@dataclass(frozen=True)
class PassthroughDevice:
    """A GPU that is, or could be, used for passthrough."""

    pci_device: PciDevice
    state: BindingState
    resource: str
    product: str | None = None
    blocker: Diagnostic | None = None
    """Why it is not advertised for passthrough."""

    @property
    def address(self) -> str:
        return self.pci_device.address

    @property
    def is_detached(self) -> bool:
        """Whether it is unavailable to containers."""
        return self.state not in (BindingState.AVAILABLE, BindingState.PENDING)


def get_binding_state(
    device: PciDevice, rebound_addresses: Collection[str] | None, *, enabled: bool, reserved: bool
) -> BindingState | None:
    """`rebound_addresses` has the functions that Stoker has unbound, or is None."""
    is_bound_by_host = device.pci.driver in VFIO_DRIVERS and device.address not in (
        rebound_addresses or ()
    )
    if reserved or (enabled and is_bound_by_host):
        if device.is_bound:
            return BindingState.BOUND
        return (
            BindingState.BINDING
            if rebound_addresses is not None or is_bound_by_host
            else BindingState.PENDING
        )
    if rebound_addresses is not None:
        return BindingState.RESTORING
    return BindingState.AVAILABLE if enabled and device.pci.driver == "nvidia" else None


def get_resource_name(device: PciDevice, product: str | None) -> str:
    """Return the resource name that NVIDIA's KubeVirt device plugin uses for this GPU."""
    name = re.sub(r"[^A-Z0-9_]", "", re.sub(r"[/.]|\s+", "_", (product or "").upper()))
    return "nvidia.com/" + (name[:_MAX_NAME_LENGTH].strip("_") or f"{device.pci.device_id:04x}")


def get_vfio_device_name(address: str) -> str:
    """Return the ResourceSlice device name for the GPU at `address`."""
    return f"gpu-{re.sub('[:.]', '-', address)}-vfio"


def parse_vfio_address(name: str) -> str | None:
    """Return the PCI address from a `name` that ends in a VFIO device name."""
    match = _DEVICE_NAME_PATTERN.search(name)
    return "{}:{}:{}.{}".format(*match.groups()) if match else None


def build_environment(resource: str, addresses: Sequence[str]) -> Mapping[str, str]:
    """Return the variable from which KubeVirt reads the devices of `resource`."""
    return {"PCI_RESOURCE_" + re.sub("[/.]", "_", resource.upper()): ",".join(addresses)}


def list_all_device_nodes(device: PciDevice) -> list[str]:
    """Return the nodes of both VFIO interfaces: a device plugin cannot tell which the VM uses."""
    configs = (
        IOMMUConfig.model_validate({"backendPolicy": policy, "enableAPIDevice": True})
        for policy in ("LegacyOnly", "PreferIommuFD")
    )
    return list(
        dict.fromkeys(node for config in configs for node in list_device_nodes(device, config))
    )


def list_device_nodes(device: PciDevice, config: IOMMUConfig) -> list[str]:
    uses_iommufd = config.backend_policy == "PreferIommuFD" and device.cdev
    device_node, api_node = (
        (device.cdev, _IOMMUFD_NODE) if uses_iommufd else (device.group_node, _CONTAINER_NODE)
    )
    return [node for node in (device_node, api_node * config.enable_api_device) if node]
