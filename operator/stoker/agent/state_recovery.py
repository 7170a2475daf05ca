"""Rebuilds lost state files before the first reconcile, and keeps them recoverable.

Nothing is advertised, prepared or removed until the rebuild has finished. Afterwards the state in
memory is authoritative, and a file that another process changes is written again.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import structlog

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, ReconfigurationStage
from stoker.components.base import AgentContext
from stoker.components.device_state import DeviceState
from stoker.components.dra.claim_recovery import (
    rebuild_prepared_claim,
    rebuild_simple_claim,
)
from stoker.components.mps.agent.daemon_files import MPSDaemonFiles
from stoker.components.reconfiguration.plan import ReconfigurationSnapshot
from stoker.components.state_backup import decode_backup, encode_backup
from stoker.core.claims import PreparedClaim, PrepareError
from stoker.core.kubelet_claims import KubeletClaim
from stoker.core.mps import ComputeSettings
from stoker.core.node_overrides import update_overrides
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.simple_claims import SimpleClaim
from stoker.core.views import NodeView
from stoker.kube.client import API_ERRORS
from stoker.kube.resources import RESOURCE_CLAIMS
from stoker.kubelet.dra_checkpoint import CDI_KINDS, InvalidCheckpointError, read_prepared_claims
from stoker.node.state import NodeState
lazy from stoker.components.compute_domains.agent.component import parse_channel_parameters

log = structlog.get_logger(__name__)


class StateRecovery:
    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._checkpoint = checkpoint = context.checkpoint
        self._device_state = device_state = context.device_state
        self._is_checkpoint_lost = checkpoint.is_incomplete
        # devices.json does not exist while it is empty, so only the checkpoint shows a deletion.
        may_be_deleted = checkpoint.is_incomplete or checkpoint.state.has_device_state
        self._is_device_state_lost = device_state.is_corrupt or (
            device_state.is_missing and may_be_deleted
        )
        self._previous_status: GPUNodeStatus | None = None

    @property
    def is_pending(self) -> bool:
        return self._is_checkpoint_lost or self._is_device_state_lost

    async def rebuild_state(self, spec: GPUNodeSpec, status: GPUNodeStatus) -> NodeState | None:
        """Rebuild from the previous agent's `status`. On failure, return what to report."""
        status = self._previous_status = self._previous_status or status
        backup = decode_backup(status.state_backup)
        if self._is_device_state_lost:
            try:
                state = await self._rebuild_device_state(backup.get_device_state(), status)
            except (*API_ERRORS, InvalidCheckpointError, OSError) as error:
                detail = f"Prepared claims cannot be read: {str(error) or 'timeout'}"
                return NodeState(
                    spec=spec,
                    reconfiguration=ReconfigurationSnapshot(uses_dra=bool(status.dra)),
                    state_backup=status.state_backup,
                    blockers=(Diagnostic(Reason.RebuildingState, detail),),
                )
            self._device_state.restore_state(state)
            self._is_device_state_lost = False
        if self._is_checkpoint_lost:
            fields = backup.get_checkpoint_fields(time.time())
            self._checkpoint.restore_fields(fields | await self._read_status_fields(spec, status))
            self._is_checkpoint_lost = False
        return None

    def save_state(self, node: NodeView) -> str | None:
        """Write each state file that is out of date, and return `status.stateBackup`."""
        with suppress(OSError):
            self._device_state.update()
        if (state := self._checkpoint.state).spec is not None:
            overrides = update_overrides(state.overrides, node)
            self._checkpoint.update(overrides=overrides)
        return encode_backup(self._checkpoint.state, self._device_state.state)

    async def _read_status_fields(self, spec: GPUNodeSpec, status: GPUNodeStatus) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if _was_managed(status):
            fields["spec"] = spec
        if status.memory_evictions:
            fields["memory_evictions"] = status.memory_evictions
        if status.rearrangement == ReconfigurationStage.WAITING:
            fields["awaits_permit"] = True
        if self._device_state.state.claims or (status.dra and not await self._uses_device_plugin()):
            fields["dra"] = True
        return fields

    async def _uses_device_plugin(self) -> bool:
        """The status is written asynchronously, so it can predate a move away from DRA."""
        allocations = await self._context.pod_resources.list_allocations()
        return any(replica.resource != names.DRA_DRIVER for replica in allocations or ())

    async def _rebuild_device_state(
        self, backup: DeviceState, status: GPUNodeStatus
    ) -> DeviceState:
        state = self._device_state.drop_expired(backup)
        if status.agent and status.agent.boot_id != state.boot_id:
            return state  # After a reboot the kubelet prepares every claim again.
        uuids = {gpu.address: gpu.uuid for gpu in self._checkpoint.state.inventory.gpus if gpu.uuid}
        uuids |= {gpu.pci_address: gpu.uuid for gpu in status.gpus if gpu.uuid}
        claims: dict[str, PreparedClaim] = {}
        simple_claims: dict[str, dict[str, SimpleClaim]] = {}
        for prepared in read_prepared_claims(self._context.host):
            if not _is_stoker_claim(prepared, status):
                continue
            resource = await self._get_claim(prepared)
            if prepared.driver == names.DRA_DRIVER:
                claims[prepared.uid] = rebuild_prepared_claim(
                    prepared, resource, self._context.node_name, uuids
                )
            elif simple_claim := self._rebuild_simple_claim(prepared, resource, status):
                simple_claims.setdefault(prepared.driver, {})[prepared.uid] = simple_claim
            log.info("claim recovered", claim=f"{prepared.namespace}/{prepared.name}")
        partitioned = {gpu.uuid for gpu in status.gpus if gpu.instances is not None}
        dynamic = {gpu for claim in claims.values() for gpu in claim.placements} - partitioned
        return state.model_copy(
            update={
                "claims": claims,
                "simple_claims": simple_claims,
                "dynamic_mig_gpus": tuple(sorted({*state.dynamic_mig_gpus, *dynamic})),
                "compute_settings": state.compute_settings | self._infer_compute_settings(claims),
            }
        )

    async def _get_claim(self, prepared: KubeletClaim) -> Object | None:
        resource = RESOURCE_CLAIMS.in_namespace(prepared.namespace)
        claim = await self._context.client.get(resource, prepared.name)
        return claim if claim and claim["metadata"]["uid"] == prepared.uid else None

    def _rebuild_simple_claim(
        self, prepared: KubeletClaim, resource: Object | None, status: GPUNodeStatus
    ) -> SimpleClaim | None:
        """Return None for a channel whose claim no longer names a ComputeDomain."""
        simple_claim = rebuild_simple_claim(prepared, resource, self._context.node_name)
        if prepared.driver != names.CHANNEL_DRIVER:
            return simple_claim
        try:
            parameters = parse_channel_parameters(resource or {})
        except PrepareError:
            return None
        # Only a node in an NVLink clique gets a CDI device.
        clique = {"clique": status.clique or ""} if prepared.cdi_kinds else {}
        return simple_claim.model_copy(update={"parameters": parameters | clique})

    def _infer_compute_settings(
        self, claims: Mapping[str, PreparedClaim]
    ) -> dict[str, ComputeSettings]:
        """The device plugin's MPS daemon for a whole GPU is named `<GPU UUID>-<digest>`."""
        daemon_names = (
            name for name in MPSDaemonFiles(self._context.host).list_names() if name[:4] == "GPU-"
        )
        devices = (device for claim in claims.values() for device in claim.devices)
        return {
            name.rpartition("-")[0]: ComputeSettings(exclusive=True) for name in daemon_names
        } | {
            device.gpu: device.compute_settings
            for device in devices
            if any(device.compute_settings)
        }


def _was_managed(status: GPUNodeStatus) -> bool:
    return bool(status.devices or status.passthrough) and status.observation is None


def _is_stoker_claim(prepared: KubeletClaim, status: GPUNodeStatus) -> bool:
    """The vendors' own DRA drivers have the same names as Stoker's, but other CDI kinds."""
    if prepared.cdi_kinds:
        return prepared.cdi_kinds <= CDI_KINDS
    return prepared.driver == names.CHANNEL_DRIVER and _was_managed(status)
