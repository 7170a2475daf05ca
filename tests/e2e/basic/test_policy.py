"""Changing and deleting the policy."""

from tests.support.cluster import get_condition
from tests.support.waiting import wait_until

GPUS = {"spark": 1, "hgx": 8, "cdi-off": 4, "rhel": 2}
FIND_MANAGED_FILES = (
    "find /var/lib/stoker /run/cdi /etc/cdi /dev/char /dev/termination-log "
    "/var/lib/kubelet/device-plugins/stoker* 2>/dev/null; true"
)


def list_host_files(cluster, node):
    return cluster.lab.exec(node, "sh", "-c", FIND_MANAGED_FILES).stdout.split()


def list_taint_keys(cluster, node):
    return [taint["key"] for taint in cluster.get("node", node)["spec"].get("taints", [])]


def test_unmet_policy_is_stalled_and_workloads_keep_running(cluster):
    job = cluster.start_job("hgx")

    cluster.set_policy({"driver": {"version": "999.1"}})

    policy = cluster.wait_for_condition(
        "gpupolicy", "default", "Stalled", reason="DriverVersionUnmet"
    )
    assert "spec.driver.version is 999.1" in policy["status"]["message"]
    assert {node: cluster.get_allocatable(node) for node in GPUS} == GPUS
    assert cluster.run_pod("hgx")[0] == "Succeeded"
    cluster.assert_job_running(job)


def test_fallback_mode_applies_only_to_degraded_nodes(cluster):
    job = cluster.start_job("spark")

    cluster.apply_policy_and_wait({"fallback": {"mode": "Taint"}})
    assert (list_taint_keys(cluster, "spark"), list_taint_keys(cluster, "hgx")) == (
        ["stoker.dev/degraded"],
        [],
    )

    cluster.set_policy({"fallback": {"mode": "Refuse"}})
    spark = cluster.wait_for_condition("gpunode", "spark", "Ready", "False", "DegradedRefused")
    assert spark["status"]["phase"] == "Standby"
    wait_until(
        lambda: cluster.get_allocatable("spark") == 0 and not list_taint_keys(cluster, "spark")
    )
    assert cluster.get_allocatable("hgx") == 8
    cluster.assert_job_running(job)

    cluster.kubectl("delete", "pod", job)
    waiting = cluster.start_pod("spark")
    cluster.apply_policy_and_wait({"fallback": {"mode": "Taint"}})
    cluster.assert_unschedulable(cluster.start_pod("spark"), "untolerated taint")
    tolerations = [{"key": "stoker.dev/degraded", "operator": "Exists"}]
    assert cluster.run_pod("spark", tolerations=tolerations)[0] == "Succeeded"
    assert "nodeName" not in cluster.get("pod", waiting)["spec"]


def test_enabled_false_disables_each_component(cluster):
    cluster.apply_policy_and_wait(
        {"toolkit": {"enabled": False}, "nodeFeatures": {"enabled": False}}
    )

    assert "/run/cdi" not in list_host_files(cluster, "hgx")
    wait_until(
        lambda: not any(key.startswith("nvidia.com/") for key in cluster.get_managed_keys("hgx"))
    )
    assert cluster.run_pod("hgx")[0] == "Succeeded"

    cluster.set_policy({"devicePlugin": {"enabled": False}})
    cluster.wait_for_condition("gpunode", "hgx", "DevicePluginReady", "False", "Disabled")
    wait_until(lambda: cluster.get_allocatable("hgx") == 0)
    assert not cluster.list_plugin_sockets("hgx")


def test_unselected_node_is_cleaned_up_before_its_agent_is_deleted(cluster):
    assert "/run/cdi/stoker.dev-gpu.json" in list_host_files(cluster, "rhel")

    pod = cluster.start_pod(
        "rhel", script="cuda-check && exec sleep 100000", restartPolicy="Always"
    )
    wait_until(lambda: cluster.get("pod", pod)["status"]["phase"] == "Running")

    cluster.kubectl("label", "node", "rhel", "managed-")
    try:
        stalled = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="GPUsInUse")
        assert f"rhel: GPUs are in use by default/{pod}." in stalled["status"]["message"]
        wait_until(lambda: cluster.get_allocatable("rhel") == 0)
        cluster.kill_pod(cluster.get("pod", pod))

        def has_restarted():
            (status,) = cluster.get("pod", pod)["status"]["containerStatuses"]
            return status["restartCount"] > 0 and "running" in status["state"]

        wait_until(has_restarted)
        assert "GPU-" in cluster.kubectl("exec", pod, "--", "cuda-check").stdout

        cluster.kubectl("delete", "pod", pod)
        wait_until(lambda: not cluster.get("gpunode", "rhel"))
        assert (cluster.get_managed_keys("rhel"), list_host_files(cluster, "rhel")) == (set(), [])
        wait_until(lambda: not cluster.list_stoker_pods("agent", "rhel"))
    finally:
        cluster.kubectl("label", "node", "rhel", "managed=yes")
    cluster.wait_for_condition("gpunode", "rhel", "Ready")


def test_policy_deletion_cleans_up_and_new_policy_is_not_ready_early(cluster):
    job = cluster.start_job("hgx")
    cluster.apply_policy_and_wait({"fallback": {"mode": "Taint"}})
    assert "stoker.dev/degraded" in cluster.get_managed_keys("spark")
    assert "/var/lib/stoker/checkpoint.json" in list_host_files(cluster, "spark")

    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")

    stalled = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="GPUsInUse")
    assert f"hgx: GPUs are in use by default/{job}." in stalled["status"]["message"]
    wait_until(lambda: cluster.list_names("gpunode") == {"hgx"})
    assert "/run/cdi/stoker.dev-gpu.json" in list_host_files(cluster, "hgx")

    cluster.force_removal()
    wait_until(lambda: not cluster.get("gpupolicy", "default"))

    assert cluster.list_objects("gpunode") == cluster.list_objects("daemonset", "stoker") == []
    assert cluster.list_stoker_pods("agent") == []
    assert "/dev/char/195:0" in list_host_files(cluster, "hgx")  # The job needs these.
    cluster.lab.exec("hgx", "rm", "-r", "/dev/char")
    for node in (*GPUS, "cpu"):
        assert (cluster.get_managed_keys(node), list_host_files(cluster, node)) == (set(), [])
    wait_until(lambda: not any(map(cluster.get_allocatable, GPUS)))
    cluster.assert_job_running(job)

    # Pod Security rejects the agent, which only the DaemonSet's Events report.
    enforce = "pod-security.kubernetes.io/enforce"
    cluster.kubectl("label", "namespace", "stoker", f"{enforce}=restricted", "--overwrite")
    try:
        cluster.set_policy()
        rejected = cluster.wait_for_condition(
            "gpupolicy", "default", "Stalled", reason="AgentRejected"
        )
    finally:
        cluster.kubectl("label", "namespace", "stoker", f"{enforce}-")
    assert "violates PodSecurity" in rejected["status"]["message"]
    assert get_condition(rejected, "Ready")["status"] == "False"

    cluster.kubectl("wait", "--for=condition=Ready", "gpupolicy/default", "--timeout=150s")
    nodes = {node["metadata"]["name"]: node for node in cluster.list_objects("node")}
    for name, count in GPUS.items():
        assert nodes[name]["status"]["allocatable"]["nvidia.com/gpu"] == str(count)
        assert nodes[name]["metadata"]["labels"]["nvidia.com/gpu.count"] == str(count)
    assert nodes["cpu"]["metadata"]["labels"]["stoker.dev/gpu.present"] == "false"
