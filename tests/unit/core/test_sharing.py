"""Dividing GPUs into replicas, and the preferred allocation among them."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, Phase
from stoker.api.names import GPU_RESOURCE as PLAIN
from stoker.api.names import GPU_RESOURCES
from stoker.api.names import SHARED_GPU_RESOURCE as RENAMED
from stoker.api.sharing import Sharing
from stoker.components.device_plugin.plan import DevicePluginSnapshot
from stoker.core import sharing
from stoker.core.gpu_pods import GPUPod
from stoker.core.reasons import Reason
from stoker.core.sharing import (
    DeviceReplica,
    ReplicaConfig,
    compute_replicas,
    get_replica_uuid,
    select_preferred_devices,
)
from stoker.core.state_machine import PhaseEvent
from stoker.core.views import NodeView
from stoker.node import readiness
from stoker.node.labels import build_node_labels
from stoker.node.status import build_gpu_statuses
from tests.support.factories import make_node_state, make_nvml_gpu

EXCLUSIVE = 3
REPLICA_CONFIGS = st.just(ReplicaConfig()) | st.builds(
    ReplicaConfig, st.sampled_from(GPU_RESOURCES), st.integers(2, 5), st.none()
)


def make_shared_state(allocations=None, gpus=None, **settings):
    state = make_node_state(spec=GPUNodeSpec(sharing=Sharing(**settings)), gpus=gpus)
    configs = sharing.compute_replica_configs(state.spec.sharing, state.health.devices)
    states = {
        uuid: compute_replicas(uuid, config, allocations or {}) for uuid, config in configs.items()
    }
    return replace(state, device_plugin=DevicePluginSnapshot(states))


def evaluate_state(state, **counts):
    node = NodeView("node", labels=build_node_labels(state, Phase.READY), **counts)
    return readiness.evaluate_readiness(state, node, is_published=True)


@given(st.lists(REPLICA_CONFIGS | st.just("start") | st.integers(0, 9), min_size=20, max_size=60))
def test_gpu_never_gets_more_pods_than_replicas(steps):
    """An integer step ends a pod. The kubelet allocates any listed ID that it considers free."""
    config, allocations = ReplicaConfig(), {}
    state = compute_replicas("GPU-0", config, allocations)
    for number, step in enumerate(steps):
        if isinstance(step, ReplicaConfig):
            config = step
        elif step != "start" and allocations:
            del allocations[list(allocations)[step % len(allocations)]]
        if not sharing.is_up_to_date(state, config, allocations):
            state = compute_replicas("GPU-0", config, allocations)
        free = (
            []
            if state.blocking_pods
            else [replica for replica in state.replicas if replica not in allocations]
        )

        fits = len(allocations) <= config.replicas and {
            allocated.resource for allocated in allocations
        } <= {config[0]}
        assert len(free) == (config.replicas - len(allocations) if fits else 0)
        assert set(allocations) <= set(state.replicas)
        assert {replica.resource for replica in free} <= {config.resource}
        if step == "start" and free:
            allocations[free[-1]] = [f"ml/pod-{number}"]


def test_unused_gpu_has_same_ids_as_nvidia_plugin():
    elsewhere = {DeviceReplica(PLAIN, "GPU-1::0"): ["ml/other"]}

    assert compute_replicas("GPU-0", ReplicaConfig(), elsewhere).replicas == (
        DeviceReplica(PLAIN, "GPU-0"),
    )
    ids = [
        replica.id
        for replica in compute_replicas("GPU-0", ReplicaConfig(RENAMED, 2), elsewhere).replicas
    ]
    assert ids == ["GPU-0::0", "GPU-0::1"]


def test_state_is_outdated_when_allocated_replica_is_missing():
    state = compute_replicas("GPU-0", ReplicaConfig(), {})

    assert sharing.is_up_to_date(state, ReplicaConfig(), [DeviceReplica(PLAIN, "GPU-0")])
    assert not sharing.is_up_to_date(state, ReplicaConfig(), [DeviceReplica(PLAIN, "GPU-0::1")])


@given(st.data())
def test_preferred_allocation_spreads_over_least_loaded_gpus(data):
    advertised = [f"GPU-{index}::{replica}" for index in range(4) for replica in range(3)]
    available = data.draw(st.lists(st.sampled_from(advertised), unique=True, min_size=1))
    size = data.draw(st.integers(1, len(available)))
    free_counts = Counter(map(get_replica_uuid, available))

    selected = select_preferred_devices(advertised, available, [], size)

    gpus = set(map(get_replica_uuid, selected))
    assert len(set(selected) & set(available)) == len(selected) == size
    assert len(gpus) == min(size, len(free_counts))
    assert all(
        free_counts[uuid] >= free_counts[other]
        for uuid in gpus
        for other in free_counts.keys() - gpus
    )


def test_preferred_allocation_keeps_required_and_skips_unadvertised_ids():
    advertised = ["a::0", "a::1", "b::0", "b::1"]

    assert select_preferred_devices(advertised, [*advertised, "c::0"], ["a::1"], 2) == [
        "a::1",
        "b::0",
    ]
    assert select_preferred_devices(advertised, ["c::0"], [], 1) == []


def test_gpus_are_selected_by_index_or_uuid():
    devices = make_node_state(gpus=[make_nvml_gpu(index) for index in range(3)]).health.devices
    settings = Sharing(replicas=2, rename=True, indexes=[0, 7]).model_copy(
        update={"uuids": ["GPU-2"]}
    )

    actual = sharing.compute_replica_configs(settings, devices)

    assert list(actual.values()) == [
        ReplicaConfig(RENAMED, 2),
        ReplicaConfig(),
        ReplicaConfig(RENAMED, 2),
    ]
    assert sharing.find_unmet_sharing(settings, devices) == []
    assert set(sharing.compute_replica_configs(Sharing(rename=True), devices).values()) == {
        ReplicaConfig()
    }


def test_unshareable_gpu_is_advertised_whole_and_reported():
    devices = make_node_state(
        gpus=[make_nvml_gpu(0), make_nvml_gpu(1, compute_mode=EXCLUSIVE)]
    ).health.devices

    (exclusive,) = sharing.find_unmet_sharing(Sharing(replicas=2), devices)
    (nothing,) = sharing.find_unmet_sharing(Sharing(replicas=2, indexes=[2]), devices)

    assert list(sharing.compute_replica_configs(Sharing(replicas=2), devices).values()) == [
        ReplicaConfig(PLAIN, 2),
        ReplicaConfig(),
    ]
    assert "0000:01:00.0" in exclusive.detail
    assert "name no GPU" in nothing.detail


@pytest.mark.parametrize(
    ("settings", "name", "expected"),
    [
        ({}, "Tesla T4", ("Tesla-T4", "1", "none")),
        ({"replicas": 4}, "Tesla T4", ("Tesla-T4-SHARED", "4", "time-slicing")),
        ({"replicas": 4}, "x" * 60, ("x" * 56 + "-SHARED", "4", "time-slicing")),
        ({"replicas": 4, "rename": True}, "Tesla T4", ("Tesla-T4", "4", "time-slicing")),
    ],
)
def test_labels_match_gpu_feature_discovery(settings, name, expected):
    state = make_shared_state(gpus=[make_nvml_gpu(0, name=name)], **settings)
    labels = build_node_labels(state, Phase.READY)

    keys = ("product", "replicas", "sharing-strategy")
    assert tuple(labels[f"nvidia.com/gpu.{key}"] for key in keys) == expected
    assert labels["nvidia.com/gpu.count"] == "1"


def test_node_is_ready_when_each_resource_count_is_allocatable():
    actual = make_shared_state(replicas=3, rename=True, indexes=[1])

    ready = evaluate_state(actual, allocatable=4, shared_allocatable=3)

    assert ready.event is PhaseEvent.HEALTHY
    assert (
        f"1 {PLAIN} and 3 {RENAMED}"
        in ready.state.status.conditions[ConditionType.DEVICE_PLUGIN].message
    )
    assert evaluate_state(actual, allocatable=4).event is PhaseEvent.WAITING


def test_gpu_waits_for_pods_and_node_without_other_gpu_is_standby():
    allocations = {DeviceReplica(PLAIN, "GPU-0"): ["ml/train"]}
    two, one = (
        make_shared_state(allocations, gpus, replicas=3, rename=True)
        for gpus in (None, [make_nvml_gpu(0)])
    )

    waiting, other = build_gpu_statuses(Phase.READY, two)

    assert (waiting.schedulable, waiting.healthy, other.schedulable) == (False, True, True)
    assert (waiting.reason, "ml/train" in waiting.message) == ("SharingChanging", True)
    assert evaluate_state(two, allocatable=3, shared_allocatable=3).event is PhaseEvent.HEALTHY
    assert evaluate_state(one).event is PhaseEvent.NOT_ADVERTISED
    assert evaluate_state(one).state.blockers[0].reason is Reason.SharingChanging


def test_replicas_count_under_both_names_and_with_suffix():
    metadata = {"namespace": "ml", "name": "a", "uid": "1"}
    node = NodeView.from_object(
        {"metadata": metadata, "status": {"allocatable": {PLAIN: "2", RENAMED: "1k"}}}
    )
    spec = {"containers": [{"resources": {"limits": {RENAMED: "1"}}}]}

    assert (node.get_allocatable(PLAIN), node.get_allocatable(RENAMED), node.allocatable) == (
        2,
        1000,
        1002,
    )
    assert GPUPod.from_object({"metadata": metadata, "spec": spec})
