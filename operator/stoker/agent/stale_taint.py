"""Removes the Node's devices-changing taint if the controller does not, as when it is down."""

import time
from collections.abc import Callable

import structlog

from stoker.api import names
from stoker.core.views import NodeView
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import NODES

log = structlog.get_logger(__name__)

TIMEOUT_SECONDS = 30
"""Longer than a leader election, and than the controller's taint for an agent's replacement."""


class StaleTaintRemover:
    def __init__(
        self, client: Client, nodes: Informer[NodeView], is_taint_needed: Callable[[], bool]
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._is_taint_needed = is_taint_needed
        self._deadline: float | None = None

    async def reconcile(self, name: str) -> float | None:
        """Return the seconds until the taint of the Node `name` is stale, if it has the taint."""
        node, key = self._nodes.get(name), names.DEVICES_CHANGING_TAINT
        if node is None or key not in node.taint_keys or self._is_taint_needed():
            self._deadline = None
            return None
        self._deadline = self._deadline or time.monotonic() + TIMEOUT_SECONDS
        if (remaining_seconds := self._deadline - time.monotonic()) > 0:
            return remaining_seconds
        patch = {"spec": {"taints": [taint for taint in node.taints if taint["key"] != key]}}
        try:
            await self._client.merge_patch(NODES, name, patch, self._nodes.get_version(name))
        except ApiError as error:
            if not error.is_permanent:
                raise
            # The chart grants this only together with the admission policy that confines agents.
            log.warning("cannot remove the stale taint", taint=key, error=str(error))
        self._deadline = None
        return None
