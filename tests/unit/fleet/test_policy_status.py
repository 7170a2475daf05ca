"""The policy's Ready and Healthy conditions and its counts, over a sequence of fleet states."""

from dataclasses import replace
from datetime import timedelta

import pytest

from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.installer import InstallerSpec, InstallerStep
from stoker.api.parse import parse_spec
from stoker.api.policy import ClusterPolicyStatus
from stoker.components.status import ComponentStatus
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.health_evaluation import AdminOverrides
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import desired_metadata, node_summary, policy_status
from stoker.fleet.desired_node import DesiredNodeState, ManagedNode
from stoker.fleet.node_index import IndexInputs, NodeIndex
from stoker.node.status import build_node_status
from tests.support import factories, rollout_simulation

POD = AgentPodView(factories.AGENT_INFO.pod_uid, "node", digest="current")
OUTDATED_POD = replace(POD, digest="outdated")
SHARING = {"sharing": {"replicas": 4}}


def build_node(
    name="a",
    phase=Phase.READY,
    spec=None,
    pods=(POD,),
    node=None,
    blockers=(),
    devices=None,
    **diagnostics,
):
    """Return a node with two GPUs whose agent has reported `phase` for the policy `spec`."""
    node_spec = EffectivePolicy(parse_spec(spec or {})).default_node_spec
    gpu_node = GPUNodeView("uid", 1, node_spec, GPUNodeStatus())
    status = ComponentStatus(**{kind: tuple(items) for kind, items in diagnostics.items()})
    state = factories.make_node_state(phase, node_spec).with_status(status)
    state = replace(state, blockers=tuple(blockers))
    if devices:
        state = factories.replace_devices(state, devices)
    status = build_node_status(phase, state, gpu_node, factories.AGENT_INFO, factories.NOW)
    view = NodeView(name, labels={"kubernetes.io/os": "linux"}, boot_id=factories.BOOT_ID)
    return ManagedNode(replace(view, **node or {}), replace(gpu_node, status=status), pods)


def build_degraded_node(name, *reasons, **fields):
    return build_node(name, Phase.DEGRADED, degradations=list(map(Diagnostic, reasons)), **fields)


def build_validating_node(**fields):
    return build_node(phase=Phase.VALIDATING, blockers=[Diagnostic(Reason.Validating)], **fields)


class PolicyTracker:
    """Computes each status from the previous one, as the controller does."""

    def __init__(self, *managed_nodes):
        self.policy, self.generation, self.now = EffectivePolicy(parse_spec({})), 1, factories.NOW
        self.status = ClusterPolicyStatus()
        self.observe(*managed_nodes)

    def edit_spec(self, spec):
        self.policy, self.generation = EffectivePolicy(parse_spec(spec)), self.generation + 1

    def observe(self, *managed_nodes, seconds=1):
        """Return Ready's status and observedGeneration for `managed_nodes`, `seconds` later."""
        self.now += timedelta(seconds=seconds)
        inputs = IndexInputs(self.policy, POD.digest, self.status.is_condition_true("Ready"))
        node_index = NodeIndex(
            {managed_node.node.name: managed_node for managed_node in managed_nodes}.get
        )
        for managed_node in managed_nodes:
            node_index.update_node(managed_node.node.name, inputs, self.now)
        nodes = node_index.list_summaries(inputs, self.now)
        self.status = policy_status.build_policy_status(
            self.policy, nodes, [], self.status, self.generation, self.now
        )
        ready = self.status.get_condition("Ready")
        return ready.status, ready.observed_generation

    def get_condition(self, kind):
        condition = self.status.get_condition(kind)
        return condition.status, condition.reason


def test_edit_keeps_ready_true_and_generation_follows_nodes():
    tracker = PolicyTracker(build_node())
    transition_time = tracker.status.get_condition("Ready").last_transition_time
    advertising = build_node(
        phase=Phase.ADVERTISING, spec=SHARING, blockers=[Diagnostic(Reason.WaitingForKubelet)]
    )
    tracker.edit_spec(SHARING)

    assert tracker.observe(build_node()) == ("True", 1)
    assert (tracker.status.allocatable, tracker.status.is_condition_true("Reconciling")) == (
        2,
        True,
    )
    assert tracker.observe(advertising) == ("True", 1)
    assert (tracker.status.allocatable, tracker.status.reason) == (0, "ApplyingUpdate")
    assert tracker.observe(build_node(spec=SHARING)) == ("True", 2)
    assert tracker.status.get_condition("Ready").last_transition_time == transition_time


def test_generation_follows_node_with_managed_driver():
    def add_driver(member):
        spec = member.gpu_node.spec.model_copy(
            update={"installer": InstallerSpec(current=rollout_simulation.make_build())}
        )
        return replace(member, gpu_node=replace(member.gpu_node, spec=spec))

    tracker = PolicyTracker(add_driver(build_node()))
    tracker.edit_spec(SHARING)

    assert tracker.observe(add_driver(build_node())) == ("True", 1)
    assert tracker.observe(add_driver(build_node(spec=SHARING))) == ("True", 2)


@pytest.mark.parametrize("old_pods", [(OUTDATED_POD,), (POD, replace(POD, uid="new"))])
def test_agent_update_on_only_node_keeps_ready_and_healthy(old_pods):
    tracker = PolicyTracker(build_node())
    states = [build_node(pods=old_pods), build_node(pods=()), build_validating_node()]

    for member in states:
        assert tracker.observe(member, seconds=10) == ("True", 1)
        assert (
            tracker.status.is_condition_true("Reconciling"),
            tracker.status.is_condition_true("Healthy"),
        ) == (True,) * 2

    tracker.observe(build_node())
    assert tracker.observe(build_node(pods=())) == ("False", 1)
    assert tracker.get_condition("Healthy") == ("False", "AgentUnavailable")


def test_unfinished_update_clears_ready_after_grace_period():
    tracker = PolicyTracker(build_node())
    tracker.observe(build_node(pods=(OUTDATED_POD,)))

    assert tracker.observe(build_node(pods=()), seconds=170) == ("True", 1)
    assert tracker.observe(build_node(pods=()), seconds=10) == ("False", 1)


def test_long_agent_rollout_renews_grace_period():
    tracker = PolicyTracker(build_node("a"), build_node("b"))
    tracker.observe(build_node("a", pods=(OUTDATED_POD,)), build_node("b", pods=(OUTDATED_POD,)))

    for _ in range(10):
        tracker.observe(build_node("a", pods=()), build_node("b", pods=(OUTDATED_POD,)), seconds=50)
        assert tracker.status.is_condition_true("Healthy")


def build_draining_node():
    member = build_node(phase=Phase.DRAINING, blockers=[Diagnostic(Reason.WaitingForPods)])
    installer = InstallerSpec(current=rollout_simulation.make_build(), step=InstallerStep.DRAIN)
    return replace(member, gpu_node=replace(member.gpu_node, spec=GPUNodeSpec(installer=installer)))


def test_leaving_node_summary_does_not_repeat_node_name():
    """The summary prefixes each node's message with its name."""
    member = build_draining_node()

    leaving_summary = node_summary.summarize_node(member, DesiredNodeState(), "")

    assert leaving_summary.conditions["Stalled"].reason == "DriverInUse"
    assert not leaving_summary.conditions["Stalled"].message.startswith(f"{member.node.name}:")


@pytest.mark.parametrize(
    "member",
    [
        build_node(pods=(replace(POD, error="CrashLoopBackOff"),)),
        build_node(phase=Phase.FAILED, blockers=[Diagnostic(Reason.GPULost)]),
        build_node(node={"is_ready": False}),
        build_draining_node(),
    ],
    ids=["crash-loop", "failed", "down", "drained"],
)
def test_grace_period_hides_no_failure_or_drain(member):
    tracker = PolicyTracker(build_node())
    tracker.observe(build_node(pods=(OUTDATED_POD,)))

    assert tracker.observe(member) == ("False", 1)


def test_starting_node_keeps_policy_ready():
    tracker = PolicyTracker(build_node("b"))

    assert tracker.observe(build_validating_node(), build_node("b")) == ("True", 1)


GB10 = build_degraded_node("a", Reason.UnifiedMemory)
STALLED_GB10 = build_degraded_node(
    "a", Reason.UnifiedMemory, unmet_settings=[Diagnostic(Reason.SharingUnmet)]
)
STANDBY = build_node("a", Phase.STANDBY, blockers=[Diagnostic(Reason.Disabled)])
WITHDRAWN = build_degraded_node("a", Reason.WithdrawnByAdmin)


@pytest.mark.parametrize(
    "limited",
    [GB10, STANDBY, WITHDRAWN, build_degraded_node("a", Reason.NVMLPartial)],
    ids=["gb10", "standby", "withdrawn", "partial-nvml"],
)
def test_healthy_is_false_for_fault_and_true_for_expected_limitation(limited):
    tracker = PolicyTracker(limited, build_node("b"))
    assert (
        tracker.status.is_condition_true("Degraded"),
        tracker.status.is_condition_true("Healthy"),
    ) == (True, True)

    tracker.observe(limited, build_degraded_node("b", Reason.GPULost))

    assert tracker.get_condition("Healthy") == ("False", "GPULost")


@pytest.mark.parametrize(
    "limited", [STALLED_GB10, STANDBY, WITHDRAWN], ids=["gb10", "standby", "withdrawn"]
)
def test_degraded_reports_lost_gpu_before_expected_limitation(limited):
    tracker = PolicyTracker(limited, build_degraded_node("b", Reason.GPULost))

    assert tracker.get_condition("Degraded") == ("True", "GPULost")
    assert tracker.status.get_condition("Degraded").message.startswith("b: ")


def test_fault_stays_visible_during_edit():
    failed = build_node("b", Phase.FAILED, blockers=[Diagnostic(Reason.GPULost)])
    tracker = PolicyTracker(GB10, failed)
    tracker.edit_spec(SHARING)

    tracker.observe(GB10, failed)

    assert tracker.get_condition("Degraded") == ("True", "GPULost")
    assert tracker.get_condition("Healthy") == ("False", "GPULost")


@pytest.mark.parametrize("limitation", [Reason.UnifiedMemory, Reason.WithdrawnByAdmin])
def test_node_reports_fault_before_limitation(limitation):
    member = build_degraded_node("a", limitation, Reason.PeermemMissing)

    assert member.status.reason == "PeermemMissing"


def test_gpu_healthy_reports_lost_gpu_before_admin_withdrawal():
    hardware = factories.make_hardware(
        [factories.make_nvml_gpu(0), factories.make_nvml_gpu(1, uuid=factories.GPU_LOST_CALL)]
    )
    devices = factories.make_health_result(
        hardware, overrides=AdminOverrides({"GPU-0": ""})
    ).devices
    member = build_node(phase=Phase.FAILED, devices=devices)

    metadata = desired_metadata.build_metadata(
        EffectivePolicy(parse_spec({})), member.node, member.status
    )

    assert metadata.condition.reason == "GPULost"


def test_counts_exclude_cordoned_nodes():
    cordoned = NodeView.from_object(
        {"metadata": {"name": "a", "uid": ""}, "spec": {"unschedulable": True}}
    )
    default_node = build_node().node
    cordoned = replace(
        cordoned, labels=default_node.labels, boot_id=default_node.boot_id, is_ready=True
    )
    managed_nodes = [build_node(f"node-{index}") for index in range(12)]
    managed_nodes[6:] = [
        replace(item, node=replace(cordoned, name=item.node.name)) for item in managed_nodes[6:]
    ]

    status = PolicyTracker(*managed_nodes).status

    assert (status.nodes, status.ready_nodes, status.allocatable) == (12, 6, 12)
    assert status.message.startswith("12 GPUs on 6 nodes can be scheduled. This excludes 6 ")
