"""The state of the node's driver, as of one reconcile."""

from dataclasses import dataclass

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import InstallerProgress, Platform
from stoker.components.driver.preflight import InstallerState
from stoker.core.hardware import PciGPU


@dataclass(frozen=True)
class HostDriverState:
    installer: InstallerState
    platform: Platform
    gpus: tuple[PciGPU, ...] = ()
    is_network_driver_pending: bool = False
    """Whether the network operator has a driver for this node that is not loaded yet."""

    def needs_installer(self, spec: GPUNodeSpec) -> bool:
        """Return whether the node has to wait for an installer pod to load its driver."""
        if self.platform.owner == "Host" or not self.gpus:
            return False
        if self.installer.is_ready_for(spec.installer):
            return False
        return spec.driver.enabled or spec.installer is not None


@dataclass(frozen=True)
class DriverSnapshot:
    host_state: HostDriverState | None = None
    """None if it was not read, or if the node needs no NVIDIA driver."""
    progress: InstallerProgress | None = None
    blocking_pods: tuple[str, ...] | None = None
    """The pods with DRA claims that a driver change has to evict."""

    @property
    def platform(self) -> Platform | None:
        return self.host_state.platform if self.host_state else None
