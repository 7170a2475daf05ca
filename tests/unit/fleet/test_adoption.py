"""Detecting another GPU stack and migrating nodes, on a simulated fleet."""

import json
import random
import shlex
from dataclasses import replace
from datetime import timedelta

import pytest

from stoker.api import names
from stoker.api.adoption import AdoptionPreview, ConflictingComponent
from stoker.api.base import Condition
from stoker.api.gpunode import GPU, GPUNodeSpec, GPUNodeStatus
from stoker.api.installer import Platform
from stoker.api.policy import ClusterPolicySpec
from stoker.api.rollout import Rollout
from stoker.components.adoption import conflicts
from stoker.components.adoption import preview as adoption_preview
from stoker.components.adoption.conflicts import OPERANDS_LABEL, ConflictingDaemonSet
from stoker.components.driver.preflight import InstallerState
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.gpu_pods import GPUPod
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet.adoption import eligibility, migration, unreplaced
from stoker.fleet.adoption.migration import MigratingNode
from tests.support.factories import AGENT_INFO, NOW

PLUGIN_LABEL = "nvidia.com/gpu.deploy.device-plugin"
DISABLED_LABEL = "nvidia.com/gpu.deploy.dcgm"
PLUGIN = ConflictingComponent(role="DevicePlugin", source="DaemonSet nvidia-system/plugin")
DRIVER = ConflictingComponent(role="Driver", source="DaemonSet nvidia-system/driver")
UBUNTU = Platform(owner="Nobody", distribution="ubuntu", release="24.04", pci_devices=[0x1EB8])


def make_daemon_set(name="plugin", labels=None, *, operated=True, **spec):
    owners = [{"apiVersion": "nvidia.com/v1"}] * operated
    labels = labels or {"app": "nvidia-device-plugin-daemonset"}
    return {
        "metadata": {
            "namespace": "nvidia-system",
            "name": name,
            "uid": name,
            "ownerReferences": owners,
        },
        "spec": {"template": {"metadata": {"labels": labels}, "spec": spec}},
    }


NVIDIA_PLUGIN = ConflictingDaemonSet.from_object(
    make_daemon_set(nodeSelector={PLUGIN_LABEL: "true"})
)


def make_policy(**spec):
    return EffectivePolicy(ClusterPolicySpec.model_validate(spec))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({PLUGIN_LABEL: "true"}, True),
        ({PLUGIN_LABEL: "paused-for-driver-upgrade"}, True),
        ({}, True),
        ({PLUGIN_LABEL: "false"}, False),
        ({OPERANDS_LABEL: "false"}, False),
        ({"nvidia.com/gpu.deploy.vfio-manager": "true"}, False),
        ({OPERANDS_LABEL: "false", PLUGIN_LABEL: "true"}, True),
    ],
)
def test_operator_daemon_set_targets_nodes_by_deploy_labels(labels, expected):
    assert NVIDIA_PLUGIN.targets_node(NodeView("a", labels=labels)) is expected


@pytest.mark.parametrize(
    ("key", "expected"), [("node.kubernetes.io/not-ready", True), ("example.com/team", False)]
)
def test_daemon_set_ignores_only_transient_taints(key, expected):
    node = NodeView("a", taints=({"key": key, "effect": "NoSchedule"},))

    assert (
        ConflictingDaemonSet.from_object(make_daemon_set(operated=False)).targets_node(node)
        is expected
    )


def test_stoker_pods_and_exporter_are_not_conflicts():
    stoker_labels = names.APP | {names.COMPONENT_LABEL: names.INSTALLER}

    assert (
        conflicts.get_pod_role(stoker_labels),
        conflicts.get_pod_role({"app": "nvidia-dcgm-exporter"}),
    ) == (
        None,
        None,
    )


def test_other_plugin_is_allowed_when_policy_advertises_nothing():
    spec = GPUNodeSpec.model_validate({"devicePlugin": {"enabled": False}})

    assert conflicts.filter_conflicts(spec, [PLUGIN, DRIVER]) == [DRIVER]


@pytest.mark.parametrize(("on_disk", "owner"), [(False, "Nobody"), (True, "Host")])
def test_abandoned_driver_belongs_to_host_only_if_on_disk(on_disk, owner):
    assert InstallerState(True, is_abandoned=True).get_owner(installed_on_host=on_disk) == owner


@pytest.mark.parametrize(
    ("owner", "role", "labels", "drain"),
    [
        ("Host", "DevicePlugin", {}, None),
        ("Host", "Driver", {}, None),
        ("Nobody", "Driver", {}, "driver"),
        ("Host", "DRADriver", {}, "claims"),
        ("Host", "Workload", {}, "names"),
        ("Host", "DevicePlugin", {"nvidia.com/gpu.sharing-strategy": "mps"}, "MPS"),
        ("Host", "DevicePlugin", {"nvidia.com/gpu.sharing-strategy": "time-slicing"}, None),
    ],
)
def test_drain_reason_depends_on_conflicting_components(owner, role, labels, drain):
    inputs = adoption_preview.PreviewInput(
        1, 0, UBUNTU.model_copy(update={"owner": owner}), "580", None, labels
    )

    observation = adoption_preview.build_observation(
        GPUNodeSpec(), inputs, [ConflictingComponent(role=role, source="it")]
    )

    assert drain in observation.drain if drain else observation.drain is None


class SimulatedNode:
    """A Node on which NVIDIA's operator, its plugin and Stoker act asynchronously."""

    def __init__(self, name, *, cordoned=False, drain=None, labels=None):
        self.item = {
            "metadata": {"name": name, "uid": name, "annotations": {}},
            "spec": {"unschedulable": True} if cordoned else {},
        }
        self.item["metadata"]["labels"] = {
            PLUGIN_LABEL: "true",
            DISABLED_LABEL: "false",
            **(labels or {}),
        }
        self.name, self.drain, self.active_stack, self.preview = (
            name,
            drain,
            "nvidia",
            AdoptionPreview(),
        )
        self.is_registered = True
        self.pods = [GPUPod("default", f"web-{name}", name)]

    @property
    def labels(self):
        return self.item["metadata"]["labels"]

    def to_migrating_node(self):
        status = {"conditions": [{"type": "Ready", "status": "True"}]}
        status["allocatable"] = {"nvidia.com/gpu": "1" if self.active_stack else "0"}
        conflicts = [PLUGIN] if self.active_stack == "nvidia" else []
        observation = self.preview.model_copy(update={"rivals": conflicts, "drain": self.drain})
        gpu_node = GPUNodeStatus(
            observed_generation=1,
            phase="Ready" if self.active_stack == "stoker" else "Observing",
            observation=None if self.active_stack == "stoker" else observation,
            gpus=[GPU(pci_address="0", schedulable=False)],
            agent=AGENT_INFO,
        )
        view = GPUNodeView("uid", 1, GPUNodeSpec(), gpu_node) if self.is_registered else None
        return replace(MigratingNode.from_object(self.item | {"status": status}), gpu_node=view)

    def apply_step(self, step):
        self.pods = [pod for pod in self.pods if pod not in step.evictions]
        apply_merge_patch(self.item, step.patch or {})

    def advance(self):
        if self.labels.get(OPERANDS_LABEL) == "false":
            self.labels.pop(PLUGIN_LABEL, None)
            self.labels.pop(DISABLED_LABEL, None)
        assert names.FORCE_ANNOTATION not in self.item["metadata"]["annotations"]
        is_removal_blocked = (
            self.is_registered and self.active_stack == "stoker" and bool(self.pods)
        )
        self.is_registered = names.IGNORE_LABEL not in self.labels or is_removal_blocked
        desired_stack = (
            "nvidia" if self.labels.get(PLUGIN_LABEL) == "true" else self.is_registered and "stoker"
        )
        if self.active_stack != (desired_stack or None):
            assert self.item["spec"].get("unschedulable"), "a pod could come between two plugins"
            assert not (self.drain and self.pods and self.active_stack == "nvidia")
            self.active_stack = None if self.active_stack else desired_stack


def apply_merge_patch(item, patch):
    for key, value in patch.items():
        if value is None:
            item.pop(key, None)
        elif isinstance(value, dict):
            apply_merge_patch(item.setdefault(key, {}), value)
        else:
            item[key] = value


def run_migration(nodes, direction, policy, rng, max_rounds=400):
    """Simulate `stoker adopt` with random restarts. Return the peak number of migrating nodes."""
    peak_count, run = 0, eligibility.RunState()
    for _ in range(max_rounds):
        fleet = {item.name: item.to_migrating_node() for item in nodes}
        pending = [
            item for item in nodes if eligibility.needs_migration(fleet[item.name], direction)
        ]
        waiting = [fleet[item.name] for item in pending if not fleet[item.name].migration]
        decision = eligibility.decide_starts(waiting, [*fleet.values()], policy, direction, run)
        for node in pending:
            migrating_node = fleet[node.name]
            if migrating_node in decision.nodes or (
                migrating_node.migration and migrating_node.migration.direction != direction
            ):
                node.apply_step(migration.begin_migration(migrating_node, direction, NOW))
            elif migrating_node.migration:
                node.apply_step(
                    step := migration.advance_migration(
                        migrating_node, node.pods, policy.spec.rollout, NOW
                    )
                )
                run.finished.update([node.name] * step.is_final)
        peak_count = max(
            peak_count, sum(item.to_migrating_node().migration is not None for item in nodes)
        )
        run = run if rng.random() > 0.05 else eligibility.RunState()
        for node in (item for item in nodes if rng.random() < 0.5):
            node.advance()
        if not pending:
            break
    return peak_count


@pytest.mark.parametrize("seed", range(25))
def test_adoption_and_rollback_stay_within_budget_and_restore_nodes(seed):
    rng = random.Random(seed)
    budget = rng.randint(1, 3)
    policy = make_policy(rollout={"maxUnavailable": budget})
    nodes = [
        SimulatedNode(f"n{number}", cordoned=rng.random() < 0.3, drain=rng.choice([None, "why"]))
        for number in range(7)
    ]
    before = json.dumps([node.item for node in nodes], sort_keys=True)
    is_interrupted = seed % 3 == 0

    adoption_peak = run_migration(
        nodes, "Adopt", policy, rng, rng.randint(1, 20) if is_interrupted else 400
    )
    assert is_interrupted or {node.active_stack for node in nodes} == {"stoker"}
    assert all(node.pods for node in nodes if not node.drain)
    rollback_peak = run_migration(nodes, "GiveBack", policy, rng)

    assert max(adoption_peak, rollback_peak) <= budget
    assert {node.active_stack for node in nodes} == {"nvidia"}
    assert json.dumps([node.item for node in nodes], sort_keys=True) == before


def test_canary_starts_alone_then_pools_and_drains_share_budget():
    pool = {"name": "few", "nodeSelector": {"few": "yes"}, "rollout": {"maxUnavailable": 1}}
    policy = make_policy(rollout={"maxUnavailable": 4}, pools=[pool])
    nodes = [
        SimulatedNode(f"n{index}", labels={"few": "yes"} if index < 3 else {}).to_migrating_node()
        for index in range(8)
    ]
    busy = replace(nodes[-1], gpu_node=replace(nodes[-1].gpu_node, drain_permit_time="now"))

    def list_started(*finished):
        run = eligibility.RunState(finished=set(finished))
        starts = eligibility.decide_starts(nodes[:6], [*nodes[:-1], busy], policy, "Adopt", run)
        return [node.node.name for node in starts.nodes]

    assert (list_started(), list_started("n6")) == (["n0"], ["n0", "n3", "n4"])
    assert "paused" in eligibility.describe_schedule_blocker(
        nodes[0], make_policy(rollout={"paused": True}), NOW
    )


@pytest.mark.parametrize(
    ("finished", "failure_count", "is_stopped"),
    [([], 1, True), (["n9"], 1, False), (["n9"], 2, True)],
)
def test_adoption_stops_after_failed_canary_or_max_failures(finished, failure_count, is_stopped):
    nodes = [SimulatedNode(f"n{index}").to_migrating_node() for index in range(10)]
    failures = {f"n{index + 1}": "No CUDA." for index in range(failure_count)}
    run = eligibility.RunState(finished=set(finished), failures=failures)

    starts = eligibility.decide_starts(nodes[:1], nodes, make_policy(), "Adopt", run)

    assert (bool(starts.blockers), bool(starts.nodes)) == (is_stopped, not is_stopped)


def test_nvidia_dra_and_kernel_drivers_stay_while_pods_have_claims():
    """In NVIDIA's operator, manifests/state-dra-validation has a DaemonSet with an admin claim."""
    validator, dra_driver, driver = (
        conflicts.DEPLOY_PREFIX + name for name in ("dra-validator", "dra-driver", "driver")
    )
    node = SimulatedNode(
        "a", drain="why", labels=dict.fromkeys((validator, dra_driver, driver), "true")
    )
    original_labels = dict(node.labels)
    pod = GPUPod("nvidia-system", "validator", "a", has_only_claims=True, is_daemon=True)
    node.apply_step(migration.begin_migration(node.to_migrating_node(), "Adopt", NOW))

    def run_step(*pods):
        node.apply_step(
            step := migration.advance_migration(node.to_migrating_node(), pods, Rollout(), NOW)
        )
        keys = (validator, dra_driver, driver, OPERANDS_LABEL)
        return step.message, [node.labels.get(key) for key in keys]

    assert run_step(pod)[1] == ["false", "true", "true", None]
    message, labels = run_step(replace(pod, is_terminating=True))
    assert ("nvidia-system/validator" in message, labels) == (True, ["false", "true", "true", None])
    assert run_step()[1] == ["false"] * 4
    assert node.to_migrating_node().opt_in_labels == original_labels | {OPERANDS_LABEL: None}


@pytest.mark.parametrize("direction", ["Adopt", "GiveBack"])
@pytest.mark.parametrize(
    ("pod_fields", "seconds"),
    [({"is_job": True, "is_bare": True}, 0), ({"is_job": True}, 600), ({}, 600)],
)
def test_blocked_drain_aborts_migration_and_names_pod(direction, pod_fields, seconds):
    node = SimulatedNode("a", drain="why")
    if direction == "GiveBack":
        run_migration([node], "Adopt", make_policy(), random.Random(0))
    original_item = json.dumps(node.item, sort_keys=True)
    pods = [GPUPod("ml", "blocker", "a", **pod_fields)]
    node.apply_step(migration.begin_migration(node.to_migrating_node(), direction, NOW))

    for elapsed in sorted({0, max(seconds - 1, 0), seconds}):
        assert node.to_migrating_node().is_cordoned
        now = NOW + timedelta(seconds=elapsed)
        node.apply_step(
            step := migration.advance_migration(node.to_migrating_node(), pods, Rollout(), now)
        )

    assert json.dumps(node.item, sort_keys=True) == original_item
    assert "DrainBlocked" in step.message
    assert "ml/blocker" in step.message


def test_drain_waits_for_jobs_and_paused_rollout():
    node = SimulatedNode("a", drain="why")
    node.apply_step(migration.begin_migration(node.to_migrating_node(), "Adopt", NOW))
    pods = [*node.pods, GPUPod("default", "job", "a", is_job=True)]

    def count_evictions(seconds, **rollout):
        later = NOW + timedelta(seconds=seconds)
        step = migration.advance_migration(
            node.to_migrating_node(), pods, Rollout(**rollout), later
        )
        assert OPERANDS_LABEL not in json.dumps(step.patch)
        return len(step.evictions)

    assert count_evictions(9999) == count_evictions(59, evict_jobs_after_seconds=60) == 0
    assert count_evictions(60, evict_jobs_after_seconds=60) == 2
    assert count_evictions(60, evict_jobs_after_seconds=60, paused=True) == 0


@pytest.mark.parametrize(
    ("spec", "platform", "remedy"),
    [
        ({"driver": {"enabled": False}}, {}, "spec.driver.enabled"),
        ({}, {"secure_boot": True}, "Secure Boot"),
        ({}, {"distribution": "buildroot"}, "no driver image"),
    ],
)
def test_node_without_usable_driver_is_ineligible(spec, platform, remedy):
    node, inputs = (
        SimulatedNode("a"),
        adoption_preview.PreviewInput(1, 0, UBUNTU.model_copy(update=platform), "5", None, {}),
    )
    node.preview = adoption_preview.build_observation(
        GPUNodeSpec.model_validate(spec), inputs, [DRIVER]
    )

    assert remedy in eligibility.check_eligibility(
        node.to_migrating_node(), "Adopt", make_policy(), [NVIDIA_PLUGIN]
    )


def test_suggested_patch_preserves_standalone_plugin_affinity():
    terms = [
        {"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in ("a", PLUGIN_LABEL)
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    standalone = make_daemon_set(operated=False, affinity={"nodeAffinity": required})
    migrating_node = SimulatedNode("a").to_migrating_node()

    message = eligibility.check_eligibility(
        migrating_node, "Adopt", make_policy(), [ConflictingDaemonSet.from_object(standalone)]
    )
    apply_merge_patch(standalone, json.loads(shlex.split(message.split("`")[1])[-1]))

    assert (
        eligibility.check_eligibility(
            migrating_node, "Adopt", make_policy(), [ConflictingDaemonSet.from_object(standalone)]
        )
        is None
    )
    assert not ConflictingDaemonSet.from_object(standalone).targets_node(NodeView("cpu"))


@pytest.mark.parametrize("text", ["", "{", "[]", '{"labels": {"role": "admin"}, "offered": {}}'])
def test_edited_annotation_restores_only_deploy_labels(text):
    node = SimulatedNode("a")
    node.item["metadata"]["annotations"][names.ADOPTED_ANNOTATION] = text

    assert node.to_migrating_node().opt_in_labels == {}


def test_unreplaced_components_list_their_dependent_workloads():
    apps = ("nvidia-dcgm", "nvidia-dcgm-exporter", "nvidia-operator-validator")
    daemon_sets = [make_daemon_set(app, {"app": app}) for app in apps]
    daemon_sets.append(
        make_daemon_set("nfd", {"app.kubernetes.io/name": "node-feature-discovery"}, operated=False)
    )
    classes = [
        {"metadata": make_daemon_set(item, operated=item == "nvidia")["metadata"]}
        for item in ("nvidia", "kata")
    ]
    dependents = unreplaced.DependentWorkloads({"nvidia-dcgm"})
    validation_mount = {"volumes": [{"hostPath": {"path": "/run/nvidia/validations/"}}]}
    pods = {
        "rdma": {"nodeSelector": {"feature.node.kubernetes.io/pci-15b3.present": "true"}},
        "train": {"runtimeClassName": "nvidia"},
        "health": {"containers": [{"args": ["--host=nvidia-dcgm.nvidia-system:5555"]}]},
        "scraper": {"containers": [{"args": ["nvidia-dcgm-exporter:9400"]}]},
        "waiter": validation_mount,
        "nvidia-dcgm": validation_mount,
    }
    for name, spec in pods.items():
        owners = [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name}]
        metadata = {"namespace": "ml", "name": "pod", "ownerReferences": owners}
        dependents.add_pod({"metadata": metadata, "spec": {"containers": [], **spec}})

    components = unreplaced.find_unreplaced_components(
        daemon_sets, classes, dependents, ClusterPolicySpec()
    )

    assert {item.what.partition(" (")[0]: item.users for item in components} == {
        "Node Feature Discovery": ["DaemonSet ml/rdma"],
        "RuntimeClass nvidia": ["DaemonSet ml/train"],
        "DCGM's host engine": ["DaemonSet ml/health"],
        "dcgm-exporter, with its Service and ServiceMonitor": [],
        "The files in /run/nvidia/validations": ["DaemonSet ml/waiter"],
    }


@pytest.mark.parametrize(
    ("toolkit", "reason", "is_final"),
    [
        ({"nvidiaRuntime": "Image"}, "NvidiaRuntimeUnavailable", False),
        ({"nvidiaRuntime": "Host"}, "RuntimeChangeFailed", False),
        ({"nvidiaRuntime": "Host", "configureRuntime": False}, "NvidiaRuntimeUnavailable", True),
        ({}, "RuntimeChangeFailed", True),
        ({"nvidiaRuntime": "Image"}, "CDI", True),
    ],
)
def test_adoption_finishes_only_after_runtime_handler_is_added(toolkit, reason, is_final):
    node = SimulatedNode("a", labels={OPERANDS_LABEL: "false", PLUGIN_LABEL: "false"})
    node.apply_step(migration.begin_migration(node.to_migrating_node(), "Adopt", NOW))
    node.active_stack = "stoker"
    migrating_node = node.to_migrating_node()
    fields = {"type": "ToolkitReady", "status": "False", "reason": reason, "message": "Why."}
    conditions = [Condition(**fields, last_transition_time="2026-01-01T00:00:00Z")]
    gpu_node = replace(
        migrating_node.gpu_node,
        spec=GPUNodeSpec(toolkit=toolkit),
        status=migrating_node.status.model_copy(update={"conditions": conditions}),
    )

    step = migration.advance_migration(
        replace(migrating_node, gpu_node=gpu_node), [], Rollout(), NOW
    )

    assert (step.is_final, step.has_error) == (is_final, not is_final)
    assert ("Why." in step.message) == (bool(toolkit) and reason != "CDI")


def test_preview_lists_toolkit_image():
    spec = GPUNodeSpec(toolkit={"nvidiaRuntime": "Image"})
    inputs = adoption_preview.PreviewInput(1, 0, UBUNTU, None, None, {})

    assert spec.toolkit.image in adoption_preview.build_observation(spec, inputs, []).steps[1]


def test_virtual_machine_pod_counts_as_job():
    node, limits = SimulatedNode("a"), {"nvidia.com/GA102GL_A10": "1"}
    pod = {
        "metadata": {"namespace": "vms", "name": "launcher", "uid": "1"},
        "spec": {"containers": [{"resources": {"limits": limits}}], "restartPolicy": "Never"},
    }
    observation = AdoptionPreview(rivals=[ConflictingComponent(role="VMStack", source="it")])
    gpu_node = GPUNodeView("uid", 1, GPUNodeSpec(), GPUNodeStatus(observation=observation))

    assert GPUPod.from_object(pod, node.to_migrating_node().is_gpu_resource) is None
    assert GPUPod.from_object(
        pod, replace(node.to_migrating_node(), gpu_node=gpu_node).is_gpu_resource
    ).is_job


def test_daemon_set_pod_is_evicted_only_after_opt_out():
    node, pods = SimulatedNode("a", drain="why"), [GPUPod("default", "daemon", "a", is_daemon=True)]
    node.apply_step(migration.begin_migration(node.to_migrating_node(), "Adopt", NOW))

    node.apply_step(
        first := migration.advance_migration(node.to_migrating_node(), pods, Rollout(), NOW)
    )

    assert (list(first.evictions), node.labels[OPERANDS_LABEL]) == ([], "false")
    assert (
        migration.advance_migration(node.to_migrating_node(), pods, Rollout(), NOW).evictions
        == pods
    )


def test_driver_container_with_host_libraries_blocks_adoption():
    inputs = adoption_preview.PreviewInput(
        1, 0, Platform(owner="Host"), "580", None, {}, has_driver_container=True
    )

    observation = adoption_preview.build_observation(GPUNodeSpec(), inputs, [DRIVER])

    assert "Remove those packages" in observation.obstacle
    assert observation.drain
    assert not any("pre-installed" in step for step in observation.steps)


def test_nvidia_channel_driver_conflicts_only_with_compute_domains():
    labels = {"nvidia-dra-driver-gpu-component": "kubelet-plugin"}
    detected = [
        ConflictingDaemonSet.from_object(
            make_daemon_set("dra", labels, containers=[{"name": "compute-domains"}])
        ).conflict
    ]
    domains = GPUNodeSpec.model_validate({"computeDomains": {"enabled": True}})

    assert conflicts.filter_conflicts(GPUNodeSpec(), detected) == []
    assert conflicts.filter_conflicts(domains, detected) == detected


def test_node_on_nvidia_driver_container_needs_drain_for_adoption():
    gpu_node = GPUNodeView("uid", 1, GPUNodeSpec(rivals=[DRIVER]), GPUNodeStatus(phase="Ready"))

    assert (
        conflicts.find_disruptive_conflicts(
            [DRIVER, PLUGIN], manages_driver=False, has_layout=False
        )
        == []
    )
    assert conflicts.find_disruptive_conflicts(
        [DRIVER, PLUGIN], manages_driver=True, has_layout=False
    ) == [DRIVER]
    assert "unloaded" in replace(
        SimulatedNode("a").to_migrating_node(), gpu_node=gpu_node
    ).get_drain_reason("Adopt")


@pytest.mark.parametrize(
    ("labels", "spec", "expected_message"),
    [
        ({PLUGIN_LABEL: "paused-for-mig-change"}, {}, "Let that finish"),
        ({}, {"devicePlugin": {"enabled": False}}, "Nothing would advertise"),
    ],
)
def test_node_is_ineligible_when_paused_or_policy_advertises_nothing(
    labels, spec, expected_message
):
    migrating_node = SimulatedNode("a", labels=labels).to_migrating_node()

    assert expected_message in eligibility.check_eligibility(
        migrating_node, "Adopt", make_policy(**spec), [NVIDIA_PLUGIN]
    )
