"""python -m stoker.controller"""

import asyncio
import gc
import sys

import structlog

from stoker.controller import settings
from stoker.controller.crds.watcher import UnsupportedCRDVersionError
from stoker.controller.manager import Manager
from stoker.controller.metrics import instruments
from stoker.kube.client import Client
from stoker.process import logging as process_logging
from stoker.process.signals import collect_garbage, run_until_sigterm


async def main() -> None:
    collect_garbage()
    connection, installation = settings.get_connection(), settings.get_installation()
    async with Client(connection, instruments.count_request) as client:
        manager = Manager(connection, client, installation, settings.create_lease_state())
        await run_until_sigterm(manager.run(settings.get_ports(installation)))


if __name__ == "__main__":
    process_logging.configure_logging()
    # Parsed JSON has no reference cycles, and the default threshold would collect too often.
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        asyncio.run(main())
    except* UnsupportedCRDVersionError as found:
        structlog.get_logger("stoker.controller").error(str(found.exceptions[0]))
        sys.exit(1)
