from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.driver import DriverConfig
from stoker.api.gpunode import GPU, GPUNodeStatus
from stoker.api.installer import InstallerSpec
from stoker.api.monitoring import OverLimitPod
from stoker.api.policy import ClusterPolicyStatus
from stoker.api.rollout import PoolStatus
from stoker.cli.common import pod_requests
from stoker.cli.explain import command, gpu_consumers, node, pod, render
from stoker.cli.explain.inputs import (
    Event,
    ExternalProcess,
    InstallationState,
    NodeGPUUsage,
    NodeInput,
    PodInput,
)
from stoker.cli.explain.node_resources import CandidateNode, NodeCapacity, PodRequest
from stoker.cli.explain.reasons import ExplainReason
from stoker.cli.main import main
from stoker.components.driver import builds
from stoker.core import scheduling
from stoker.core.effective_policy import NFD_KERNEL_LABEL
from stoker.core.views import AgentPodView, NodeView
from stoker.fleet.active_policy import PolicyView
from stoker.kube.kubeconfig import get_default_namespace
from tests.support.cluster import ROOT
from tests.support.explain import get_messages, get_reasons
from tests.support.factories import AGENT_INFO
from tests.support.rollout_simulation import NEW, OLD, make_platform

LINUX = {"kubernetes.io/os": "linux"}
AGENT = AgentPodView(AGENT_INFO.pod_uid, "a", running_since=AGENT_INFO.started_at)
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available"}


def make_container(gpus, **fields):
    return {"resources": {"limits": {"nvidia.com/gpu": str(gpus), "cpu": "100m"}}, **fields}


def make_sidecar(gpus):
    return make_container(gpus, restartPolicy="Always")


def make_installation(**spec):
    metadata = {"name": "default", "uid": "", "generation": 1, "resourceVersion": "1"}
    policy = {"metadata": metadata | {"creationTimestamp": ""}, "spec": spec}
    return InstallationState(policy=PolicyView.from_object(policy))


def make_status(allocatable=2, gpus=2, phase="Ready", reason="GPULost", plugin="Registered"):
    states = [
        ("Ready", bool(allocatable), reason),
        ("DevicePluginReady", bool(allocatable), plugin),
    ]
    return GPUNodeStatus(
        phase=phase,
        capacity=gpus,
        allocatable=allocatable,
        agent=AGENT_INFO,
        conditions=[
            {
                "type": kind,
                "status": str(state),
                "reason": state_reason,
                "message": "Why.",
                "lastTransitionTime": "",
            }
            for kind, state, state_reason in states
        ],
        gpus=[
            GPU(
                pci_address=str(index),
                uuid=f"GPU-{index}",
                schedulable=index < allocatable,
                reason=reason,
            )
            for index in range(gpus)
        ],
    )


def make_candidate(report, name="a", used=0, **changes):
    view = NodeView(name, labels=LINUX, allocatable=report.allocatable if report else 0)
    requests = [PodRequest(pod=f"ml/on-{name}", gpus=used)] if used else []
    return CandidateNode(
        replace(view, **changes),
        capacity=report and NodeCapacity.from_status(report),
        requests=requests,
    )


def explain_test_pod(*candidates, gpus=1, state=None, inputs=None, **spec):
    item = {
        "metadata": {"namespace": "ml", "name": "train", "uid": "1"},
        "spec": {"containers": [make_container(gpus)], **spec},
        "status": state or {"phase": "Pending", "conditions": [UNSCHEDULABLE]},
    }
    return pod.explain_pod(PodInput(item, make_installation(), candidates, **inputs or {}), [])


@pytest.mark.parametrize(
    ("init_containers", "containers", "total"),
    [
        ([], [make_container(1), make_container(2), {}], 3),
        ([make_container(4), make_container(3)], [make_container(1)], 4),
        ([make_sidecar(2)], [make_container(1)], 3),
        ([make_sidecar(2), make_container(4)], [make_container(1)], 6),
        ([make_container(4), make_sidecar(2)], [make_container(1)], 4),
        ([], [make_container("1k")], 1000),
        ([], [make_container(0)], 0),
    ],
)
def test_requests_are_summed_like_scheduler(init_containers, containers, total):
    requested = pod_requests.get_extended_requests(
        {"initContainers": init_containers, "containers": containers}
    )

    assert dict(requested) == ({"nvidia.com/gpu": total} if total else {})


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "team", "operator": "Exists"}, True),
        ({"key": "team", "value": "ml", "effect": "NoSchedule"}, True),
        ({"key": "team"}, False),
        ({"key": "team", "value": "web"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_toleration_must_match_key_value_and_effect(toleration, tolerated):
    hard = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    soft = {"key": "spot", "effect": "PreferNoSchedule"}

    untolerated = scheduling.find_untolerated_taints({"tolerations": [toleration]}, [hard, soft])

    assert untolerated == ([] if tolerated else [hard])


def make_term(*requirements, kind="matchExpressions"):
    words = map(str.split, requirements)
    return {kind: [{"key": k, "operator": o, "values": v} for k, o, *v in words]}


@pytest.mark.parametrize(
    ("terms", "unmet"),
    [
        (
            [make_term("n In 7 8", "n Gt 7", "n Lt 10", "x NotIn 1", "x DoesNotExist", "n Exists")],
            [],
        ),
        ([make_term("n In 7"), make_term("metadata.name In a", kind="matchFields")], []),
        ([make_term("n Exists", "n Gt 8", "x Exists")], ["n Gt (8) and x Exists"]),
        ([make_term("n NotIn 8"), make_term("word Lt 3")], ["n NotIn (8)", "word Lt (3)"]),
        ([{}], ["an empty term, which no node meets"]),
    ],
)
def test_affinity_requires_one_fully_matching_term(terms, unmet):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    view = NodeView("a", labels={"n": "8", "word": "one"})

    assert scheduling.find_unmet_affinity({"affinity": {"nodeAffinity": required}}, view) == unmet


WAITING = make_status(
    0, phase="Advertising", reason="WaitingForKubelet", plugin="WaitingForKubelet"
)
STARTUP = {"key": "stoker.dev/not-validated", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("candidate", "expected", "expected_text"),
    [
        (make_candidate(make_status()), {"Fits"}, "No shortage"),
        (make_candidate(make_status(1)), {"Fits"}, "No shortage"),
        (
            make_candidate(make_status(1, plugin="WaitingForKubelet"), allocatable=2),
            {"Fits"},
            "No shortage",
        ),
        (make_candidate(make_status(), used=2), {"GPUsInUse"}, "2 of 2 GPUs taken by ml/on-a (2)"),
        (make_candidate(None, allocatable=1, used=1), {"GPUsInUse"}, "1 of 1 GPU taken"),
        (
            make_candidate(make_status(), used=4),
            {"GPUsInUse"},
            "4 taken by ml/on-a (4), and there is now room",
        ),
        (make_candidate(make_status(1), used=1), {"GPUsInUse", "GPUWithdrawn"}, "GPU-1 (GPULost)"),
        (
            make_candidate(make_status(0, phase="RebootRequired")),
            {"GPUWithdrawn"},
            "GPU-0 (GPULost)",
        ),
        (
            make_candidate(make_status(), allocatable=0),
            {"StreamLost"},
            "The Node shows 0 allocatable",
        ),
        (make_candidate(WAITING, allocatable=2), {"StreamLost"}, "The Node shows 2 allocatable"),
        (
            make_candidate(make_status(0, phase="Standby", reason="Disabled")),
            {"GPUsNotOffered"},
            "Disabled: Why.",
        ),
        (make_candidate(GPUNodeStatus(), allocatable=0), {"GPUsNotOffered"}, "not reported yet"),
        (make_candidate(WAITING, is_ready=False), {"NodeDown"}, "not Ready"),
        (make_candidate(make_status(), taints=(STARTUP,)), {"Tainted"}, "have yet to be validated"),
        (make_candidate(None), {"NoGPUsKnown"}, "No GPU is known"),
    ],
)
def test_explain_pod_reports_exactly_the_failed_predicates(candidate, expected, expected_text):
    explanation = explain_test_pod(candidate)

    assert get_reasons(explanation.to_wire()) == expected
    assert expected_text in " ".join(render.render_pod(explanation).split())
    assert not explanation.usable


@given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 4), st.integers(1, 5))
def test_node_fits_only_when_enough_gpus_are_free(gpus, lost, used, requested):
    allocatable = max(0, gpus - lost)
    candidate = make_candidate(
        make_status(allocatable, gpus, "Ready" if allocatable else "Failed"), used=used
    )

    reported = get_reasons(explain_test_pod(candidate, gpus=requested).to_wire())

    assert reported
    assert ("Fits" in reported) == (requested <= allocatable - used)


def test_explain_pod_output_is_short_for_5000_nodes():
    def make_numbered_node(index):
        taints = ({"key": f"team-{index}", "effect": "NoSchedule"},)
        return make_candidate(
            make_status(index % 3, phase="Failed"), f"n{index}", used=2, taints=taints
        )

    explanation = explain_test_pod(*map(make_numbered_node, range(5000)))

    text = render.render_pod(explanation)
    assert len(text.splitlines()) < 30
    assert "GPUsInUse on 5000 nodes" in text
    assert "And 4997 more nodes" in text
    assert len(get_messages(explanation.to_wire(), "Tainted").splitlines()) == 5000


def test_explain_pod_names_scheduler_that_has_not_seen_it():
    explanation = explain_test_pod(
        make_candidate(make_status()), state={"phase": "Pending"}, schedulerName="volcano"
    )

    assert get_messages(explanation.to_wire(), "NotSeenByScheduler").startswith(
        "volcano has not reported"
    )


@pytest.mark.parametrize(
    ("state", "expected_text"),
    [
        ({"waiting": {"reason": "CrashLoopBackOff", "message": "5m"}}, "CrashLoopBackOff"),
        ({"terminated": {"reason": "OOMKilled", "exitCode": 137}}, "137 (OOMKilled)"),
    ],
)
def test_running_pod_with_failed_container_is_not_usable(state, expected_text):
    running = {"phase": "Running", "containerStatuses": [{"name": "main", "state": state}]}

    explanation = explain_test_pod(make_candidate(make_status()), state=running, nodeName="a")

    assert not explanation.usable
    assert expected_text in get_messages(explanation.to_wire(), "ContainerTrouble")


def test_explain_running_pod_reports_unhealthy_gpu():
    usage = {"a": NodeGPUUsage({"GPU-1": ["ml/train"], "GPU-0": ["ml/other"]})}

    explanation = explain_test_pod(
        make_candidate(make_status(1)),
        state={"phase": "Running"},
        nodeName="a",
        inputs={"usage": usage},
    )

    assert (explanation.usable, explanation.given) == (True, ["GPU-1"])
    assert "keeps GPU-1" in get_messages(explanation.to_wire(), "GPUWithdrawn")


def test_only_cuda_use_without_allocation_is_reported():
    def make_process(owner, gpu, computing=True):
        return ExternalProcess(gpu=gpu, pid=1, command="x", computing=computing, pod=owner)

    allowed = [
        make_process("ml/fair", "0"),
        make_process(None, "0", False),
        make_process("mon/dcgm", "0", False),
    ]
    allowed.append(make_process("ml/claims", "0"))
    unallocated = [
        make_process("ml/greedy", "0"),
        make_process("ml/greedy", "1"),
        make_process(None, "1"),
    ]
    requests = [PodRequest(pod="ml/fair", gpus=1), PodRequest(pod="ml/greedy", gpus=1)]

    assert (
        gpu_consumers.find_unallocated_processes(
            NodeGPUUsage({"0": ["ml/claims"]}, [*allowed, *unallocated]), requests
        )
        == unallocated
    )


@pytest.mark.parametrize(
    ("installation", "labels", "reason"),
    [
        (InstallationState(is_installed=False), LINUX, "NotInstalled"),
        (InstallationState(), LINUX, "NoPolicy"),
        (make_installation(teleport={}), LINUX, "InvalidPolicy"),
        (make_installation(nodeSelector={"gpu": "yes"}), LINUX, "NotSelected"),
        (make_installation(), {"kubernetes.io/os": "windows"}, "NotSelected"),
        (make_installation(), LINUX | {"stoker.dev/gpu.present": "false"}, "NoGPU"),
        (make_installation(), LINUX | {NFD_KERNEL_LABEL: "6"}, "NoGPU"),
        (make_installation(), LINUX, "NotEnrolled"),
    ],
)
def test_explain_node_gives_reason_for_missing_gpunode(installation, labels, reason):
    explanation = node.explain_node(
        NodeInput(make_candidate(None, labels=labels), installation), []
    )

    assert (explanation.usable, get_reasons(explanation.to_wire())) == (False, {reason})
    assert render.render_node(explanation).startswith("Node a: not managed")


@pytest.mark.parametrize(
    ("agents", "expected_text"),
    [
        ([AGENT], None),
        (None, None),
        ([], "no agent pod"),
        ([replace(AGENT, error="CrashLoopBackOff")], "not running: CrashLoopBackOff"),
        ([replace(AGENT, uid="next")], "is starting"),
    ],
)
def test_ready_node_is_usable_only_while_agent_runs(agents, expected_text):
    explanation = node.explain_node(
        NodeInput(make_candidate(make_status()), make_installation(), make_status(), agents), []
    )

    assert explanation.usable == (expected_text is None)
    assert [expected_text in finding.message for finding in explanation.findings] == (
        [True] if expected_text else []
    )


def test_explain_escapes_control_characters():
    escape_sequence = "\x1b]0;owned\x07\n"
    events = [Event(time="", type="Warning", reason=escape_sequence, message=escape_sequence)]
    usage = NodeGPUUsage(
        {"GPU-0": [escape_sequence]},
        [ExternalProcess(gpu="GPU-0", pid=1, command=escape_sequence, computing=True)],
    )
    inputs = NodeInput(
        make_candidate(make_status()),
        make_installation(),
        make_status(phase=escape_sequence),
        [AGENT],
        usage,
        events,
    )
    failed = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": escape_sequence}

    text = render.render_node(node.explain_node(inputs, []))
    text += render.render_pod(
        explain_test_pod(state=failed, nodeName="a", inputs={"events": events})
    )

    assert "RefusedByKubelet" in text
    assert "\\x1b]0;owned\\x07\\n" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("target", "expected_kind"),
    [("a", "node"), ("node/a", "node"), ("gpunode.stoker.dev/a", "node"), ("Pods/a", "pod")],
)
def test_parse_target_accepts_kubectl_forms(target, expected_kind):
    assert command.parse_target(target) == (expected_kind, "a")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["explain", "deployment/a"], "pod/NAME"),
        (["explain", "pod/ml/a"], "-n NAMESPACE"),
        (["explain", "pod/"], "pod/NAME"),
        (["withdraw", "GPU-0", "--reason", "x" * 201], "Shorten it to 200"),
        (["bundle", *(f"--node={n}" for n in range(21))], "at most 20"),
    ],
)
def test_invalid_arguments_are_rejected_before_connecting(arguments, expected_error, tmp_path):
    result = CliRunner().invoke(main, [*arguments, "--kubeconfig", str(tmp_path / "none")])

    assert result.exit_code == 2
    assert expected_error in result.stderr


def test_default_namespace_comes_from_selected_context(tmp_path):
    config = tmp_path / "kubeconfig"
    config.write_text(
        "current-context: a\nclusters: [{name: c, cluster: {}}]\ncontexts:\n"
        "- {name: a, context: {cluster: c, namespace: ml}}\n- {name: b, context: {cluster: c}}\n"
    )

    assert [get_default_namespace(str(config), context) for context in (None, "b")] == [
        "ml",
        "default",
    ]


def make_draining_node(**changes):
    old, new = (
        builds.resolve_build(DriverConfig(version=version), make_platform(), "big")
        for version in (OLD, NEW)
    )
    installer = InstallerSpec(step="Drain", since="2026-01-01T12:00:00Z", current=old, next=new)
    candidate = make_candidate(
        make_status(0, phase="Draining"), used=2, labels=LINUX | {"size": "big"}
    )
    return replace(candidate, installer=installer.model_copy(update=changes))


def make_installation_with_pools(**sections):
    pools = [{"name": name, "nodeSelector": {"size": "big"}} for name in ("big", "also")]
    return make_installation(pools=[pools[0] | sections, pools[1]])


def test_explain_node_shows_pool_and_rollout():
    pool = PoolStatus(
        name="big", target=DriverConfig(version=NEW), stage="Canary", nodes=3, message="Hm."
    )
    policy = make_installation_with_pools(devicePlugin={"enabled": True}).policy
    installation = InstallationState(
        policy=replace(policy, status=ClusterPolicyStatus(pools=[pool]))
    )
    inputs = NodeInput(
        make_draining_node(), installation, make_status(0), [AGENT], installers=["stoker/driver-x"]
    )

    explanation = node.explain_node(inputs, [])

    text = " ".join(render.render_node(explanation).split())
    assert "In the pool big, which overrides devicePlugin." in text
    assert f"Draining GPU pods, changing to nvcr.io/nvidia/driver:{NEW}-ubuntu24.04." in text
    assert f"Pool big: Canary, 0/3 nodes on driver {NEW}. Hm." in text
    assert "stoker/driver-x" in text
    assert "big applies" in get_messages(explanation.to_wire(), "PoolsOverlap")


def test_explain_pod_reports_driver_change_instead_of_gpus_in_use():
    assert get_reasons(explain_test_pod(make_draining_node()).to_wire()) == {"DriverChanging"}
    assert "GPUsInUse" in get_reasons(explain_test_pod(make_draining_node(step="Serve")).to_wire())


@pytest.mark.parametrize(
    ("restarts", "delay_seconds", "installer_changes", "expected_text"),
    [
        ("Always", None, {}, "evicts it as soon as"),
        ("Never", None, {}, "waits for it to end"),
        ("Never", 90, {}, "evicts it 90 seconds after 2026-01-01T12:00:00Z"),
        ("Always", None, {"next": None}, "waits for it to end"),
    ],
)
def test_explain_pod_reports_eviction_on_draining_node(
    restarts, delay_seconds, installer_changes, expected_text
):
    owners = [{"controller": True}]
    item = {
        "metadata": {"namespace": "ml", "name": "train", "uid": "1", "ownerReferences": owners},
        "spec": {"containers": [make_container(1)], "nodeName": "a", "restartPolicy": restarts},
        "status": {"phase": "Running"},
    }
    installation = make_installation_with_pools(rollout={"evictJobsAfterSeconds": delay_seconds})

    explanation = pod.explain_pod(
        PodInput(item, installation, [make_draining_node(**installer_changes)]), []
    )

    assert explanation.usable
    assert expected_text in get_messages(explanation.to_wire(), "HoldsUpDriver")


def test_docs_list_every_explain_reason():
    page = (ROOT / "docs/troubleshooting.md").read_text()

    assert [reason.name for reason in ExplainReason if f"`{reason.name}`" not in page] == []


def make_over_limit_status(reason, uid="1"):
    over_limit_pod = OverLimitPod(
        namespace="ml", name="train", uid=uid, reason=reason, message="9 GiB."
    )
    return make_status().model_copy(update={"memory_offenders": [over_limit_pod]})


@pytest.mark.parametrize(
    ("report", "event_reasons", "expected"),
    [
        (make_over_limit_status("MemoryLimitEscaped"), [], {"MemoryLimitEscaped"}),
        (make_over_limit_status("MemoryLimitEscaped", uid="its predecessor's"), [], set()),
        (
            make_over_limit_status("HostMemoryCritical"),
            ["EvictedForMemory"],
            {"HostMemoryCritical", "EvictedForMemory"},
        ),
        (make_over_limit_status("HostMemoryLow"), ["BackOff"], {"HostMemoryLow"}),
        (make_status(), ["EvictedForMemory", "BackOff"], {"EvictedForMemory"}),
    ],
)
def test_explain_pod_reports_current_memory_guard_state(report, event_reasons, expected):
    events = [
        Event(time="", type="Warning", reason=reason, message="Why.") for reason in event_reasons
    ]

    explanation = explain_test_pod(
        make_candidate(report), nodeName="a", state={"phase": "Running"}, inputs={"events": events}
    )

    assert get_reasons(explanation.to_wire()) == expected
    assert explanation.usable


def test_explain_node_lists_over_limit_pods():
    report = make_over_limit_status("HostMemoryLow")

    explanation = node.explain_node(
        NodeInput(make_candidate(report), make_installation(), report, [AGENT]), []
    )

    assert "HostMemoryLow\n  Pod ml/train: 9 GiB." in render.render_node(explanation)
    assert explanation.usable
