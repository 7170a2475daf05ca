"""The state of the device plugin's MPS daemons, and which of them should run."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stoker.core.devices import GPUDevice
from stoker.core.hardware import DriverFiles
from stoker.core.mps import MPSDaemonSpec
from stoker.core.reasons import Diagnostic
from stoker.core.sharing import SharingState


@dataclass(frozen=True)
class MPSSnapshot:
    configured_uuids: Collection[str] = ()
    """The GPUs whose compute mode the agent has set."""
    blockers: Mapping[str, Diagnostic] = frozendict()
    """By UUID, why a GPU or MIG instance is not yet set up as its replicas require."""
    needs_pod: bool = False
    """Whether the node needs the MPS pod for the device plugin."""


class DesiredDaemon(NamedTuple):
    uuid: str
    is_whole_gpu: bool
    spec: MPSDaemonSpec


@dataclass(frozen=True)
class MPSPlan:
    daemons: Mapping[str, DesiredDaemon]
    """By name."""
    needs_pod: bool
    is_removing: bool


def plan_daemons(
    devices: Iterable[GPUDevice], sharing: Mapping[str, SharingState], files: DriverFiles | None
) -> Mapping[str, DesiredDaemon]:
    """Return a daemon, by name, for each GPU or MIG instance of `devices` that MPS shares."""
    daemons = {}
    for unit in (unit for device in devices for unit in device.units):
        state = sharing.get(unit.uuid)
        if state and (limits := state.config.mps) and not state.blocking_pods:
            spec = MPSDaemonSpec.from_driver_files({unit.uuid: limits}, files)
            name = state.config.get_daemon(unit.uuid) or ""
            daemons[name] = DesiredDaemon(unit.uuid, unit.profile is None, spec)
    return frozendict(daemons)
