"""Coexistence with another GPU stack, and migration of nodes from it."""

from enum import StrEnum

from pydantic import Field

from stoker.api.base import Model, SpecModel


class Adoption(SpecModel):
    """Migration from another GPU stack.

    Stoker does not change a node that has one until you run `stoker adopt`.
    """

    observe_only: bool = False
    """If true, Stoker starts managing no further node: it changes nothing on the host, and reports
    what it would do in the GPUNode's status.observation.

    A node that Stoker already manages keeps working, and reports Stalled.
    """


class ComponentRole(StrEnum):
    DEVICE_PLUGIN = "DevicePlugin"
    DRA_DRIVER = "DRADriver"
    CHANNEL_DRIVER = "ChannelDriver"
    DRIVER = "Driver"
    TOOLKIT = "Toolkit"
    MIG_MANAGER = "MIGManager"
    VM_STACK = "VMStack"
    WORKLOAD = "Workload"


class ConflictingComponent(Model):
    """A component of another GPU stack that conflicts with Stoker."""

    role: str
    """The component's role: DevicePlugin, DRADriver, ChannelDriver (for ComputeDomains only),
    Driver, Toolkit, MIGManager or VMStack.

    Workload is a pod whose GPU Stoker cannot identify.
    """
    source: str
    """The DaemonSet, pod or socket by which the component was detected."""


class AdoptionPreview(Model):
    """A preview for a node that Stoker only observes: what it detects, and what it would do."""

    rivals: list[ConflictingComponent] = Field(default_factory=list)
    """The components of another GPU stack that were detected on the node."""
    steps: list[str] = Field(default_factory=list)
    """The actions that Stoker would take to adopt the node."""
    drain: str | None = None
    """Why adoption would have to evict the node's GPU pods. Unset if they can keep running."""
    obstacle: str | None = None
    """Why the node would not work after adoption, and how to fix it."""
