"""Pods that get a GPU through an extended resource that DRA provides."""

from dataclasses import replace

import pytest

from stoker.api.gpunode import GPUNodeStatus
from stoker.cli.explain import extended_resources, render
from stoker.cli.explain import pod as explain_pod
from stoker.cli.explain.inputs import PodInput
from stoker.cli.top.fetch import _may_use_gpu
from stoker.core.gpu_pods import GPUPod
from tests.support.explain import get_reasons
from tests.support.gpu_status import SMALL_PROFILE, make_gpu, make_mig_gpu, make_node_status
from tests.unit.cli.test_explain_partitioned import (
    GPU,
    GPU_CLASS,
    LOST,
    MIG_CLASS,
    make_candidate,
    make_dra_node,
    make_installation,
    make_pod,
    normalize_whitespace,
)

PREFIX = "deviceclass.resource.kubernetes.io/"
CLAIM_STATUS = {"phase": "Running", "extendedResourceClaimStatus": {"resourceClaimName": "made"}}


@pytest.mark.parametrize(
    "pod",
    [
        make_pod({"example.com/gpu": 1}, status=CLAIM_STATUS),
        make_pod({PREFIX + GPU_CLASS: 1}),
        make_pod(initContainers=[{"resources": {"limits": {PREFIX + MIG_CLASS: "1"}}}]),
    ],
)
def test_pod_with_generated_claim_counts_when_node_lists_it(pod):
    workload, status = GPUPod.from_object(pod), make_node_status(make_gpu(), dra=True)

    assert workload.may_use_gpu(status.model_copy(update={"occupants": ["ml/train"]}))
    assert not workload.may_use_gpu(status.model_copy(update={"occupants": ["ml/other"]}))
    assert not workload.may_use_gpu(GPUNodeStatus())
    assert _may_use_gpu(pod)


@pytest.mark.parametrize("limits", [{PREFIX + GPU_CLASS: 0}, {"example.com/nic": 1}])
def test_pod_without_claim_or_gpu_request_is_not_gpu_pod(limits):
    assert GPUPod.from_object(make_pod(limits)) is None
    assert not _may_use_gpu(make_pod(limits))


def build_class(name, resource=None, created_at="2026"):
    spec = {"extendedResourceName": resource} if resource else {}
    return {"metadata": {"name": name, "creationTimestamp": created_at}, "spec": spec}


def test_resolve_classes_prefers_newest_then_first_name():
    classes = [build_class("a", GPU, "2025"), build_class("b", GPU), build_class("c", GPU)]
    spec = make_pod({GPU: 1, PREFIX + "c": 1, PREFIX + "typo": 1})["spec"]

    assert extended_resources.resolve_classes(spec, classes) == {GPU: "b", PREFIX + "c": "c"}


def explain_pending_pod(limits, *nodes):
    pod = make_pod(limits)
    classes = [build_class(GPU_CLASS, GPU), build_class(MIG_CLASS)]
    class_by_resource = extended_resources.resolve_classes(pod["spec"], classes)
    return explain_pod.explain_pod(
        PodInput(pod, make_installation(), nodes, class_by_resource=class_by_resource), []
    )


@pytest.mark.parametrize(
    ("limits", "node", "expected_reasons", "expected_text"),
    [
        (
            {GPU: 1},
            make_dra_node(make_gpu(), x=["gpu-0"]),
            {"GPUsInUse"},
            "1 of 1 GPU taken by the claim x.",
        ),
        ({GPU: 2}, make_dra_node(make_gpu(), make_gpu(**LOST)), {"GPUWithdrawn"}, "GPULost"),
        (
            {GPU: 2},
            make_dra_node(make_gpu()),
            {"TooManyGPUs", "TooFewGPUs"},
            "no node has more than 1",
        ),
        ({GPU: 1}, make_dra_node(make_mig_gpu(SMALL_PROFILE)), {"TooFewGPUs"}, "Only 0 whole GPUs"),
        (
            {GPU: 1},
            make_candidate(make_node_status(make_gpu()), {GPU: 1}, {GPU: 1}),
            {"GPUsInUse"},
            "by ml/other",
        ),
        (
            {PREFIX + GPU_CLASS: 1},
            make_candidate(make_node_status(make_gpu()), {GPU: 1}),
            {"NoDRA"},
            f"1 {PREFIX}{GPU_CLASS}",
        ),
        (
            {PREFIX + MIG_CLASS: 1},
            make_dra_node(make_gpu()),
            {"NoSuchInstances"},
            "dynamicMIG is off",
        ),
        (
            {PREFIX + "typo": 1},
            make_dra_node(make_gpu()),
            {"UnknownResource"},
            f"No node advertises {PREFIX}typo",
        ),
    ],
)
def test_explain_applies_the_generated_claim(limits, node, expected_reasons, expected_text):
    explanation = explain_pending_pod(limits, node)

    assert get_reasons(explanation.to_wire()) == expected_reasons
    assert expected_text in normalize_whitespace(render.render_pod(explanation))


def test_explain_counts_the_gpus_of_dra_nodes_in_a_mixed_fleet():
    small_node = make_candidate(make_node_status(make_gpu()), {GPU: 1})
    small_node = replace(small_node, node=replace(small_node.node, name="small"))

    explanation = explain_pending_pod(
        {GPU: 2}, small_node, make_dra_node(make_gpu(), make_gpu(), x=["gpu-0"])
    )

    assert get_reasons(explanation.to_wire()) == {"TooFewGPUs", "GPUsInUse"}


def test_explain_lists_the_generated_claim_of_a_running_pod():
    pod = make_pod({"example.com/gpu": 1}, status=CLAIM_STATUS, nodeName="a")

    assert explain_pod.explain_pod(
        PodInput(pod, make_installation(), [make_dra_node(make_gpu())]), []
    ).resource_claims == ["made"]
