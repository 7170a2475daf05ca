"""A node's pool does not depend on the labels that the pool's settings change."""

import pytest

from stoker.api.gpunode import GPU, GPUNodeStatus, Phase
from stoker.api.parse import parse_spec
from stoker.api.passthrough import PassthroughGPU
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.installation import InstallationSettings
from stoker.core.views import AgentPodView, GPUNodeView, NodeView
from stoker.fleet import agent_manifest, desired_metadata, desired_node, node_metadata
from stoker.node.status import build_node_status
from tests.support import factories

LINUX = {"kubernetes.io/os": "linux"}
PRODUCT, MODEL = "nvidia.com/gpu.product", "stoker.dev/gpu.model"
SHARING = {"sharing": {"replicas": 4}}
DEFAULT_POLICY = EffectivePolicy(parse_spec({}))


def make_policy(*pools, **spec):
    named_pools = [{"name": f"pool-{index}"} | pool for index, pool in enumerate(pools)]
    return EffectivePolicy(parse_spec(spec | {"pools": named_pools}))


def build_expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def build_status(spec=None):
    """Return the status of a node with two T4s whose agent has applied `spec`."""
    gpu_node = GPUNodeView("uid", 1, spec, GPUNodeStatus())
    state = factories.make_node_state(spec=spec)
    return build_node_status(Phase.READY, state, gpu_node, factories.AGENT_INFO, factories.NOW)


def apply_status(labels, status):
    """Return a Node's `labels` after the controller has processed `status`."""
    features = dict.fromkeys(key for key in labels if key.startswith("nvidia.com/"))
    node = NodeView("node", labels=labels, owned_labels=features)
    patch = (
        node_metadata.build_node_patch(
            node, desired_metadata.build_metadata(DEFAULT_POLICY, node, status)
        )
        or {}
    )
    merged = labels | patch.get("metadata", {}).get("labels", {})
    return {key: value for key, value in merged.items() if value is not None}


def trace_pools(policy):
    """Return the node's pool after each of six rounds of applying its spec and relabelling it."""
    labels, pools = LINUX, []
    for _ in range(6):
        labels = apply_status(labels, build_status(policy.get_node_spec(labels)))
        pools.append(policy.get_node_spec(labels).pool)
    return pools


@pytest.mark.parametrize(
    "selector",
    [
        {"nodeSelector": {PRODUCT: "Tesla-T4"}},
        {"nodeSelector": {MODEL: "Tesla-T4"}},
        {"nodeSelector": {"nvidia.com/gpu.replicas": "1"}},
        {"nodeSelector": {"nvidia.com/gpu.sharing-strategy": "none"}},
        {"nodeSelector": {"nvidia.com/mps.capable": "false"}},
        build_expression(PRODUCT, "In", "NVIDIA-L4", "Tesla-T4"),
        build_expression(PRODUCT, "NotIn", "Tesla-T4-SHARED"),
        build_expression("nvidia.com/gpu.memory", "Lt", "16000"),
    ],
    ids=str,
)
def test_sharing_keeps_node_in_its_pool(selector):
    policy = make_policy(selector | {"sharing": {"replicas": 4, "strategy": "MPS"}})

    assert trace_pools(policy) == ["pool-0"] * 6


def test_pool_that_removes_its_own_label_value_has_no_nodes():
    pool = {"nodeSelector": {PRODUCT: "Tesla-T4-SHARED"}, "sharing": {"replicas": 1}}

    assert trace_pools(make_policy(pool, **SHARING)) == [None] * 6


def test_node_does_not_oscillate_between_pools():
    first = {"nodeSelector": {"nvidia.com/gpu.replicas": "8"}}
    second = {"nodeSelector": {PRODUCT: "Tesla-T4-SHARED"}, "sharing": {"replicas": 8}}

    assert len(set(trace_pools(make_policy(first, second, **SHARING)))) == 1


@pytest.mark.parametrize(
    "pool",
    [
        {"nodeSelector": {PRODUCT: "Tesla-T4-SHARED"}, "sharing": {"replicas": 8}},
        {"nodeSelector": {"nvidia.com/gpu.replicas": "4"}, "fallback": {"mode": "Taint"}},
        {"nodeSelector": {"stoker.dev/gpu.health": "healthy"}, "sharing": {"replicas": 8}},
    ],
    ids=str,
)
def test_pool_matches_current_value_that_it_does_not_change(pool):
    assert trace_pools(make_policy(pool, **SHARING)) == ["pool-0"] * 6


def test_second_pool_for_shared_product_is_not_overlap():
    products = ("Tesla-T4", "Tesla-T4-SHARED")
    policy = make_policy(*({"nodeSelector": {PRODUCT: name}} | SHARING for name in products))
    labels = apply_status(LINUX, build_status(policy.get_node_spec({PRODUCT: "Tesla-T4"})))

    assert (labels[PRODUCT], policy.match_pools(labels)) == ("Tesla-T4-SHARED", ["pool-0"])


def build_partitioned_status():
    status = build_status()
    instance_labels = {
        PRODUCT: "Tesla-T4-MIG-1g.5gb",
        "nvidia.com/gpu.count": "14",
        "nvidia.com/gpu.memory": "4864",
    }
    return status.model_copy(update={"labels": status.labels | instance_labels})


def build_passthrough_status(bound_count):
    devices = [
        PassthroughGPU(
            pci_address=factories.make_pci_address(index), ids="", bound=True, schedulable=True
        )
        for index in range(bound_count)
    ]
    gpus = build_status().gpus[bound_count:]
    return GPUNodeStatus(gpus=gpus, passthrough=devices, labels={})


UNIDENTIFIED_GPU = GPU(pci_address=factories.make_pci_address(0), schedulable=False)


@pytest.mark.parametrize(
    "status",
    [
        pytest.param(build_partitioned_status(), id="mig"),
        pytest.param(build_passthrough_status(1), id="partial-passthrough"),
        pytest.param(build_passthrough_status(2), id="full-passthrough"),
        pytest.param(GPUNodeStatus(gpus=[UNIDENTIFIED_GPU], labels={}), id="failed-driver"),
    ],
)
def test_hardware_selectors_match_after_reconfiguration(status):
    selector = {
        PRODUCT: "Tesla-T4",
        "nvidia.com/gpu.count": "2",
        "nvidia.com/gpu.memory": "15360",
        "nvidia.com/gpu.family": "turing",
    }
    labels = apply_status(apply_status(LINUX, build_status()), status)

    assert labels.get(PRODUCT) != "Tesla-T4"
    assert make_policy({"nodeSelector": selector}).match_pools(labels) == ["pool-0"]


def test_model_label_follows_replaced_hardware():
    labels = apply_status(LINUX, build_status())
    replacement = GPU(pci_address=factories.make_pci_address(1), name="NVIDIA L4", schedulable=True)

    labels = apply_status(labels, GPUNodeStatus(gpus=[UNIDENTIFIED_GPU, replacement], labels={}))

    assert labels == LINUX | {MODEL: "NVIDIA-L4", "stoker.dev/gpu.count": "1"}


@pytest.mark.parametrize("suffix", ["-SHARED", "-MIG-1g.5gb", "-MIG-1c.3g.20gb-SHARED"])
def test_node_with_only_product_label_matches_model(suffix):
    policy = make_policy({"nodeSelector": {PRODUCT: "A100", MODEL: "A100"}})

    assert policy.match_pools({PRODUCT: f"A100{suffix}"}) == ["pool-0"]


def test_driver_pool_ignores_version_installed_by_stoker():
    labels = {"nvidia.com/cuda.driver.major": "570"}
    installed = labels | {"stoker.dev/driver": "570-195-03-0"}
    upgrading = make_policy({"nodeSelector": labels, "driver": {"version": "580.95.05"}})

    assert upgrading.match_pools(installed) == []
    assert upgrading.match_pools(labels) == ["pool-0"]
    assert make_policy({"nodeSelector": labels} | SHARING).match_pools(installed) == ["pool-0"]


@pytest.mark.parametrize(
    ("selected", "current", "original"),
    [("Tesla-T4", "Tesla-T4-SHARED", None), ("Tesla-T4-SHARED", "Tesla-T4", "Tesla-T4-SHARED")],
)
def test_changed_label_keeps_node_in_policy(selected, current, original):
    labels = apply_status(LINUX, build_status()) | {PRODUCT: current}
    node = NodeView(
        "node", labels=labels, owned_labels={PRODUCT: original}, boot_id=factories.BOOT_ID
    )
    gpu_node = GPUNodeView("uid", 1, DEFAULT_POLICY.default_node_spec, build_status())
    managed_node = desired_node.ManagedNode(
        node, gpu_node, (AgentPodView(factories.AGENT_INFO.pod_uid, "node"),)
    )
    policy = make_policy(nodeSelector={PRODUCT: selected})

    assert desired_node.plan_desired_state(
        policy, managed_node, factories.NOW, agents_deployed=True
    ).is_registered


def test_policy_expressions_apply_to_controller_and_agent_affinity():
    expression = build_expression("team", "NotIn", "web", "rendering")
    policy = make_policy(**expression)
    installation = InstallationSettings(namespace="stoker", image="stoker")

    affinity = agent_manifest.build_agent_daemon_set(policy, installation)["spec"]["template"][
        "spec"
    ]["affinity"]

    (required,) = affinity["nodeAffinity"].values()
    candidate_term = required["nodeSelectorTerms"][-1]["matchExpressions"]
    assert expression["matchExpressions"][0] in candidate_term
    assert [policy.selects_node(LINUX | {"team": team}) for team in ("ml", "web")] == [True, False]
