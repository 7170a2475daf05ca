"""python3 -m stoker.cli.on_node usage DEVICE_NODE... | log NAME"""

import asyncio
import json
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from stoker.api import names
from stoker.cli.on_node.logs import LOG_READERS, LogNotFoundError
from stoker.core.node_paths import NodePaths
from stoker.gpu.processes import list_device_processes
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.cri import CRIClient
from stoker.kubelet.pod_resources import fetch_pods_by_gpu

_TIMEOUT_SECONDS = 25


def main(action: str, *arguments: str) -> None:
    signal.alarm(_TIMEOUT_SECONDS)  # An exec session keeps running after its client disconnects.
    host = HostFilesystem(Path(names.HOST_MOUNT), paths=NodePaths.from_environment(os.environ))
    if action == "usage":
        processes = {
            node: [asdict(process) for process in list_device_processes(host, node)]
            for node in arguments
        }
        runtime = CRIClient(host, os.environ.get("POD_UID", ""))
        pods_by_device = asyncio.run(fetch_pods_by_gpu(host, runtime.list_sandboxes))
        json.dump({"holders": processes, "allocations": pods_by_device}, sys.stdout)
        return
    try:
        sys.stdout.buffer.write(LOG_READERS[arguments[0]](host))
    except (LogNotFoundError, OSError) as error:
        sys.exit(str(error))


main(*sys.argv[1:])
