"""The GPUs that passthrough concerns, as of one reconcile."""

from dataclasses import dataclass, field

from stoker.components.status import ComponentStatus
from stoker.core.passthrough import PassthroughDevice


@dataclass(frozen=True)
class PassthroughSnapshot:
    devices: tuple[PassthroughDevice, ...] = ()
    status: ComponentStatus = field(default_factory=ComponentStatus)
