from dataclasses import replace
from datetime import timedelta

import pytest

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.policy import Fallback
from stoker.core.reasons import Reason
from stoker.core.state_machine import PhaseEvent
from stoker.core.views import GPUNodeView, NodeView
from stoker.node import readiness
from stoker.node.labels import build_node_labels
from stoker.node.status import build_node_status
from tests.support.factories import AGENT_INFO, NOW, make_node_state, make_nvml_gpu


def make_gpu_node(status=None):
    return GPUNodeView("uid", 1, GPUNodeSpec(), status or GPUNodeStatus())


def make_node_view(state, **changes):
    fields = {
        "labels": build_node_labels(state, Phase.READY),
        "allocatable": len(state.get_advertised_gpus(Phase.READY)),
    }
    return NodeView("node", **fields | changes)


@pytest.mark.parametrize(
    ("change", "is_streaming", "reason"),
    [
        ({"allocatable": 1}, True, Reason.WaitingForKubelet),
        ({}, False, Reason.WaitingForKubelet),
        ({"labels": {}}, True, Reason.WaitingForLabels),
        ({"is_ready": False}, True, Reason.NodeNotReady),
    ],
)
def test_node_is_not_ready_before_scheduler_can_use_it(change, is_streaming, reason):
    state = make_node_state()
    result = readiness.evaluate_readiness(
        state, make_node_view(state, **change), is_published=is_streaming
    )

    assert (
        readiness.evaluate_readiness(state, make_node_view(state), is_published=True).event
        is PhaseEvent.HEALTHY
    )
    assert (result.event, result.state.blockers[0].reason) == (PhaseEvent.WAITING, reason)


def test_degraded_node_is_not_ready_before_it_is_tainted():
    spec = GPUNodeSpec(fallback=Fallback(mode="Taint"))
    state = make_node_state(spec=spec, gpus=[make_nvml_gpu(0), make_nvml_gpu(1, mig=1)])
    tainted = make_node_view(state, taints=({"key": "stoker.dev/degraded"},))

    assert (
        readiness.evaluate_readiness(state, make_node_view(state), is_published=True).event
        is PhaseEvent.WAITING
    )
    assert (
        readiness.evaluate_readiness(state, tainted, is_published=True).event is PhaseEvent.DEGRADED
    )
    assert readiness.must_wait_for_taint(state, make_node_view(state, uid="known"))
    assert not readiness.must_wait_for_taint(state, replace(tainted, uid="known"))
    assert not readiness.must_wait_for_taint(
        replace(state, was_advertising=True), NodeView("n", "known")
    )
    assert replace(state, is_waiting_for_taint=True).get_advertised_gpus(Phase.ADVERTISING) == []


@pytest.mark.parametrize(
    ("is_streaming", "expected_event"), [(True, PhaseEvent.DEGRADED), (False, PhaseEvent.WAITING)]
)
def test_ready_survives_losing_gpu_but_not_losing_stream(is_streaming, expected_event):
    state = make_node_state(gpus=[make_nvml_gpu(0), make_nvml_gpu(1, mig=1)])
    state = replace(state, was_ready=True)

    assert (
        readiness.evaluate_readiness(
            state, make_node_view(make_node_state()), is_published=is_streaming
        ).event
        is expected_event
    )


def test_status_is_unchanged_when_state_is_unchanged():
    first = build_node_status(Phase.READY, make_node_state(), make_gpu_node(), AGENT_INFO, NOW)
    stored = GPUNodeStatus.model_validate(first.to_wire())
    later = NOW + timedelta(hours=1)

    assert (
        build_node_status(Phase.READY, make_node_state(), make_gpu_node(stored), AGENT_INFO, later)
        == stored
    )


def test_only_conditions_that_changed_get_a_new_time():
    ready = build_node_status(Phase.READY, make_node_state(), make_gpu_node(), AGENT_INFO, NOW)
    state = make_node_state(Phase.FAILED, uvm_loaded=False)
    failed = build_node_status(
        Phase.FAILED, state, make_gpu_node(ready), AGENT_INFO, NOW + timedelta(hours=1)
    )

    changed = {
        condition.type
        for condition in failed.conditions
        if condition.last_transition_time[11:13] == "13"
    }
    assert changed == {ConditionType.READY, ConditionType.STALLED}
    assert (failed.reason, failed.allocatable) == ("UVMMissing", 0)
    assert failed.message.endswith(Reason.UVMMissing.remedy)


def test_only_reasons_that_need_no_action_lack_a_remedy():
    assert {reason.name for reason in Reason if not reason.remedy} == {
        *("Schedulable", "AsExpected", "DriverLoaded", "CDI", "Registered", "Labelled", "NoGPU"),
        *("Removed", "Discovering", "Validating", "Removing", "UpdatingAgent", "GPUReturned"),
        *("InstallingDriver", "DriverNotReady", "ChangingDriver", "WaitingForPods", "RollingOut"),
        *("WaitingForPool",),
        *("OutsideWindow", "RestartingRuntime", "PodEvicted", "ServingMetrics"),
        *("CRDsCurrent", "Migrating", "ChangingLayout", "Published", "MovingGPUs"),
        *("DriverNotNeeded", "HandingOver", "TakingBack", "DomainReady", "PreparingAccelerator"),
        *("ApplyingUpdate", "RejectedPodDeleted"),
    }
