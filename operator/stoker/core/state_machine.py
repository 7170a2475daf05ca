"""The node's phase transition table.

Each reconcile starts with one of the GLOBAL_TRANSITIONS events: RECHECK normally, UNLOAD_DRIVER
while the driver is to be unloaded or a removal waits for pods, REMOVE once the node is to be
cleaned up, or OBSERVE_ONLY if the agent must not change the node. Each phase in PHASE_TRANSITIONS
has one idempotent handler, which returns an event. The reconcile ends in a phase that has no
handler, or whose handler returns WAITING, and only that phase is reported. So a node that is
reconciled repeatedly reports a stable phase, and an external change (a driver, a runtime, a deleted
file) is repaired by the same handlers that set the node up.
"""

from enum import StrEnum, auto

from stoker.api.gpunode import Phase


class PhaseEvent(StrEnum):
    RECHECK = auto()
    REMOVE = auto()
    WAITING = auto()
    FAULT = auto()
    NEEDS_REBOOT = auto()
    NO_GPU = auto()
    DISCOVERED = auto()
    CONFIGURED = auto()
    VALIDATED = auto()
    HEALTHY = auto()
    DEGRADED = auto()
    NOT_ADVERTISED = auto()
    RELEASED = auto()
    NEEDS_DRIVER = auto()
    UNLOAD_DRIVER = auto()
    DRAINED = auto()
    OBSERVE_ONLY = auto()


PHASE_TRANSITIONS: dict[Phase, dict[PhaseEvent, Phase]] = {
    Phase.DISCOVERING: {
        PhaseEvent.DISCOVERED: Phase.CONFIGURING_RUNTIME,
        PhaseEvent.NO_GPU: Phase.NO_GPU,
        PhaseEvent.FAULT: Phase.FAILED,
        PhaseEvent.NEEDS_DRIVER: Phase.INSTALLING_DRIVER,
    },
    Phase.INSTALLING_DRIVER: {
        PhaseEvent.FAULT: Phase.FAILED,
    },
    Phase.CONFIGURING_RUNTIME: {
        PhaseEvent.CONFIGURED: Phase.VALIDATING,
    },
    Phase.VALIDATING: {
        PhaseEvent.VALIDATED: Phase.ADVERTISING,
        PhaseEvent.FAULT: Phase.FAILED,
        PhaseEvent.NEEDS_REBOOT: Phase.REBOOT_REQUIRED,
    },
    Phase.ADVERTISING: {
        PhaseEvent.HEALTHY: Phase.READY,
        PhaseEvent.DEGRADED: Phase.DEGRADED,
        PhaseEvent.NOT_ADVERTISED: Phase.STANDBY,
    },
    Phase.DRAINING: {
        PhaseEvent.DRAINED: Phase.RELEASING,
        PhaseEvent.NEEDS_REBOOT: Phase.REBOOT_REQUIRED,
    },
    Phase.RELEASING: {
        PhaseEvent.RELEASED: Phase.REMOVED,
        PhaseEvent.NEEDS_REBOOT: Phase.REBOOT_REQUIRED,
    },
}

GLOBAL_TRANSITIONS: dict[PhaseEvent, Phase] = {
    PhaseEvent.RECHECK: Phase.DISCOVERING,
    PhaseEvent.UNLOAD_DRIVER: Phase.DRAINING,
    PhaseEvent.REMOVE: Phase.RELEASING,
    PhaseEvent.OBSERVE_ONLY: Phase.OBSERVING,
}

SCHEDULABLE_PHASES = frozenset({Phase.READY, Phase.DEGRADED})
ADVERTISING_PHASES = SCHEDULABLE_PHASES | {Phase.ADVERTISING}
FAILED_PHASES = frozenset({Phase.FAILED, Phase.REBOOT_REQUIRED})


def get_next_phase(phase: Phase, event: PhaseEvent) -> Phase:
    """Return the phase after `event`, or `phase` itself if it has no transition for `event`."""
    return PHASE_TRANSITIONS.get(phase, {}).get(event) or GLOBAL_TRANSITIONS.get(event, phase)
