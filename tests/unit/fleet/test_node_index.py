"""The incremental node index matches a full scan, and reads only a few nodes for each update."""

from hypothesis import given
from hypothesis import strategies as st

from stoker.api.gpunode import GPUNodeStatus, Phase
from stoker.api.parse import parse_spec
from stoker.api.policy import ClusterPolicyStatus
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import desired_node, node_summary, policy_status
from stoker.fleet.desired_node import ManagedNode
from stoker.fleet.node_index import IndexInputs, NodeIndex
from stoker.node.status import build_node_status
from tests.support import factories
from tests.support.factories import AGENT_INFO, BOOT_ID, NOW

POOLS = [{"name": node, "nodeSelector": {node: "yes"}} for node in ("one", "other")]
INPUTS = IndexInputs(EffectivePolicy(parse_spec({"pools": POOLS})), "digest", was_ready=False)
_BLANK = GPUNodeView("uid", 1, None, GPUNodeStatus())
STATUSES = {
    kind: build_node_status(
        phase, factories.make_node_state(phase, gpus=gpus), _BLANK, AGENT_INFO, NOW
    )
    for kind, (phase, gpus) in {
        "ready": (Phase.READY, None),
        "small": (Phase.READY, [factories.make_nvml_gpu(0)]),
        "degraded": (
            Phase.DEGRADED,
            [factories.make_nvml_gpu(0, memory=factories.UNSUPPORTED_CALL)],
        ),
        "failed": (Phase.FAILED, [factories.make_nvml_gpu(0, uuid=factories.GPU_LOST_CALL)]),
    }.items()
}
KINDS = [*STATUSES, "down", "podless", "new", "in two pools", "gone"]


def make_managed_node(name, kind):
    labels = {"kubernetes.io/os": "linux"} | dict.fromkeys(
        ["one", "other"] * ("two" in kind), "yes"
    )
    node = NodeView(name, labels=labels, boot_id=BOOT_ID, is_ready=kind != "down")
    status = STATUSES.get(kind, STATUSES["ready"])
    gpu_node = GPUNodeView("uid", 1, INPUTS.policy.get_node_spec(labels), status)
    pods = (AgentPodView(AGENT_INFO.pod_uid, name, "digest"),) * (kind != "podless")
    return None if kind == "gone" else ManagedNode(node, None if kind == "new" else gpu_node, pods)


def build_status(nodes, blockers):
    return policy_status.build_policy_status(
        INPUTS.policy, nodes, blockers, ClusterPolicyStatus(), 1, NOW
    )


@given(st.lists(st.tuples(st.lists(st.integers(0, 30)), st.sampled_from(KINDS)), max_size=8))
def test_incremental_summary_equals_full_summary(changes):
    fleet = {}
    node_index = NodeIndex(fleet.get)
    for numbers, kind in changes:
        for name in map(str, numbers):
            fleet[name] = make_managed_node(name, kind)
            node_index.update_node(name, INPUTS, NOW)

        managed_nodes = list(filter(None, fleet.values()))
        plans = (
            desired_node.plan_desired_state(INPUTS.policy, node, NOW, agents_deployed=True)
            for node in managed_nodes
        )
        summaries = filter(
            None,
            map(
                node_summary.summarize_node,
                managed_nodes,
                plans,
                ["digest"] * len(managed_nodes),
                strict=True,
            ),
        )
        overlaps = policy_status.find_pool_overlaps(
            INPUTS.policy, [node.node for node in managed_nodes]
        )
        assert build_status(
            node_index.list_summaries(INPUTS, NOW), node_index.list_overlaps()
        ) == build_status([*summaries], overlaps)


def test_update_reads_constant_number_of_nodes():
    def count_reads(size):
        fleet, read_names = (
            {str(index): make_managed_node(str(index), "ready") for index in range(size)},
            [],
        )
        node_index = NodeIndex(lambda name: read_names.append(name) or fleet[name])
        for name in fleet:
            node_index.update_node(name, INPUTS, NOW)
        read_names.clear()
        fleet["7"] = make_managed_node("7", "failed")
        node_index.update_node("7", INPUTS, NOW)
        assert build_status(node_index.list_summaries(INPUTS, NOW), []).ready_nodes == size - 1
        node_index.list_representatives()
        return len(read_names)

    assert count_reads(2000) == count_reads(20) < 10
