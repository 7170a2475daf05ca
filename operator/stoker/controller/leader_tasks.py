"""Constructs and runs the reconcilers for one term of leadership."""

import asyncio
from collections.abc import Callable

import structlog

from stoker import __version__
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.kopf_operator.runner import KopfOperator
from stoker.controller.kopf_operator.store import HandlerStore
from stoker.controller.metrics import instruments
from stoker.controller.metrics.fleet_collector import render_fleet_metrics
from stoker.controller.reconcilers.cluster_policy import PolicyReconciler
from stoker.controller.reconcilers.compute_domain import ComputeDomainReconciler
from stoker.controller.reconcilers.device_classes import DeviceClassReconciler
from stoker.controller.reconcilers.driver_rollout import RolloutReconciler
from stoker.controller.reconcilers.eviction import GPUPodEvictor
from stoker.controller.reconcilers.namespace import NamespaceReconciler
from stoker.controller.reconcilers.node import GPUNodeReconciler
from stoker.controller.reconcilers.prometheus import PrometheusReconciler
from stoker.controller.reconcilers.rejected_pods import RejectedPodCollector
from stoker.core.installation import InstallationSettings
from stoker.core.reasons import Diagnostic
from stoker.fleet.active_policy import PolicyView
from stoker.kube.client import Client, Fence
from stoker.kube.connection import Connection
from stoker.kube.resources import POLICIES

log = structlog.get_logger(__name__)

_ALL_POLICIES = "policies"
_NODE_WORKERS = 8
_BATCH_DELAY_SECONDS, _BURST_DELAY_SECONDS = 0.25, 1.5
_BURST_THRESHOLD = 30
"""With more node changes than this in one reconcile, the next uses the longer delay."""


class LeaderTasks:
    """Lives for one term. The next term lists everything again, so it sees this term's writes."""

    def __init__(
        self,
        connection: Connection,
        client: Client,
        fence: Fence,
        installation: InstallationSettings,
        get_crd_diagnostic: Callable[[], Diagnostic | None] = lambda: None,
    ) -> None:
        """`client` must fence its writes with `fence`, which kopf's session also uses."""
        namespace, on_change = installation.namespace, self.request_reconcile
        self._node_queue = instruments.create_queue("nodes")
        self._policy_queue = instruments.create_queue("policies")
        self._cache = cache = ClusterCache(client, namespace, self._node_queue.add, on_change)
        self._evictor = GPUPodEvictor(client, on_change)
        self._nodes = GPUNodeReconciler(client, cache)
        self._prometheus = PrometheusReconciler(client, namespace, on_change)
        self._namespace = NamespaceReconciler(client, installation, on_change)
        self._domains = ComputeDomainReconciler(client, cache, on_change)
        self._rejected_pods = RejectedPodCollector(client, cache)
        self._policies = PolicyReconciler(
            client,
            cache,
            installation,
            prometheus=self._prometheus,
            namespace=self._namespace,
            domains=self._domains,
            rollout=RolloutReconciler(client, cache, self._evictor, installation),
            device_classes=DeviceClassReconciler(client, cache),
            get_crd_diagnostic=get_crd_diagnostic,
        )
        policy_store = HandlerStore(POLICIES, PolicyView.from_object, lambda *_: on_change())
        self._kopf = KopfOperator(connection, client, fence, [policy_store, self._domains.store])

    def render_metrics(self) -> bytes:
        return render_fleet_metrics(self._cache)

    def request_reconcile(self) -> None:
        """Queue the policies after a delay, so that a burst of changes causes one reconcile."""
        is_burst = self._policies.recent_change_count > _BURST_THRESHOLD
        delay = _BURST_DELAY_SECONDS if is_burst else _BATCH_DELAY_SECONDS
        self._policy_queue.add_after(_ALL_POLICIES, delay)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._kopf.run())
            group.create_task(self._cache.run())
            group.create_task(self._evictor.run())
            group.create_task(self._prometheus.run())
            group.create_task(self._namespace.run())
            await self._cache.wait_until_synced()
            await self._namespace.wait_until_synced()
            log.info("controller started", version=__version__)
            self.request_reconcile()
            group.create_task(self._domains.run())
            group.create_task(self._rejected_pods.run())
            group.create_task(self._policy_queue.run(self._policies.reconcile))
            group.create_task(self._node_queue.run(self._nodes.reconcile, _NODE_WORKERS))
