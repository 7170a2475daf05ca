"""python -m stoker.agent

Two agent pods overlap on a node during a replacement, and only the holder of the node's lock works.
The new one requests the lock. The old one then stops and stands by until its pod is deleted, so it
resumes if the new one crashes.
"""

import asyncio
import gc
import os
import signal
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import structlog

from stoker import __version__
from stoker.agent.reconciler import NodeReconciler
from stoker.api import names
from stoker.api.gpunode import AgentInfo
from stoker.core.conditions import format_timestamp
from stoker.core.node_paths import NodePaths
from stoker.gpu import sysfs
from stoker.host.filesystem import HostFilesystem
from stoker.host.locks import TransferableLock
from stoker.kube.client import Client
from stoker.kube.connection import Connection
from stoker.kubelet import device_plugin
from stoker.process import logging as process_logging
from stoker.process.http import serve_metrics, serve_probes
from stoker.process.signals import collect_garbage
from stoker.process.waiting import wait_for_event

log = structlog.get_logger(__name__)

_STANDBY_OPTION = "--standby"
_ACQUIRE_POLL_SECONDS = 0.1
_REQUEST_POLL_SECONDS = 0.5


async def main(temp_directory: Path, *, is_standby: bool) -> bool:
    """Return True if another agent has requested the lock, and False after SIGTERM.

    Stopping leaves the CDI spec in place, so that GPU containers can restart meanwhile.
    """
    collect_garbage()
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    host = HostFilesystem(Path(names.HOST_MOUNT), paths=NodePaths.from_environment(os.environ))
    lock = TransferableLock(host.resolve_path(device_plugin.PLUGIN_DIRECTORY))
    agent: NodeReconciler | None = None
    checks = {
        "/healthz": lambda: agent is None or agent.is_live(),
        # An old pod that is not ready would be deleted before its successor works.
        "/readyz": lambda: agent.is_ready() if agent else is_standby,
    }
    async with (
        Client(Connection.from_service_account()) as client,
        serve_probes(names.HEALTH_PORT, checks),
    ):
        if not is_standby:
            lock.request()
        while not lock.try_acquire():
            await wait_for_event(terminated, _ACQUIRE_POLL_SECONDS)
            if terminated.is_set():
                return False
        agent = _create_agent(client, host, temp_directory)  # This reads the node's state files.
        async with (
            serve_metrics(names.METRICS_PORT, agent.render_metrics),
            asyncio.TaskGroup() as group,
        ):
            running = group.create_task(agent.run())
            while not (terminated.is_set() or lock.is_requested()):
                await wait_for_event(terminated, _REQUEST_POLL_SECONDS)
            await agent.prepare_to_stop()
            running.cancel()
    return not terminated.is_set()


def _create_agent(client: Client, host: HostFilesystem, temp_directory: Path) -> NodeReconciler:
    agent_info = AgentInfo(
        pod_uid=os.environ["POD_UID"],
        boot_id=sysfs.read_boot_id(host),
        started_at=format_timestamp(datetime.now(UTC)),
        version=__version__,
    )
    node, namespace = os.environ["NODE_NAME"], os.environ["POD_NAMESPACE"]
    return NodeReconciler(client, host, node, agent_info, temp_directory, namespace=namespace)


if __name__ == "__main__":
    process_logging.configure_logging()
    gc.collect()
    gc.freeze()  # The imports' objects are permanent, so the collector can skip them.
    with tempfile.TemporaryDirectory() as directory:
        is_superseded = asyncio.run(main(Path(directory), is_standby=_STANDBY_OPTION in sys.argv))
    if is_superseded:
        log.info("another agent pod takes over this node, standing by")
        # exec releases the lock only once every thread and connection of this agent is gone.
        os.execv(sys.executable, [sys.executable, "-m", "stoker.agent", _STANDBY_OPTION])
