"""ComputeDomains on two trays of a GB200 rack, whose IMEX daemons really connect."""

import re

import pytest
import yaml

from tests.e2e.mixed_vendors.cluster import LIST_DEVICES
from tests.support.cluster import ROOT
from tests.support.waiting import wait_until

TRAYS = ("tray-a", "tray-b")
CHANNELS = "/dev/nvidia-caps-imex-channels"
CLASS = "compute-domain-default-channel.nvidia.com"


@pytest.fixture
def cluster(cluster):
    """Asserts after each test that no claim, file or daemon remains."""
    for tray in TRAYS:
        wait_until(lambda tray=tray: cluster.list_stoker_pods("imex", tray))
    yield cluster
    cluster.kubectl("delete", "pods,computedomains", "--all")
    for node in (*TRAYS, "t4"):
        wait_until(lambda node=node: not cluster.list_claim_files(node))
    wait_until(lambda: not list_members(cluster))
    wait_until(lambda: not cluster.list_objects("resourceclaimtemplate", labels=MANAGED_BY_STOKER))
    wait_until(lambda: not cluster.list_objects("resourceclaim"))
    assert not any(map(cluster.get_imex_pid, TRAYS))


MANAGED_BY_STOKER = "app.kubernetes.io/managed-by=stoker"


def list_members(cluster):
    slots = (
        slot for clique in cluster.list_objects("nvlinkclique") for slot in clique["seats"].values()
    )
    return {slot["node"] for slot in slots if "domain" in slot} | cluster.list_names(
        "computedomainmember"
    )


def wait_for_peers(cluster):
    def are_connected():
        one, other = map(cluster.get_slot_index, TRAYS)
        return list(map(cluster.list_connected_indexes, TRAYS)) == [{other}, {one}]

    wait_until(are_connected)


def create_forged_template(cluster, name, uid):
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "ComputeDomainChannelConfig"}
    opaque = {"driver": "compute-domain.nvidia.com", "parameters": parameters | {"domainID": uid}}
    return cluster.create_claim_template(name, CLASS, [{"opaque": opaque}])


def test_workload_survives_daemon_agent_and_domain_deletion(cluster):
    assert not any(map(cluster.get_imex_pid, TRAYS))
    cluster.create_domain("job", numNodes=2)
    gpu = cluster.create_claim_template("gpu", "gpu.nvidia.com")

    pods = [
        cluster.start_pod_with_claims(entry, "job", gpu, script=f"cuda-check >&2 && {LIST_DEVICES}")
        for entry in TRAYS
    ]

    for pod in pods:
        assert f"{CHANNELS}/channel0 " in cluster.wait_for_output(pod)
    before = cluster.wait_for_domain("job", 2)
    assert (before["status"], before["cliques"]) == ("Ready", 1)
    wait_for_peers(cluster)

    killed, steady = map(cluster.get_imex_pid, TRAYS)
    cluster.lab.exec("tray-a", "sh", "-c", f"kill -KILL {killed}")
    wait_until(lambda: cluster.get_imex_pid("tray-a") not in (None, killed))
    wait_for_peers(cluster)

    old = cluster.wait_for_stoker_pod("imex", "tray-a")
    cluster.kubectl("delete", "pod", "-nstoker", old["metadata"]["name"])
    cluster.restart_agent("tray-b")
    wait_until(lambda: old["status"]["podIP"] not in str(cluster.wait_for_domain("job", 2)))
    wait_for_peers(cluster)
    indexes = [
        (entry["name"], entry["index"]) for entry in cluster.wait_for_domain("job", 2)["nodes"]
    ]
    assert indexes == [(entry["name"], entry["index"]) for entry in before["nodes"]]

    cluster.restart_agent_without_state("tray-b")
    cluster.kubectl("delete", "computedomain", "job")
    wait_until(lambda: not cluster.get("resourceclaimtemplate", "job"))
    wait_for_peers(cluster)
    assert cluster.get_imex_pid("tray-b") == steady
    for pod in pods:
        cluster.assert_job_running(pod)


def test_only_members_run_a_daemon_across_leave_rejoin_and_clique_change(
    cluster,
):
    cluster.create_domain("job")
    stays, leaves = (cluster.start_pod_with_claims(item, "job") for item in TRAYS)
    cluster.wait_for_domain("job", 2)
    wait_for_peers(cluster)

    cluster.kubectl("delete", "pod", leaves)

    cluster.wait_for_domain("job", 1)
    wait_until(
        lambda: not (cluster.get_imex_pid("tray-b") or cluster.list_connected_indexes("tray-a"))
    )
    assert cluster.list_pod_files(cluster.start_pod_with_claims("tray-b", "job"), CHANNELS) == [
        "channel0"
    ]
    wait_for_peers(cluster)

    cluster.inject_fault("tray-b", "clique=7")

    wait_until(lambda: cluster.wait_for_domain("job", 2)["cliques"] == 2)
    wait_until(lambda: not cluster.list_connected_indexes("tray-a"))
    cluster.clear_faults()
    wait_until(lambda: cluster.wait_for_domain("job", 2)["cliques"] == 1)
    wait_for_peers(cluster)
    assert cluster.get("pod", stays)["status"]["phase"] == "Running"


def test_second_domain_shares_neither_channel_nor_peers(cluster):
    cluster.create_domain("first")
    cluster.create_domain("second", mode="All")
    first_pod = cluster.start_pod_with_claims("tray-a", "first")
    assert cluster.list_pod_files(first_pod, CHANNELS) == ["channel0"]

    same_node_pod, other_node_pod = (
        cluster.start_pod_with_claims(item, "second") for item in TRAYS
    )

    cluster.assert_unschedulable(same_node_pod, "cannot allocate all claims")
    assert "IMEX channel is taken" in cluster.run_stoker("explain", f"pod/{same_node_pod}").stdout
    assert len(cluster.list_pod_files(other_node_pod, CHANNELS)) == 2048
    for name in ("first", "second"):
        cluster.wait_for_domain(name, 1)
    assert list(map(cluster.list_connected_indexes, TRAYS)) == [set(), set()]
    assert cluster.list_pod_files(cluster.start_pod_with_claims("tray-a"), CHANNELS) == []

    cluster.kubectl("delete", "pod", first_pod)
    assert len(cluster.list_pod_files(same_node_pod, CHANNELS)) == 2048
    wait_for_peers(cluster)


def test_claim_cannot_name_a_domain_of_another_namespace(cluster):
    uid = cluster.create_domain("theirs", namespace="kube-public")

    forged_pod = cluster.start_pod_with_claims(
        "tray-a", create_forged_template(cluster, "forged", uid)
    )
    nameless = cluster.start_pod_with_claims("tray-b", cluster.create_claim_template("bare", CLASS))

    cluster.assert_pending_with_event(forged_pod, "can join only a domain of its own namespace")
    cluster.assert_pending_with_event(nameless, "It names no ComputeDomain")
    assert not list_members(cluster)
    cluster.kubectl("delete", "computedomain", "theirs", "-nkube-public")


def test_claim_gets_no_channel_while_daemon_fails(cluster):
    cluster.inject_fault("tray-a", "imex-fails")
    cluster.create_domain("job")

    pod = cluster.start_pod_with_claims("tray-a", "job")

    cluster.assert_pending_with_event(pod, "nvidia-imex exits with code 1: ")
    for kind, name in (("computedomain", "job"), ("gpunode", "tray-a")):
        cluster.wait_for_condition(kind, name, "Stalled", reason="IMEXFailed")
    assert "nvidia-imex exits" in cluster.run_stoker("explain", f"pod/{pod}").stdout


def test_fabric_error_fails_claims_unless_the_policy_allows_it(cluster):
    cluster.create_domain("job")
    devices = cluster.get("resourceclaimtemplate", "job")["spec"]["spec"]["devices"]
    channel_class = devices["requests"][0]["exactly"]["deviceClassName"]
    config = [{"opaque": item["opaque"]} for item in devices["config"]]
    running_pod = cluster.start_named_claim_pod("tray-b", "channel", channel_class, config)
    cluster.wait_for_device_health(running_pod, "Healthy")
    cluster.inject_fault("tray-b", "fabric-error")
    cluster.wait_for_device_health(running_pod, "Unhealthy")
    cluster.kubectl("delete", f"pod/{running_pod}", "resourceclaim/channel")
    wait_until(lambda: "FabricError" in str(cluster.get("gpunode", "tray-b")["status"]))

    rejected_pod = cluster.start_pod_with_claims("tray-b", "job")

    cluster.assert_pending_with_event(
        rejected_pod, "registration with the NVLink fabric failed with NVML error 23"
    )
    cluster.kubectl("delete", "pod", rejected_pod)
    cluster.set_policy({"computeDomains": {"enabled": True, "failOnFabricErrors": False}})
    wait_until(lambda: "FabricError" not in str(cluster.get("gpunode", "tray-b")["status"]))
    assert cluster.list_pod_files(cluster.start_pod_with_claims("tray-b", "job"), CHANNELS) == []
    assert "and no channel: tray-b" in cluster.wait_for_domain("job", 1)["message"]


def test_sample_runs_with_device_plugin_gpus(cluster):
    trays = {
        "name": "trays",
        "nodeSelector": {"stoker.dev/imex": "true"},
        "dra": {"enabled": False},
    }
    cluster.apply_policy_and_wait({"pools": [trays]})
    text = (ROOT / "config/compute-domain.yaml").read_text().replace("gpu: 4", "gpu: 1")

    cluster.kubectl("apply", "-f-", input=re.sub("nvcr.io/.*", "stoker.local/cuda-check", text))

    assert cluster.wait_for_domain("training", 2)["status"] == "Ready"
    cluster.kubectl("rollout", "status", "deployment/training")
    assert cluster.kubectl("logs", "deployment/training").stdout == f"{CHANNELS}/channel0\n"
    cluster.kubectl("delete", "deployment", "training")


def test_agent_lists_and_watches_are_scoped(cluster):
    """In this lab every part of the agent that reads from the API server has been at work."""
    cluster.create_domain("job")
    cluster.wait_for_output(cluster.start_pod_with_claims("tray-a", "job"))

    reads = [
        item
        for item in cluster.list_requests()
        if item["user"]["username"].endswith("agent") and item["verb"] in ("list", "watch")
    ]

    assert {item["objectRef"]["resource"] for item in reads} >= {"nodes", "nvlinkcliques"}
    for item in reads:
        narrowed = {"name", "namespace"} & item["objectRef"].keys()
        assert narrowed or "spec.nodeName" in item["requestURI"], item["requestURI"]


def test_nvidia_sample_runs_and_node_without_fabric_joins_without_channel(cluster, shared_data):
    text = (shared_data / "dra-claims/nvidia/channel-injection.yaml").read_text()
    domain, pod = yaml.safe_load_all(text.replace("resource.nvidia.com/v1beta1", "stoker.dev/v1"))
    container = {
        "image": "stoker.local/cuda-check",
        "command": ["sh", "-c"],
        "args": [LIST_DEVICES],
    }
    pod["spec"]["containers"][0] |= container
    cluster.apply(domain)
    plain = cluster.start_pod_with_claims("t4", "imex-channel-0")
    assert cluster.list_pod_files(plain, CHANNELS) == []

    cluster.apply(pod)

    assert f"{CHANNELS}/channel0" in cluster.wait_for_output(pod["metadata"]["name"], "ctr")
    status = cluster.wait_for_domain(domain["metadata"]["name"], 2)
    assert (status["status"], status["cliques"]) == ("Ready", 1)
    assert not cluster.list_stoker_pods("imex", "t4")


@pytest.mark.long
def test_leaving_nodes_keep_their_daemons_and_plugins_until_their_pods_end(cluster):
    cluster.create_domain("job", numNodes=2)
    pods = {tray: cluster.start_pod_with_claims(tray, "job", script=LIST_DEVICES) for tray in TRAYS}
    pods["gaudi"] = cluster.start_pod_with_claims(
        "gaudi", cluster.create_claim_template("leaving", "gaudi.intel.com")
    )
    for pod in pods.values():
        cluster.wait_for_output(pod)
    wait_for_peers(cluster)
    daemons = list(map(cluster.get_imex_pid, TRAYS))

    cluster.kubectl("label", "node", *pods, "stoker.dev/ignore=true")
    try:
        for node, pod in pods.items():
            stalled = cluster.wait_for_condition("gpunode", node, "Stalled", reason="GPUsInUse")
            assert f"GPUs are in use by default/{pod}." in stalled["status"]["message"]
            wait_until(lambda node=node: not cluster.get_slice_devices(node))
        wait_for_peers(cluster)
        assert list(map(cluster.get_imex_pid, TRAYS)) == daemons

        cluster.kubectl("delete", "pod", *pods.values(), "--grace-period=1", "--timeout=150s")

        wait_until(lambda: cluster.list_names("gpunode").isdisjoint(pods))
        assert not any(map(cluster.list_claim_files, pods))
    finally:
        cluster.kubectl("label", "node", *pods, "stoker.dev/ignore-")
    for node in pods:
        cluster.wait_for_condition("gpunode", node, "Ready")
