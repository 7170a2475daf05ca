"""Watched cluster state for `stoker adopt`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from stoker.api.base import ConditionType
from stoker.api.errors import InvalidSpec
from stoker.api.policy import ClusterPolicySpec
from stoker.cli.common.cluster import NON_TERMINAL_POD_FIELDS, build_field_query
from stoker.cli.common.errors import CommandError
from stoker.cli.common.partial_results import MissingDataLog
from stoker.components.adoption.conflicts import ConflictingDaemonSet, is_operator_owned
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Reason
from stoker.core.views import GPUNodeView
from stoker.fleet import active_policy
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.adoption import unreplaced
from stoker.fleet.adoption.migration import MigratingNode
from stoker.fleet.adoption.unreplaced import UnreplacedComponent
from stoker.kube.client import ApiError, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import DAEMON_SETS, GPU_NODES, NODES, PODS, POLICIES, RUNTIME_CLASSES
from stoker.kube.store import get_namespaced_key

_MIN_POLL_SECONDS, _MAX_POLL_SECONDS, _STATUS_TIMEOUT_SECONDS = 0.2, 2, 60
_NO_POLICY_MESSAGE = (
    "Stoker has no policy. Make one with `stoker convert --from-cluster`, and apply it."
)


class ClusterState:
    def __init__(self, client: Client, *, needs_policy: bool) -> None:
        """`needs_policy` is False for --undo, which also works after Stoker is uninstalled."""
        self._client = client
        self._needs_policy = needs_policy
        self._changed = asyncio.Event()
        self.nodes = Informer(client, NODES, MigratingNode.from_object, self._on_change)
        self._gpu_nodes = Informer(
            client, GPU_NODES, GPUNodeView.from_object, self._on_change, optional=True
        )
        self._policies = Informer(
            client, POLICIES, PolicyView.from_object, self._on_change, optional=True
        )
        self._daemon_sets = Informer(
            client,
            DAEMON_SETS,
            ConflictingDaemonSet.from_object,
            self._on_change,
            key=get_namespaced_key,
        )

    @asynccontextmanager
    async def watch_cluster(self) -> AsyncIterator[None]:
        caches: list[Informer[Any]] = [
            self._policies,
            self._gpu_nodes,
            self.nodes,
            self._daemon_sets,
        ]
        for cache in caches:  # Check permissions first: a cache retries forever.
            try:
                async with aclosing(self._client.iter_pages(cache.resource)) as pages:
                    await anext(pages)
            except ApiError as error:
                if self._needs_policy or error.status != HTTPStatus.NOT_FOUND:
                    raise
        tasks = [asyncio.create_task(cache.run()) for cache in caches]
        try:
            for cache in caches:
                await cache.synced.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_STATUS_TIMEOUT_SECONDS):
                    while self._is_status_stale:
                        await self.wait_for_change()
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def wait_for_change(self) -> None:
        """Wait for a watch event, or briefly, since pods and deadlines are not watched."""
        await asyncio.sleep(_MIN_POLL_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), _MAX_POLL_SECONDS)
        self._changed.clear()

    @property
    def effective_policy(self) -> EffectivePolicy:
        if (policy := self._active_policy) is None:
            return EffectivePolicy(ClusterPolicySpec())
        try:
            return EffectivePolicy(active_policy.resolve_spec(policy).spec)
        except InvalidSpec as error:
            raise CommandError(f"ClusterPolicy {policy.name} is invalid: {error}.") from None

    @property
    def _active_policy(self) -> PolicyView | None:
        policy = active_policy.select_active_policy(list(self._policies.values()))
        if policy is None and self._needs_policy:
            raise CommandError(_NO_POLICY_MESSAGE)
        return policy

    @property
    def _is_status_stale(self) -> bool:
        """Whether the policy's status is incomplete or outdated, as just after it is applied."""
        if (policy := self._active_policy) is None:
            return False
        status = policy.status
        reconciling = status.get_condition(ConditionType.RECONCILING)
        is_waiting_for_agent = (
            reconciling is not None and reconciling.reason == Reason.WaitingForAgent.name
        )
        return is_waiting_for_agent or status.observed_generation != policy.generation

    @property
    def daemon_sets(self) -> list[ConflictingDaemonSet]:
        return list(self._daemon_sets.values())

    def get_nodes(self) -> dict[str, MigratingNode]:
        return {
            name: replace(node, gpu_node=self._gpu_nodes.get(name))
            for name, node in sorted(self.nodes.items())
        }

    async def list_gpu_pods(self, node: MigratingNode) -> Sequence[GPUPod]:
        query = build_field_query(*NON_TERMINAL_POD_FIELDS, f"spec.nodeName={node.node.name}")
        pods = [
            GPUPod.from_object(pod, node.is_gpu_resource)
            async for pod in self._client.iter_objects(PODS, query)
        ]
        now = datetime.now(UTC)
        return [
            pod.expire_deadlines(now)
            for pod in pods
            if pod and (node.has_claims or not pod.has_only_claims)
        ]

    async def find_unreplaced_components(
        self, missing_data: MissingDataLog
    ) -> list[UnreplacedComponent]:
        client, classes = self._client, []
        daemon_sets = await client.list_objects(DAEMON_SETS)
        nvidia_daemon_sets = [
            *filter(is_operator_owned, daemon_sets),
            *unreplaced.find_bundled_nfd(daemon_sets),
        ]
        dependents = unreplaced.DependentWorkloads(
            {daemon_set["metadata"]["uid"] for daemon_set in nvidia_daemon_sets}
        )
        with missing_data.record_errors("RuntimeClasses"):
            classes = await client.list_objects(RUNTIME_CLASSES)
        with missing_data.record_errors("the pods that depend on NVIDIA's operator"):
            async for pod in client.iter_objects(PODS, build_field_query(*NON_TERMINAL_POD_FIELDS)):
                dependents.add_pod(pod)
        return list(
            unreplaced.find_unreplaced_components(
                daemon_sets, classes, dependents, self.effective_policy.spec
            )
        )

    def _on_change(self, *_: object) -> None:
        self._changed.set()
