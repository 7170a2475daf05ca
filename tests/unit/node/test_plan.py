"""The plan that a node's state and phase give each component."""

from dataclasses import replace

import pytest

from stoker.api.gpunode import Phase, ReconfigurationStage
from stoker.components.device_plugin.plan import DevicePluginSnapshot
from stoker.components.reconfiguration.plan import ReconfigurationSnapshot
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.sharing import ReplicaConfig, compute_replicas
from stoker.core.state_machine import ADVERTISING_PHASES
from stoker.core.views import NodeView
from stoker.node.plan import AdvertisedDevices, plan_node
from tests.support.factories import make_node_state

NODE = NodeView("node", "uid")
UUIDS = ("GPU-0", "GPU-1")
FIRST_GPU_BLOCKED = {"GPU-0": Diagnostic(Reason.ChangingLayout)}


def make_plan(phase=Phase.READY, previous=None, **reconfiguration):
    sharing = {uuid: compute_replicas(uuid, ReplicaConfig(), {}) for uuid in UUIDS}
    state = replace(
        make_node_state(),
        device_plugin=DevicePluginSnapshot(sharing),
        reconfiguration=ReconfigurationSnapshot(**reconfiguration),
    )
    return plan_node(state, phase, NODE, previous or AdvertisedDevices())


def get_health_by_id(plan):
    return {device.id: device.is_healthy for device in plan.device_plugin.gpus}


@pytest.mark.parametrize("phase", Phase)
def test_gpus_are_always_listed_but_healthy_only_in_advertising_phases(phase):
    plan = make_plan(phase)

    assert get_health_by_id(plan) == dict.fromkeys(UUIDS, phase in ADVERTISING_PHASES)
    assert plan.advertised.is_in_service is (phase in ADVERTISING_PHASES)


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (ReconfigurationStage.DRAINING, {"GPU-0": False, "GPU-1": True}),
        (ReconfigurationStage.APPLYING, {"GPU-1": True}),
    ],
)
def test_blocked_gpu_is_unhealthy_while_draining_and_unlisted_while_applying(stage, expected):
    assert get_health_by_id(make_plan(stage=stage, blocked_gpus=FIRST_GPU_BLOCKED)) == expected


def test_barrier_is_needed_only_by_plan_that_removes_gpu():
    serving = make_plan()
    draining = make_plan(previous=serving.advertised, blocked_gpus=FIRST_GPU_BLOCKED)
    drained = make_plan(previous=draining.advertised, blocked_gpus=FIRST_GPU_BLOCKED)

    assert [plan.needs_barrier for plan in (serving, draining, drained)] == [False, True, False]


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        (Phase.VALIDATING, ReconfigurationStage.APPLYING),
        (Phase.ADVERTISING, ReconfigurationStage.APPLYING),
        (Phase.READY, None),
        (Phase.FAILED, None),
    ],
)
def test_reconfigured_node_reports_applying_until_it_is_ready_or_fails(phase, expected):
    assert make_plan(phase, was_disrupted=True).state.reconfiguration.stage is expected
