"""Collects the fleet's gauges from the informers at each scrape."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from stoker.api.gpunode import Phase
from stoker.api.policy import ClusterPolicyStatus
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.metrics import definitions as metrics_definitions
from stoker.controller.metrics.definitions import MetricDefinition
from stoker.core.reasons import Reason
from stoker.fleet.desired_node import ManagedNode


def render_fleet_metrics(cache: ClusterCache) -> bytes:
    """Return nothing until the informers have synced: partial counts would look like lost nodes."""
    return (
        generate_latest(FleetCounts(cache.iter_managed_nodes(), cache.policy_status))
        if cache.is_synced
        else b""
    )


@dataclass(frozen=True)
class FleetCounts:
    nodes: Iterable[ManagedNode]
    policy: ClusterPolicyStatus | None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from _collect_node_gauges(self.nodes)
        if self.policy:
            yield from _collect_policy_gauges(self.policy)


def _collect_node_gauges(nodes: Iterable[ManagedNode]) -> Iterator[GaugeMetricFamily]:
    phases: Counter[str] = Counter()
    unavailable_agents: dict[tuple[str, ...], int] = {}
    monitored_count = 0
    for managed_node in nodes:
        if (gpu_node := managed_node.gpu_node) is None:
            continue
        status, has_gpus = gpu_node.status, managed_node.has_gpus
        phases[status.phase] += has_gpus
        if status.phase != Phase.UNKNOWN:
            monitored_count += bool(has_gpus and gpu_node.spec and gpu_node.spec.monitoring.enabled)
        # An agent that never started has found no GPU yet. CPU nodes that are down are omitted.
        elif has_gpus or status.reason == Reason.AgentUnavailable.name:
            unavailable_agents[managed_node.node.name, status.reason or ""] = 1
    yield _build_gauge(
        metrics_definitions.NODES, {(phase.value,): phases[phase] for phase in Phase}
    )
    yield _build_gauge(metrics_definitions.MONITORED_NODES, {(): monitored_count})
    yield _build_gauge(metrics_definitions.AGENT_GONE, unavailable_agents)


def _collect_policy_gauges(status: ClusterPolicyStatus) -> Iterator[GaugeMetricFamily]:
    conditions, pools = status.conditions, status.pools or ()
    yield _build_gauge(
        metrics_definitions.POLICY_CONDITION,
        {(condition.type, condition.status, condition.reason): 1 for condition in conditions},
    )
    if status.allocatable is not None:
        yield _build_gauge(metrics_definitions.ALLOCATABLE_GPUS, {(): status.allocatable})
    yield _build_gauge(
        metrics_definitions.ROLLOUT_STAGE, {(pool.name, pool.stage): 1 for pool in pools}
    )
    yield _build_gauge(
        metrics_definitions.ROLLOUT_NODES, {(pool.name,): pool.nodes for pool in pools}
    )
    yield _build_gauge(
        metrics_definitions.ROLLOUT_UPDATED_NODES,
        {(pool.name,): pool.updated_nodes for pool in pools},
    )
    yield _build_gauge(
        metrics_definitions.ROLLOUT_FAILED_NODES,
        {(pool.name,): pool.failed_nodes for pool in pools},
    )


def _build_gauge(
    metric: MetricDefinition, values: Mapping[tuple[str, ...], int]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(metric.name, metric.help, labels=metric.labels)
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family
