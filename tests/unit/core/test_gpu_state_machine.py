"""One node under any sequence of faults, recoveries, checks, overrides, restarts and reboots."""

from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from stoker.api.gpunode import GPUNodeSpec, GPUState, Phase
from stoker.components.checkpoint import Checkpoint
from stoker.components.health.snapshot import HealthSnapshot
from stoker.core import resets, xids
from stoker.core.gpu_state_machine import HEALTH_TRANSITIONS, HealthEvent, HealthHistory
from stoker.core.hardware import CudaCheck, CudaCheckResult
from stoker.core.health_evaluation import AdminOverrides, HealthInput, evaluate_health
from stoker.core.nvml_results import NvmlReport
from stoker.core.reasons import Reason
from stoker.core.state_machine import PHASE_TRANSITIONS, PhaseEvent, get_next_phase
from stoker.core.views import NodeView
from stoker.core.xids import Xid
from stoker.node.labels import build_node_labels
from stoker.node.phases import evaluate_validation
from stoker.node.readiness import evaluate_readiness
from stoker.node.state import NodeState
from tests.support.factories import (
    GPU_LOST_CALL,
    PASSED_CHECK,
    make_hardware,
    make_nvml_gpu,
    make_pci_address,
)

GPUS = {"GPU-0", "GPU-1"}
HEALTHY_READINGS = {"recovery_action": 0, "remapped_rows": {"failed": 0}}
FAULTY_READINGS = {
    "lost": {"memory": GPU_LOST_CALL},
    "reset": {"recovery_action": 1},
    "reboot": {"recovery_action": 2},
    "remap": {"remapped_rows": {"failed": 1}},
}
NODE_FAULTS = [{}, {"uvm_loaded": False}, {"nvml": NvmlReport(failure="NVML hangs.")}]


class SimulatedNode:
    """Runs the agent's pure decisions with a manual clock and manual CUDA check results."""

    def __init__(self, **health):
        self.spec = GPUNodeSpec.model_validate({"health": health})
        self.saved, self.checks, self.now = Checkpoint(), {}, 0
        self.readings, self.node_fault, self.overrides = [{}, {}], {}, AdminOverrides()
        self.phase, self.advertised = Phase.DISCOVERING, set()
        self.reconcile()

    def reconcile(self, *received_xids):
        snapshot = make_hardware(
            [make_nvml_gpu(n, **HEALTHY_READINGS | self.readings[n]) for n in range(2)],
            **self.node_fault,
        )
        saved = self.saved
        inputs = HealthInput(
            snapshot, saved.inventory, saved.histories, self.checks, received_xids, self.overrides
        )
        result = evaluate_health(inputs, self.spec, self.now)
        self.devices, self.pending_resets = (
            result.devices,
            resets.list_pending_resets(result, self.spec.health),
        )
        self.candidates = {device.info.uuid for device in result.devices if not device.fault}
        self.checks = {uuid: self.checks[uuid] for uuid in self.candidates & self.checks.keys()}
        self.saved = Checkpoint(inventory=result.inventory, histories=result.histories)

        health = HealthSnapshot(snapshot, devices=tuple(result.devices))
        state = NodeState(spec=self.spec, was_advertising=bool(self.advertised), health=health)
        discovery_event = PhaseEvent.FAULT if result.fault else PhaseEvent.DISCOVERED
        handlers = {
            Phase.DISCOVERING: lambda state: (discovery_event, state),
            Phase.CONFIGURING_RUNTIME: lambda state: (PhaseEvent.CONFIGURED, state),
            Phase.VALIDATING: evaluate_validation,
            Phase.ADVERTISING: lambda state: evaluate_readiness(
                state, make_node_view(state), is_published=True
            ),
        }
        phase = get_next_phase(self.phase, PhaseEvent.RECHECK)
        while phase in handlers:
            event, state = handlers[phase](state)
            if event is PhaseEvent.WAITING:
                break
            assert event in PHASE_TRANSITIONS[phase], "the table has no row for this event"
            phase = get_next_phase(phase, event)
        self.phase = phase
        self.advertised = {device.info.uuid for device in state.get_advertised_gpus(phase)}

    def check(self, uuid, check=PASSED_CHECK):
        if uuid in self.candidates:
            self.checks[uuid] = check
        self.reconcile()

    def advance_time(self, seconds):
        self.now += seconds
        self.reconcile()

    def recover(self, seconds=30):
        self.advance_time(seconds)
        self.reconcile()
        for uuid in sorted(GPUS):
            self.check(uuid)

    def restart(self):
        self.saved = Checkpoint.model_validate_json(self.saved.model_dump_json(by_alias=True))
        self.checks = {uuid: check for uuid, check in self.checks.items() if check.passed}
        self.reconcile()

    def reboot(self):
        histories = {
            uuid: history.record_reboot() for uuid, history in self.saved.histories.items()
        }
        self.saved, self.checks, self.advertised = Checkpoint(histories=histories), {}, set()
        self.reconcile()

    def restore(self, *uuids):
        self.now += 1
        withdraw = {k: v for k, v in self.overrides.withdraw.items() if k not in uuids}
        self.overrides = AdminOverrides(
            withdraw, {**self.overrides.restore, **dict.fromkeys(uuids, str(self.now))}
        )
        self.reconcile()

    def reset(self, failure=""):
        for pending in self.pending_resets:
            self.saved.histories[pending.uuid] = self.saved.histories[pending.uuid].record_reset(
                failure
            )
        self.reconcile()

    def get_reason(self, index):
        blocker = self.devices[index].blocker
        return blocker and blocker.reason


def make_node_view(state):
    return NodeView(
        "n",
        labels=build_node_labels(state, Phase.READY),
        allocatable=len(state.health.validated_devices),
    )


def make_ready_node(**health):
    node = SimulatedNode(**health)
    node.recover()
    assert (node.phase, node.advertised) == (Phase.READY, GPUS)
    return node


indexes = st.sampled_from([0, 1])


class GPULifecycleMachine(RuleBasedStateMachine):
    @initialize(resets=st.booleans())
    def start(self, resets):
        self.node = make_ready_node(maxFaultsPerHour=1, reset={"enabled": resets})
        self._faulty = set()
        """The GPUs whose latest NVML readings show a fault."""
        self._validated = set(GPUS)
        """The test's own record of the GPUs that have passed a check since their last fault."""

    def invalidate(self, *uuids):
        self._validated -= set(uuids)

    @rule(index=indexes, fault=st.sampled_from([None, *FAULTY_READINGS]))
    def set_reading(self, index, fault):
        self.node.readings[index] = FAULTY_READINGS.get(fault, {})
        self.node.reconcile()

    @rule(fault=st.sampled_from(NODE_FAULTS))
    def set_node_fault(self, fault):
        self.node.node_fault = fault
        self.node.reconcile()
        if "uvm_loaded" in fault:
            self.invalidate(*GPUS)

    @rule(index=indexes, code=st.sampled_from([48, 74, 79, 777]))
    def raise_hardware_xid(self, index, code):
        if self.node.devices[index].info.uuid:
            self.invalidate(f"GPU-{index}")
        self.node.reconcile(Xid(make_pci_address(index), code))

    @rule(
        index=indexes, code=st.sampled_from(sorted(xids.APPLICATION_XIDS | xids.INFORMATIONAL_XIDS))
    )
    def raise_application_xid(self, index, code):
        before = self.node.advertised
        self.node.reconcile(Xid(make_pci_address(index), code))
        assert self.node.advertised >= before

    @rule(index=indexes, result=st.sampled_from([CudaCheckResult.PASSED, *CudaCheckResult]))
    def check(self, index, result):
        uuid = f"GPU-{index}"
        if uuid in self.node.candidates:
            (self._validated.add if result is CudaCheckResult.PASSED else self.invalidate)(uuid)
        self.node.check(uuid, CudaCheck(result))

    @rule(seconds=st.sampled_from([1, 30, 3600, -7200]))
    def shift_clock(self, seconds):
        self.node.advance_time(seconds)

    @rule(index=indexes)
    def withdraw(self, index):
        overrides, uuid = self.node.overrides, f"GPU-{index}"
        self.node.overrides = replace(overrides, withdraw={**overrides.withdraw, uuid: ""})
        self.node.reconcile()
        self.invalidate(uuid)

    @rule(index=indexes)
    def restore(self, index):
        self.node.restore(f"GPU-{index}")
        self._faulty.discard(f"GPU-{index}")

    @rule(failure=st.sampled_from(["", "In use."]))
    def reset(self, failure):
        self.node.reset(failure)

    @rule()
    def restart(self):
        self.node.reconcile()
        before = self.node.advertised
        self.node.restart()
        assert self.node.advertised == before

    @rule()
    def reboot(self):
        self.node.reboot()
        self._faulty.clear()
        self.invalidate(*GPUS)

    @invariant()
    def check_only_validated_gpus_are_advertised(self):
        node = self.node
        if "nvml" not in node.node_fault:
            is_peer_lost = FAULTY_READINGS["lost"] in node.readings
            faulty = {
                f"GPU-{index}": reading
                for index, reading in enumerate(node.readings)
                if reading and not (is_peer_lost and reading == FAULTY_READINGS["reboot"])
            }
            self.invalidate(*faulty)
            self._faulty = {uuid for uuid in faulty if faulty[uuid] != FAULTY_READINGS["lost"]}
        assert node.advertised <= self._validated - self._faulty

    @invariant()
    def check_unadvertised_gpus_have_blockers(self):
        unadvertised = [
            device for device in self.node.devices if device.info.uuid not in self.node.advertised
        ]
        assert self.node.phase is Phase.VALIDATING or all(device.blocker for device in unadvertised)

    def teardown(self):
        """From every reachable state, the documented recovery steps return all GPUs to service."""
        if not hasattr(self, "node"):
            return
        node = self.node
        node.readings, node.node_fault = [{}, {}], {}
        node.reconcile()
        quarantined = {
            uuid
            for uuid, history in node.saved.histories.items()
            if history.state is GPUState.KEPT_OUT
        }
        node.restore(*quarantined, *node.overrides.withdraw)
        node.reset()
        node.recover(10**6)
        assert (node.phase, node.advertised) == (Phase.READY, GPUS)


TestGPULifecycle = GPULifecycleMachine.TestCase
TestGPULifecycle.settings = settings(max_examples=150, stateful_step_count=30)


def test_gpu_enters_service_only_through_validation():
    after = {
        (state, event): HealthHistory(state).apply_event(event).state
        for state in GPUState
        for event in HealthEvent
    }

    assert set(HEALTH_TRANSITIONS) == set(GPUState)
    assert {
        (state, event)
        for (state, event), new in after.items()
        if state is not new is GPUState.SERVING
    } == {(GPUState.ON_TRIAL, HealthEvent.VALIDATED)}


def test_gpu_recovers_after_quiet_period_and_passed_check():
    node = make_ready_node()

    node.reconcile(Xid(make_pci_address(1), 777))
    assert (node.phase, node.advertised, node.get_reason(1)) == (
        Phase.DEGRADED,
        {"GPU-0"},
        Reason.XidError,
    )
    node.advance_time(20)
    node.reconcile(Xid(make_pci_address(1), 777))
    node.restart()
    node.recover(20)
    assert node.advertised == {"GPU-0"}
    node.advance_time(10)
    assert (node.candidates, node.get_reason(1)) == (GPUS, Reason.XidError)
    node.check("GPU-1")
    assert (node.phase, node.saved.histories["GPU-1"].faults) == (Phase.READY, (30,))


@pytest.mark.parametrize("fail", ["xid", "check"])
def test_flapping_gpu_stays_quarantined_until_restored(fail):
    node = make_ready_node()
    for _ in range(4):
        assert node.advertised == GPUS
        if fail == "xid":
            node.reconcile(Xid(make_pci_address(1), 777))
        else:
            node.check("GPU-1", CudaCheck(CudaCheckResult.FAILED))
        node.recover()

    for event in (node.restart, node.reboot):
        event()
        node.recover(86400)
        assert (node.advertised, node.get_reason(1)) == ({"GPU-0"}, Reason.GPUFlapping)
    node.restore("GPU-1")
    assert node.advertised == {"GPU-0"}
    node.recover(0)
    assert node.advertised == GPUS


def test_cuda_init_failure_does_not_count_against_gpu():
    node = make_ready_node(maxFaultsPerHour=0)

    node.check("GPU-1", CudaCheck(CudaCheckResult.FAILED, ran_kernel=False))
    assert node.advertised == {"GPU-0"}
    node.recover()
    assert node.advertised == GPUS


def test_rare_faults_node_faults_and_boot_failures_are_not_flapping():
    node = make_ready_node(maxFaultsPerHour=1)
    for _ in range(3):
        node.reconcile(Xid(make_pci_address(1), 777))
        node.recover(3600)
    for _ in range(3):
        node.node_fault = {"uvm_loaded": False}
        node.reconcile()
        node.node_fault = {}
        node.reboot()
        node.check("GPU-1", CudaCheck(CudaCheckResult.FAILED))
        node.recover(1)

    assert node.advertised == GPUS


@pytest.mark.parametrize("ran_kernel", [True, False])
def test_failed_kernel_must_pass_even_if_gpu_never_served(ran_kernel):
    node = SimulatedNode()

    node.check("GPU-1", CudaCheck(CudaCheckResult.FAILED, ran_kernel=ran_kernel))
    node.check("GPU-1", CudaCheck(CudaCheckResult.BUSY))

    history = node.saved.histories["GPU-1"]
    assert (history.incident.needs_kernel, history.faults) == (ran_kernel, ())


def test_old_restore_request_does_not_clear_new_faults():
    node = make_ready_node(maxFaultsPerHour=0)
    node.restore("GPU-1")

    node.reconcile(Xid(make_pci_address(1), 777))
    node.reboot()
    node.recover()

    assert node.get_reason(1) is Reason.GPUFlapping


def test_gpu_waits_for_reset_when_resets_are_enabled():
    node = make_ready_node(reset={"enabled": True})
    node.reconcile(Xid(make_pci_address(1), 48))
    node.recover(3600)
    assert node.advertised == {"GPU-0"}

    node.reset()
    node.recover()
    assert node.advertised == GPUS


def test_node_reports_reboot_required_and_names_xid():
    node = make_ready_node()
    node.readings = [FAULTY_READINGS["reboot"], FAULTY_READINGS["reboot"]]

    node.reconcile(Xid(make_pci_address(0), 79))

    assert node.phase is Phase.REBOOT_REQUIRED
    assert "Xid 79" in node.devices[0].blocker.message
