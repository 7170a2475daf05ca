"""Collects Xids from NVML events and from the kernel log, for the next reconcile."""

import asyncio
from collections.abc import Callable

import structlog

from stoker.api.health import Xids
from stoker.core import xids
from stoker.core.xids import Xid, XidAction, XidCounter
from stoker.gpu.kernel_log import KernelLog

log = structlog.get_logger(__name__)

_POLL_INTERVAL_SECONDS = 0.5


class XidCollector:
    def __init__(self, kernel_log: KernelLog, on_change: Callable[[], None]) -> None:
        self._kernel_log = kernel_log
        self.counter = XidCounter()
        self._on_change = on_change
        self._policy = Xids()
        self._pending_xids: dict[Xid, None] = {}

    @property
    def kernel_log_position(self) -> int | None:
        return self._kernel_log.position

    @property
    def is_kernel_log_readable(self) -> bool:
        return self._kernel_log.is_readable

    def record_xid(self, xid: Xid, *, is_from_kernel_log: bool = False) -> None:
        """Record `xid`. Only a new one that is not ignored requests a reconcile.

        A crashing application can raise thousands.
        """
        if (
            xid not in self._pending_xids
            and xids.classify_xid(xid, self._policy) is not XidAction.IGNORE
        ):
            self._on_change()
        self._pending_xids[xid] = None
        self.counter.add(xid, from_kernel_log=is_from_kernel_log)

    def pop_xids(self, policy: Xids) -> list[Xid]:
        pending, self._pending_xids, self._policy = list(self._pending_xids), {}, policy
        for xid in pending:
            log.warning(
                "Xid", gpu=xid.gpu, code=xid.code, action=xids.classify_xid(xid, policy).value
            )
        return pending

    async def run(self) -> None:
        try:
            while True:
                for xid in self._kernel_log.read_xids():
                    self.record_xid(xid, is_from_kernel_log=True)
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            self._kernel_log.close()
