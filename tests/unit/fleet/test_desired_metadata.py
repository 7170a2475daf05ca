"""The Node's condition and taints."""

from dataclasses import replace

import pytest

from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.policy import ClusterPolicySpec
from stoker.core.effective_policy import NFD_KERNEL_LABEL, EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import GPUNodeView, NodeView
from stoker.fleet import desired_node, gpu_events
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.node_metadata import build_node_patch
from stoker.node.status import build_node_status
from tests.support.factories import (
    AGENT_INFO,
    BOOT_ID,
    NOW,
    UNSUPPORTED_CALL,
    make_node_state,
    make_nvml_gpu,
)

STARTUP = {"startupTaint": {"enabled": True}}
NFD_ONLY = STARTUP | {"nodeFeatures": {"discovery": "NFD"}}
REGISTERED = {"taints": ({"key": "stoker.dev/not-validated", "effect": "NoSchedule"},)}
NO_UVM = {"uvm_loaded": False}


def make_gpu_node(phase, **hardware):
    blank = GPUNodeView("uid", 1, GPUNodeSpec(), GPUNodeStatus())
    status = build_node_status(phase, make_node_state(phase, **hardware), blank, AGENT_INFO, NOW)
    return replace(blank, status=status)


def plan_metadata(spec, gpu_node=None, labels=(), **node):
    node = {"labels": {"kubernetes.io/os": "linux", **dict(labels)}, "boot_id": BOOT_ID} | node
    policy = EffectivePolicy(ClusterPolicySpec.model_validate(spec), nfd_installed=True)
    return desired_node.plan_desired_state(
        policy, ManagedNode(NodeView("n", **node), gpu_node), NOW, agents_deployed=True
    ).metadata


@pytest.mark.parametrize(
    ("gpu_node", "condition", "lost"),
    [
        (make_gpu_node(Phase.READY), ("True", "AsExpected"), False),
        (
            make_gpu_node(Phase.DEGRADED, gpus=[make_nvml_gpu(0, name=UNSUPPORTED_CALL)]),
            ("True", "AsExpected"),
            False,
        ),
        (
            make_gpu_node(Phase.DEGRADED, gpus=[make_nvml_gpu(0), make_nvml_gpu(1, mig=1)]),
            ("True", "AsExpected"),
            False,
        ),
        (
            make_gpu_node(
                Phase.DEGRADED, gpus=[make_nvml_gpu(0), make_nvml_gpu(1, recovery_action=1)]
            ),
            ("False", "ResetRequired"),
            True,
        ),
        (make_gpu_node(Phase.FAILED, **NO_UVM), ("False", "UVMMissing"), True),
    ],
)
def test_node_condition_is_false_only_for_gpu_fault(gpu_node, condition, lost):
    stale = replace(
        gpu_node,
        status=desired_node.build_stale_status(gpu_node, Diagnostic(Reason.AgentUnavailable), NOW),
    )
    taint_spec = {"health": {"taintOnGPULoss": True}}

    assert plan_metadata({}, gpu_node).condition[:2] == condition
    assert plan_metadata({}, stale).condition[:2] == ("Unknown", "AgentUnavailable")
    assert plan_metadata({}, gpu_node).taints == set()
    for candidate in (gpu_node, stale):
        assert plan_metadata(taint_spec, candidate).taints == (
            {"stoker.dev/gpu-lost"} if lost else set()
        )


@pytest.mark.parametrize(
    ("spec", "gpu_node", "node", "tainted"),
    [
        (STARTUP, None, {}, False),
        (STARTUP, None, REGISTERED, True),
        (STARTUP, None, {"labels": {"stoker.dev/nfd.nvidia-gpu": "true"}}, True),
        (STARTUP, make_gpu_node(Phase.FAILED, **NO_UVM), {}, True),
        (STARTUP, make_gpu_node(Phase.READY), REGISTERED, False),
        (STARTUP, make_gpu_node(Phase.NO_GPU), REGISTERED, False),
        (STARTUP, make_gpu_node(Phase.FAILED, **NO_UVM), {"validated_boot_id": BOOT_ID}, False),
        (
            STARTUP,
            make_gpu_node(Phase.READY),
            {"validated_boot_id": BOOT_ID, "boot_id": "boot-2"},
            True,
        ),
        (NFD_ONLY, None, REGISTERED, True),
        (NFD_ONLY, None, REGISTERED | {"labels": {NFD_KERNEL_LABEL: "6"}}, False),
        ({}, make_gpu_node(Phase.FAILED, **NO_UVM), {}, False),
    ],
)
def test_startup_taint_stays_until_node_is_validated_in_this_boot(spec, gpu_node, node, tainted):
    assert plan_metadata(spec, gpu_node, **node).startup.is_tainted is tainted


@pytest.mark.parametrize("nfd_installed", [True, False])
@pytest.mark.parametrize(
    ("node", "expected"),
    [(REGISTERED, True), ({}, False), (REGISTERED | {"labels": {NFD_KERNEL_LABEL: "6"}}, False)],
)
def test_agent_is_scheduled_when_startup_taint_blocks_nfd_worker(node, expected, nfd_installed):
    policy = EffectivePolicy(
        ClusterPolicySpec.model_validate(NFD_ONLY), nfd_installed=nfd_installed
    )
    labels = {"kubernetes.io/os": "linux", **node.get("labels", {})}
    view = NodeView("n", **(node | {"labels": labels}), boot_id=BOOT_ID)

    patch = build_node_patch(view, plan_metadata(NFD_ONLY, **node)) or {"metadata": {"labels": {}}}

    assert policy.runs_agent_on(labels | patch.get("metadata", {}).get("labels", {})) is expected


@pytest.mark.parametrize("phase", [Phase.READY, Phase.NO_GPU])
def test_discovery_label_is_removed_with_startup_taint(phase):
    labels = {"kubernetes.io/os": "linux", "stoker.dev/discovery.pending": "true"}
    view = NodeView("n", labels=labels, boot_id=BOOT_ID, **REGISTERED)

    patch = build_node_patch(
        view, plan_metadata(NFD_ONLY, make_gpu_node(phase), labels, **REGISTERED)
    )

    assert patch["spec"] == {"taints": None}
    assert patch["metadata"]["labels"]["stoker.dev/discovery.pending"] is None


def test_each_gpu_fault_and_recovery_produces_one_event():
    faulty = [
        make_nvml_gpu(0, recovery_action=1),
        make_nvml_gpu(1),
        make_nvml_gpu(2, recovery_action=1),
    ]
    reports = [
        faulty,
        faulty,
        [
            make_nvml_gpu(0),
            make_nvml_gpu(1, recovery_action=2),
            make_nvml_gpu(2, recovery_action=1),
        ],
    ]
    before, events = {}, []
    for status in (make_gpu_node(Phase.DEGRADED, gpus=gpus).status for gpus in reports):
        after = gpu_events.update_gpu_faults(status, before)
        events.append(
            [
                (reason, text.partition(":")[0])
                for reason, text in gpu_events.list_gpu_events(status, before, after)
            ]
        )
        before = after

    assert events == [
        [("ResetRequired", "GPU-0, GPU-2")],
        [],
        [("GPUReturned", "GPU-0"), ("RebootRequired", "GPU-1")],
    ]
