"""One cluster's migration from NVIDIA's stack to Stoker. The tests run in order."""

import json
import shlex
from datetime import UTC, datetime

import pytest

from stoker.core.gpu_pods import GPUPod
from tests.e2e.adoption.nvidia_stack import (
    DEPLOY_LABEL,
    DRIVER,
    NAMESPACE,
    NVIDIA_DRIVER_VERSION,
    PLUGIN,
    STOKER_DRIVER_VERSION,
)
from tests.e2e.docs.command_runner import DocsCommandRunner
from tests.e2e.docs.pages import get_code_blocks
from tests.e2e.drivers.cluster import select_node
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until


def test_observe_only_changes_nothing_and_previews_the_steps(cluster):
    nodes = ("own", "bare")
    before = [(cluster.list_host_files(item), cluster.get_node_settings(item)) for item in nodes]

    cluster.set_adoption_policy(adoption={"observeOnly": True}, startupTaint={"enabled": True})

    own, bare = (
        cluster.wait_for_node(name, phase="Observing", reason="ObserveOnly") for name in nodes
    )
    assert [item["role"] for item in own["observation"]["rivals"]] == ["DevicePlugin"]
    assert own["observation"]["steps"][0].startswith("Keep the pre-installed driver, 595")
    assert (
        f"{STOKER_DRIVER_VERSION}-ubuntu24.04, replacing NVIDIA's {NVIDIA_DRIVER_VERSION}"
        in bare["observation"]["steps"][0]
    )
    assert ("drain" in own["observation"], "drain" in bare["observation"]) == (False, True)
    explained = cluster.run_stoker("explain", "bare").stdout
    assert "Stoker would:\n  Drain it first" in explained
    assert ("and not opened" in explained, "No UUID known" in explained) == (True, False)
    wait_until(
        lambda: "observing\n  Stoker only observes 2 nodes" in cluster.run_stoker("status").stdout
    )
    assert cluster.run_stoker("status").stdout.count(", observe-only") == 2
    assert "own: the node is observe-only" in cluster.run_stoker("top").stdout
    assert "observeOnly to false" in cluster.run_adopt(status=1)
    assert [
        (cluster.list_host_files(item), cluster.get_node_settings(item)) for item in nodes
    ] == before
    for node in nodes:
        agent = cluster.list_pids(cluster.wait_for_stoker_pod("agent", node))
        opened = cluster.lab.exec(node, "ls", "-l", *(f"/proc/{pid}/fd/" for pid in agent))
        assert "socket:" in opened.stdout
        assert "/dev/nvidia" not in opened.stdout


def test_dry_run_lists_dependents_of_nvidias_operator(cluster):
    cluster.set_adoption_policy()
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    cluster.apply(
        kind | {"metadata": {"name": "nvidia", "ownerReferences": cluster.owner_references}}
    )
    volumes = [{"name": "ready", "hostPath": {"path": "/run/nvidia/validations"}}]
    pod = cluster.start_pod("nowhere", 0, runtimeClassName="nvidia", volumes=volumes)

    report = json.loads(cluster.run_stoker("adopt", "--dry-run", "-ojson").stdout)

    assert {item["what"]: item["users"] for item in report["leftovers"]} == {
        "RuntimeClass nvidia": [f"Pod default/{pod}"],
        "The files in /run/nvidia/validations": [f"Pod default/{pod}"],
    }
    cluster.kubectl("delete", f"pod/{pod}", "runtimeclass/nvidia")


def test_pool_is_not_adopted_before_a_lower_order_pool(cluster):
    pools = [{"name": "prod", "nodeSelector": select_node("own"), "rollout": {"order": 1}}]
    cluster.set_adoption_policy(pools=pools)
    wait_until(lambda: cluster.run_adopt("--dry-run"))

    assert "Pool default gets the same change first" in cluster.run_adopt("own", status=1)
    cluster.set_adoption_policy()
    wait_until(lambda: cluster.run_adopt("--dry-run"))


def test_adoption_keeps_running_pod_and_undo_waits_for_it(cluster):
    first, allocated_uuids = cluster.start_cuda_pod("own")
    cluster.set_adoption_policy()
    assert f"{NAMESPACE}/{PLUGIN}" in cluster.wait_for_node("own", reason="OtherStack")["message"]
    before = cluster.get_node_settings("own")

    preview = cluster.run_adopt("own", "--dry-run")
    assert "own: Would be adopted." in preview
    assert "Its GPU pods keep running." in preview
    assert cluster.get_node_settings("own") == before

    assert "1 node adopted. Another GPU stack still runs on bare." in cluster.run_adopt("own")
    assert cluster.get("gpunode", "own")["status"]["phase"] == "Ready"
    assert (cluster.list_nvidia_pods("own"), len(cluster.list_plugin_sockets("own"))) == ([], 1)
    cluster.assert_job_running(first)
    _assert_only_free_gpus_are_allocated(cluster, allocated_uuids)
    second, more = cluster.start_cuda_pod("own")

    assert not allocated_uuids & more

    # A bare pod blocks a drain only once it is no longer new.
    workload = GPUPod.from_object(cluster.get("pod", second))
    wait_until(lambda: not workload.expire_deadlines(datetime.now(UTC)).grace_until)
    for options in ([], ["--dry-run"]):
        output = cluster.run_adopt("--undo", *options, status=1)
        assert all(text in output for text in ("DrainBlocked", first, second)), output
    assert not cluster.get("node", "own")["spec"].get("unschedulable")
    cluster.assert_job_running(first)
    cluster.assert_job_running(second)
    cluster.kubectl("delete", "pods", first, second)

    assert "1 node migrated back." in cluster.run_adopt("--undo")
    cluster.wait_for_node("own", phase="Observing", reason="OtherStack")
    assert (cluster.get_node_settings("own"), cluster.list_plugin_sockets("own")) == (
        before,
        set(),
    )
    _assert_only_free_gpus_are_allocated(cluster, set())


def _assert_only_free_gpus_are_allocated(cluster, taken):
    pod, allocated = cluster.start_cuda_pod("own", 3 - len(taken))
    assert allocated == {gpu.uuid for gpu in cluster.lab.host("own").gpus} - taken
    one_too_many = cluster.start_pod("own")
    cluster.assert_unschedulable(one_too_many, "Insufficient nvidia.com/gpu")
    cluster.kubectl("delete", "pods", one_too_many, pod)


@pytest.mark.long
def test_nvidia_dra_driver_stays_until_its_claim_pod_ends(cluster):
    def start_operand(switch, name, grace_seconds, **spec):
        container = {"name": "main", "image": "stoker.local/cuda-check"}
        spec["containers"] = [container | {"command": ["sleep", "100000"]}]
        spec["nodeSelector"] = {f"{DEPLOY_LABEL}{switch}": "true"}
        cluster.kubectl("label", "node", "own", f"{DEPLOY_LABEL}{switch}=true")
        cluster.run_daemon_set(name, spec | {"terminationGracePeriodSeconds": grace_seconds})
        selectors = f"app={name}", "status.phase=Running"
        return wait_until(lambda: cluster.list_objects("pod", NAMESPACE, *selectors))[0]

    def is_validator_disabled():
        cluster.run_stoker("adopt", "own", "--timeout=1")
        return cluster.get_labels("own")[f"{DEPLOY_LABEL}dra-validator"] == "false"

    cluster.set_adoption_policy()
    # The claim has no requests, so the kubelet needs no plugin to prepare it.
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "spec": {}}
    cluster.apply(claim | {"metadata": {"name": "admin", "namespace": NAMESPACE}})
    claims = [{"name": "gpus", "resourceClaimName": "admin"}]
    start_operand("dra-driver", "nvidia-dra-driver-kubelet-plugin", 0)
    validator = start_operand("dra-validator", "dra-validator", 3600, resourceClaims=claims)
    cluster.wait_for_node("own", phase="Observing")
    wait_until(lambda: "DRA driver" in cluster.wait_for_node("own")["observation"].get("drain", ""))

    wait_until(is_validator_disabled)

    assert cluster.get_labels("own")[f"{DEPLOY_LABEL}dra-driver"] == "true"
    cluster.kill_pod(validator)
    cluster.run_adopt("own")
    assert (cluster.wait_for_node("own")["phase"], cluster.list_nvidia_pods("own")) == ("Ready", [])
    operands = "nvidia-dra-driver-kubelet-plugin", "dra-validator"
    cluster.kubectl("delete", "daemonsets", "-n", NAMESPACE, *operands)
    cluster.run_adopt("own", "--undo")
    cluster.kubectl(
        "label", "node", "own", f"{DEPLOY_LABEL}dra-driver-", f"{DEPLOY_LABEL}dra-validator-"
    )


def test_driver_container_node_is_drained_and_can_roll_back(cluster):
    cluster.set_adoption_policy()
    service = cluster.start_deployment("bare")
    served, (job, _) = cluster.wait_for_app_pod(service), cluster.start_cuda_pod("own")
    cluster.kubectl("create", "pdb", "keep", f"--selector=app={service}", "--min-available=1")

    output = cluster.run_adopt("bare", "--timeout=3", status=1)
    assert f"default/{served} cannot be evicted yet" in output
    assert (cluster.wait_for_app_pod(service), cluster.get_loaded_drivers()["bare"]) == (
        served,
        (NVIDIA_DRIVER_VERSION, 1),
    )
    assert "the migration of bare has to be finished" in cluster.run_adopt("own", status=1)

    cluster.kubectl("delete", "pdb", "keep")
    cluster.run_adopt("bare")
    assert cluster.get_loaded_drivers()["bare"] == (STOKER_DRIVER_VERSION, 2)
    assert cluster.get("gpunode", "bare")["status"]["platform"]["owner"] == "Stoker"
    assert cluster.wait_for_app_pod(service) != served

    cluster.run_adopt("bare", "--undo")
    assert cluster.get_loaded_drivers()["bare"] == (NVIDIA_DRIVER_VERSION, 3)
    cluster.wait_for_app_pod(service)
    cluster.assert_job_running(job)
    cluster.kubectl("delete", "deployments,pods", "--all")


def test_orphaned_container_driver_is_not_treated_as_preinstalled(cluster):
    cluster.set_adoption_policy()
    cluster.wait_for_node("bare", phase="Observing")
    (driver,) = cluster.list_objects("pod", NAMESPACE, f"app={DRIVER}")
    cluster.send_signal(driver, "SIGSTOP")
    cluster.kubectl("delete", "daemonset", "-n", NAMESPACE, DRIVER, "--cascade=orphan")
    assert "which no label removes" in wait_until(lambda: cluster.run_adopt("bare", status=1))
    name = driver["metadata"]["name"]
    cluster.kubectl("delete", "pod", "-n", NAMESPACE, name, "--grace-period=1")
    assert cluster.get_loaded_drivers()["bare"][0] == NVIDIA_DRIVER_VERSION

    def get_preview():
        observation = cluster.get("gpunode", "bare")["status"]["observation"]
        return len(observation["rivals"]) == 1 and observation

    assert wait_until(get_preview)["steps"][0].startswith("Install the driver")
    cluster.kubectl("cordon", "bare")
    cluster.run_adopt("bare")

    assert cluster.get_loaded_drivers()["bare"][0] == STOKER_DRIVER_VERSION
    assert [item["spec"].get("unschedulable") for item in cluster.list_objects("node")] == [
        True,
        None,
    ]


def test_documented_migration_commands(cluster, tmp_path):
    reader = DocsCommandRunner(tmp_path, cluster.lab.environment)
    reader.placeholders = {"hgx": "own"}
    for name, text in zip(
        ("values", "plugin"), get_code_blocks("docs/convert.md", "yaml"), strict=True
    ):
        (reader.directory / f"{name}.yaml").write_text(text)
    reader.run_command(
        "mkdir -p nvdp; echo '{apiVersion: v2, name: nvdp, version: 1.0.0}' >nvdp/Chart.yaml"
    )
    reader.run_command(
        "helm install nvdp ./nvdp -nnvidia-device-plugin --create-namespace --set migStrategy=mixed"
    )
    (shown,) = get_code_blocks("docs/convert.md", "console")

    converted = reader.run_page("docs/convert.md")
    output = reader.run_page("docs/switching.md")

    assert shown.partition("\n")[2] in converted
    assert "strategy: mixed" in converted
    assert all(
        item in output
        for item in ("Would be adopted", "No node has another", "1 node migrated back")
    )
    report = json.loads(cluster.run_stoker("adopt", "-ojson").stdout)
    assert ([item["outcome"] for item in report["nodes"]], report["remaining"]) == (["Done"], [])
    cluster.kubectl("delete", "daemonset", "-n", NAMESPACE, PLUGIN)
    assert "Install NVIDIA's operator first" in cluster.run_adopt("own", "--undo", status=1)


@pytest.fixture
def migrated_cluster(cluster):
    cluster.set_adoption_policy()
    cluster.kubectl("delete", "daemonsets", "-n", NAMESPACE, "--all")
    cluster.wait_for_node("own", phase="Ready")


@pytest.mark.usefixtures("migrated_cluster")
def test_plan_previews_adoption_when_observe_only_ends(cluster, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(make_policy(cluster.get("gpupolicy", "default")["spec"])))
    cluster.kubectl("label", "node", "own", "stoker.dev/ignore=true")
    wait_until(lambda: not (cluster.get("gpunode", "own") or cluster.get_allocatable("own")))
    cluster.set_adoption_policy(adoption={"observeOnly": True})
    cluster.kubectl("label", "node", "own", "stoker.dev/ignore-")
    cluster.wait_for_node("own", phase="Observing", reason="ObserveOnly")

    (preview,) = json.loads(cluster.run_stoker("plan", "-f", file, "-ojson").stdout)["takeovers"]

    assert preview["node"] == "own"
    assert preview["steps"][0].startswith("Keep the pre-installed driver")
    cluster.set_adoption_policy()
    cluster.wait_for_node("own", phase="Ready")


@pytest.mark.usefixtures("migrated_cluster")
def test_later_plugin_gets_the_node_only_once_it_registers(cluster):
    labels, spec = {"name": "nvidia-device-plugin-ds"}, cluster.make_plugin_spec(select_node("own"))
    cluster.kubectl("label", "node", "own", f"{DEPLOY_LABEL}operands-")
    broken = spec | {"containers": [spec["containers"][0] | {"command": ["sleep", "9999"]}]}
    broken["terminationGracePeriodSeconds"] = 0
    cluster.run_daemon_set("alone", broken, labels, operated=False)
    wait_until(
        lambda: [item["status"]["phase"] for item in cluster.list_nvidia_pods("own")] == ["Running"]
    )
    cluster.wait_for_node("own", phase="Ready", reason="OtherStackIdle")
    job, allocated_uuids = cluster.start_cuda_pod("own")

    cluster.run_daemon_set("alone", spec, labels, operated=False)
    cluster.wait_for_node("own", phase="Observing", reason="OtherStack")
    _assert_only_free_gpus_are_allocated(cluster, allocated_uuids)

    output = cluster.run_stoker("adopt", "own").stdout
    (advised,) = (line for line in output.splitlines() if line.strip().startswith("kubectl"))
    cluster.kubectl(*shlex.split(advised)[1:])
    wait_until(lambda: cluster.run_adopt("own"))
    assert cluster.list_nvidia_pods("own") == []
    _assert_only_free_gpus_are_allocated(cluster, allocated_uuids)
    cluster.assert_job_running(job)
    cluster.kubectl("delete", "pod", job)


@pytest.mark.usefixtures("migrated_cluster")
def test_unknown_plugin_and_its_pod_keep_stoker_observing(cluster):
    cluster.kubectl("label", "node", "own", "stoker.dev/ignore=true")
    wait_until(lambda: not (cluster.get("gpunode", "own") or cluster.get_allocatable("own")))
    spec = cluster.make_plugin_spec(
        select_node("own"), "other.sock", lambda gpu: f"nvidia{gpu.minor}"
    )
    cluster.run_daemon_set("unknown", spec, operated=False)
    job, _ = cluster.start_cuda_pod("own")

    cluster.kubectl("label", "node", "own", "stoker.dev/ignore-")
    assert (
        "the kubelet has nvidia.com/gpu"
        in cluster.wait_for_node("own", reason="OtherStack")["message"]
    )
    cluster.kubectl("delete", "daemonset", "-n", NAMESPACE, "unknown")

    def list_conflicts():
        return cluster.get("gpunode", "own")["status"]["observation"]["rivals"]

    wait_until(lambda: list_conflicts() == [{"role": "Workload", "source": f"pod default/{job}"}])
    cluster.kubectl("delete", "pod", job)
    cluster.wait_for_node("own", phase="Ready")
