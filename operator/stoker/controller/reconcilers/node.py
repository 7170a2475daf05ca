"""Reconciles one Node's labels, taints and condition, and its GPUNode."""

from dataclasses import replace
from datetime import UTC, datetime

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec
from stoker.controller.blocking_pods import list_blocking_pods
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.gpu_nodes import write_gpu_node_spec
from stoker.controller.reconcilers.agent_replacement import AgentReplacer
from stoker.controller.reconcilers.memory_guard import MemoryGuardReconciler
from stoker.controller.reconcilers.node_events import NodeEventRecorder
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet import desired_node, node_metadata
from stoker.fleet.frozen_node import plan_frozen_node
from stoker.fleet.node_metadata import NodeMetadata
from stoker.kube import events
from stoker.kube.client import Client
from stoker.kube.resources import GPU_NODES, NODES


class GPUNodeReconciler:
    def __init__(self, client: Client, cache: ClusterCache) -> None:
        self._client = client
        self._cache = cache
        self._event_recorder = NodeEventRecorder(client)
        self._memory_guard = MemoryGuardReconciler(client)
        self._agent_replacer = AgentReplacer(client, cache)

    async def reconcile(self, name: str) -> float | None:
        delays = await self._agent_replacer.reconcile(name), await self._reconcile_node(name)
        return min((delay for delay in delays if delay is not None), default=None)

    async def _reconcile_node(self, name: str) -> float | None:
        cache, now = self._cache, datetime.now(UTC)
        if not cache.is_policy_known:
            return await self._reconcile_frozen(name, now) if cache.is_frozen else None
        node, gpu_node = cache.nodes.get(name), cache.gpu_nodes.get(name)
        if node is None:
            await self._delete_gpu_node(name, gpu_node)
            return None

        effective_policy = cache.effective_policy
        if gpu_node and effective_policy and not effective_policy.selects_node(node.labels):
            effective_policy = cache.resolve_policy(
                effective_policy.spec
            )  # This may have been the last node that matched.
        managed_node = cache.build_managed_node(node)
        plan = desired_node.plan_desired_state(
            effective_policy, managed_node, now, agents_deployed=cache.has_agent_daemon_set
        )
        if plan.warning and plan.warning.reason is Reason.RemovalUnconfirmed:
            pods = await list_blocking_pods(self._client, {name: managed_node.status})
            managed_node = replace(managed_node, blocking_pods=tuple(pods.get(name, ())))
            plan = desired_node.plan_desired_state(
                effective_policy, managed_node, now, agents_deployed=cache.has_agent_daemon_set
            )
        # Patch the Node first. A crash after deleting the GPUNode would lose its discovery result.
        await self._patch_node(node, plan.metadata, now)
        if plan.warning and gpu_node:  # The GPUNode stays cached until its DELETED event.
            event = name, node.uid, plan.warning.reason.name, plan.warning.message
            await events.record_event(
                self._client, NODES, *event, warning=True, deduplication_key=gpu_node.uid
            )
        if plan.spec is None:
            await self._delete_gpu_node(name, gpu_node)
        elif gpu_node is None or gpu_node.spec != plan.spec:
            await self._write_spec(node, gpu_node, plan.spec)
        elif not (
            plan.stale_reason
            and await self._invalidate_status(name, gpu_node, plan.stale_reason, now)
        ):
            retry_seconds = await self._memory_guard.reconcile(name, gpu_node)
            await self._event_recorder.record_changes(name, gpu_node)
            await self._convert_managed_fields(name)
            if retry_seconds:
                return retry_seconds
        return plan.requeue_after.total_seconds() if plan.requeue_after else None

    async def _reconcile_frozen(self, name: str, now: datetime) -> float | None:
        """Report the node's health, and leave its GPUNode's spec unchanged."""
        managed_node = self._cache.get_managed_node(name)
        if not (
            managed_node and managed_node.gpu_node and (plan := plan_frozen_node(managed_node, now))
        ):
            return None
        await self._patch_node(managed_node.node, plan.metadata, now)
        if plan.stale_reason and await self._invalidate_status(
            name, managed_node.gpu_node, plan.stale_reason, now
        ):
            return None
        await self._event_recorder.record_changes(name, managed_node.gpu_node)
        return await self._memory_guard.reconcile(name, managed_node.gpu_node)

    async def _patch_node(self, node: NodeView, desired: NodeMetadata, now: datetime) -> None:
        """Patch the Node.

        The status subresource also accepts labels, so a new node needs one write.
        """
        nodes, name = self._cache.nodes, node.name
        if self._agent_replacer.needs_taint(name):
            desired = replace(desired, taints=desired.taints | {names.DEVICES_CHANGING_TAINT})
        patch = node_metadata.build_node_patch(node, desired) or {}
        status = node_metadata.build_condition_patch(node, desired.condition, now)
        if patch and ("spec" in patch or not status):
            nodes.record_write(
                await self._client.merge_patch(NODES, name, patch, nodes.get_version(name))
            )
            patch = {}
        if status:
            nodes.record_write(
                await self._client.merge_patch_status(
                    NODES, name, patch | status, nodes.get_version(name)
                )
            )

    async def _delete_gpu_node(self, name: str, gpu_node: GPUNodeView | None) -> None:
        self._event_recorder.remove_node(name)
        await self._memory_guard.reconcile(name, None)
        if gpu_node:
            await self._client.delete(GPU_NODES, name, gpu_node.uid)

    async def _write_spec(
        self, node: NodeView, gpu_node: GPUNodeView | None, spec: GPUNodeSpec
    ) -> None:
        if gpu_node is None:
            self._event_recorder.add_new_node(node.name)
        await write_gpu_node_spec(self._client, self._cache, node, gpu_node, spec)

    async def _convert_managed_fields(self, name: str) -> None:
        gpu_nodes = self._cache.gpu_nodes
        if (gpu_node := gpu_nodes.get(name)) and gpu_node.converted_managed_fields:
            patch = {"metadata": {"managedFields": gpu_node.converted_managed_fields}}
            gpu_nodes.record_write(
                await self._client.merge_patch(GPU_NODES, name, patch, gpu_node.resource_version)
            )

    async def _invalidate_status(
        self, name: str, gpu_node: GPUNodeView, diagnostic: Diagnostic, now: datetime
    ) -> bool:
        status = desired_node.build_stale_status(gpu_node, diagnostic, now)
        if status == gpu_node.status:
            return False
        self._cache.gpu_nodes.record_write(
            await self._client.set_status(
                GPU_NODES, name, status.to_wire(), gpu_node.resource_version
            )
        )
        return True
