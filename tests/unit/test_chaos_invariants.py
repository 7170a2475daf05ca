"""The fault harness reports a history that violates an invariant, and accepts a correct one."""

from dataclasses import replace

import pytest

from stoker_lab.sim import load_machine, modules
from stoker_lab.sim.node import Node
from stoker_lab.sim.systems import System
from tests.e2e.chaos import mixed_fleet, test_planted
from tests.e2e.chaos.invariants import PROPAGATION_SECONDS, Exemptions, InvariantChecker
from tests.e2e.chaos.snapshot import PRODUCT_LABEL, Hardware, NodeSnapshot, Snapshot
from tests.support.cluster import ROOT

WORKING = Hardware("Tesla-T4", "580.95.05", device_ids=frozenset({"gpu-0"}))
UNLOADED = Hardware("Tesla-T4")
BROKEN = Hardware("Tesla-T4", "580.1.1", is_cuda_broken=True)
PERMIT = {"stoker.dev/drain-allowed-at": "2030-01-01T00:00:00Z"}
DRIVER_DRAIN = {"installer": {"step": "Drain", "attempt": "1", "next": {"revision": "new"}}}
DRIVER_VERIFY = {"installer": {"step": "Verify", "attempt": "1"}}
SHARED_POOL = {"name": "shared", "nodeSelector": {PRODUCT_LABEL: "Tesla-T4"}}


def make_node(
    hardware=WORKING,
    count=1,
    *,
    ready=True,
    message="Why.",
    annotations=None,
    spec=None,
    taint=None,
):
    node = {
        "metadata": {},
        "spec": {"taints": [{"key": taint}] if taint else []},
        "status": {"allocatable": {"nvidia.com/gpu": str(count)}},
    }
    conditions = [{"type": "Ready", "status": str(ready), "observedGeneration": 1}]
    gpu_node = {
        "metadata": {"generation": 1, "annotations": annotations or {}},
        "spec": spec or {},
        "status": {"conditions": conditions, "message": message, "agent": {"podUID": "agent"}},
    }
    return NodeSnapshot(hardware, node, gpu_node)


def make_pod(*, state="running", restarts=0, deleted=False, spec=None, **status):
    containers = [{"state": {state: {}}, "restartCount": restarts}] if state else []
    return {
        "metadata": {"name": "web"} | ({"deletionTimestamp": "now"} if deleted else {}),
        "spec": {"nodeName": "a", **(spec or {})},
        "status": {"containerStatuses": containers, **status},
    }


def make_snapshot(*nodes, pods=(), pools=(), last_good=None, paused=False):
    """The nodes are named a and b. Every pod is on a, and has run CUDA on gpu-0."""
    policy = {
        "metadata": {"generation": 1},
        "spec": {"rollout": {"maxUnavailable": 1, "paused": paused}, "pools": list(pools)},
        "status": {"observedGeneration": 1, "pools": [{"lastGood": {"version": last_good}}]},
    }
    named_nodes = dict(zip("ab", nodes or [make_node()], strict=False))
    device_ids = dict.fromkeys(range(len(pods)), frozenset({"gpu-0"}))
    return Snapshot(0, policy, named_nodes, dict(enumerate(pods)), device_ids)


def check_history(history, interval_seconds=1, **exemptions):
    checker = InvariantChecker()
    checker.exemptions = Exemptions(**exemptions)
    for index, snapshot in enumerate(history):
        checker.check_snapshot(replace(snapshot, time_seconds=index * interval_seconds))
    return checker.violations


SERVING = make_snapshot(pods=[make_pod()])
EVICTED_POD = make_pod(deleted=True, conditions=[{"reason": "EvictionByEvictionAPI"}])
REJECTED_POD = make_pod(state=None, phase="Failed", reason="UnexpectedAdmissionError")
IN_POOL = make_snapshot(make_node(spec={"pool": "shared"}), pools=[SHARED_POOL])
OUT_OF_POOL = make_snapshot(pools=[SHARED_POOL])

PERSISTENT_VIOLATIONS = [
    ("1: a working device is not schedulable", make_snapshot(make_node(count=0, ready=False))),
    (
        "1: a working device is not schedulable",
        make_snapshot(make_node(taint="stoker.dev/devices-changing")),
    ),
    ("1: a advertises devices that cannot run CUDA", make_snapshot(make_node(BROKEN))),
    ("1: a advertises devices with no driver", make_snapshot(make_node(UNLOADED))),
    (
        "1: a advertises nothing and gives no reason",
        make_snapshot(make_node(UNLOADED, 0, ready=False, message="")),
    ),
    ("1: Ready is untrue: a advertises nothing", make_snapshot(make_node(count=0))),
    ("2: a GPU pod has lost its device", make_snapshot(make_node(UNLOADED), pods=[make_pod()])),
    ("5: a pool is unstable: a is not in shared", OUT_OF_POOL),
]
IMMEDIATE_VIOLATIONS = [
    (
        "1: Ready is untrue: a has no driver",
        [make_snapshot(replace(make_node(UNLOADED), is_gpu_node_confirmed=True))],
    ),
    ("2: a GPU pod is disturbed", [SERVING, make_snapshot()]),
    ("2: a GPU pod is disturbed", [SERVING, make_snapshot(pods=[make_pod(restarts=1)])]),
    ("2: a GPU pod has failed", [make_snapshot(), make_snapshot(pods=[REJECTED_POD])]),
    (
        "3: the budget is exceeded",
        [make_snapshot(make_node(annotations=PERMIT), make_node(spec=DRIVER_DRAIN))],
    ),
    (
        "3: the budget is exceeded",
        [make_snapshot(make_node(annotations=PERMIT), make_node(UNLOADED, spec=DRIVER_VERIFY))],
    ),
    (
        "3: the pause is ignored",
        [make_snapshot(paused=True), make_snapshot(make_node(annotations=PERMIT), paused=True)],
    ),
    (
        "3: capacity is removed without a permit",
        [make_snapshot(), make_snapshot(make_node(count=0)), make_snapshot(make_node(UNLOADED, 0))],
    ),
    ("3: a pod is evicted without a permit", [SERVING, make_snapshot(pods=[EVICTED_POD])]),
    ("3: a failed change is not stopped", [make_snapshot(make_node(BROKEN), last_good="580.1.1")]),
    (
        "3: a failed change is not stopped",
        [make_snapshot(make_node(BROKEN)), make_snapshot(make_node(), make_node(BROKEN))],
    ),
    ("4: a device is allocated twice", [make_snapshot(pods=[make_pod(), make_pod()])]),
    (
        "4: a device is advertised twice",
        [make_snapshot(pods=[make_pod(spec={"resourceClaims": [{"name": "gpu"}]})])],
    ),
    ("5: a pool is unstable: a moves", [OUT_OF_POOL, IN_POOL] * 2),
]


@pytest.mark.parametrize(("expected", "snapshot"), PERSISTENT_VIOLATIONS)
def test_invalid_state_is_reported_only_if_it_persists(expected, snapshot):
    assert not check_history([snapshot] * 2)
    assert f"invariant {expected}" in "\n".join(check_history([snapshot] * 2, PROPAGATION_SECONDS))


@pytest.mark.parametrize(("expected", "history"), IMMEDIATE_VIOLATIONS)
def test_invalid_transition_is_reported_immediately(expected, history):
    assert not check_history(history[:-1])
    assert f"invariant {expected}" in "\n".join(check_history(history))


def test_rollback_under_a_permit_is_no_violation():
    history = [
        SERVING,
        make_snapshot(make_node(count=0, ready=False, spec=DRIVER_DRAIN), pods=[EVICTED_POD]),
        *(
            make_snapshot(make_node(hardware, 0, ready=False, spec=DRIVER_VERIFY))
            for hardware in (UNLOADED, BROKEN, BROKEN, UNLOADED, WORKING, WORKING)
        ),
        SERVING,
        SERVING,
    ]

    assert not check_history(history, PROPAGATION_SECONDS, evictable_nodes={"a"})


def test_permission_to_evict_a_pod_does_not_excuse_its_crash():
    history = [SERVING, make_snapshot(pods=[make_pod(state="terminated")])]

    assert check_history(history, evictable_nodes={"a"})


def test_replicas_may_share_a_device_up_to_their_count():
    assert not check_history([make_snapshot(pods=[make_pod()] * 2)], replica_limits={"a": 2})
    assert check_history([make_snapshot(pods=[make_pod()] * 3)], replica_limits={"a": 2})


def test_node_may_change_pools_when_the_policy_changes():
    assert not check_history([make_snapshot(), IN_POOL] * 4)


def test_only_gpus_that_can_run_cuda_count_as_devices():
    machine, system = load_machine("t4:2"), System.from_name()
    node = modules.boot_node(
        Node.from_machine("a", machine, bare=False, layout="ubuntu", system=system)
    )
    faulty_node = node.but(faults=node.faults.with_fault("cuda-broken", 0, 2))

    expected_id = node.machine.gpus[1].uuid.removeprefix("GPU-")
    assert Hardware.from_simulator(faulty_node).device_ids == {expected_id}
    assert Hardware.from_simulator(node.but(load=None)) == UNLOADED


@pytest.mark.parametrize(
    "edit",
    [
        *test_planted.BUGS.values(),
        *test_planted.NO_STATE_RECOVERY,
        *test_planted.SELECTION_ON_MODIFIED_LABELS,
        *test_planted.VALIDATION_WITHOUT_INSTANCES,
    ],
    ids=lambda edit: edit[0],
)
def test_planted_bug_matches_the_current_source(edit):
    path, original, *_ = edit

    assert (ROOT / "operator/stoker" / path).read_text().count(original) == 1


def test_each_seed_has_every_change_and_every_fault_in_its_own_order():
    walks = [mixed_fleet.plan_walk(seed) for seed in (1, 2, 3)]

    for walk in walks:
        assert {change for change, _ in walk} == set(mixed_fleet.CHANGES)
        assert {fault for _, fault in walk} == set(mixed_fleet.FAULTS)
    assert len(set(map(tuple, walks))) == len(walks)
