"""Background processes that emulate asynchronous kernel behavior."""

import os
from collections.abc import Callable
from itertools import pairwise

from stoker_lab import pidfd


def start_background_process(function: Callable[[int], None], *descriptors: int) -> None:
    """Run `function` in a detached process that inherits only `descriptors`.

    `function` receives a pidfd that becomes readable when the calling process exits.
    """
    parent_pidfd = pidfd.open_process(os.getpid())
    if child := os.fork():
        os.close(parent_pidfd)
        os.waitpid(child, 0)
        return
    try:
        if not os.fork():
            os.setsid()
            boundaries = (-1, *sorted((parent_pidfd, *descriptors)), os.sysconf("SC_OPEN_MAX"))
            for lower, upper in pairwise(boundaries):
                if lower + 1 < upper:
                    os.closerange(lower + 1, upper)
            function(parent_pidfd)
    finally:
        os._exit(0)
