"""Runs the agent with no cluster, and replies to each line of standard input with its metrics.

Usage: python -m stoker_lab.hardware.agent_child DIRECTORY SPEC_JSON default|all

The agent starts from a checkpoint, as it does on a node whose API server is unreachable.
"""

import asyncio
import gc
import json
import os
import resource
import socket
import ssl
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from stoker import __version__
from stoker.agent.reconciler import NodeReconciler
from stoker.api.gpunode import AgentInfo, GPUNodeSpec
from stoker.components.checkpoint import CheckpointStore
from stoker.components.monitoring import counters_file
from stoker.components.monitoring.dcgm_fields import FIELD_BY_NAME
from stoker.core.conditions import format_timestamp
from stoker.gpu import sysfs
from stoker.gpu.workers import protocol as protocol_worker
from stoker.kube.client import Client
from stoker.kube.connection import Connection
from stoker.process import logging as process_logging
from stoker_lab.hardware.redirected_host import redirect_host


async def run_agent(directory: Path, spec: GPUNodeSpec, reply: Callable[[object], None]) -> None:
    # A containerized driver and the driver's daemons are below /run/nvidia*.
    host = redirect_host(directory, "/run/nvidia")
    CheckpointStore(host).update(spec=spec)
    reporter = AgentInfo(
        pod_uid="hardware-test",
        boot_id=sysfs.read_boot_id(host),
        started_at=format_timestamp(datetime.now(UTC)),
        version=__version__,
    )
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed_port.getsockname()[1]}"
        connection = Connection(server, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), lambda: None)
        async with Client(connection) as client:
            agent = NodeReconciler(client, host, "node", reporter, directory)
            task = asyncio.create_task(agent.run())

            def handle_request() -> None:
                if not os.read(0, 1):
                    asyncio.get_running_loop().remove_reader(0)
                    task.cancel()
                    return
                peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
                reply({"exposition": agent.render_metrics().decode(), "child_peak_kib": peak_kib})

            asyncio.get_running_loop().add_reader(0, handle_request)
            await task


def main(directory: str, spec: str, fields: str) -> None:
    reply = protocol_worker.create_responder()
    process_logging.configure_logging()
    if fields == "all":  # In place of a counters file, which would need an API server.
        rows = (f"{name}, {field.metric_type}" for name, field in FIELD_BY_NAME.items())
        counters_file.DEFAULT_SELECTION = counters_file.parse_counters("\n".join(rows))
    gc.freeze()
    asyncio.run(run_agent(Path(directory), GPUNodeSpec.model_validate(json.loads(spec)), reply))


if __name__ == "__main__":
    main(*sys.argv[1:])
