"""Derives Events for individual GPUs from consecutive statuses, which keep no history."""

from collections.abc import Mapping
from typing import NamedTuple

from stoker.api.gpunode import GPU, GPUNodeStatus
from stoker.core.reasons import Reason


class GPUFault(NamedTuple):
    reason: str
    was_reset: bool


class GPUEvent(NamedTuple):
    reason: str
    message: str


def update_gpu_faults(
    status: GPUNodeStatus, previous: Mapping[str, GPUFault]
) -> dict[str, GPUFault]:
    """Return the faults by PCI address.

    A GPU of unknown health, as after a restart, is unchanged.
    """
    faults = dict(previous)
    for gpu in status.devices:
        if gpu.healthy:
            faults.pop(gpu.pci_address, None)
        elif gpu.healthy is False and gpu.reason:
            was_reset = isinstance(gpu, GPU) and gpu.reset in ("Running", "Done")
            faults[gpu.pci_address] = GPUFault(gpu.reason, was_reset)
    return faults


def list_gpu_events(
    status: GPUNodeStatus, before: Mapping[str, GPUFault], after: Mapping[str, GPUFault]
) -> list[GPUEvent]:
    """GPUs with the same reason and message share one event."""
    gpus_by_event: dict[GPUEvent, list[str]] = {}
    for gpu in status.devices:
        old, new = before.get(gpu.pci_address), after.get(gpu.pci_address)
        if new and not (old and old.reason == new.reason):
            event = GPUEvent(new.reason, gpu.message or "")
        elif old and not new:
            reset_suffix = " and a reset" if old.was_reset else ""
            event = GPUEvent(
                Reason.GPUReturned.name, f"Back in service after {old.reason}{reset_suffix}."
            )
        else:
            continue
        gpus_by_event.setdefault(event, []).append(gpu.identity)
    return [
        GPUEvent(reason, f"{', '.join(gpus)}: {text}")
        for (reason, text), gpus in gpus_by_event.items()
    ]
