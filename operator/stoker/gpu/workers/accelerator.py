"""The worker that opens a non-NVIDIA device, which can hang. It responds with [MiB, errno]."""

import errno
import fcntl
import json
import os
import sys
from collections.abc import Sequence
from functools import partial

from stoker.gpu.workers import protocol as protocol_worker
from stoker.vendors import load_families


def probe_device(
    driver: str, kernel_driver: str, nodes: Sequence[str]
) -> tuple[int | None, int | None]:
    for node in nodes:
        try:
            ioctl = partial(fcntl.ioctl, os.open(node, os.O_RDWR))
            return load_families()[driver].probe_memory_mib(kernel_driver, ioctl), None
        except OSError as error:
            if error.errno != errno.EACCES:
                return None, error.errno
    return None, errno.EACCES


if __name__ == "__main__":
    protocol_worker.create_responder()(probe_device(*json.loads(sys.stdin.readline())))
