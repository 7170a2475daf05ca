"""Runs the whole agent in the test's process, on a simulated machine, with no API server."""

import asyncio
import socket
import ssl
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import structlog

from stoker.agent.node_client import NodeClient
from stoker.agent.reconciler import NodeReconciler
from stoker.agent.wiring import create_context
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus
from stoker.components.checkpoint import CheckpointStore
from stoker.core.views import GPUNodeView
from stoker.kube.client import Client
from stoker.kube.connection import Connection
from stoker.node.status import build_node_status
from stoker.process.timeouts import Timing
from stoker_lab.hardware.redirected_host import redirect_host
from tests.support.factories import AGENT_INFO, BOOT_ID, NOW

# A slow machine may exceed these NVML timeouts, which only adds faults. CUDA's is the default.
FAST_TIMING = Timing(
    poll_interval=0.1,
    nvml_call_timeout=0.4,
    nvml_init_timeout=2,
    poll_timeout=3,
    initial_backoff=0.05,
    max_backoff=0.2,
    circuit_open_duration=0.2,
)
_TIMEOUT_SECONDS = 100


@dataclass(frozen=True)
class ReconcileResult:
    advertised: set[str]
    status: GPUNodeStatus

    @property
    def degraded(self):
        return self.status.get_condition("Degraded")


class AgentHarness:
    def __init__(self):
        self.results = []
        self.task = self.scrape = None
        self.logs = structlog.testing.LogCapture()

    def pop_errors(self):
        errors = [entry for entry in self.logs.entries if entry["log_level"] == "error"]
        self.logs.entries.clear()
        return errors

    def record_result(self, phase, state):
        gpu_node = GPUNodeView("uid", 1, state.spec, GPUNodeStatus())
        uuids = {device.info.uuid for device in state.get_advertised_gpus(phase)}
        status = build_node_status(phase, state, gpu_node, AGENT_INFO, NOW)
        self.results.append(ReconcileResult(uuids, status))

    async def wait_for_result(self, predicate):
        """Return the first result from now on for which `predicate` is true."""
        seen_count = len(self.results)
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while not self.task.done():
                    if result := next(filter(predicate, self.results[seen_count:]), None):
                        return result
                    seen_count = len(self.results)
                    await asyncio.sleep(0.01)
                raise AssertionError(f"the agent ended: {self.task.exception()!r}")
        raise AssertionError(self.results[-1])


def make_context(host, boot_id=BOOT_ID, **changes):
    """Return the context of an agent on `host` that has no API client."""
    agent_info = AGENT_INFO.model_copy(update={"boot_id": boot_id})
    context = create_context(None, host, "node", agent_info, Timing(), lambda: None)
    return replace(context, **changes)


@asynccontextmanager
async def run_agent(host=None, spec=None, **timing):
    """Run an agent. Pass the `host` of an earlier agent to restart that agent."""
    agent = AgentHarness()
    structlog.configure(processors=[agent.logs])
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        socket.socket() as unused_socket,
        patch.object(NodeClient, "report_status", agent.record_result),
    ):
        host = host or redirect_host(Path(temp_directory))
        CheckpointStore(host).update(spec=GPUNodeSpec.model_validate(spec or {}))
        unused_socket.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unused_socket.getsockname()[1]}"
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        async with Client(Connection(server, tls, lambda: None)) as client:
            reconciler = NodeReconciler(
                client,
                host,
                "node",
                AGENT_INFO,
                Path(temp_directory),
                replace(FAST_TIMING, **timing),
            )
            agent.task = asyncio.create_task(reconciler.run())
            agent.scrape = reconciler.render_metrics
            try:
                yield agent
            finally:
                agent.task.cancel()
                with suppress(asyncio.CancelledError):
                    await agent.task
    assert agent.pop_errors() == []
