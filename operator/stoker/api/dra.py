"""The policy's sections on Dynamic Resource Allocation."""

from pydantic import Field

from stoker.api.base import SpecModel


class DRA(SpecModel):
    """Advertises GPUs through Dynamic Resource Allocation (DRA), as the driver gpu.nvidia.com."""

    enabled: bool = False
    """Advertise GPUs through DRA instead of the device plugin.

    This requires Kubernetes 1.34 and CDI; a node without them keeps the device plugin and reports
    Stalled. Changing it evicts each node's GPU pods, within the limits in rollout.
    """
    dynamic_mig: bool = Field(default=False, alias="dynamicMIG")
    """With DRA enabled, also advertise every MIG instance that a GPU supports, and create it when
    it is claimed.

    This requires the feature gate DRAPartitionableDevices, and excludes GPUs that a MIG layout has
    partitioned.
    """


class ComputeDomains(SpecModel):
    """Lets the pods of a ComputeDomain share GPU memory over multi-node NVLink."""

    enabled: bool = False
    """Advertise each node's IMEX channel, as the DRA driver compute-domain.nvidia.com.

    This requires Kubernetes 1.34 and CDI, and works with both the device plugin and dra. If it is
    disabled later, pods keep their channels.
    """
    fail_on_fabric_errors: bool = True
    """If true, a domain's pod fails to start, with the cause, on a node whose NVLink fabric has an
    error.

    If false, it starts without a channel, as on a node without multi-node NVLink.
    """
