"""Reconciles ClusterPolicies: activates the oldest, or removes Stoker's objects if none exists."""

from collections.abc import Callable
from datetime import UTC, datetime

from stoker.api import names
from stoker.api.base import ConditionType, Object
from stoker.api.errors import InvalidSpec
from stoker.api.gpunode import GPUNodeStatus
from stoker.api.policy import ClusterPolicyStatus
from stoker.components.compute_domains.manifests import build_imex_daemon_sets
from stoker.components.mps import manifests as mps_manifests
from stoker.components.node_features import manifests as node_features_manifests
from stoker.components.toolkit import manifests as toolkit_manifests
from stoker.controller.blocking_pods import list_blocking_pods
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.reconcilers import runtime_class
from stoker.controller.reconcilers.compute_domain import ComputeDomainReconciler
from stoker.controller.reconcilers.device_classes import DeviceClassReconciler
from stoker.controller.reconcilers.driver_rollout import RolloutReconciler
from stoker.controller.reconcilers.namespace import NamespaceReconciler
from stoker.controller.reconcilers.prometheus import PrometheusReconciler
from stoker.core.installation import InstallationSettings
from stoker.core.reasons import Diagnostic, Reason, needs_attention
from stoker.core.removal import describe_blockers
from stoker.fleet import (
    active_policy,
    agent_manifest,
    crd_versions,
    node_metadata,
    node_summary,
    policy_status,
)
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.node_index import IndexInputs, NodeIndex
from stoker.kube import events
from stoker.kube.apply import apply_and_prune
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import POLICIES

_RESYNC_SECONDS = 60
_ROLLOUT_SECONDS = 3
_POD_POLL_SECONDS = 5


class PolicyReconciler:
    def __init__(
        self,
        client: Client,
        cache: ClusterCache,
        installation: InstallationSettings,
        *,
        prometheus: PrometheusReconciler,
        namespace: NamespaceReconciler,
        domains: ComputeDomainReconciler,
        rollout: RolloutReconciler,
        device_classes: DeviceClassReconciler,
        get_crd_diagnostic: Callable[[], Diagnostic | None],
    ) -> None:
        self._namespace = namespace
        self._get_crd_diagnostic = get_crd_diagnostic
        self._prometheus = prometheus
        self._domains = domains
        self._client = client
        self._cache = cache
        self._installation = installation
        self._rollout = rollout
        self._device_classes = device_classes
        self._node_index = NodeIndex(cache.get_managed_node)
        self._index_inputs: IndexInputs | None = None
        self._change_count = self._previous_change_count = 0

    @property
    def recent_change_count(self) -> int:
        """The larger number of node changes that one of the last two reconciles processed."""
        return max(self._change_count, self._previous_change_count)

    async def reconcile(self, _: str) -> float:
        self._previous_change_count, self._change_count = self._change_count, 0
        # Without a policy every GPU is removed, so this is read from the server and not a cache.
        policies = [
            PolicyView.from_object(item) for item in await self._client.list_objects(POLICIES)
        ]
        policies = [
            await self._patch_metadata(policy, managedFields=policy.converted_managed_fields)
            if policy.converted_managed_fields
            else policy
            for policy in policies
        ]
        active = active_policy.select_active_policy(policies)
        is_forced = active_policy.is_removal_forced(policies)
        self._cache.set_removal_forced(is_forced=is_forced)
        if active:
            await self._reconcile_active(active, policies)
        remaining = None if active else await self._remove_owned_objects(is_forced=is_forced)

        for policy in policies:
            if policy.is_deleting and policy.has_finalizer and remaining:
                await self._set_inactive_status(policy, remaining)
            elif policy.has_finalizer and policy is not active:
                await self._set_finalizer(policy, is_present=False)
            elif active and policy is not active and not policy.is_deleting:
                detail = f"ClusterPolicy {active.name} is older, so this one does nothing."
                await self._set_inactive_status(policy, Diagnostic(Reason.Superseded, detail))
        if (
            remaining
            and remaining.reason is Reason.GPUsInUse
            and not self._cache.gpu_nodes.values()
        ):
            return _POD_POLL_SECONDS  # No agent can report the end of a pod.
        return _ROLLOUT_SECONDS if self._rollout.is_busy else _RESYNC_SECONDS

    async def _reconcile_active(self, policy: PolicyView, policies: list[PolicyView]) -> None:
        if not policy.has_finalizer:
            policy = await self._set_finalizer(policy, is_present=True)
        try:
            active = active_policy.resolve_spec(policy, policies)
        except InvalidSpec as error:
            self._cache.freeze_specs()
            diagnostic = Diagnostic(
                Reason.InvalidPolicy, f"{error}. Nodes keep their current settings."
            )
            self._cache.policy_status = await self._set_inactive_status(policy, diagnostic)
            return

        effective_policy = self._cache.resolve_policy(active.spec)
        cache, blockers = self._cache, policy_status.find_policy_blockers(effective_policy)
        if active.error:
            detail = f"{active.error}. The last valid spec stays active."
            blockers.insert(0, Diagnostic(Reason.InvalidPolicy, detail))
        cache.set_effective_policy(effective_policy)
        # The cache may have kept an equal instance, which has its cached properties.
        effective_policy = cache.effective_policy or effective_policy
        self._prometheus.set_policy(policy, effective_policy)
        agent_daemon_set = agent_manifest.build_agent_daemon_set(
            effective_policy, self._installation, cache.daemon_sets.get(names.AGENT)
        )
        inputs = IndexInputs(
            effective_policy,
            agent_manifest.compute_pod_digest(agent_daemon_set),
            policy.status.is_condition_true(ConditionType.READY),
        )
        blockers += await self._apply_owned_objects(policy, inputs, agent_daemon_set)

        now = self._refresh_index(inputs)
        decision = self._rollout.decide_rollout(
            policy.status,
            now,
            retry=policy.retry,
            is_forced=policy.force_removal,
            node_index=self._node_index,
        )
        if self._node_index.has_missing_agents and (rejection := cache.get_agent_rejection()):
            blockers.append(Diagnostic(Reason.AgentRejected, f"{rejection}."))
        nodes, rejections = (
            self._node_index.list_summaries(inputs, now),
            self._prometheus.rejections,
        )
        status = cache.policy_status = policy_status.build_policy_status(
            effective_policy,
            nodes,
            blockers,
            policy.status,
            policy.generation,
            now,
            decision,
            rejections,
        )
        await self._set_status(policy, status.model_copy(update={"active_spec": active.encoded}))
        await self._rollout.apply_decision(decision)

    async def _apply_owned_objects(
        self, policy: PolicyView, inputs: IndexInputs, agent_daemon_set: Object
    ) -> list[Diagnostic]:
        """Apply the DaemonSets, classes and rules that the nodes need.

        Return blocking diagnostics.
        """
        cache, effective_policy, installation = self._cache, inputs.policy, self._installation
        blockers = []
        try:
            await self._namespace.reconcile(is_label_desired=True)
            rules = (
                [
                    node_features_manifests.build_node_feature_rule(
                        effective_policy.accelerator_drivers
                    )
                ]
                if effective_policy.uses_nfd
                else []
            )
            await self._apply_and_report_edits(policy, cache.nfd_rules, rules)
            nodes = self._list_representative_nodes(inputs)
            daemon_sets = self._rollout.build_daemon_sets(effective_policy, nodes)
            labels = [node.node.labels for node in nodes]
            toolkit_nodes = [
                (node.node.labels, node.gpu_node.spec.toolkit)
                for node in nodes
                if node.gpu_node and node.gpu_node.spec
            ]
            daemon_sets += toolkit_manifests.build_toolkit_daemon_sets(toolkit_nodes, installation)
            daemon_sets += mps_manifests.build_mps_daemon_sets(labels, installation)
            daemon_sets += build_imex_daemon_sets(labels, installation)
            await self._apply_and_report_edits(
                policy, cache.daemon_sets, [agent_daemon_set, *daemon_sets]
            )
            await runtime_class.reconcile_runtime_class(
                self._client, cache, self._list_representative_nodes(inputs)
            )
        except ApiError as error:
            if not error.is_permanent:
                raise
            blockers.append(Diagnostic(Reason.AgentRejected, f"{error}."))
        blockers += await self._device_classes.reconcile(self._list_representative_nodes(inputs))
        return [*self._node_index.list_overlaps(), *blockers, *self._domains.list_blockers()]

    def _list_representative_nodes(self, inputs: IndexInputs) -> list[ManagedNode]:
        self._refresh_index(inputs)
        return self._node_index.list_representatives()

    def _refresh_index(self, inputs: IndexInputs) -> datetime:
        """Update the node index, which then matches the informers until the next await.

        Return now.
        """
        cache, now, changed = self._cache, datetime.now(UTC), self._cache.pop_changed_nodes()
        if changed is None or inputs != self._index_inputs:
            self._index_inputs, self._node_index = inputs, NodeIndex(cache.get_managed_node)
            self._rollout.mark_changed(None)
            self._domains.request_reconcile()
            changed = {name for name, _ in cache.nodes.items()}
        self._rollout.mark_changed(changed)
        self._change_count += len(changed)
        if [name for name in changed if self._node_index.update_node(name, inputs, now)]:
            self._domains.request_reconcile()
        return now

    async def _apply_and_report_edits(
        self, policy: PolicyView, informer: Informer[Object], desired: list[Object]
    ) -> None:
        for name in await apply_and_prune(self._client, informer, desired):
            diagnostic = Diagnostic(Reason.EditReverted).with_subject(
                f"{informer.resource.kind} {name}"
            )
            await self._record_event(
                policy, diagnostic.reason.name, diagnostic.message, warning=True
            )

    async def _remove_owned_objects(self, *, is_forced: bool) -> Diagnostic | None:
        """Run the next step of the removal, and return what remains. Agents clean up first."""
        cache = self._cache
        cache.set_effective_policy(None)
        self._domains.request_reconcile()
        cache.policy_status = None
        self._prometheus.set_policy(None, None)
        decision = self._rollout.decide_rollout(
            ClusterPolicyStatus(), datetime.now(UTC), is_forced=is_forced
        )
        await self._rollout.apply_decision(decision)
        if remaining_nodes := [
            managed_node
            for managed_node in cache.iter_managed_nodes()
            if managed_node.gpu_node or managed_node.installer_spec
        ]:
            return node_summary.describe_removal(remaining_nodes)
        if not is_forced and (blockers := await self._list_blockers_without_gpu_node()):
            return describe_blockers(blockers)
        await apply_and_prune(self._client, cache.daemon_sets, [])
        await apply_and_prune(self._client, cache.nfd_rules, [])
        await runtime_class.reconcile_runtime_class(self._client, cache)
        await self._device_classes.reconcile()
        await self._namespace.reconcile(is_label_desired=False)
        nodes = cache.nodes.values()
        if any(
            node_metadata.build_node_patch(node, node_metadata.NodeMetadata()) or node.gpu_condition
            for node in nodes
        ):
            return Diagnostic(Reason.Removing, "Removing labels and taints.")
        # A pod on a node that is down can stay Terminating indefinitely.
        if any(
            managed_node.pods and managed_node.node.is_ready
            for managed_node in cache.iter_managed_nodes()
        ):
            return Diagnostic(Reason.Removing, "Waiting for the agent's pods to stop.")
        return (
            None
            if is_forced
            else self._prometheus.get_removal_diagnostic() or self._domains.get_removal_diagnostic()
        )

    async def _list_blockers_without_gpu_node(self) -> list[str]:
        """Return the GPU pods of the managed nodes that have no GPUNode, as after its CRD's
        deletion.
        """
        status = GPUNodeStatus(dra=True)  # The status is lost, so any claim may be Stoker's.
        nodes = (
            managed_node
            for managed_node in self._cache.iter_managed_nodes()
            if not managed_node.is_removal_forced
        )
        statuses = {
            managed_node.node.name: status for managed_node in nodes if managed_node.has_gpus
        }
        pods_by_node = await list_blocking_pods(self._client, statuses)
        return [pod for pods in pods_by_node.values() for pod in pods]

    async def _set_finalizer(self, policy: PolicyView, *, is_present: bool) -> PolicyView:
        others = [finalizer for finalizer in policy.finalizers if finalizer != names.FINALIZER]
        return await self._patch_metadata(
            policy, finalizers=[*others, names.FINALIZER] if is_present else others
        )

    async def _patch_metadata(self, policy: PolicyView, **metadata: object) -> PolicyView:
        patch = {"metadata": metadata}
        return PolicyView.from_object(
            await self._client.merge_patch(POLICIES, policy.name, patch, policy.resource_version)
        )

    async def _set_inactive_status(
        self, policy: PolicyView, diagnostic: Diagnostic
    ) -> ClusterPolicyStatus:
        status = policy_status.build_inactive_status(
            diagnostic, policy.status, policy.generation, datetime.now(UTC)
        )
        await self._set_status(policy, status)
        return status

    async def _set_status(self, policy: PolicyView, status: ClusterPolicyStatus) -> None:
        if crd_diagnostic := self._get_crd_diagnostic():
            status = crd_versions.add_crd_condition(
                status, crd_diagnostic, policy.status, datetime.now(UTC)
            )
        if status == policy.status:
            return
        await self._client.set_status(
            POLICIES, policy.name, status.to_wire(), policy.resource_version
        )
        for condition_type in (ConditionType.READY, ConditionType.DEGRADED, ConditionType.STALLED):
            new, old = (
                status.get_condition(condition_type),
                policy.status.get_condition(condition_type),
            )
            if new and new.status == "True" and not (old and old.reason == new.reason):
                warning = needs_attention(new.reason)
                await self._record_event(policy, new.reason, new.message, warning=warning)

    async def _record_event(
        self, policy: PolicyView, reason: str, message: str, *, warning: bool
    ) -> None:
        await events.record_event(
            self._client, POLICIES, policy.name, policy.uid, reason, message, warning=warning
        )
