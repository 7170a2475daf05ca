"""Which pods the memory guard reports, and which one it evicts."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.monitoring import MemoryGuard
from stoker.core import memory_guard
from stoker.core.hardware import Container
from stoker.core.memory_guard import ContainerMemory, MemoryPressure, NodeMemory

GIB = 2**30
GUARD = MemoryGuard()
AMPLE, LOW, CRITICAL = 50, 7, 3


def make_usage(name, cuda, limit=None, working_set=0, container="main"):
    sizes = (int(cuda * GIB), int(working_set * GIB), limit and limit * GIB)
    return ContainerMemory(Container("team", name, container), f"uid-{name}", *sizes)


class SimulatedNode:
    def __init__(self):
        self.level, self.reports = MemoryPressure.NONE, []

    def observe(self, available_gib, *containers, host=6, unassigned=0, keep_candidate=False):
        available = int(available_gib * GIB)
        total = available + host * GIB + sum(container.used for container in containers)
        memory = NodeMemory(total, containers, unassigned * GIB)
        self.level = memory_guard.compute_pressure(available, GUARD, self.level)
        self.reports = memory_guard.list_reported_pods(
            memory, available, self.level, GUARD, self.reports, keep_candidate=keep_candidate
        )
        return {container.name: container.reason for container in self.reports}


def test_cuda_and_working_set_count_against_container_limit():
    node = SimulatedNode()
    sidecar = make_usage("a", 0.3, limit=64, container="sidecar")

    assert (
        node.observe(AMPLE, make_usage("a", 5, limit=8, working_set=2), make_usage("unlimited", 60))
        == {}
    )
    assert node.observe(AMPLE, sidecar, make_usage("a", 5, limit=8, working_set=4)) == {
        "a": "MemoryLimitEscaped"
    }
    assert node.reports[0].message.startswith(
        "Container main uses 9216 MiB, 5120 MiB of it through CUDA, and has a limit of 8192 MiB."
    )


def test_pod_furthest_over_limit_is_selected_before_larger_pod():
    pods = (
        make_usage("large", 80, limit=90),
        make_usage("cheat", 25, limit=2),
        make_usage("slip", 5, limit=4),
    )

    assert SimulatedNode().observe(LOW, *pods) == {
        "cheat": "HostMemoryLow",
        "slip": "MemoryLimitEscaped",
    }
    assert SimulatedNode().observe(CRITICAL, *pods)["cheat"] == "HostMemoryCritical"
    assert (
        SimulatedNode().observe(CRITICAL, *pods, make_usage("unlimited", 24))["cheat"]
        == "HostMemoryCritical"
    )


def test_limit_above_node_memory_does_not_protect_pod():
    assert SimulatedNode().observe(CRITICAL, make_usage("a", 115, limit=200)) == {
        "a": "HostMemoryCritical"
    }


def test_pod_with_negligible_usage_is_not_selected():
    assert SimulatedNode().observe(CRITICAL, make_usage("context-only", 0.3)) == {}


def test_pod_within_limit_is_not_selected_for_host_or_unlimited_usage():
    within_limit = make_usage("honest", 1.5, limit=8)

    assert SimulatedNode().observe(CRITICAL, within_limit, host=115) == {}
    assert SimulatedNode().observe(
        CRITICAL, within_limit, make_usage("heap", 0.5, working_set=105)
    ) == {"heap": "HostMemoryCritical"}


def test_no_pod_is_selected_while_larger_usage_is_unassigned():
    assert SimulatedNode().observe(CRITICAL, make_usage("a", 10), unassigned=100) == {}
    assert SimulatedNode().observe(CRITICAL, make_usage("a", 100), unassigned=10) == {
        "a": "HostMemoryCritical"
    }


def test_recent_warning_moves_to_larger_pod_only_below_reserve():
    node, a, b = SimulatedNode(), make_usage("a", 20), make_usage("b", 50)
    node.observe(LOW, make_usage("a", 60), b)

    assert node.observe(LOW, a, b, keep_candidate=True) == {"a": "HostMemoryLow"}
    assert node.observe(CRITICAL, a, b, keep_candidate=True) == {"b": "HostMemoryCritical"}
    assert node.observe(4.9, a, b) == {"b": "HostMemoryCritical"}
    assert node.observe(4.9, a) == {"a": "HostMemoryLow"}


def test_reported_pod_is_replaced_only_by_higher_ranked_pod():
    node, kept = SimulatedNode(), make_usage("kept", 20)
    node.observe(CRITICAL, kept)

    assert node.observe(CRITICAL, kept, make_usage("b", 10)) == {"kept": "HostMemoryCritical"}
    assert node.observe(CRITICAL, kept, make_usage("b", 90)) == {"b": "HostMemoryCritical"}


def test_fluctuation_around_threshold_does_not_change_status():
    node = SimulatedNode()
    node.observe(7.9, make_usage("a", 100), make_usage("b", 8.1, limit=8))
    first = node.reports

    for available, size in ((8.2, 7.9), (7.8, 8.2), (9.9, 7.3)):
        node.observe(available, make_usage("a", 99), make_usage("b", size, limit=8))
        assert node.reports == first
    assert node.observe(10.1, make_usage("a", 99), make_usage("b", 7.1, limit=8)) == {}


def select_pod_name(available_gib, *containers, host_gib=6, guard=GUARD, **options):
    available = int(available_gib * GIB)
    memory = NodeMemory(
        available + host_gib * GIB + sum(container.used for container in containers), containers
    )
    selected = memory_guard.select_pod_to_evict(memory, available, guard, **options)
    return selected[0].container.pod if selected else None


def test_default_policy_evicts_only_below_the_reserve():
    over_limit = make_usage("a", 112.8, limit=1)

    assert select_pod_name(0.6, over_limit) == "a"
    assert select_pod_name(4, over_limit) is None
    assert select_pod_name(0.6, over_limit, guard=MemoryGuard(action="Warn")) is None


def test_eviction_order_is_excess_then_unlimited_usage_then_small_excess_then_usage():
    pods = [
        make_usage("far-over", 10, limit=1),
        make_usage("over", 20, limit=18),
        make_usage("unlimited", 30),
        make_usage("slightly-over", 1.2, limit=1),
        make_usage("within", 50, limit=64),
    ]

    for index, expected in enumerate(pods):
        assert select_pod_name(CRITICAL, *pods[index:]) == expected.container.pod
    assert select_pod_name(CRITICAL, pods[-1], host_gib=60) is None


def test_stale_sample_selects_pod_only_if_no_other_can_outrank_it():
    pods = make_usage("a", 30, limit=10), make_usage("b", 15, limit=10)

    assert select_pod_name(CRITICAL, *pods, unattributed=15 * GIB) == "a"
    assert select_pod_name(CRITICAL, *pods, unattributed=16 * GIB) is None
    assert select_pod_name(CRITICAL, make_usage("unlimited", 100), unattributed=1) is None


@pytest.mark.parametrize(("working_set_gib", "kernel_gib"), [(2, 0), (42, 40)])
def test_usage_is_independent_of_driver_cgroup_accounting(working_set_gib, kernel_gib):
    usage = replace(
        make_usage("a", 40, limit=48, working_set=working_set_gib), kernel=kernel_gib * GIB
    )

    assert (usage.used, usage.excess) == (42 * GIB, 0)


def test_poll_interval_shrinks_with_available_memory():
    intervals = [memory_guard.compute_poll_interval(gib * GIB, GUARD, 0.2) for gib in (100, 14, 0)]

    assert intervals == [0.2, 0.1, 0.025]


def test_evictions_are_pruned_by_age_and_count():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    evictions = [
        memory_guard.create_eviction(
            [make_usage("a", 100)], 0, GUARD, now + timedelta(minutes=index)
        )
        for index in range(20)
    ]

    assert memory_guard.prune_evictions(evictions, now) == evictions[4:]
    assert memory_guard.prune_evictions(evictions, now + timedelta(minutes=77)) == evictions[18:]


usage_lists = st.lists(
    st.builds(
        make_usage,
        st.sampled_from("abcdefghijklmnopqrstuvwxyz"),
        st.floats(0, 40),
        st.none() | st.integers(1, 40),
        st.floats(0, 4),
    ),
    max_size=30,
)


@given(st.lists(st.tuples(st.floats(0, 12), usage_lists), max_size=8))
def test_at_most_one_pod_is_critical_and_only_near_reserve(moments):
    node, was_critical = SimulatedNode(), False
    for available, containers in moments:
        reasons = node.observe(available, *containers)
        critical_count = list(reasons.values()).count("HostMemoryCritical")

        assert len(reasons) == len(node.reports) <= memory_guard.MAX_OFFENDERS
        assert reasons.keys() <= {container.container.pod for container in containers}
        assert critical_count <= (available < (5 if was_critical else 4))
        was_critical = bool(critical_count)
