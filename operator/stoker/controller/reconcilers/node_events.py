"""Records Events for a GPUNode's faults and recoveries. A normal start creates no Event."""

from typing import NamedTuple

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeStatus, Phase
from stoker.core.reasons import needs_attention
from stoker.core.state_machine import FAILED_PHASES
from stoker.core.views import GPUNodeView
from stoker.fleet import gpu_events
from stoker.fleet.gpu_events import GPUEvent, GPUFault
from stoker.kube import events
from stoker.kube.client import Client
from stoker.kube.resources import GPU_NODES

_UNHEALTHY_PHASES = {Phase.DEGRADED, *FAILED_PHASES, Phase.UNKNOWN}


class _RecordedState(NamedTuple):
    node: str | None
    gpus: dict[str, GPUFault]


class NodeEventRecorder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._recorded_states: dict[str, _RecordedState] = {}

    def add_new_node(self, name: str) -> None:
        self._recorded_states[name] = _RecordedState(None, {})

    def remove_node(self, name: str) -> None:
        self._recorded_states.pop(name, None)

    async def record_changes(self, name: str, gpu_node: GPUNodeView) -> None:
        status = gpu_node.status
        is_stable = status.phase in _UNHEALTHY_PHASES or status.is_condition_true(
            ConditionType.READY
        )
        if not is_stable and status.phase != Phase.STANDBY:
            return
        # The previous leader has recorded the Events for the state that this one first sees.
        previous = self._recorded_states.get(name) or _RecordedState(
            _get_fault_reason(status), gpu_events.update_gpu_faults(status, {})
        )
        current = self._recorded_states[name] = _RecordedState(
            _get_fault_reason(status) if is_stable else previous.node,
            previous.gpus
            if status.phase == Phase.UNKNOWN
            else gpu_events.update_gpu_faults(status, previous.gpus),
        )
        pending_events = gpu_events.list_gpu_events(status, previous.gpus, current.gpus)
        node_event = GPUEvent(status.reason or status.phase, status.message or "")
        if current.node != previous.node and node_event.reason not in (
            event.reason for event in pending_events
        ):
            pending_events.append(node_event)
        for reason, message in pending_events:
            warning = needs_attention(reason)
            await events.record_event(
                self._client, GPU_NODES, name, gpu_node.uid, reason, message, warning=warning
            )


def _get_fault_reason(status: GPUNodeStatus) -> str | None:
    is_unhealthy = status.phase in _UNHEALTHY_PHASES or status.is_condition_true(
        ConditionType.STALLED
    )
    return status.reason if is_unhealthy else None
