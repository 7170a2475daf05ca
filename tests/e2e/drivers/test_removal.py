from tests.support.cluster import make_policy
from tests.support.waiting import wait_until


def test_policy_deletion_waits_for_driver_in_use_then_restores_hosts(cluster):
    job, before = cluster.start_cuda_pod("spark")[0], cluster.get_loaded_drivers()
    added = "\n".join(cluster.list_host_files("spark") - cluster.files_before["spark"])
    assert all(path in added for path in ("/run/nvidia/", "/dev/nvidia0", "/var/lib/stoker/"))

    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")

    wait_until(lambda: cluster.list_names("gpunode") == {"spark"})
    waiting = cluster.wait_for_condition("gpupolicy", "default", "Stalled", reason="DriverInUse")
    assert f"spark: GPUs are in use by default/{job}" in waiting["status"]["message"]
    assert cluster.get_loaded_drivers()["spark"] == before["spark"]
    cluster.assert_job_running(job)

    # A policy with another name takes over without a driver reload.
    only_spark = {"nodeSelector": {"kubernetes.io/hostname": "spark"}}
    cluster.apply(make_policy(only_spark, name="again"))
    cluster.wait_for_condition("gpupolicy", "again", "Ready")
    assert cluster.get_loaded_drivers()["spark"] == before["spark"]

    cluster.kubectl("delete", "pod", job)
    cluster.kubectl("delete", "gpupolicy", "again", "--timeout=150s")

    assert cluster.list_objects("gpupolicy") == cluster.list_objects("daemonset", "stoker") == []
    loaded = {
        node: version for node, (version, _) in cluster.get_loaded_drivers().items() if version
    }
    assert loaded == {"own": before["own"][0]}
    for node, files in cluster.files_before.items():
        assert (cluster.get_managed_keys(node), cluster.list_host_files(node) ^ files) == (
            set(),
            set(),
        )


def test_forced_removal_stops_no_pod_and_next_policy_reuses_the_driver(cluster):
    job, before = cluster.start_cuda_pod("spark")[0], cluster.get_loaded_drivers()
    cluster.set_driver_version(cluster.version, nodeSelector={"example.com/stays": "yes"})
    cluster.kubectl("label", "node", "own", "hgx", "quadro", "example.com/stays=yes")
    cluster.wait_for_node("spark", "Drain", "Draining", "DriverInUse")

    cluster.kubectl("annotate", "node", "spark", "stoker.dev/force-removal=true")

    wait_until(
        lambda: (
            not cluster.get("gpunode", "spark") and not cluster.list_stoker_pods("driver", "spark")
        )
    )
    assert cluster.get("pod", job)["status"]["phase"] == "Running"
    assert cluster.lab.exec("spark", "ls", "/run/nvidia").stdout == "stoker-permit\n"

    cluster.kubectl("annotate", "node", "spark", "stoker.dev/force-removal-")
    cluster.set_driver_version(cluster.version)
    assert (
        f"pod default/{job}"
        in cluster.wait_for_node("spark", "Serve", "Failed", "GPUHeld")["message"]
    )
    cluster.kubectl("delete", "pod", job)
    cluster.wait_for_node("spark", "Serve", "Degraded")
    assert cluster.run_pod("spark")[0] == "Succeeded"
    assert {**cluster.get_loaded_drivers(), "spark": before["spark"]} == before
