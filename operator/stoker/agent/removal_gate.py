"""Delays the node's cleanup until no pod uses a device that the agent has allocated."""

import math
import time
from collections.abc import Sequence

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.base import AgentContext
from stoker.core.claims import PreparedClaim
from stoker.core.passthrough import PassthroughDevice
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.removal import describe_blockers
from stoker.core.simple_claims import SimpleClaim
from stoker.kubelet.pod_resources import LISTING_DELAY_SECONDS

# Less than the controller's timeout for the cleanup. A host process can prevent the mode change.
_MIG_MODE_TIMEOUT_SECONDS = 30
_KUBELET_UNAVAILABLE = Diagnostic(
    Reason.GPUsInUse,
    "The kubelet's PodResources API does not answer, so GPUs may be in use. If the kubelet has a "
    "custom --root-dir, set the chart's paths.kubelet.",
)


class RemovalGate:
    """Once open it stays open, because the cleanup itself can make the kubelet unavailable."""

    def __init__(self, context: AgentContext) -> None:
        self._pod_resources = context.pod_resources
        self._device_state = context.device_state
        self._has_stopped_allocating = False
        self._is_open = False
        self._last_blocked_at = -math.inf

    def is_removal_pending(self, spec: GPUNodeSpec) -> bool:
        """Return whether `spec` requests a removal that must wait. Call it in every reconcile."""
        if not spec.removal_requested_at or spec.installer:
            self._has_stopped_allocating = self._is_open = False
            return False
        return not (self._is_open or spec.removal_forced)

    async def check_blockers(self, passthrough_devices: Sequence[PassthroughDevice]) -> Diagnostic:
        """Open the gate if the node is idle, and return the diagnostic to report.

        It never opens in the first reconcile, at the end of which the devices become unallocatable.
        """
        may_allocate, self._has_stopped_allocating = not self._has_stopped_allocating, True
        is_quiet = self._pod_resources.seconds_since_allocation > LISTING_DELAY_SECONDS
        is_listing_complete = not may_allocate and is_quiet
        if (blockers := await self._list_blockers(passthrough_devices)) is None:
            return _KUBELET_UNAVAILABLE
        if blockers:
            self._last_blocked_at = time.monotonic()
            return describe_blockers(blockers)
        self._is_open = is_listing_complete and not self._is_restoring_mig_mode()
        return Diagnostic(Reason.Removing)

    def _is_restoring_mig_mode(self) -> bool:
        """Return whether a GPU is still leaving the MIG mode that its last claim needed."""
        idle_seconds = time.monotonic() - self._last_blocked_at
        return (
            bool(self._device_state.state.dynamic_mig_gpus)
            and idle_seconds < _MIG_MODE_TIMEOUT_SECONDS
        )

    async def _list_blockers(
        self, passthrough_devices: Sequence[PassthroughDevice]
    ) -> list[str] | None:
        """Return the pods, and any prepared claim with no pod. None if the kubelet is down."""
        pod_resources = self._pod_resources
        if (pods_by_gpu := await pod_resources.list_pods_by_gpu()) is None:
            return None
        pod_lists = list(pods_by_gpu.values())
        for device in passthrough_devices:
            pod_lists += pod_resources.get_passthrough_pods(device.address).values()
        state = self._device_state.state
        claims: list[PreparedClaim | SimpleClaim] = [*state.claims.values()]
        claims += (claim for by_uid in state.simple_claims.values() for claim in by_uid.values())
        pod_lists += (
            pod_resources.pods_by_claim.get((claim.namespace, claim.name)) or [f"the claim {claim}"]
            for claim in claims
        )
        return [pod for pods in pod_lists for pod in pods]
