"""The policy's section on giving whole GPUs to virtual machines."""

from typing import Annotated

from pydantic import Field

from stoker.api.base import Model, SpecModel
from stoker.api.validation import PassthroughResource, PCIAddress


class Passthrough(SpecModel):
    """Binds GPUs to vfio-pci for virtual machines. Containers cannot use those GPUs."""

    enabled: bool = False
    """Advertise the GPUs that allGPUs or addresses reserve, and those that the host binds to
    vfio-pci, to virtual machines.

    With DRA and the feature gate DRAPartitionableDevices, a claim of the class vfio.gpu.nvidia.com
    can also bind any idle GPU for the claim's lifetime.
    """
    all_gpus: bool = Field(default=False, alias="allGPUs")
    """With passthrough enabled, reserve every GPU.

    Pods on them are evicted, within the limits in rollout. A GPU that is no longer reserved returns
    to containers when its virtual machine has stopped.
    """
    addresses: Annotated[list[PCIAddress], Field(max_length=32)] = Field(default_factory=list)
    """The PCI addresses of GPUs to reserve, with the same effect as allGPUs."""
    resource_name: PassthroughResource | None = None
    """The extended resource that pods request from the device plugin.

    If unset, it is derived from the model's name in the node's pci.ids, as in
    nvidia.com/TU104GL_TESLA_T4, or else from the device ID, as in nvidia.com/1eb8.
    """

    def reserves_gpu(self, address: str) -> bool:
        return self.enabled and (self.all_gpus or address in self.addresses)


class PassthroughGPU(Model):
    """A GPU that is bound for passthrough, reserved for it, or claimable for it."""

    pci_address: str
    """The GPU's PCI address, which is also its device ID in the kubelet."""
    ids: str
    """The PCI vendor and device IDs, in the format of KubeVirt's pciVendorSelector."""
    iommu_group: str | None = None
    """The GPU's IOMMU group."""
    bound: bool = False
    """Whether the GPU is unbound from the NVIDIA driver, and so is not listed in status.gpus."""
    resource: str | None = None
    """The extended resource that pods request to get the GPU. Unset with DRA."""
    schedulable: bool
    """Whether the scheduler can allocate the GPU to a virtual machine."""
    reason: str | None = None
    """A machine-readable reason why the GPU is not allocatable."""
    message: str | None = None
    """Why the GPU is not allocatable, and how to fix it."""
