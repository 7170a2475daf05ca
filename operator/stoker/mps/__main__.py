"""python -m stoker.mps"""

import asyncio
import tempfile
from pathlib import Path

from stoker.api import names
from stoker.host.filesystem import HostFilesystem
from stoker.mps.supervisor import MPSSupervisor
from stoker.process.logging import configure_logging
from stoker.process.signals import run_until_sigterm

if __name__ == "__main__":
    configure_logging()
    with tempfile.TemporaryDirectory() as directory:
        supervisor = MPSSupervisor(HostFilesystem(Path(names.HOST_MOUNT)), Path(directory))
        asyncio.run(run_until_sigterm(supervisor.run()))
