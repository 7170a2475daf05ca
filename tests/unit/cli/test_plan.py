import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from stoker.api import names
from stoker.api.adoption import AdoptionPreview, ConflictingComponent
from stoker.api.gpunode import DriverStatus, GPUNodeSpec, GPUNodeStatus
from stoker.api.installer import InstallerSpec
from stoker.api.parse import parse_spec
from stoker.cli.main import main
from stoker.cli.plan import disruption_budgets, planner, render
from stoker.cli.plan.fetch import ClusterSnapshot, PodSnapshot
from stoker.components.checkpoint import Checkpoint
from stoker.components.device_state import DeviceState
from stoker.components.driver import builds
from stoker.components.state_backup import encode_backup
from stoker.core.gpu_pods import GPUPod
from stoker.core.node_overrides import SavedOverrides
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.desired_node import ManagedNode
from tests.support.cluster import make_policy
from tests.support.factories import AGENT_INFO, NOW
from tests.support.gpu_status import (
    LARGE_PROFILE,
    SMALL_PROFILE,
    make_gpu,
    make_mig_gpu,
    make_node_status,
)
from tests.support.rollout_simulation import NEW, OLD, make_platform

IMAGE = "nvcr.io/nvidia/driver:{}-ubuntu24.04".format
PINNED = {"driver": {"version": OLD}}
INSTALLED = builds.resolve_build(
    builds.resolve_target(parse_spec(PINNED).driver, None), make_platform(), "default"
)


def make_node(name, owner="Stoker", **labels):
    installer = InstallerSpec(current=INSTALLED, proved_gpus=1) if owner == "Stoker" else None
    status = GPUNodeStatus(
        observed_generation=1,
        phase="InstallingDriver" if owner == "Nobody" else "Ready",
        capacity=1,
        gpus=[{"pciAddress": "0", "schedulable": True, "healthy": owner != "Nobody"}],
        agent=AGENT_INFO,
        platform=make_platform(owner),
        driver=None if owner == "Nobody" else DriverStatus(version=OLD),
    )
    node = NodeView(name, labels={"kubernetes.io/os": "linux", **labels})
    return ManagedNode(node, GPUNodeView("", 1, GPUNodeSpec(installer=installer), status))


def make_active_policy(name="default", **metadata):
    defaults = {"uid": "", "generation": 1, "resourceVersion": "1", "creationTimestamp": ""}
    return PolicyView.from_object(
        {"metadata": {"name": name, **defaults, **metadata}, "spec": PINNED}
    )


def run_plan(spec, *nodes, policies=None, pods=None):
    cluster = ClusterSnapshot(
        [make_active_policy()] if policies is None else policies, nodes, pods or PodSnapshot()
    )
    return planner.build_plan([make_policy(spec)], cluster, NOW)


def render_text(plan):
    return " ".join(render.render_plan(plan).split())


def make_observed_node(name, *conflicts):
    node = make_node(name, "Nobody")
    preview = AdoptionPreview(rivals=list(conflicts), steps=["Install a driver."])
    changes = {
        "phase": "Observing",
        "reason": "ObserveOnly",
        "platform": None,
        "observation": preview,
    }
    status = node.status.model_copy(update=changes)
    return replace(node, gpu_node=replace(node.gpu_node, status=status))


def test_plan_adopts_nodes_without_other_stack_when_observe_only_ends():
    nodes = (
        make_observed_node("free"),
        make_observed_node("theirs", ConflictingComponent(role="DevicePlugin", source="pod a/b")),
    )
    observing = PINNED | {"adoption": {"observeOnly": True}}
    policies = [replace(make_active_policy(), spec=observing)]

    unchanged, enabled, edited = (
        render_text(run_plan(spec, *nodes, policies=policies))
        for spec in (observing, PINNED, {"driver": {"version": NEW}})
    )

    assert "free, theirs: ObserveOnly." in unchanged
    assert "adopted" not in unchanged.lower()
    for expected in (
        "1 node would be adopted",
        "free: Install a driver.",
        "theirs: OtherStack.",
    ):
        assert expected in enabled
    assert ["for the active policy" in output for output in (enabled, edited)] == [False, True]


def test_plan_lists_nodes_and_pods_of_upgrade():
    web, train = GPUPod("ml", "web", "b", "1"), GPUPod("ml", "train", "c", "2", is_job=True)
    pods = PodSnapshot(
        {"b": [web], "c": [train]}, rejections={"1": "The budget says no.", "2": "Unasked."}
    )
    nodes = [*map(make_node, "abc"), make_node("own", "Host"), make_node("bare", "Nobody")]
    window = {"start": "22:00", "end": "23:00"}
    spec = {"driver": {"version": NEW}, "rollout": {"windows": [window]}}

    plan = run_plan(spec, *nodes, pods=pods)

    assert plan.stalls == []
    for expected in (
        "4 nodes would change driver, 1 node would get a first driver",
        f"from {IMAGE(OLD)} (open modules) to {IMAGE(NEW)} (open modules).",
        f"bare: first driver, {IMAGE(OLD)}",
        "Its next window opens at 2026-01-01T22:00:00Z. Canary: a. Soak: 600 seconds on a.",
        "Wave 1: b. Wave 2: c. Wave 3: bare.",
        "Evicted: ml/web on b. Left to finish: ml/train on c.",
        "ml/web: The budget says no.",
        f"own: DriverVersionUnmet. It has a pre-installed driver, {OLD}.",
        "The order is based on the current pods.",
    ):
        assert expected in render_text(plan)
    assert "Unasked" not in render_text(plan)


@pytest.mark.parametrize("spec", [PINNED, {}, {"driver": {"version": NEW, "enabled": False}}])
def test_plan_reports_no_change(spec):
    plan = run_plan(spec, make_node("a"))

    assert "no node's driver would change" in render_text(plan)
    is_disabled = spec.get("driver", {}).get("enabled") is False
    assert (plan.stalls, plan.pools[0].unchanged) == ([], [] if is_disabled else ["a"])
    assert ("keeps its driver" in render_text(plan)) is is_disabled


@pytest.mark.parametrize(
    ("before", "after", "warned"),
    [
        ({"replicas": 4}, {}, True),
        ({}, {"replicas": 4, "rename": True}, True),
        ({"replicas": 4}, {"replicas": 4, "indexes": [1]}, True),
        ({"replicas": 2}, {"replicas": 4}, False),
        ({}, {"rename": True}, False),
    ],
)
def test_plan_warns_when_pods_may_not_fit_new_sharing(before, after, warned):
    nodes = [make_node(name, "Host") for name in ("busy", "idle")]
    spec = GPUNodeSpec(sharing=before)
    nodes = [replace(item, gpu_node=replace(item.gpu_node, spec=spec)) for item in nodes]
    pods = PodSnapshot({"busy": [GPUPod("ml", "train", "busy")]})

    plan = run_plan({"sharing": after}, *nodes, pods=pods)

    assert [item.reason for item in plan.warnings] == ["SharingChanging"] * warned
    assert ("may affect busy, where" in render_text(plan)) is warned


def test_plan_uses_job_eviction_delay_of_pool():
    pool = {"name": "p", "nodeSelector": {"p": "1"}, "rollout": {"evictJobsAfterSeconds": 90}}
    pods = PodSnapshot({"a": [GPUPod("ml", "train", "a", is_job=True)]})

    plan = run_plan({"driver": {"version": NEW}, "pools": [pool]}, make_node("a", p="1"), pods=pods)

    assert "Pods in p: Evicted after 90 seconds: ml/train on a." in render_text(plan)


def test_plan_names_changed_settings_without_values():
    plan = run_plan({"driver": {"version": OLD, "env": {"KEY": "hunter22"}}}, make_node("a"))

    assert f"a: reloads {IMAGE(OLD)} (open modules), with changed env." in render_text(plan)
    assert "hunter22" not in json.dumps(plan.to_wire())


def test_plan_lists_removed_overlapping_and_unknown_nodes():
    pools = [{"name": name, "nodeSelector": {"gpu": "1"}} for name in "xy"]
    new = replace(make_node("new", gpu="1"), gpu_node=None)
    nodes = make_node("in", gpu="1"), make_node("out"), make_node("own", "Host"), new
    pods = PodSnapshot({"out": [GPUPod("ml", "web", "out")], "own": [GPUPod("ml", "job", "own")]})

    plan = run_plan(PINNED | {"nodeSelector": {"gpu": "1"}, "pools": pools}, *nodes, pods=pods)

    assert f"out: loses its driver, {IMAGE(OLD)}, after waiting for ml/web." in render_text(plan)
    assert "own: Stoker stops advertising the GPUs, and unloads no driver." in render_text(plan)
    assert "It waits for ml/job to end." in render_text(plan)
    assert "in, new: in the pools x and y; x applies." in render_text(plan)
    assert "new: no GPUNode has reported yet" in render_text(plan)
    assert (plan.stalls, plan.unknown) == ([], ["new"])


def test_plan_knows_no_nodes_before_first_policy():
    plan = run_plan({}, replace(make_node("a"), gpu_node=None), policies=[])

    assert "no known node's driver would change" in render_text(plan)


@pytest.mark.parametrize(
    ("spec", "policies", "reason"),
    [
        ({}, [make_active_policy("older")], "Superseded"),
        ({}, [make_active_policy(deletionTimestamp="")], "Removing"),
        ({"nodeSelector": {"typo": "1"}}, None, "NoMatchingNodes"),
        ({"nodeFeatures": {"discovery": "NFD"}}, None, "NFDNotFound"),
        ({"driver": {"version": "590"}}, None, "DriverVersionIncomplete"),
    ],
)
def test_stalled_plan_gives_reason_and_changes_no_node(spec, policies, reason):
    plan = run_plan(spec, make_node("a"), policies=policies)

    assert [stall.reason for stall in plan.stalls] == [reason]
    assert "no node's driver would change" in render_text(plan)


def test_retry_annotation_comes_from_file_or_active_policy():
    annotated = make_active_policy(annotations={names.RETRY_ANNOTATION: "1"})
    file = {"metadata": {"annotations": {names.RETRY_ANNOTATION: "2"}}}

    assert [
        planner._get_retry_annotation(manifest, annotated) for manifest in (make_policy(), file)
    ] == ["1", "2"]


def test_plan_truncates_text_but_not_json_for_large_fleet():
    nodes = [make_node(f"n{number:04}") for number in range(5000)]
    pods = PodSnapshot(
        {node.node.name: [GPUPod("ml", node.node.name, node.node.name)] for node in nodes}
    )

    plan = run_plan(
        {"driver": {"version": NEW}, "rollout": {"maxUnavailable": 1}}, *nodes, pods=pods
    )

    assert len(render.render_plan(plan).splitlines()) < 40
    assert "And 4991 more waves of at most 1 node" in render_text(plan)
    assert len(plan.to_wire()["pools"][0]["waves"]) == 4999


def make_budget(allowed=0, healthy=1, observed=1, **spec):
    counts = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": 1}
    return {
        "metadata": {"name": "web", "generation": 1},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, **spec},
        "status": {"observedGeneration": observed, **counts},
    }


@pytest.mark.parametrize(
    ("budget_objects", "state", "is_rejected"),
    [
        ([make_budget()], "Ready", True),
        ([make_budget(allowed=1)], "Ready", False),
        ([make_budget(allowed=1, observed=0)], "Ready", True),
        ([make_budget(allowed=1), make_budget(allowed=1)], "Ready", True),
        ([make_budget(selector={})], "Ready", True),
        ([make_budget(selector=None)], "Ready", False),
        (
            [make_budget(selector={"matchExpressions": [{"key": "x", "operator": "Exists"}]})],
            "Ready",
            False,
        ),
        ([make_budget()], "Pending", False),
        ([make_budget()], "Running", False),
        ([make_budget(healthy=0)], "Running", True),
        ([make_budget(healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow")], "Running", False),
    ],
)
def test_disruption_budgets_match_eviction_api(budget_objects, state, is_rejected):
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    pod = {
        "metadata": {"namespace": "ml", "labels": {"app": "web"}},
        "status": ready if state == "Ready" else {"phase": state},
    }

    assert (
        "ml/web" in (disruption_budgets.check_disruption_budgets(pod, budget_objects) or "")
    ) is is_rejected


def test_plan_rejects_invalid_file_before_connecting(tmp_path):
    options = ["plan", "-f", "-", "--kubeconfig", str(tmp_path / "none")]

    result = CliRunner().invoke(main, options, input=json.dumps(make_policy({"drivers": {}})))

    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == "standard input: spec.drivers: unknown field; did you mean driver?\n"


def make_node_with_gpus(*gpus, before=None, labels=None, kubelet=None, **status):
    node = NodeView(
        "a", labels={"kubernetes.io/os": "linux", **(labels or {})}, kubelet_version=kubelet
    )
    report = make_node_status(*gpus, platform=make_platform("Host"), **status)
    return ManagedNode(node, GPUNodeView("", 1, GPUNodeSpec(**before or {}), report))


def make_layout_spec(name, *gpus, strategy="mixed"):
    custom_layouts = [{"name": name, "gpus": list(gpus)}] if gpus else []
    return {"mig": {"layout": name, "strategy": strategy, "layouts": custom_layouts}}


FULLY_PARTITIONED, DRA = make_mig_gpu(*[SMALL_PROFILE] * 7), {"dra": {"enabled": True}}
MPS = {"sharing": {"strategy": "MPS", "replicas": 4}}
SUCCESS_LABELS, FAILED_LABELS = (
    {names.LAYOUT_STATE_LABEL: state} for state in ("success", "failed")
)
SECOND_GPU_ENTRY = {"indexes": [1], "instances": {SMALL_PROFILE: 1, LARGE_PROFILE: 1}}
BALANCED = make_layout_spec("all-balanced")
PASSTHROUGH = {"passthrough": {"enabled": True, "addresses": ["0000:01:00.0"]}}
BOUND = {"pciAddress": "0000:01:00.0", "ids": "10de:1eb8", "bound": True, "schedulable": True}
NON_UNIFORM = make_layout_spec("all-balanced", strategy="single")
TRAINING = PodSnapshot({"a": [GPUPod("ml", "train", "a", is_job=True), GPUPod("ml", "web", "a")]})


@pytest.mark.parametrize(
    ("node", "spec", "gpus", "warning"),
    [
        (
            make_node_with_gpus(make_gpu(), FULLY_PARTITIONED),
            make_layout_spec(f"all-{SMALL_PROFILE}"),
            [0],
            "SharingChanging",
        ),
        (
            make_node_with_gpus(make_gpu(), FULLY_PARTITIONED, before=BALANCED),
            make_layout_spec("all-disabled"),
            [1],
            None,
        ),
        (
            make_node_with_gpus(make_gpu(), make_mig_gpu(), before=BALANCED),
            make_layout_spec("all-enabled"),
            [0],
            None,
        ),
        (
            make_node_with_gpus(make_gpu(), make_gpu()),
            make_layout_spec("mine", SECOND_GPU_ENTRY),
            [1],
            None,
        ),
        (
            make_node_with_gpus(
                make_gpu(), make_mig_gpu(LARGE_PROFILE, SMALL_PROFILE), before=BALANCED
            ),
            make_layout_spec("mine", SECOND_GPU_ENTRY),
            [],
            None,
        ),
        (
            make_node_with_gpus(FULLY_PARTITIONED, before=BALANCED, labels=SUCCESS_LABELS),
            BALANCED,
            [],
            None,
        ),
        (
            make_node_with_gpus(FULLY_PARTITIONED, before=BALANCED, labels=SUCCESS_LABELS),
            {"mig": {"strategy": "mixed"}},
            [],
            None,
        ),
        (
            make_node_with_gpus(make_gpu(), labels={names.LAYOUT_LABEL: "all-disabled"}),
            BALANCED,
            [],
            None,
        ),
        (
            make_node_with_gpus(make_gpu(), before=NON_UNIFORM, labels=FAILED_LABELS),
            BALANCED,
            [0],
            None,
        ),
        (
            make_node_with_gpus(make_gpu(), before=BALANCED, labels=FAILED_LABELS),
            BALANCED,
            [],
            "LayoutRefused",
        ),
        (make_node_with_gpus(make_gpu()), NON_UNIFORM, [], "LayoutRefused"),
        (make_node_with_gpus(make_gpu()), NON_UNIFORM | DRA, [0], None),
        (
            make_node_with_gpus(make_gpu(), make_gpu()),
            make_layout_spec("mine", SECOND_GPU_ENTRY, strategy="single"),
            [],
            "LayoutRefused",
        ),
        (
            make_node_with_gpus(make_gpu()),
            make_layout_spec("mine", SECOND_GPU_ENTRY),
            [],
            "LayoutRefused",
        ),
        (
            make_node_with_gpus(make_gpu(), labels={names.LAYOUT_LABEL: "typo"}),
            BALANCED,
            [],
            "LayoutRefused",
        ),
        (
            make_node_with_gpus(make_gpu(), labels={"nvidia.com/mig.capable": "false"}),
            BALANCED,
            [],
            "LayoutRefused",
        ),
        (make_node_with_gpus(make_gpu(), make_gpu(), before=MPS), DRA, [0, 1], None),
        (make_node_with_gpus(make_gpu(), before=DRA, dra=True), {}, [0], None),
        (make_node_with_gpus(make_gpu(), before=DRA, dra=True), DRA | MPS, [], "SharingUnmet"),
        (make_node_with_gpus(make_gpu(), kubelet=(1, 33)), DRA, [], "DRAUnavailable"),
        (make_node_with_gpus(make_gpu(), make_gpu()), PASSTHROUGH, [1], None),
        (
            make_node_with_gpus(make_gpu(), make_gpu()),
            PASSTHROUGH | make_layout_spec("mine", SECOND_GPU_ENTRY),
            [1],
            None,
        ),
        (make_node_with_gpus(make_gpu(), make_gpu()), PASSTHROUGH | BALANCED, [0, 1], None),
        (
            make_node_with_gpus(make_gpu(), before=PASSTHROUGH, passthrough=[BOUND]),
            PASSTHROUGH,
            [],
            None,
        ),
        (
            make_node_with_gpus(make_gpu(), before=PASSTHROUGH, passthrough=[BOUND]),
            PASSTHROUGH | make_layout_spec("a", SECOND_GPU_ENTRY),
            [],
            None,
        ),
        (make_node_with_gpus(make_gpu()), MPS, [], "SharingChanging"),
        (make_node_with_gpus(make_gpu(), before=MPS), {}, [], "SharingChanging"),
    ],
)
def test_plan_drains_node_only_for_mig_dra_or_passthrough(node, spec, gpus, warning):
    plan = run_plan(spec, node, pods=TRAINING)

    assert [gpu for item in plan.rearrangements for gpu in item.gpus] == gpus
    assert [item.reason for item in plan.warnings] == [warning] * bool(warning)
    assert ("1 node would be drained" in render_text(plan)) is bool(gpus)
    assert plan.stalls == []


@pytest.mark.parametrize(
    ("spec", "expected_text"),
    [
        (BALANCED, "gets the MIG layout all-balanced, which changes GPU 0."),
        (DRA, "moves to DRA."),
        (
            {"passthrough": {"enabled": True, "allGPUs": True}},
            "reserves 0000:00:00.0 for passthrough.",
        ),
    ],
)
def test_plan_shows_pods_and_hold_of_drain(spec, expected_text):
    rollout = {"paused": True, "evictJobsAfterSeconds": 90}

    plan = run_plan(spec | {"rollout": rollout}, make_node_with_gpus(make_gpu()), pods=TRAINING)

    assert f"a: {expected_text} a: RolloutPaused" in render_text(plan)
    assert "Evicted: ml/web on a. Evicted after 90 seconds: ml/train on a." in render_text(plan)


def test_plan_shows_pause_delaying_node_removal():
    spec = PINNED | {"nodeSelector": {"keep": "yes"}, "rollout": {"paused": True}}

    output = render_text(
        run_plan(spec, make_node("a", keep="yes"), make_node("b"), make_node("c", "Host"))
    )

    assert "2 nodes would be removed" in output
    assert "RolloutPaused" in output
    assert "At most 1 node at a time" in output


def test_plan_shows_pool_order_and_blocked_drains():
    pools = [{"name": "prod", "nodeSelector": {"prod": "yes"}, "rollout": {"order": 1}}]
    pods = PodSnapshot({"c": [GPUPod("ml", "notebook", "c", is_job=True, always_restarts=True)]})
    nodes = make_node("a", prod="yes"), make_node("b"), make_node("c")

    output = render_text(run_plan({"driver": {"version": NEW}, "pools": pools}, *nodes, pods=pods))

    assert "WaitingForPool: Pool default gets the same change first." in output
    assert "c: DrainBlocked. ml/notebook may run indefinitely" in output


def test_plan_applies_inherited_layout_label():
    node = make_node_with_gpus(make_gpu())
    overrides = SavedOverrides(inherited={names.LAYOUT_LABEL: "all-disabled"})
    backup = encode_backup(Checkpoint(overrides=overrides), DeviceState())
    status = node.status.model_copy(update={"state_backup": backup})
    inheriting = replace(node, gpu_node=replace(node.gpu_node, status=status))

    assert [
        len(run_plan(BALANCED, candidate).rearrangements) for candidate in (node, inheriting)
    ] == [1, 0]
