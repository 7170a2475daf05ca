import pytest
from prometheus_client import generate_latest

from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus
from stoker.api.monitoring import Monitoring
from stoker.api.policy import ClusterPolicyStatus
from stoker.controller.metrics import instruments
from stoker.controller.metrics.fleet_collector import FleetCounts
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet.desired_node import ManagedNode
from stoker.kube.client import ApiError
from tests.support import rollout_simulation
from tests.support.exposition import parse_series


def make_managed_node(name, phase="Ready", reason=None, capacity=8, monitored=True):
    spec = GPUNodeSpec(monitoring=Monitoring(enabled=monitored))
    status = GPUNodeStatus(phase=phase, reason=reason, capacity=capacity)
    return ManagedNode(NodeView(name), GPUNodeView("uid", 1, spec, status))


def collect_metrics(members, policy=None):
    return parse_series(generate_latest(FleetCounts(members, policy)).decode())


def test_series_count_is_independent_of_fleet_size_and_agent_input():
    many = [
        make_managed_node(f"n{index}", phase="Ready" if index % 2 else f"Odd{index}")
        for index in range(5000)
    ]

    samples = collect_metrics(many)

    assert samples.keys() == collect_metrics([]).keys()
    assert samples['stoker_nodes{phase="Ready"}'] == 2500


def test_only_nodes_that_need_an_agent_count_as_gone_or_monitored():
    samples = collect_metrics(
        [
            make_managed_node("fine"),
            make_managed_node("in-a-quiet-pool", monitored=False),
            make_managed_node("crashed", "Unknown", "AgentUnavailable"),
            make_managed_node("down", "Unknown", "NodeNotReady"),
            make_managed_node("never-started", "Unknown", "AgentUnavailable", capacity=None),
            make_managed_node("dead-cpu", "Unknown", "NodeNotReady", capacity=None),
            ManagedNode(NodeView("cpu")),
        ]
    )

    assert {name: value for name, value in samples.items() if value} == {
        'stoker_nodes{phase="Ready"}': 2,
        'stoker_nodes{phase="Unknown"}': 2,
        "stoker_monitored_nodes": 1,
        'stoker_agent_gone{hostname="crashed",reason="AgentUnavailable"}': 1,
        'stoker_agent_gone{hostname="down",reason="NodeNotReady"}': 1,
        'stoker_agent_gone{hostname="never-started",reason="AgentUnavailable"}': 1,
    }


def test_pool_rollout_is_exported():
    progress = {"stage": "Stopped", "nodes": 5, "updated_nodes": 2, "failed_nodes": 1}
    pool = rollout_simulation.make_fleet(1).pool.model_copy(update=progress)

    samples = collect_metrics([], ClusterPolicyStatus(pools=[pool]))

    assert {name: value for name, value in samples.items() if value} == {
        'stoker_rollout_stage{pool="default",stage="Stopped"}': 1,
        'stoker_rollout_nodes{pool="default"}': 5,
        'stoker_rollout_updated_nodes{pool="default"}': 2,
        'stoker_rollout_failed_nodes{pool="default"}': 1,
    }
    assert "stoker_allocatable_gpus" not in samples  # An invalid policy's status has no count.


@pytest.mark.parametrize(
    ("error", "result"),
    [
        (None, "evicted"),
        (ApiError(429, "no", {"DisruptionBudget": "needs 1"}), "refused"),
        (ApiError(429, 'admission webhook "a.example" denied the request: no'), "refused"),
        (ApiError(404, "not found"), "gone"),
        (ApiError(500, "webhook"), "failed"),
        (TimeoutError(), "failed"),
    ],
)
def test_eviction_is_counted_by_result_and_error_is_raised(error, result):
    before, raised = parse_series(instruments.render_metrics().decode()), None

    try:
        with instruments.count_eviction("memory"):
            if error:
                raise error
    except Exception as passed_on:
        raised = passed_on

    name = f'stoker_evictions_total{{cause="memory",result="{result}"}}'
    assert parse_series(instruments.render_metrics().decode()) == before | {name: before[name] + 1}
    assert raised is error
