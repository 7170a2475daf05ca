"""Keeps the scheduler off the node while what its kubelet can admit changes.

The kubelet acts on a device list at once, publishes it on the Node up to 10 seconds later, and
fails each pod that the scheduler binds by the old count. So before a planned change the agent sets
status.devicesChanging, for which the controller taints the Node.
"""

import asyncio
import time
from collections.abc import Callable

import structlog

from stoker.agent.node_client import NodeClient
from stoker.api import names

log = structlog.get_logger(__name__)

ENGAGE_TIMEOUT_SECONDS = 10
QUIET_SECONDS = 2
"""How long a pod that was bound before the taint may take to reach the device plugin."""
MAX_HOLD_SECONDS = 30
"""The taint stops every pod, so it also ends if the Node never shows the expected counts."""
_POLL_SECONDS = 0.05


class SchedulingBarrier:
    """It starts engaged, as the Node may still show the devices of the previous agent."""

    def __init__(
        self,
        node_client: NodeClient,
        can_admit_pods: Callable[[], bool],
        get_seconds_since_allocation: Callable[[], float],
    ) -> None:
        self.is_inherited = True
        """Whether this process has yet to engage it for a change of its own."""
        self._node_client = node_client
        self._can_admit_pods = can_admit_pods
        self._get_seconds_since_allocation = get_seconds_since_allocation
        self._engaged_at = time.monotonic()
        self._has_waited = self._is_permanent = False

    @property
    def is_engaged(self) -> bool:
        return self._node_client.devices_changing

    async def engage(self, *, permanently: bool = False) -> None:
        """Return once no more pods arrive, or after ENGAGE_TIMEOUT_SECONDS.

        It returns without yielding if it has already waited, or if no pod can be admitted.
        """
        self._is_permanent |= permanently
        if not (self._node_client.get_node().uid and self._can_admit_pods()):
            return
        self.is_inherited, self._engaged_at = False, time.monotonic()
        if self._has_waited:
            return
        self._node_client.set_devices_changing(True)
        try:
            async with asyncio.timeout(ENGAGE_TIMEOUT_SECONDS):
                await self._wait_until_quiet()
        except TimeoutError:
            log.warning("scheduling not confirmed stopped", timeout_seconds=ENGAGE_TIMEOUT_SECONDS)
        self._has_waited = True

    def update(self, *, is_needed: bool) -> None:
        """Release the barrier unless it `is_needed`, and in any case after MAX_HOLD_SECONDS."""
        has_expired = time.monotonic() - self._engaged_at > MAX_HOLD_SECONDS
        if (has_expired or not is_needed) and not self._is_permanent:
            self._has_waited = False
            self._node_client.set_devices_changing(False)

    def extend_timeout(self) -> None:
        """Restart MAX_HOLD_SECONDS, for a change that is still running."""
        self._engaged_at = time.monotonic()

    async def _wait_until_quiet(self) -> None:
        untainted_at = time.monotonic()
        while (
            min(time.monotonic() - untainted_at, self._get_seconds_since_allocation())
            < QUIET_SECONDS
        ):
            await asyncio.sleep(_POLL_SECONDS)
            if names.DEVICES_CHANGING_TAINT not in self._node_client.get_node().taint_keys:
                untainted_at = time.monotonic()
