"""Infrastructure failures in a running cluster, none of which may affect a GPU pod."""

import json
from http.client import HTTPConnection

import pytest

from stoker_lab.cluster.lab_init import ETCD_PORT
from tests.e2e.chaos import scenarios
from tests.e2e.chaos.harness import GPU_NODES
from tests.integration.controller.fake_nodes import NFD_CRD

pytestmark = pytest.mark.long
SLOWER_POLLING = {"monitoring": {"intervalSeconds": 20}}


@pytest.fixture
def harness(harness):
    harness.apply_spec_and_wait({})
    harness.start_deployments()
    drivers = harness.get_loaded_drivers()
    yield harness
    assert harness.get_loaded_drivers() == drivers


def test_recovers_from_etcd_compaction_and_api_server_restart(harness):
    with harness.isolate_node("home"), harness.isolate_node("hgx"):
        harness.apply_spec(SLOWER_POLLING)
        revision = harness.get("gpupolicy", "default")["metadata"]["resourceVersion"]
        with harness.lab.network():
            etcd = HTTPConnection("127.0.0.1", ETCD_PORT)
            etcd.request("POST", "/v3/kv/compaction", json.dumps({"revision": revision}))
            assert etcd.getresponse().status == 200
        harness.lab.stop(None, "kube-apiserver")
        harness.lab.start(None, "kube-apiserver")

    harness.wait_for_convergence()


def test_recovers_from_agent_restart_on_isolated_node(harness):
    with harness.isolate_node("hgx"):
        harness.apply_spec(SLOWER_POLLING)
        harness.kill_pod(harness.wait_for_stoker_pod("agent", "hgx"))
        harness.wait_until(lambda: harness.get("gpunode", "hgx")["status"]["phase"] == "Unknown")
        harness.wait_until(lambda: harness.get_allocatable("hgx") == 2)

    harness.wait_for_convergence()


def test_recovers_from_node_deletion_and_registration(harness):
    old = harness.get("node", "hgx")["metadata"]

    harness.lab.stop("hgx", "kubelet")
    harness.kubectl("delete", "node", "hgx")
    harness.lab.start("hgx", "kubelet")
    harness.wait_until(lambda: harness.get("node", "hgx"))
    harness.kubectl("label", "node", "hgx", "gpus=yes")

    harness.wait_for_convergence()
    (owner,) = harness.get("gpunode", "hgx")["metadata"]["ownerReferences"]
    assert owner["uid"] == harness.get("node", "hgx")["metadata"]["uid"] != old["uid"]


def test_flapping_nfd_labels_restart_no_agent(harness, request):
    labels = ("feature.node.kubernetes.io/kernel-version.major", "stoker.dev/nfd.nvidia-gpu")

    def remove_nfd():
        harness.kubectl("label", "node", *GPU_NODES, *(f"{item}-" for item in labels))
        harness.kubectl("delete", "crd", NFD_CRD["metadata"]["name"], "--ignore-not-found")

    request.addfinalizer(remove_nfd)
    present = (f"{labels[0]}=6", f"{labels[1]}=true")
    harness.kubectl("label", "node", *GPU_NODES, *present)
    harness.apply(NFD_CRD)
    harness.wait_until(lambda: harness.get("nodefeaturerule", "stoker"))
    harness.wait_until(lambda: "nfd" in json.dumps(harness.get_agent_daemon_set()["spec"]))
    harness.kubectl("rollout", "status", "-nstoker", "daemonset/stoker-agent", "--timeout=300s")
    harness.wait_until(lambda: len(harness.list_stoker_pods("agent")) == len(GPU_NODES))
    harness.wait_for_convergence()
    agents = {item["metadata"]["uid"] for item in harness.list_stoker_pods("agent")}

    for gone in (labels, labels[1:], labels[:1]) * 3:
        harness.kubectl("label", "node", *GPU_NODES, *(f"{item}-" for item in gone))
        harness.wait_for_convergence()
        harness.kubectl("label", "node", *GPU_NODES, "--overwrite", *present)

    harness.wait_for_convergence()
    assert {item["metadata"]["uid"] for item in harness.list_stoker_pods("agent")} == agents
    remove_nfd()
    harness.wait_until(lambda: "nfd" not in json.dumps(harness.get_agent_daemon_set()["spec"]))
    harness.wait_for_convergence()


def test_recovers_from_policy_change_and_restart_with_full_disk(harness):
    fill = """
    cp -a /var/lib/stoker /run/kept && mount -t tmpfs -o size=256k none /var/lib/stoker &&
    cp -a /run/kept/. /var/lib/stoker && rm -r /run/kept && ! cat /dev/zero > /var/lib/stoker/fill
    """
    harness.lab.exec("hgx", "sh", "-c", fill)

    harness.apply_spec_and_wait(SLOWER_POLLING)
    harness.restart_agent("hgx")
    harness.wait_for_convergence()

    harness.lab.exec("hgx", "rm", "/var/lib/stoker/fill")
    harness.wait_until(lambda: '"intervalSeconds": 20' in _read_checkpoint(harness))
    harness.lab.exec("hgx", "umount", "/var/lib/stoker")


def test_recovers_from_emptied_state_files_under_a_claim(harness):
    harness.delete_deployments()

    scenarios.lose_state_files(harness)

    harness.apply_spec_and_wait({})
    harness.wait_until(lambda: harness.get_allocatable("hgx") == 2)


def _read_checkpoint(harness):
    text = harness.lab.exec("hgx", "cat", "/var/lib/stoker/checkpoint.json").stdout
    return json.dumps(json.loads(text))
