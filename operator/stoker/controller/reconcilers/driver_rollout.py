"""Collects the inputs for driver rollouts and disruption permits, and applies the decisions.

Both consume the same disruption budget, so one reconciler decides both.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from stoker.api import names
from stoker.api.base import Object
from stoker.api.installer import DriverBuild, InstallerSpec
from stoker.api.policy import ClusterPolicyStatus
from stoker.api.rollout import PoolStatus
from stoker.components.driver import manifests as driver_manifests
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.gpu_nodes import write_gpu_node_spec
from stoker.controller.reconcilers.eviction import GPUPodEvictor
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.installation import InstallationSettings
from stoker.fleet import desired_node
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.disruption import permits
from stoker.fleet.disruption.budget import get_pool_name
from stoker.fleet.disruption.permits import Permits
from stoker.fleet.node_index import NodeIndex
from stoker.fleet.rollout import decision as rollout_decision
from stoker.fleet.rollout.decision import RolloutDecision
from stoker.fleet.rollout.node import RolloutNode
from stoker.kube import events
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import GPU_NODES

_MAX_CONCURRENT_WRITES = 8
_MAX_DECISION_AGE = timedelta(minutes=5)


@dataclass
class _CachedDecision:
    """A decision that required no action, and the nodes that have changed since."""

    pools: list[PoolStatus]
    retry: str | None
    decided_at: datetime
    pools_by_node: Mapping[str, str | None]

    changed_nodes: set[str] = field(default_factory=set)


class RolloutReconciler:
    def __init__(
        self,
        client: Client,
        cache: ClusterCache,
        evictor: GPUPodEvictor,
        installation: InstallationSettings,
    ) -> None:
        self.is_busy = False
        self._client = client
        self._cache = cache
        self._evictor = evictor
        self._installation = installation
        self._decided_nodes: dict[str, ManagedNode] = {}
        self._permits = Permits()
        self._unconfirmed_node: str | None = None
        """The node whose permit may have been written, although the request failed."""
        self._cached_decision: _CachedDecision | None = None

    def mark_changed(self, node_names: Iterable[str] | None) -> None:
        """Record that `node_names` changed since the last decision.

        None means any node may have.
        """
        if node_names is None:
            self._cached_decision = None
        elif self._cached_decision:
            self._cached_decision.changed_nodes.update(node_names)

    def decide_rollout(
        self,
        stored_status: ClusterPolicyStatus,
        now: datetime,
        *,
        retry: str | None = None,
        is_forced: bool = False,
        node_index: NodeIndex | None = None,
    ) -> RolloutDecision:
        """Return the next decision.

        With `node_index`, `mark_changed` must have seen every change.
        """
        cache, pools = self._cache, stored_status.pools or []
        failures = stored_status.change_failures or []
        is_draining = node_index is None or bool(node_index.permit_nodes or failures)
        if not (is_draining or is_forced) and self._is_cached_decision_valid(pools, retry, now):
            self._permits = Permits()
            return RolloutDecision(pools=pools)
        pods_by_node = self._evictor.get_pods_by_node()
        managed_nodes = list(cache.iter_managed_nodes())
        self._decided_nodes = {
            managed_node.node.name: managed_node
            for managed_node in managed_nodes
            if managed_node.has_managed_driver
        }
        rollout_nodes = [
            self._build_rollout_node(candidate, pods_by_node, now, is_forced=is_forced)
            for candidate in self._decided_nodes.values()
        ]
        if effective_policy := cache.effective_policy:
            budget = permits.create_budget(effective_policy, managed_nodes)
            if self._unconfirmed_node and (node := cache.nodes.get(self._unconfirmed_node)):
                budget.mark_disrupted(node.name, get_pool_name(effective_policy, node.labels))
            decision = rollout_decision.decide_rollout(
                effective_policy, rollout_nodes, pools, retry, now, budget
            )
            rejections, evictable_uids = self._evictor.rejections, self._evictor.evictable_uids
            inputs = permits.Inputs(
                effective_policy,
                managed_nodes,
                now,
                retry,
                pods_by_node,
                rejections,
                evictable_uids,
                failures,
            )
            self._permits = permits.decide_permits(inputs, budget)
        else:
            decision = rollout_decision.decide_rollout(None, rollout_nodes, pools, retry, now)
            self._permits = permits.revoke_all_permits(managed_nodes)
        decision.in_progress += self._permits.in_progress
        decision.change_failures = self._permits.failures
        decision.blockers += self._permits.blockers
        pools_by_node = {candidate.name: candidate.pool for candidate in rollout_nodes}
        is_idle = decision.is_complete and not is_draining
        self._cached_decision = (
            _CachedDecision(decision.pools, retry, now, pools_by_node) if is_idle else None
        )
        return decision

    def _is_cached_decision_valid(
        self, pools: list[PoolStatus], retry: str | None, now: datetime
    ) -> bool:
        """Return whether no changed node would need an action if it were evaluated alone."""
        cached, cache = self._cached_decision, self._cache
        if (
            not cached
            or (cached.pools, cached.retry) != (pools, retry)
            or now - cached.decided_at > _MAX_DECISION_AGE
        ):
            return False
        while cached.changed_nodes:
            node, previous = (
                cache.get_managed_node(name := cached.changed_nodes.pop()),
                self._decided_nodes.get(name),
            )
            if not (previous or (node and node.has_managed_driver)):
                continue
            if not (
                previous
                and node
                and node.installer_spec
                and node.installer_spec == previous.installer_spec
            ):
                return False
            rollout_node = self._build_rollout_node(node, None, now, is_forced=False)
            decision = rollout_decision.decide_rollout(
                cache.effective_policy, [rollout_node], pools, retry, now
            )
            if rollout_node.pool != cached.pools_by_node[name] or not decision.is_complete:
                return False
        return True

    def _build_rollout_node(
        self,
        node: ManagedNode,
        pods_by_node: Mapping[str, Sequence[GPUPod]] | None,
        now: datetime,
        *,
        is_forced: bool,
    ) -> RolloutNode:
        cache, name = self._cache, node.node.name
        rollout_node = RolloutNode.from_managed_node(
            node,
            desired_node.plan_registration(cache.effective_policy, node, now, agents_deployed=True),
        )
        pods = [pod for pod in (pods_by_node or {}).get(name, ()) if pod.may_use_gpu(node.status)]
        return replace(
            rollout_node,
            installer_pods=cache.list_installer_pods(name),
            gpu_pods=None if pods_by_node is None else pods,
            eviction_errors=self._evictor.rejections,
            evictable_uids=self._evictor.evictable_uids,
            is_selected=bool(
                cache.effective_policy
                and desired_node.is_selected(cache.effective_policy, node.node)
            ),
            is_removal_forced=rollout_node.is_removal_forced or is_forced,
        )

    async def apply_decision(self, decision: RolloutDecision) -> None:
        """Write each installer spec only if its GPUNode is unchanged since the decision."""
        self.is_busy = decision.needs_polling or self._permits.needs_pods
        self._evictor.set_watching(is_enabled=self.is_busy)
        pending = iter(decision.specs.items())

        async def run_worker() -> None:
            for name, installer_spec in pending:
                await self._write_installer_spec(self._decided_nodes[name], installer_spec)

        await asyncio.gather(*(run_worker() for _ in range(_MAX_CONCURRENT_WRITES)))
        await self._write_permits()
        await self._evictor.evict_pods(decision.evictions, self._permits.evictions)
        await self._evictor.test_evictions([*decision.dry_runs, *self._permits.dry_runs])
        await self._replace_outdated_pods()

    def build_daemon_sets(
        self, effective_policy: EffectivePolicy, nodes: Sequence[ManagedNode] | None = None
    ) -> list[Object]:
        """Include builds whose node label is being removed: only that removal may stop an
        installer.
        """
        nodes = list(self._cache.iter_managed_nodes()) if nodes is None else nodes
        installer_specs = [node.installer_spec for node in nodes if node.installer_spec]
        running = [
            *(source.current for source in installer_specs),
            *(source.installed_build for source in nodes),
        ]
        files = dict(self._cache.config_maps.items())
        return [
            render(
                build,
                effective_policy.pools.get(build.pool, effective_policy.spec).driver,
                files,
                self._installation,
            )
            for render, builds in (
                (driver_manifests.build_installer_daemon_set, running),
                (driver_manifests.build_puller_daemon_set, [spec.next for spec in installer_specs]),
            )
            for build in _index_by_revision(builds).values()
        ]

    async def _write_permits(self) -> None:
        for name, annotations in self._permits.annotations.items():
            self._unconfirmed_node = name
            try:
                self._cache.gpu_nodes.record_write(
                    await self._client.annotate(GPU_NODES, name, annotations)
                )
            except ApiError as error:
                if not error.is_stale:
                    raise
        self._unconfirmed_node = None

    async def _write_installer_spec(
        self, managed_node: ManagedNode, installer_spec: InstallerSpec | None
    ) -> None:
        node, gpu_node = managed_node.node, managed_node.gpu_node
        if gpu_node is None or gpu_node.spec is None:
            return  # GPUNodeReconciler must create it first.
        spec = gpu_node.spec.model_copy(update={"installer": installer_spec})
        try:
            await write_gpu_node_spec(self._client, self._cache, node, gpu_node, spec)
        except ApiError as error:
            if not error.is_stale:  # A conflicting change triggers a new decision.
                raise
            return
        if installer_spec and (
            event := rollout_decision.get_upgrade_event(managed_node.installer_spec, installer_spec)
        ):
            reason, message, warning = (
                event.reason.name,
                event.message,
                installer_spec.failure is not None,
            )
            await events.record_event(
                self._client, GPU_NODES, node.name, gpu_node.uid, reason, message, warning=warning
            )

    async def _replace_outdated_pods(self) -> None:
        """Delete failing pods with an old template, so that they get a corrected pull secret or
        proxy.
        """
        cache = self._cache
        for pod in list(cache.failing_installers.values()):
            component = names.PULLER if pod.is_pull_only else names.INSTALLER
            owner = cache.daemon_sets.get(
                driver_manifests.format_daemon_set_name(component, pod.revision)
            )
            if owner and pod.digest != driver_manifests.get_pod_annotations(owner).get(
                names.DIGEST_ANNOTATION
            ):
                await self._client.delete(cache.installers.resource, pod.name, pod.uid)


def _index_by_revision(builds: Iterable[DriverBuild | None]) -> dict[str, DriverBuild]:
    return {build.revision: build for build in builds if build}
