"""Kills the agent before each step of a claim or a layout, and tests other interruptions."""

import asyncio
from functools import partial
from itertools import count

import pytest

from stoker.core import mig_layouts
from stoker.core.claims import PrepareError
from stoker.core.mig_geometry import MIGConfig
from stoker_lab.sim.modules import boot_node
from tests.integration.controller.crash_harness import (
    AgentComponents,
    CrashHarness,
    make_sharing_config,
)
from tests.lab.sim.namespace_runner import run_on_machine
from tests.lab.sim.partitions import PROFILE_1G, PROFILE_3G, create_mig_layout
from tests.support.cluster import MINOR
from tests.support.waiting import async_wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")

INSTANCE = "3g40gb-9-4"
TIME_SLICING = make_sharing_config(strategy="TimeSlicing", timeSlicingConfig={"interval": "Long"})
MPS = make_sharing_config(strategy="MPS")
STRIDES = pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.long)])


@pytest.fixture
def kubeconfig(plane):
    return plane.kubeconfig


def make_prepare(claim):
    return lambda components: components.claim_handler.prepare(claim)


def make_unprepare(claim):
    return lambda components: components.claim_handler.unprepare(claim)


def create_claim(harness, kind):
    """Return a claim, and how the machine's state differs once it is prepared."""
    spec, state_file = "var/run/cdi/stoker.dev-claim.json", "var/lib/stoker/devices.json"
    if kind == "instance":
        instance_changes = {
            "instances": [["3g.40gb"], []],
            "capabilities": 1,
            "files": [state_file, spec],
        }
        modes = {"mig": ["Enabled", "Enabled", "Disabled", "Disabled"]}
        return harness.create_claim(harness.get_device_name(0, INSTANCE)), instance_changes | modes
    configs = [MPS | {"requests": ["r0"]}, TIME_SLICING | {"requests": ["r1"]}]
    return harness.create_claim(
        harness.get_device_name(0), harness.get_device_name(1), configs=configs
    ), {
        "modes": ["Exclusive_Process", "Default"],
        "timeslices": [0, 3],
        "files": ["run/stoker-mps/claim", state_file, spec],
    }


@STRIDES
@pytest.mark.parametrize("kind", ["instance", "sharing"])
@run_on_machine("h100:2")
def test_prepare_and_unprepare_leak_nothing_when_killed_at_any_step(node, kubeconfig, kind, stride):
    """The kubelet may call again at once, or the new agent may get no call."""
    harness = CrashHarness(node, kubeconfig)
    claim, changes = create_claim(harness, kind)
    clean = harness.read_state()
    prepared = clean | changes

    async def recover(call, expected_state, components):
        await components.wait_until_stable()
        assert (state := harness.read_state()) in (clean, prepared), state
        await call(claim)(components)
        assert (state := harness.read_state()) == expected_state, state

    recover_and_unprepare, recover_and_prepare = (
        partial(recover, make_unprepare, clean),
        partial(recover, make_prepare, prepared),
    )
    with harness.run_mps_pod():
        for step in count(stride // 2, stride):
            killed = harness.run_agent_process(
                make_prepare(claim), setup=recover_and_unprepare, kill_at_step=step
            )
            if (
                not harness.run_agent_process(
                    make_unprepare(claim), setup=recover_and_prepare, kill_at_step=step
                )
                and not killed
            ):
                break
        harness.run_agent_process(recover_and_unprepare)
    assert step >= 8


def build_mig_configs(components, *counts):
    gpus = components.mig_manager.geometries.items()
    return {
        uuid: MIGConfig(True, mig_layouts.place_instances(gpu, item)) if item else MIGConfig()
        for (uuid, gpu), item in zip(gpus, counts, strict=True)
    }


def make_layout_change(*counts):
    async def work(components):
        components.layout_applier.start_change(
            "key", build_mig_configs(components, *counts), "driver", None
        )
        await components.wait_until_stable()

    return work


@STRIDES
@run_on_machine("h100:2")
def test_layout_is_old_or_new_when_killed_at_any_step(node, kubeconfig, stride):
    """Alternates between two layouts, so that each change starts from the other layout."""
    harness, layout_counts = (
        CrashHarness(node, kubeconfig),
        [({"3g.40gb": 1}, {}), ({}, {"1g.10gb": 1})],
    )
    states = []
    for item in layout_counts:
        harness.run_agent_process(make_layout_change(*item))
        states.append(harness.read_state())
    assert [item["instances"] for item in states] == [[["3g.40gb"], []], [[], ["1g.10gb"]]]
    assert [item["files"] for item in states] == [[], []]

    for step in count(stride // 2, stride):
        other = 1 - states.index(harness.read_state())
        killed = harness.run_agent_process(
            make_layout_change(*layout_counts[other]), kill_at_step=step
        )
        harness.run_agent_process(AgentComponents.wait_until_stable)
        assert harness.read_state() == states[other if step else 1 - other]
        if not killed:
            break
    assert step >= 8


@run_on_machine("h100:2")
def test_layout_is_rolled_back_when_second_gpu_fails(node, kubeconfig):
    create_mig_layout(node, (PROFILE_3G, 2))
    harness = CrashHarness(node, kubeconfig)
    before = harness.read_state()
    node.set_fault("error=nvmlGpuInstanceCreateComputeInstance", gpu=1)

    async def work(components):
        await make_layout_change({"1g.10gb": 1}, {"1g.10gb": 1})(components)
        assert "cannot create a compute instance" in components.layout_applier.get_failure("key")
        await async_wait_until(lambda: not components.layout_applier.is_running)
        components.layout_applier.clear_other_changes("another")

    harness.run_agent_process(work)

    assert harness.read_state() == before


@run_on_machine("h100:2")
def test_waiting_claim_blocks_no_other_and_invalid_claim_leaves_nothing(node, kubeconfig):
    harness = CrashHarness(node, kubeconfig)
    slow, quick = (
        harness.create_claim(harness.get_device_name(1), configs=[MPS]),
        harness.create_claim(harness.get_device_name(0, INSTANCE)),
    )
    invalid_config = make_sharing_config(
        "MigDeviceConfig", strategy="MPS", mpsConfig={"multiUser": "maybe"}
    )
    invalid_claim = harness.create_claim(
        harness.get_device_name(0, "1g10gb-19-0"), configs=[invalid_config]
    )

    async def work(components):
        waiting = asyncio.create_task(components.claim_handler.prepare(slow))
        await async_wait_until(lambda: "run/stoker-mps/claim" in harness.read_state()["files"])
        await components.claim_handler.prepare(quick)
        with pytest.raises(PrepareError, match=r"config\[0\].*sharing.mpsConfig.multiUser"):
            await components.claim_handler.prepare(invalid_claim)
        assert not waiting.done()
        assert components.device_state.state.claims.keys() == {slow.uid, quick.uid}

    harness.run_agent_process(work)

    assert harness.read_state()["instances"] == [["3g.40gb"], []]


@run_on_machine("h100:2")
def test_external_instance_at_claimed_placement_is_not_destroyed(node, kubeconfig):
    harness = CrashHarness(node, kubeconfig)
    claim = harness.create_claim(harness.get_device_name(0, "7g80gb-0-0"))

    async def work(components):
        create_mig_layout(node, (PROFILE_1G, 0))
        with pytest.raises(PrepareError, match="A MIG instance that Stoker did not create"):
            await components.claim_handler.prepare(claim)
        await components.claim_handler.unprepare(claim)

    harness.run_agent_process(work)

    assert (harness.read_state()["instances"], harness.read_state()["files"]) == (
        [["1g.10gb"], []],
        [],
    )


@run_on_machine("a100:2")
def test_no_mig_mode_is_left_pending_when_reset_fails(node, kubeconfig):
    harness = CrashHarness(node, kubeconfig)
    claim, before = (
        harness.create_claim(harness.get_device_name(0, "3g20gb-9-4")),
        harness.read_state(),
    )
    node.set_fault("reset-fails")

    async def work(components):
        with pytest.raises(PrepareError, match="only a reboot changes its MIG mode"):
            await components.claim_handler.prepare(claim)

    harness.run_agent_process(work)

    assert harness.read_state() == before


@run_on_machine("a100:2")
def test_reboot_clears_claims_and_restores_dynamic_mig_mode(node, kubeconfig):
    harness = CrashHarness(node, kubeconfig)
    claim, clean = (
        harness.create_claim(harness.get_device_name(0, "3g20gb-9-4")),
        harness.read_state(),
    )
    harness.run_agent_process(make_prepare(claim))
    prepared = harness.read_state()

    for work, expected_state in (
        (make_prepare(claim), prepared),
        (AgentComponents.wait_until_stable, clean),
    ):
        with node.changing() as change:
            change.node = boot_node(change.node)
        harness.boot_id += "1"
        assert harness.read_state()["instances"] == [[], []]
        harness.run_agent_process(work)
        assert harness.read_state() == expected_state
