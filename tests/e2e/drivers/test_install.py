from tests.e2e.drivers.cluster import select_node
from tests.support.lab import parse_uuids
from tests.support.waiting import wait_until

BARE = {
    "hgx": ("Ready", "ubuntu22.04", "open", 8),
    "quadro": ("Ready", "rhel9", "proprietary", 1),
    "spark": ("Degraded", "ubuntu24.04", "open", 1),
}


def test_bare_nodes_get_matching_driver_and_preinstalled_driver_is_kept(cluster):
    pods = {node: cluster.start_pod(node, gpus) for node, (*_, gpus) in BARE.items()}

    for node, (phase, system, flavour, gpus) in BARE.items():
        host = cluster.lab.host(node)
        assert cluster.get("gpunode", node)["status"]["phase"] == phase
        assert (
            cluster.get_installer_image(node) == f"nvcr.io/nvidia/driver:{cluster.version}-{system}"
        )
        assert (host.driver.version, host.driver.flavour) == (cluster.version, flavour)
        pod_phase, output = cluster.wait_for_pod_exit(pods[node])
        assert (pod_phase, len(parse_uuids(output))) == ("Succeeded", gpus)
    assert (cluster.get_installer_spec("own"), cluster.list_stoker_pods("driver", "own")) == (
        {},
        [],
    )
    assert not cluster.lab.host("own").driver.from_image
    assert not [line for line in cluster.list_host_files("own") if "/run/nvidia" in line]
    assert "3/3 Complete" in cluster.kubectl("get", "gpupolicy").stdout


def test_agent_upgrade_and_gpunode_deletion_reload_no_driver(cluster):
    job, before = cluster.start_cuda_pod("spark")[0], cluster.get_loaded_drivers()
    installers = {pod["metadata"]["uid"] for pod in cluster.list_stoker_pods("driver")}
    agent = cluster.wait_for_stoker_pod("agent", "spark")["metadata"]["uid"]

    cluster.kubectl("delete", "gpunode", "hgx", "spark")
    # New agents and a new controller, and a new template for the installers.
    cluster.install("--set=logLevel=debug", "--set=agent.priorityClassName=system-cluster-critical")
    cluster.set_driver_version(
        cluster.version,
        driver={"access": {"proxy": {"noProxy": "localhost"}}},
        maxUnavailable="100%",
    )
    wait_until(
        lambda: cluster.wait_for_node("spark").get("agent", {}).get("podUID", agent) != agent
    )
    cluster.wait_for_rollout()

    assert cluster.get_loaded_drivers() == before
    assert {pod["metadata"]["uid"] for pod in cluster.list_stoker_pods("driver")} == installers
    cluster.assert_job_running(job)


def test_killed_installer_restarts_without_reloading_the_driver(cluster):
    before, installer = cluster.get_loaded_drivers(), cluster.wait_for_stoker_pod("driver", "spark")

    cluster.kill_pod(installer)

    def has_restarted():
        pod = cluster.get("pod", installer["metadata"]["name"], "stoker")
        (container,) = pod["status"]["containerStatuses"]
        return container["restartCount"] and container["ready"]

    wait_until(has_restarted)
    wait_until(lambda: cluster.run_pod("spark")[0] == "Succeeded")
    assert cluster.get_loaded_drivers() == before


def test_lost_gpu_blocks_neither_installer_nor_other_gpus_after_reboot(cluster):
    host = cluster.lab.host("hgx")
    load_count, boot_id = host.loads, cluster.wait_for_node("hgx")["agent"]["bootID"]
    cluster.lab.fault("hgx", "gpu-lost", gpu=5)

    cluster.lab.reboot("hgx")

    def assert_degraded_after_reboot():
        status = cluster.wait_for_node("hgx")
        assert status["agent"]["bootID"] != boot_id
        assert (status["phase"], status["allocatable"]) == ("Degraded", 7), status
        return status

    status = wait_until(assert_degraded_after_reboot)
    assert host.loads == load_count + 1
    assert [gpu["reason"] for gpu in status["gpus"] if not gpu["schedulable"]] == ["GPULost"]
    pod_phase, output = cluster.wait_for_pod_exit(cluster.start_pod("hgx", 7))
    assert (pod_phase, len(parse_uuids(output))) == ("Succeeded", 7)
    cluster.lab.fault("hgx", "gpu-lost", clear=True)
    cluster.wait_for_gpu("hgx", 5, state="Serving")


def test_overlapping_pools_are_reported_and_first_pool_applies(cluster):
    catch_all_pool = {"name": "all", "nodeSelector": {}, "fallback": {"mode": "Taint"}}

    cluster.set_driver_version(cluster.version, pools=[catch_all_pool])

    policy = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="PoolsOverlap")
    assert "own: in the pools own and all; own applies" in policy["status"]["message"]
    wait_until(lambda: "stoker.dev/degraded" in cluster.get_taint_keys("spark"))
    assert cluster.get("gpunode", "own")["spec"]["pool"] == "own"
    assert cluster.get_loaded_drivers()["spark"][0] == cluster.version


def test_gpu_reset_uses_the_installers_nvidia_smi(cluster):
    health = {"reset": {"enabled": True}, "quietSeconds": 10}
    cluster.set_driver_version(
        cluster.version, pools=[{"name": "a", "nodeSelector": select_node("hgx"), "health": health}]
    )
    cluster.wait_for_rollout()
    before = cluster.get_loaded_drivers()

    cluster.lab.fault("hgx", "xid=119", gpu=3)

    cluster.wait_for_gpu("hgx", 3, state="Withdrawn")
    cluster.wait_for_gpu("hgx", 3, state="Serving")
    assert cluster.get_loaded_drivers() == before
