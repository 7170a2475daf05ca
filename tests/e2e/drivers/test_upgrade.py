import json

import pytest

from tests.e2e.drivers.cluster import select_node
from tests.support.cluster import get_condition, make_policy
from tests.support.waiting import wait_until


def count_loads_since(cluster, before):
    return {
        node: loads - before[node][1] for node, (_, loads) in cluster.get_loaded_drivers().items()
    }


def test_upgrade_follows_plan_and_budget_and_reports_blockers(cluster, tmp_path):
    (version, _), before, evicted = (
        cluster.list_other_versions(),
        cluster.get_loaded_drivers(),
        cluster.list_evicted_pods(),
    )
    service, job = cluster.start_deployment("hgx"), cluster.start_batch_job("spark")
    cpu_pod = cluster.start_pod("hgx", 0, "exec sleep 100000")
    first_pod = cluster.wait_for_app_pod(service)
    cluster.kubectl("create", "pdb", "keep-web", f"--selector=app={service}", "--min-available=1")
    cluster.kubectl("cordon", "quadro")
    (tmp_path / "policy.json").write_text(json.dumps(make_policy(cluster.make_spec(version))))
    plan = cluster.run_stoker("plan", "-f", tmp_path / "policy.json").stdout
    offsets = [plan.find(name) for name in ("quadro", "hgx", "spark")]
    assert 0 < offsets[0] < offsets[1] < offsets[2], plan
    assert all(name in plan for name in (first_pod, job, "keep-web")), plan

    with cluster.record_outages() as outages:
        cluster.set_driver_version(version)
        blocked = cluster.wait_for_condition(
            "gpupolicy", "default", "Reconciling", reason="EvictionRefused"
        )
        assert (
            "keep-web"
            in cluster.wait_for_node("hgx", "Drain", "Draining", "EvictionRefused")["message"]
        )
        assert "keep-web" in get_condition(blocked, "Reconciling")["message"]
        assert get_condition(blocked, "Ready")["status"] == "True"
        assert "keep-web" in cluster.run_stoker("status").stdout
        assert "1/3 EvictionRefused" in cluster.kubectl("get", "gpupolicy").stdout
        cluster.kubectl("delete", "pdb", "keep-web")

        assert (
            job in cluster.wait_for_node("spark", "Drain", "Draining", "WaitingForJobs")["message"]
        )
        cluster.assert_job_running(job)
        with cluster.lab.holding_gpu("spark") as pid:
            cluster.kubectl("delete", "pod", job)
            held = cluster.wait_for_node("spark", "Drain", "Draining", "GPUHeld")
            assert f"gpu-burn (pid {pid}, on the host)" in held["message"]
        cluster.wait_for_rollout()

    order = list(dict.fromkeys(node for outage in outages for node in outage))
    assert (order, max(map(len, outages))) == (["quadro", "hgx", "spark"], 1)
    assert count_loads_since(cluster, before) == {"own": 0, "hgx": 1, "quadro": 1, "spark": 1}
    assert {
        loaded_version
        for node, (loaded_version, _) in cluster.get_loaded_drivers().items()
        if node != "own"
    } == {version}
    assert cluster.list_evicted_pods() == [*evicted, first_pod]
    assert first_pod in cluster.list_events("hgx", "PodEvicted")[-1]["message"]
    assert "driver" in cluster.list_events(first_pod, "PodEvicted")[0]["message"]
    assert cluster.wait_for_app_pod(service) != first_pod
    assert cluster.get("pod", cpu_pod)["status"]["phase"] == "Running"
    assert cluster.get("node", "quadro")["spec"]["unschedulable"] is True
    cluster.kubectl("uncordon", "quadro")
    assert cluster.run_pod("quadro")[0] == "Succeeded"
    wait_until(lambda: len(cluster.list_objects("daemonset", "stoker")) == 4)


def test_module_parameter_change_reloads_driver_and_pods_use_new_devices(cluster):
    def read_uvm_major():
        return cluster.lab.exec("spark", "stat", "-c%t", "/dev/nvidia-uvm").stdout

    assert cluster.run_pod("spark")[0] == "Succeeded"
    before, parameters = (
        read_uvm_major(),
        {"moduleParameters": {"uvm": ["uvm_perf_prefetch_enable=0"]}},
    )

    cluster.set_driver_version(
        cluster.version,
        pools=[{"name": "a", "nodeSelector": select_node("spark"), "driver": parameters}],
    )
    cluster.wait_for_rollout()

    assert cluster.lab.host("spark").driver.parameters["nvidia_uvm"] == {
        "uvm_perf_prefetch_enable": "0"
    }
    assert (read_uvm_major() != before, cluster.run_pod("spark")[0]) == (True, "Succeeded")


def test_missing_image_evicts_nothing(cluster):
    good, before, evicted = (
        cluster.version,
        cluster.get_loaded_drivers(),
        cluster.list_evicted_pods(),
    )
    pods = {
        app: cluster.wait_for_app_pod(app)
        for app in [*map(cluster.start_deployment, ("hgx", "quadro", "spark"))]
    }

    with cluster.record_outages() as outages:
        cluster.set_driver_version("580.95.50", evictJobsAfterSeconds=0)
        cluster.version = good
        for node in ("hgx", "quadro", "spark"):
            status = cluster.wait_for_condition(
                "gpunode", node, "Stalled", reason="ImageUnavailable"
            )["status"]
            assert "driver:580.95.50-" in status["message"]
        stalled = cluster.wait_for_condition(
            "gpupolicy", "default", "Stalled", reason="ImageUnavailable"
        )
        assert "The registry does not have it" in stalled["status"]["message"]

    assert (cluster.get_loaded_drivers(), cluster.list_evicted_pods(), any(outages)) == (
        before,
        evicted,
        False,
    )
    assert {service: cluster.wait_for_app_pod(service) for service in pods} == pods


@pytest.mark.parametrize(
    ("version", "fails", "cause"),
    [("580.1.1", "cuda", "CUDACheckFailed"), ("580.2.2", "build", "exited with code 1")],
)
def test_bad_driver_is_rolled_back_and_disrupts_only_the_canary(cluster, version, fails, cause):
    good, before = cluster.version, cluster.get_loaded_drivers()
    cluster.lab.publish_driver(version, fails=fails)
    pods = {
        app: cluster.wait_for_app_pod(app)
        for app in [*map(cluster.start_deployment, ("hgx", "quadro"))]
    }

    with cluster.record_outages() as outages:
        cluster.set_driver_version(version, maxUnavailable="100%")
        cluster.version = good
        stopped = cluster.wait_for_condition(
            "gpupolicy", "default", "Stalled", reason="RolloutStopped"
        )
        canary = cluster.wait_for_node("spark", "Serve", "Degraded", "DriverRolledBack")

    assert "The canary spark failed" in stopped["status"]["message"]
    assert cause in canary["message"]
    assert set().union(*outages) == {"spark"}
    assert {**cluster.get_loaded_drivers(), "spark": before["spark"]} == before
    assert cluster.get_loaded_drivers()["spark"][0] == good
    assert {service: cluster.wait_for_app_pod(service) for service in pods} == pods
    assert cluster.run_pod("spark")[0] == "Succeeded"
    assert cluster.list_events("spark", "DriverRolledBack")


@pytest.mark.long
def test_upgrade_survives_controller_and_agent_kills_in_each_phase(cluster):
    """Each phase is blocked until both processes have been killed in it."""
    node, (version, _), before = (
        "spark",
        cluster.list_other_versions(),
        cluster.get_loaded_drivers(),
    )
    soak = {"canary": {"soakSeconds": 3600}}

    def kill_both():
        cluster.suspend_pod("agent", node)
        cluster.kill_and_replace("controller")
        cluster.kill_and_replace("agent", node)

    def set_pod_security(level):
        label = f"pod-security.kubernetes.io/enforce={level}"
        cluster.kubectl("label", "namespace", "stoker", label, "--overwrite")

    def set_installer_finalizers(finalizers):
        cluster.patch(
            "pod", installer, {"metadata": {"finalizers": finalizers}}, namespace="stoker"
        )

    installer = cluster.wait_for_stoker_pod("driver", node)["metadata"]["name"]
    job = cluster.start_batch_job(node)
    cluster.set_node_driver_version(node, version, paused=True, **soak)
    wait_until(lambda: cluster.list_stoker_pods("driver-pull", node))
    kill_both()

    cluster.set_node_driver_version(node, version, **soak)
    cluster.wait_for_node(node, "Drain", "Draining", "WaitingForJobs")
    kill_both()

    set_installer_finalizers(["example.com/test"])
    cluster.suspend_pod("controller")
    cluster.kubectl("delete", "pod", job)
    cluster.wait_for_node(node, "Drain", "Releasing")
    cluster.kill_and_replace("agent", node)
    cluster.kill_and_replace("controller")

    cluster.wait_for_node(node, "Stop")
    kill_both()

    cluster.suspend_pod("agent", node)
    set_installer_finalizers(None)
    cluster.wait_for_node(node, "Unload")
    cluster.kill_and_replace("controller")
    cluster.suspend_pod("controller")
    cluster.kill_and_replace("agent", node)
    wait_until(lambda: cluster.wait_for_node(node).get("installer") == "Unloaded")

    set_pod_security("restricted")
    cluster.kill_and_replace("controller")
    cluster.wait_for_node(
        node, "Verify", "InstallingDriver"
    )  # Pod Security keeps the new installer out.
    cluster.suspend_pod("agent", node)
    set_pod_security("privileged")
    cluster.kill_and_replace("controller")
    assert cluster.get_installer_spec(node)["step"] == "Verify"
    cluster.kill_and_replace("agent", node)

    soaking = cluster.wait_for_pool("trial", stage="Soaking")
    kill_both()
    cluster.wait_for_node(node, "Serve", "Degraded")
    assert cluster.wait_for_pool("trial", stage="Soaking") == soaking
    cluster.set_node_driver_version(node, version)
    cluster.wait_for_rollout()

    assert cluster.get_loaded_drivers() == before | {node: (version, before[node][1] + 1)}
    assert cluster.wait_for_pool("trial")["lastGood"]["version"] == version
    assert cluster.run_pod(node)[0] == "Succeeded"


@pytest.mark.long
def test_version_change_during_rollout_ends_on_the_last_version(cluster):
    first, last = cluster.list_other_versions()
    # A pod that uses a GPU without a request keeps the second node draining.
    privileged_pod = cluster.start_privileged_pod("quadro")
    cluster.set_driver_version(first, maxUnavailable=2)
    held = cluster.wait_for_node("quadro", "Drain", "Draining", "GPUHeld")
    assert f"pod default/{privileged_pod}" in held["message"]
    wait_until(lambda: cluster.get_installer_spec("spark")["current"]["recipe"]["version"] == first)

    with cluster.record_outages() as outages:
        cluster.set_driver_version(last, maxUnavailable=2)
        cluster.wait_for_pool(stage="Canary")
        cluster.kubectl("delete", "pod", privileged_pod)
        cluster.wait_for_rollout()

    assert {
        loaded_version
        for node, (loaded_version, _) in cluster.get_loaded_drivers().items()
        if node != "own"
    } == {last}
    assert (max(map(len, outages)) <= 2, cluster.wait_for_pool()["failedNodes"]) == (True, 0)
