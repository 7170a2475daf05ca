"""Recovery from process and connection failures. benchmarks/recovery.py measures the times."""

import json

import pytest

from tests.support.cluster import get_condition
from tests.support.lab import PLUGIN_FAULTS, parse_uuids
from tests.support.metrics import Scrape
from tests.support.waiting import wait_until

ADMISSION_ERRORS = ("UnexpectedAdmissionError", "OutOfnvidia.com/gpu")


def wait_for_registration(cluster, node, old_sockets):
    wait_until(lambda: cluster.list_plugin_sockets(node) - old_sockets)
    wait_until(lambda: cluster.get_allocatable(node))


def assert_allocation_works(cluster, node, job):
    def try_run_pod():
        """The kubelet rejects a pod that arrives before registration. A Job would retry too."""
        pod = cluster.start_pod(node)
        status = cluster.wait_for_pod_phase(pod, "Succeeded", "Failed")
        return status.get("reason") not in ADMISSION_ERRORS and cluster.wait_for_pod_exit(pod)

    phase, output = wait_until(try_run_pod)
    job_uuids = parse_uuids(cluster.kubectl("logs", job).stdout)

    assert phase == "Succeeded"
    assert len(job_uuids) == len(parse_uuids(output)) == 1
    assert job_uuids != parse_uuids(output)
    cluster.assert_job_running(job)


def start_deployment(cluster, node):
    """Start the Deployment `server` with one GPU pod on `node`, and return the pod's name."""
    labels = {"app": "server"}
    container = {"name": "main", "image": "stoker.local/cuda-check", "command": ["sleep", "9999"]}
    pod = {
        "containers": [container | {"resources": {"limits": {"nvidia.com/gpu": 1}}}],
        "nodeSelector": {"kubernetes.io/hostname": node},
        "terminationGracePeriodSeconds": 0,
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    cluster.apply(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "server"},
            "spec": spec,
        }
    )
    query = {"labels": "app=server", "fields": "status.phase=Running"}
    (running,) = wait_until(lambda: cluster.list_objects("pod", **query))
    return running["metadata"]["name"]


@pytest.mark.parametrize("node", ["hgx", "cdi-off"])
@pytest.mark.parametrize("fault", PLUGIN_FAULTS)
def test_allocation_recovers_and_running_pods_survive(cluster, fault, node):
    job, sockets = cluster.start_job(node), cluster.list_plugin_sockets(node)

    PLUGIN_FAULTS[fault](cluster, node)

    wait_for_registration(cluster, node, sockets)
    assert_allocation_works(cluster, node, job)


def test_allocation_works_without_controller_and_controller_recovers(cluster):
    job, controller = cluster.start_job("hgx"), cluster.wait_for_leader_pod()

    cluster.kill_pod(controller)
    assert_allocation_works(cluster, "hgx", job)

    def has_restarted():
        current = cluster.get("pod", controller["metadata"]["name"], "stoker")
        return cluster.get_container(current) != cluster.get_container(controller)

    wait_until(has_restarted)
    cluster.kubectl("label", "node", "hgx", "nvidia.com/gpu.count-")
    wait_until(lambda: "nvidia.com/gpu.count" in cluster.get_labels("hgx"))


def test_restarted_agent_serves_from_checkpoint_without_api_server(cluster):
    job, agent = cluster.start_job("rhel"), cluster.wait_for_stoker_pod("agent", "rhel")
    sockets = cluster.list_plugin_sockets("rhel")
    cluster.lab.stop(None, "kube-apiserver")
    try:
        cluster.kill_pod(agent)
        wait_until(lambda: cluster.list_plugin_sockets("rhel") - sockets)
    finally:
        cluster.lab.start(None, "kube-apiserver")

    def read_new_agent_log():
        pod = cluster.wait_for_stoker_pod("agent", "rhel")
        assert cluster.get_container(pod) != cluster.get_container(agent)
        return cluster.kubectl("logs", "-nstoker", pod["metadata"]["name"], check=False).stdout

    # The checkpointed validation was reused.
    assert "CUDA check" not in wait_until(read_new_agent_log)
    cluster.apply_policy_and_wait()
    assert_allocation_works(cluster, "rhel", job)


def test_controllers_survive_api_outage_and_elect_one_leader(cluster):
    def count_leaders():
        urls = (f"http://{pod['status']['podIP']}:9400/metrics" for pod in replicas)
        return sum(Scrape(cluster.lab.get(url)).get_value("stoker_leader") for url in urls)

    cluster.scale_controller(2)
    replicas = cluster.list_stoker_pods("controller")
    wait_until(lambda: count_leaders() == 1)
    cluster.lab.stop(None, "kube-apiserver")
    try:
        wait_until(lambda: count_leaders() == 0)
    finally:
        cluster.lab.start(None, "kube-apiserver")

    cluster.kubectl("label", "node", "hgx", "nvidia.com/gpu.count-")
    wait_until(lambda: "nvidia.com/gpu.count" in cluster.get_labels("hgx"))
    assert count_leaders() == 1
    current = cluster.list_stoker_pods("controller")
    assert [*map(cluster.get_container, current)] == [*map(cluster.get_container, replicas)]


def test_disruption_budget_keeps_one_controller(cluster):
    def evict(pod):
        name = pod["metadata"]["name"]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/stoker/pods/{name}/eviction"
        return cluster.kubectl("create", "--raw", path, "-f-", input=json.dumps(body), check=False)

    cluster.scale_controller(2)
    first, second = cluster.list_stoker_pods("controller")
    cluster.kubectl("cordon", "cpu")
    try:
        wait_until(lambda: evict(first).returncode == 0)

        assert "disruption budget" in evict(second).stderr
        wait_until(lambda: cluster.get_leader_name() == second["metadata"]["name"])
    finally:
        cluster.kubectl("uncordon", "cpu")


def test_deleted_cdi_spec_is_rewritten(cluster):
    path = "/var/run/cdi/stoker.dev-gpu.json"
    spec = cluster.lab.exec("hgx", "cat", path).stdout

    cluster.lab.exec("hgx", "rm", "-r", "/var/run/cdi")

    wait_until(lambda: cluster.lab.exec("hgx", "cat", path, check=False).stdout == spec)
    assert cluster.run_pod("hgx")[0] == "Succeeded"


def test_node_is_not_ready_while_kubelet_is_down(cluster):
    cluster.lab.stop("spark", "kubelet")
    try:
        spark = cluster.wait_for_condition("gpunode", "spark", "Ready", "False")
        wait_until(lambda: cluster.get("gpupolicy", "default")["status"]["readyNodes"] == 3)
    finally:
        cluster.lab.start("spark", "kubelet")

    assert get_condition(spark, "DevicePluginReady")["status"] != "True"
    cluster.wait_for_condition("gpunode", "spark", "Ready")


def test_reboot_revalidates_gpus_and_rediscovers_cpu_node(cluster):
    def get_boot_id(node):
        return cluster.get("node", node)["status"]["nodeInfo"]["bootID"]

    def get_inspected_boot_id():
        annotations = cluster.get("node", "cpu")["metadata"]["annotations"]
        return annotations.get("stoker.dev/examined-boot-id")

    # As if the CPU node had had a GPU in an earlier boot.
    write_checkpoint = "mkdir /var/lib/stoker && echo {} > /var/lib/stoker/checkpoint.json"
    cluster.lab.exec("cpu", "sh", "-c", write_checkpoint)
    old_pod = start_deployment(cluster, "rhel")
    cluster.inject_fault("rhel", "cuda-wrong-answer")
    cluster.lab.reboot("rhel")
    cluster.lab.reboot("cpu")

    failed = cluster.wait_for_condition("gpunode", "rhel", "Ready", "False", "CUDACheckFailed")
    assert failed["status"]["agent"]["bootID"] == get_boot_id("rhel")
    assert "wrong answer" in failed["status"]["message"]
    wait_until(lambda: cluster.get_allocatable("rhel") == 0)
    wait_until(lambda: cluster.get("pod", old_pod) is None)
    assert cluster.list_events("rhel", "RejectedPodDeleted")
    cluster.kubectl("delete", "deployment", "server", "--cascade=foreground")
    wait_until(lambda: get_inspected_boot_id() == get_boot_id("cpu"))
    assert "stoker" not in cluster.lab.exec("cpu", "ls", "/var/lib").stdout.split()

    cluster.clear_faults()
    cluster.wait_for_condition("gpunode", "rhel", "Ready")
    assert cluster.run_pod("rhel", 2)[0] == "Succeeded"
