"""Whether the node belongs to another GPU stack, as of one reconcile."""

from dataclasses import dataclass, field

from stoker.api.adoption import AdoptionPreview
from stoker.components.accelerators.devices import AcceleratorDevice
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.status import ComponentStatus
from stoker.core.hardware import RuntimeInfo
from stoker.core.reasons import Diagnostic


@dataclass(frozen=True)
class UnmanagedNode:
    """What can be read about a node without changing it or opening a GPU."""

    diagnostic: Diagnostic
    """Why the agent only observes the node."""
    preview: AdoptionPreview
    health: HealthSnapshot
    accelerators: tuple[AcceleratorDevice, ...]
    runtime: RuntimeInfo | None


@dataclass(frozen=True)
class AdoptionSnapshot:
    unmanaged_node: UnmanagedNode | None = None
    """Set if the agent must not change the node."""
    status: ComponentStatus = field(default_factory=ComponentStatus)
