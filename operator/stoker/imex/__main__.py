"""python -m stoker.imex"""

import asyncio
import os
import tempfile
from pathlib import Path

from stoker.api import names
from stoker.host.filesystem import HostFilesystem
from stoker.imex.supervisor import IMEXSupervisor
from stoker.process.logging import configure_logging
from stoker.process.signals import run_until_sigterm

if __name__ == "__main__":
    configure_logging()
    with tempfile.TemporaryDirectory() as directory:
        host = HostFilesystem(Path(names.HOST_MOUNT))
        supervisor = IMEXSupervisor(host, os.environ["POD_IP"], Path("/etc/hosts"), Path(directory))
        asyncio.run(run_until_sigterm(supervisor.run()))
