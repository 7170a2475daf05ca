"""`stoker explain` with MIG partitions, MPS sharing and DRA."""

from dataclasses import replace

import pytest

from stoker.cli.common.agent_exec import is_mps
from stoker.cli.explain import node, pod, render, resource_claims
from stoker.cli.explain.inputs import Event, InstallationState, NodeGPUUsage, NodeInput, PodInput
from stoker.cli.explain.node_resources import CandidateNode, NodeCapacity, PodRequest
from stoker.cli.explain.resource_claims import PodClaim
from stoker.components.dra.manifests import build_gpu_device_classes
from stoker.fleet.active_policy import PolicyView
from tests.support.explain import get_messages, get_reasons
from tests.support.gpu_status import (
    LARGE_PROFILE,
    SMALL_PROFILE,
    make_gpu,
    make_mig_gpu,
    make_node_status,
)

GPU, SMALL_RESOURCE, LARGE_RESOURCE = (
    "nvidia.com/gpu",
    f"nvidia.com/mig-{SMALL_PROFILE}",
    f"nvidia.com/mig-{LARGE_PROFILE}",
)
GPU_CLASS, MIG_CLASS = "gpu.nvidia.com", "mig.nvidia.com"
UNALLOCATED = {"type": "PodScheduled", "status": "False", "message": "1 cannot allocate all claims"}
LOST = {"schedulable": False, "reason": "GPULost"}
RECONFIGURING = {"schedulable": False, "reason": "ChangingLayout"}


def make_installation(**spec):
    return InstallationState(policy=PolicyView("default", "", 1, "1", "", False, (), spec, None))


def make_pod(limits=None, name="train", status=None, **spec):
    limits = {resource: str(count) for resource, count in (limits or {}).items()}
    return {
        "metadata": {"namespace": "ml", "name": name, "uid": "1"},
        "spec": {"containers": [{"resources": {"limits": limits}}], **spec},
        "status": status or {"phase": "Pending", "conditions": [UNALLOCATED]},
    }


def make_candidate(report, advertised=None, used=None, labels=None, **devices):
    counts = {resource: str(count) for resource, count in (advertised or {}).items()}
    ready = [{"type": "Ready", "status": "True"}]
    labels = {"kubernetes.io/os": "linux", **(labels or {})}
    item = {
        "metadata": {"name": "a", "uid": "a", "resourceVersion": "1", "labels": labels},
        "status": {"capacity": counts, "allocatable": counts, "conditions": ready},
    }
    requests = [PodRequest.from_pod(make_pod(used, "other"))] if used else []
    return replace(
        CandidateNode.from_object(item, report and NodeCapacity.from_status(report), requests),
        devices=devices,
    )


def make_mixed_node(used=None, advertised=None, **fields):
    report = make_node_status(
        make_mig_gpu(SMALL_PROFILE, SMALL_PROFILE, LARGE_PROFILE), make_gpu(), **fields
    )
    return make_candidate(
        report, advertised or {SMALL_RESOURCE: 2, LARGE_RESOURCE: 1, GPU: 1}, used
    )


def make_dra_node(*gpus, **devices):
    return make_candidate(make_node_status(*gpus, dra=True), **devices)


def normalize_whitespace(rendered):
    return " ".join(rendered.split())


SINGLE = make_node_status(make_mig_gpu(*[SMALL_PROFILE] * 7, resource=GPU))
MIG_ONLY_NODE = make_candidate(
    make_node_status(make_mig_gpu(SMALL_PROFILE, LARGE_PROFILE)),
    {SMALL_RESOURCE: 1, LARGE_RESOURCE: 1},
)


@pytest.mark.parametrize(
    ("limits", "candidate", "expected", "expected_text"),
    [
        (
            {SMALL_RESOURCE: 2},
            make_mixed_node({LARGE_RESOURCE: 1, GPU: 1}),
            {"Fits"},
            f"requests 2 {SMALL_RESOURCE}",
        ),
        ({GPU: 1}, make_mixed_node({SMALL_RESOURCE: 2}), {"Fits"}, "requests 1 GPU"),
        (
            {SMALL_RESOURCE: 1},
            make_mixed_node({SMALL_RESOURCE: 2, GPU: 1}),
            {"GPUsInUse"},
            "2 of 2 MIG instances taken by",
        ),
        (
            {SMALL_RESOURCE: 1, LARGE_RESOURCE: 1},
            make_mixed_node({LARGE_RESOURCE: 1}),
            {"GPUsInUse"},
            "1 of 1 MIG instance taken by",
        ),
        (
            {SMALL_RESOURCE: 3},
            make_mixed_node(),
            {"TooManyGPUs", "TooFewGPUs"},
            "Only 2 MIG instances in all",
        ),
        (
            {SMALL_RESOURCE: 1},
            make_mixed_node(advertised={SMALL_RESOURCE: 1, GPU: 1}, used={SMALL_RESOURCE: 1}),
            {"GPUsInUse", "StreamLost"},
            "",
        ),
        ({GPU: 7}, make_candidate(SINGLE, {GPU: 7}), {"Fits"}, ""),
        (
            {GPU: 1},
            make_candidate(SINGLE, {GPU: 7}, {GPU: 7}),
            {"GPUsInUse"},
            "7 of 7 MIG instances",
        ),
        (
            {SMALL_RESOURCE: 1},
            make_candidate(SINGLE, {GPU: 7}),
            {"NoSuchInstances", "OtherResource"},
            f"as {GPU}.",
        ),
        (
            {GPU: 1},
            MIG_ONLY_NODE,
            {"OtherResource"},
            f"advertised as {SMALL_RESOURCE}, {LARGE_RESOURCE}.",
        ),
        (
            {f"{SMALL_RESOURCE}x": 1},
            MIG_ONLY_NODE,
            {"NoSuchInstances", "OtherResource"},
            f"Nodes have {SMALL_RESOURCE}",
        ),
        (
            {SMALL_RESOURCE: 6},
            make_candidate(
                make_node_status(make_mig_gpu(SMALL_PROFILE, SMALL_PROFILE, replicas=3)),
                {SMALL_RESOURCE: 6},
            ),
            {"Fits"},
            "",
        ),
        ({GPU: 1}, make_dra_node(make_gpu()), {"ServedByDRA"}, "Use a ResourceClaim"),
        (
            {GPU: 1},
            make_candidate(
                make_node_status(make_mig_gpu(SMALL_PROFILE, resource=None, **LOST), phase="Failed")
            ),
            {"GPUWithdrawn"},
            "GPU-0 (GPULost)",
        ),
        (
            {GPU: 1},
            make_candidate(
                make_node_status(make_gpu(**RECONFIGURING), rearrangement="Draining"), used={GPU: 1}
            ),
            {"Rearranging"},
            "To all-balanced.",
        ),
        ({GPU: 1}, make_mixed_node({GPU: 1}, rearrangement="WaitingForTurn"), {"GPUsInUse"}, ""),
        (
            {SMALL_RESOURCE: 1},
            make_candidate(make_node_status(make_gpu(), rearrangement="WaitingForTurn"), {GPU: 1}),
            {"NoSuchInstances", "OtherResource", "Rearranging"},
            "",
        ),
    ],
)
def test_explain_pod_counts_each_resource_separately(limits, candidate, expected, expected_text):
    explanation = pod.explain_pod(PodInput(make_pod(limits), make_installation(), [candidate]), [])

    assert get_reasons(explanation.to_wire()) == expected
    assert expected_text in normalize_whitespace(render.render_pod(explanation))


def make_request(device_class, count=1, **fields):
    return {"deviceClassName": device_class, "count": count, **fields}


def make_claim(*alternatives, node_name=None):
    device_request = (
        {"firstAvailable": alternatives} if alternatives[1:] else {"exactly": alternatives[0]}
    )
    results = [{"driver": GPU_CLASS, "pool": node_name, "device": "gpu-0"}]
    status = {"allocation": {"devices": {"results": results}}} if node_name else {}
    item = {"metadata": {}, "spec": {"devices": {"requests": [device_request]}}, "status": status}
    return PodClaim.from_object("mine", item)


PROFILE = make_request(MIG_CLASS, selectors=[{"cel": {"expression": "profile == '9g'"}}])
CLASSES = {GPU_CLASS: True, MIG_CLASS: True, "big": True, "nic": False, "typo": None}
CLAIM_UNALLOCATED = "ClaimUnallocated"


def explain_claim(pod_claim, candidate, classes=CLASSES, **spec):
    item = make_pod(resourceClaims=[{"name": "gpu", "resourceClaimName": "mine"}])
    requested_classes = {name: classes[name] for name in pod_claim.classes}
    inputs = PodInput(
        item,
        make_installation(**spec),
        [candidate],
        claims=[pod_claim],
        device_classes=requested_classes,
    )
    return pod.explain_pod(inputs, [])


@pytest.mark.parametrize(
    ("pod_claim", "candidate", "expected", "expected_text"),
    [
        (
            PodClaim.from_object("mine", None),
            make_dra_node(make_gpu()),
            {"ClaimMissing"},
            "mine does not exist",
        ),
        (
            PodClaim.from_pending_template("t"),
            make_dra_node(make_gpu()),
            {"ClaimMissing"},
            "ResourceClaimTemplate t",
        ),
        (
            make_claim(make_request("typo")),
            make_dra_node(make_gpu()),
            {CLAIM_UNALLOCATED, "UnknownDeviceClass"},
            "DeviceClass typo",
        ),
        (
            make_claim(make_request(GPU_CLASS)),
            make_mixed_node(),
            {CLAIM_UNALLOCATED, "NoDRA"},
            "No node publishes its GPUs through DRA",
        ),
        (
            make_claim(make_request("big")),
            make_mixed_node(),
            {CLAIM_UNALLOCATED, "NoDRA"},
            "requests 1 of big",
        ),
        (
            make_claim(make_request("nic")),
            make_mixed_node(),
            {CLAIM_UNALLOCATED, "Fits"},
            "requests the devices of mine",
        ),
        (
            make_claim(make_request(GPU_CLASS)),
            make_candidate(None),
            {CLAIM_UNALLOCATED, "NoDRA", "NoGPUsKnown"},
            "",
        ),
        (
            make_claim(make_request(GPU_CLASS, 2)),
            make_dra_node(make_gpu(), make_mig_gpu(SMALL_PROFILE)),
            {CLAIM_UNALLOCATED, "TooFewGPUs"},
            "1 whole GPU",
        ),
        (
            make_claim(make_request(GPU_CLASS)),
            make_dra_node(
                make_gpu(), make_gpu(), x=["gpu-0"], y=["gpu-1-mig-a"], z=["gpu-1-mig-b"]
            ),
            {CLAIM_UNALLOCATED, "GPUsInUse"},
            "2 of 2 GPUs taken by the claims x, y, z.",
        ),
        (
            make_claim(make_request(GPU_CLASS)),
            make_dra_node(make_gpu(), make_mig_gpu(SMALL_PROFILE), x=["gpu-1-mig-a"]),
            {CLAIM_UNALLOCATED, "NoMatchingDevice"},
            "taken by the claim x.",
        ),
        (
            make_claim(make_request(GPU_CLASS, 2)),
            make_dra_node(make_gpu(), make_gpu(**LOST)),
            {CLAIM_UNALLOCATED, "GPUWithdrawn"},
            "GPULost",
        ),
        (
            make_claim(PROFILE),
            make_dra_node(make_gpu()),
            {CLAIM_UNALLOCATED, "NoSuchInstances"},
            "dynamicMIG is off",
        ),
        (
            make_claim(PROFILE),
            make_dra_node(make_mig_gpu(SMALL_PROFILE)),
            {CLAIM_UNALLOCATED, "NoMatchingDevice"},
            "where profile == '9g'",
        ),
        (
            make_claim(make_request(GPU_CLASS, 2), PROFILE),
            make_dra_node(make_mig_gpu(SMALL_PROFILE)),
            {CLAIM_UNALLOCATED, "NoMatchingDevice"},
            " or 1",
        ),
        (
            make_claim(PROFILE),
            make_dra_node(make_mig_gpu(SMALL_PROFILE)),
            {CLAIM_UNALLOCATED, "NoMatchingDevice"},
            "All its devices are free",
        ),
        (
            make_claim(make_request(GPU_CLASS), node_name="b"),
            make_dra_node(make_gpu()),
            {"ClaimElsewhere"},
            "devices on b",
        ),
        (
            make_claim(make_request(GPU_CLASS), node_name="a"),
            make_dra_node(make_gpu(), mine=["gpu-0"]),
            {"Fits"},
            "",
        ),
    ],
)
def test_explain_pod_reports_why_claim_is_pending(pod_claim, candidate, expected, expected_text):
    explanation = explain_claim(pod_claim, candidate)

    assert get_reasons(explanation.to_wire()) == expected
    assert expected_text in normalize_whitespace(render.render_pod(explanation))


def test_dynamic_mig_node_does_not_report_missing_instances():
    explanation = explain_claim(
        make_claim(PROFILE), make_dra_node(make_gpu()), dra={"enabled": True, "dynamicMIG": True}
    )

    assert get_reasons(explanation.to_wire()) == {CLAIM_UNALLOCATED, "NoMatchingDevice"}


def test_invalid_selector_is_not_reported_as_fitting():
    failed = UNALLOCATED | {"message": "claim mine: selector #0: CEL runtime error: no such key: x"}
    status = {"phase": "Pending", "conditions": [failed]}
    item = make_pod(status=status, resourceClaims=[{"name": "gpu", "resourceClaimName": "mine"}])
    inputs = PodInput(
        item,
        make_installation(),
        [make_dra_node(make_gpu())],
        claims=[make_claim(make_request(GPU_CLASS))],
    )

    assert get_reasons(pod.explain_pod(inputs, []).to_wire()) == {
        CLAIM_UNALLOCATED,
        "InvalidSelector",
    }


def test_missing_stoker_class_is_reported_as_dra_disabled():
    explanation = explain_claim(
        make_claim(make_request(GPU_CLASS)), make_mixed_node(), {GPU_CLASS: None}
    )

    assert get_reasons(explanation.to_wire()) == {CLAIM_UNALLOCATED, "NoDRA"}
    assert [
        resource_claims.is_stoker_class(device_class)
        for device_class in (*build_gpu_device_classes(), {"spec": {}})
    ] == [
        1,
        1,
        1,
        0,
    ]


def test_claim_references_resolve_names_and_templates():
    entries = [
        {"name": name, "resourceClaimTemplateName": f"t-{name}"} for name in ("a", "b", "needless")
    ]
    statuses = [{"name": "a", "resourceClaimName": "a-1"}, {"name": "needless"}]
    item = make_pod(
        resourceClaims=[*entries, {"name": "c", "resourceClaimName": "mine"}],
        status={"resourceClaimStatuses": statuses},
    )

    assert list(resource_claims.iter_claim_references(item)) == [
        ("a-1", True),
        ("t-b", False),
        ("mine", True),
    ]


@pytest.mark.parametrize(
    ("phase", "sandbox", "message", "expected"),
    [
        ("Pending", "False", "No.", {"ClaimNotPrepared"}),
        ("Pending", "False", "spec.devices.config[0].opaque: no.", {"InvalidClaimConfig"}),
        ("Pending", "True", "No.", set()),
        ("Running", "", "No.", set()),
    ],
)
def test_prepare_failure_is_reported_until_sandbox_exists(phase, sandbox, message, expected):
    conditions = [{"type": "PodReadyToStartContainers", "status": sandbox}]
    status, claims = {"phase": phase, "conditions": conditions}, [{"name": "gpu"}]
    event = Event(time="", type="Warning", reason="FailedPrepareDynamicResources", message=message)
    item = make_pod(status=status, nodeName="a", resourceClaims=claims)

    explanation = pod.explain_pod(
        PodInput(item, make_installation(), [make_dra_node(make_gpu())], events=[event]), []
    )

    assert get_reasons(explanation.to_wire()) == expected


@pytest.mark.parametrize(
    ("reason", "message", "candidate", "expected"),
    [
        (
            f"OutOf{SMALL_RESOURCE}",
            "",
            make_mixed_node({SMALL_RESOURCE: 2}),
            {"RefusedByKubelet", "GPUsInUse"},
        ),
        (
            f"OutOf{SMALL_RESOURCE}",
            "",
            make_dra_node(make_gpu()),
            {"RefusedByKubelet", "ServedByDRA"},
        ),
        ("OutOfcpu", "", make_mixed_node(), {"ContainerTrouble"}),
        (
            "UnexpectedAdmissionError",
            "a client of MPS can have only 1",
            make_mixed_node(),
            {"TooManyReplicas"},
        ),
    ],
)
def test_kubelet_rejection_has_specific_reason(reason, message, candidate, expected):
    item = make_pod(
        {SMALL_RESOURCE: 2}, status={"phase": "Failed", "reason": reason, "message": message}
    )
    item["spec"]["nodeName"] = "a"

    assert (
        get_reasons(pod.explain_pod(PodInput(item, make_installation(), [candidate]), []).to_wire())
        == expected
    )


@pytest.mark.parametrize("is_listed", [True, False])
def test_only_listed_pod_blocks_layout_change(is_listed):
    blocking_pods = ["ml/train" if is_listed else "ml/other"]
    candidate = make_mixed_node(rearrangement="Draining", occupants=blocking_pods)
    item = make_pod({SMALL_RESOURCE: 1}, status={"phase": "Running"}, nodeName="a")

    explanation = pod.explain_pod(
        PodInput(item, make_installation(rollout={"evictJobsAfterSeconds": 90}), [candidate]), []
    )

    assert [finding.reason for finding in explanation.findings] == [
        "HoldsUpRearrangement"
    ] * is_listed
    assert (
        "90 seconds after the node got its disruption permit"
        in normalize_whitespace(render.render_pod(explanation))
    ) is is_listed


def test_explain_pod_reports_unhealthy_parent_of_mig_instance():
    item = make_pod({SMALL_RESOURCE: 1}, status={"phase": "Running"}, nodeName="a")
    usage = {"a": NodeGPUUsage({"MIG-0": ["ml/train"]})}

    explanation = pod.explain_pod(
        PodInput(
            item,
            make_installation(),
            [make_candidate(make_node_status(make_mig_gpu(SMALL_PROFILE, **LOST)))],
            usage=usage,
        ),
        [],
    )

    assert "keeps MIG-0" in get_messages(explanation.to_wire(), "GPUWithdrawn")


@pytest.mark.parametrize(
    ("report", "advertised", "expected_texts"),
    [
        (
            make_node_status(make_gpu(), make_gpu(), dra=True),
            {},
            ["2 of 2 GPUs in service through DRA"],
        ),
        (
            SINGLE,
            {GPU: 7},
            ["7 of 7 MIG instances in service", f"partitioned into 7 x {SMALL_PROFILE} as {GPU}."],
        ),
        (
            make_node_status(make_mig_gpu(SMALL_PROFILE, LARGE_PROFILE), make_gpu()),
            {SMALL_RESOURCE: 1, LARGE_RESOURCE: 1, GPU: 1},
            [
                "3 of 3 devices",
                "all-balanced: success.",
                f"MIG-1 ({LARGE_PROFILE}) is allocated to ml/x.",
            ],
        ),
        (
            make_node_status(make_gpu(replicas=4, resource=GPU, mps="25% of threads, 9 MiB")),
            {GPU: 4},
            ["4 of 4 GPU replicas", f"through MPS as 4 {GPU} (25% of threads, 9 MiB each)"],
        ),
    ],
)
def test_explain_node_shows_partitioning_and_sharing(report, advertised, expected_texts):
    candidate = make_candidate(
        report, advertised, labels={"nvidia.com/mig.config.state": "success"}
    )
    mig = {"strategy": "mixed", "layout": "all-balanced"}
    inputs = NodeInput(
        candidate, make_installation(mig=mig), report, None, NodeGPUUsage({"MIG-1": ["ml/x"]})
    )

    explanation = node.explain_node(inputs, [])

    assert (explanation.usable, explanation.findings) == (True, [])
    assert [
        expected
        for expected in expected_texts
        if expected not in normalize_whitespace(render.render_node(explanation))
    ] == []


def test_is_mps_requires_agent_namespace():
    labels = {"app.kubernetes.io/name": "stoker", "app.kubernetes.io/component": "mps"}
    mps_pod, other = (
        {"metadata": {"namespace": namespace, "labels": labels}} for namespace in ("stoker", "ml")
    )
    agent = {"metadata": {"namespace": "stoker"}}

    assert [is_mps(candidate, agent) for candidate in (mps_pod, other, agent)] == [
        True,
        False,
        False,
    ]
