"""Watches the agent's Node and GPUNode, and writes the GPUNode's status."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime

from stoker.agent.stale_taint import StaleTaintRemover
from stoker.api.gpunode import AgentInfo, GPUNodeSpec, GPUNodeStatus, Phase
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet.disruption import operations
from stoker.fleet.disruption.states import parse_states
from stoker.kube.client import Client
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.resources import GPU_NODES, NODES
from stoker.kube.workqueue import WorkQueue
from stoker.node.state import NodeState
from stoker.node.status import build_node_status

# A state that lasts less than this, such as a stream that reconnects at once, is not written.
_WRITE_DELAY_SECONDS = 0.5


class NodeClient:
    """Writes in the background, so the kubelet is served even if the writes fail."""

    def __init__(
        self,
        client: Client,
        name: str,
        agent_info: AgentInfo,
        request_reconcile: Callable[[], None],
    ) -> None:
        self.devices_changing = True
        """See SchedulingBarrier."""
        self._client = client
        self._name = name
        self._agent_info = agent_info
        self._queue = WorkQueue()
        self._latest_result: tuple[Phase, NodeState] | None = None
        selector = select_by_name(name)
        self._gpu_nodes = Informer(
            client, GPU_NODES, GPUNodeView.from_object, lambda *_: request_reconcile(), selector
        )
        self._taint_queue = WorkQueue()

        def handle_node_change(*_: object) -> None:
            self._taint_queue.add(name)
            request_reconcile()

        self._nodes = Informer(client, NODES, NodeView.from_object, handle_node_change, selector)
        self._taint_remover = StaleTaintRemover(client, self._nodes, lambda: self.devices_changing)

    def get_spec(self) -> GPUNodeSpec | None:
        gpu_node = self._gpu_nodes.get(self._name)
        return gpu_node.spec if gpu_node and self._nodes.synced.is_set() else None

    def get_status(self) -> GPUNodeStatus:
        gpu_node = self._gpu_nodes.get(self._name)
        return gpu_node.status if gpu_node else GPUNodeStatus()

    def get_node(self) -> NodeView:
        return self._nodes.get(self._name) or NodeView(self._name, is_ready=False)

    def has_reset_permit(self) -> bool:
        return operations.GPU_RESET.is_permit_usable(self._gpu_nodes.get(self._name))

    def has_restart_permit(self) -> bool:
        return operations.RUNTIME_RESTART.is_permit_usable(self._gpu_nodes.get(self._name))

    def has_drain_permit(self) -> bool:
        return operations.DRAIN.is_permit_usable(self._gpu_nodes.get(self._name))

    def get_drain_blocker(self) -> str | None:
        """Return why the controller does not start the node's drain, if a pod blocks it."""
        state = parse_states(self._gpu_nodes.get(self._name)).get(operations.DRAIN.name)
        return state.blocker if state else None

    def get_retry_annotation(self) -> str | None:
        """Return the GPUNode's stoker.dev/retry annotation. None if unset or not yet read."""
        gpu_node = self._gpu_nodes.get(self._name)
        return gpu_node.retry if gpu_node else None

    def set_devices_changing(self, is_changing: bool) -> None:
        """True is written at once, and False with the next status."""
        self.devices_changing = is_changing
        self._taint_queue.add(self._name)
        if is_changing:
            self._queue.add(self._name)

    def report_status(self, phase: Phase, state: NodeState) -> None:
        self._latest_result = phase, state
        self._queue.add_after(self._name, _WRITE_DELAY_SECONDS)

    async def run(self) -> None:
        await asyncio.gather(
            self._gpu_nodes.run(),
            self._nodes.run(),
            self._queue.run(self._write_status),
            self._taint_queue.run(self._taint_remover.reconcile),
        )

    async def _write_status(self, name: str) -> None:
        gpu_node = self._gpu_nodes.get(name)
        if gpu_node is None or self._latest_result is None or not self._nodes.synced.is_set():
            return
        phase, state = self._latest_result
        if state.spec == gpu_node.spec:
            status = build_node_status(phase, state, gpu_node, self._agent_info, datetime.now(UTC))
        elif self.devices_changing and gpu_node.status.agent == self._agent_info:
            status = gpu_node.status  # The new spec's reconcile may be waiting for the taint.
        else:
            return  # The new spec has not been reconciled yet.
        status = status.model_copy(update={"devices_changing": self.devices_changing or None})
        if status != gpu_node.status:
            self._gpu_nodes.record_write(
                await self._client.set_status(
                    GPU_NODES, name, status.to_wire(), gpu_node.resource_version
                )
            )
