"""Intel's devices beside NVIDIA's, under the sample policy that has everything."""

import json
import re
from functools import partial

import pytest
import yaml

from tests.e2e.mixed_vendors.cluster import LIST_DEVICES
from tests.support.cluster import ROOT
from tests.support.waiting import wait_until

INTEL = {"arc": 2, "flex": 3, "gaudi": 2, "qat": 16}
IN_IMAGE = {"image": "stoker.local/cuda-check", "command": ["sh", "-c", LIST_DEVICES]}


def get_attribute(device, name):
    return next(iter(device["attributes"][name].values()))


def make_selectors(expression):
    return {"selectors": [{"cel": {"expression": expression}}]}


def list_untainted_devices(cluster, node):
    return [
        name for name, device in cluster.get_slice_devices(node).items() if "taints" not in device
    ]


def test_one_policy_serves_nvidia_intel_and_cpu_nodes(cluster):
    nodes = {item["metadata"]["name"]: item["status"] for item in cluster.list_objects("gpunode")}
    status = cluster.get("gpupolicy", "default")["status"]

    allocatable = {name: item["allocatable"] for name, item in nodes.items()}
    assert allocatable == INTEL | {"tray-a": 1, "tray-b": 1, "t4": 1}
    assert {item["phase"] for item in nodes.values()} == {"Ready"}
    assert [item["type"] for item in status["conditions"] if item["status"] != "True"] == [
        *("Degraded", "Reconciling", "Stalled")
    ]
    assert cluster.get_labels("cpu")["stoker.dev/gpu.present"] == "false"
    wait_until(lambda: not cluster.list_stoker_pods("agent", "cpu"))
    assert ": ok" in cluster.wait_for_output(cluster.start_claim_pod("t4"))
    assert "Intel Arc B580" in cluster.run_stoker("status").stdout
    assert (
        "Not known" not in cluster.run_stoker("plan", "-f", ROOT / "config/samples/dra.yaml").stdout
    )


@pytest.mark.parametrize("node", INTEL)
def test_intel_node_runs_no_nvidia_component(cluster, node):
    patterns = "/var/run/cdi/* /etc/cdi/* /var/lib/stoker/* /var/lib/kubelet/device-plugins/stoker*"
    files = cluster.lab.exec(node, "sh", "-c", f"ls -d {patterns} 2>/dev/null; true").stdout
    pods = cluster.list_objects("pod", "stoker", fields=f"spec.nodeName={node}")
    slices = cluster.list_objects("resourceslice", fields=f"spec.nodeName={node}")

    assert not [
        item for item in files.split() if "gpu.json" in item or "hook" in item or "sock" in item
    ]
    assert {entry["metadata"]["labels"]["app.kubernetes.io/component"] for entry in pods} <= {
        "agent",
        "controller",
    }
    assert {item["spec"]["driver"].partition(".")[2] for item in slices} == {"intel.com"}
    assert "nvidia" not in json.dumps(cluster.get("node", node))
    wait_until(lambda: len(cluster.list_pids(cluster.wait_for_stoker_pod("agent", node))) == 1)
    assert cluster.get_node_condition(node)["status"] == "True"
    explained = cluster.run_stoker("explain", node)
    assert explained.returncode == 0, explained.stdout
    assert f"{INTEL[node]} of {INTEL[node]} accelerators in service" in explained.stdout


def test_intel_inline_claim_gives_one_container_one_gpu(cluster, shared_data):
    text = (shared_data / "dra-claims/intel/pod-inline-gpu.yaml").read_text()
    template, pod = yaml.safe_load_all(text)
    for container in pod["spec"]["containers"]:
        container |= IN_IMAGE

    cluster.apply({"apiVersion": "v1", "kind": "List", "items": [template, pod]})

    claimed_paths, others = (
        [
            entry
            for entry in cluster.wait_for_output("test-inline-claim", name).split()
            if "/dev/dri/" in entry
        ]
        for name in ("with-resource", "without-resource")
    )
    assert sorted(
        entry.rstrip("0123456789") for entry in claimed_paths if "by-path" not in entry
    ) == [*("/dev/dri/card", "/dev/dri/renderD")]
    assert others == []


def test_intel_flex_claim_gets_a_flex_gpu(cluster, shared_data):
    cluster.kubectl("apply", "-f", shared_data / "dra-claims/intel/claim-external-gpu.yaml")

    pod = cluster.start_pod(
        "any",
        script=LIST_DEVICES,
        container={"resources": {"claims": [{"name": "gpu"}]}},
        resourceClaims=[{"name": "gpu", "resourceClaimName": "one-flex"}],
        nodeSelector=None,
    )

    files = cluster.list_pod_files(pod, "/dev/dri")
    allocation = cluster.get("resourceclaim", "one-flex")["status"]["allocation"]
    (result,) = allocation["devices"]["results"]
    address = get_attribute(cluster.get_slice_devices("flex")[result["device"]], "pciAddress")
    assert result["pool"] == "flex"
    assert f"by-path/pci-{address}-render" in files


def test_gpus_are_selected_by_memory_and_function_type(cluster):
    size = 'device.capacity["gpu.intel.com"].memory.compareTo(quantity("14248Mi")) == 0'
    virtual = "device.attributes['gpu.intel.com'].type == 'vf'"
    whole = cluster.create_claim_template("whole", "gpu.intel.com", **make_selectors(size))
    parts = cluster.create_claim_template(
        "parts", "gpu.intel.com", count=2, **make_selectors(virtual)
    )

    pods = [cluster.start_pod_with_claims("flex", item) for item in (whole, parts)]

    render_nodes = [
        [entry for entry in cluster.list_pod_files(pod, "/dev/dri") if entry[:4] == "rend"]
        for pod in pods
    ]
    assert render_nodes == [["renderD128"], ["renderD129", "renderD130"]]
    cluster.delete_all("pod")
    wait_until(lambda: not cluster.list_claim_files("flex"))


def test_extended_resource_request_gets_an_intel_gpu(cluster):
    resources = {"resources": {"limits": {"intel.com/gpu": 1}}}

    pod = cluster.start_pod("arc", script=LIST_DEVICES, container=resources)

    assert (
        len([item for item in cluster.list_pod_files(pod, "/dev/dri") if item.startswith("render")])
        == 1
    )


def test_admin_access_sees_allocated_gpus_and_management_engines(cluster):
    cluster.kubectl("label", "namespace", "default", "resource.kubernetes.io/admin-access=true")
    user = cluster.start_pod_with_claims(
        "arc", cluster.create_claim_template("one", "gpu.intel.com")
    )
    assert not [item for item in cluster.list_pod_files(user, "/dev") if item.startswith("mei")]

    every = cluster.create_claim_template(
        "all", "gpu.intel.com", adminAccess=True, allocationMode="All"
    )

    files = cluster.list_pod_files(cluster.start_pod_with_claims("arc", every), "/dev")
    assert [sum(entry.startswith(kind) for entry in files) for kind in ("dri/rend", "mei")] == [
        2,
        2,
    ]


def test_gaudi_and_qat_claims_get_device_nodes_and_survive_state_loss(cluster):
    symmetric = make_selectors("device.attributes['qat.intel.com'].services == 'sym;asym'")
    gaudi = cluster.start_pod_with_claims(
        "gaudi", cluster.create_claim_template("gaudi", "gaudi.intel.com", count=2)
    )
    qat = cluster.start_pod_with_claims(
        "qat", cluster.create_claim_template("qat", "qat.intel.com", **symmetric)
    )

    assert len(cluster.list_pod_files(gaudi, "/dev/accel")) == 4
    assert len(cluster.list_pod_files(gaudi, "/dev/infiniband")) == 2
    assert re.search("HABANA_VISIBLE_DEVICES='(0,1|1,0)'", cluster.wait_for_output(gaudi))
    group, control = cluster.list_pod_files(qat, "/dev/vfio")
    assert (group.isdecimal(), control) == (True, "vfio")
    read_specs = partial(cluster.lab.exec, "gaudi", "sh", "-c", "cat /var/run/cdi/*.json")
    expected_specs = read_specs().stdout
    cluster.restart_agent_without_state("gaudi")
    wait_until(lambda: read_specs().stdout == expected_specs)
    cluster.delete_all("pod")
    wait_until(lambda: not cluster.list_claim_files("gaudi") + cluster.list_claim_files("qat"))


def test_faulty_devices_are_tainted_with_cause_and_recover(cluster):
    faults = {
        "arc": ("wedged", "Degraded", 1, "Operation canceled"),
        "flex": ("gpu-lost", "Failed", 0, "fallen off the bus"),
        "gaudi": ("needs-reset", "Degraded", 1, "Its status is Needs reset"),
        "qat": ("qat-down", "Failed", 0, "The QAT device is down"),
    }
    monitored_pod = cluster.start_named_claim_pod("qat", "monitored", "qat.intel.com")
    cluster.wait_for_device_health(monitored_pod, "Healthy")
    for node, (fault, *_) in faults.items():
        cluster.inject_fault(node, fault, 0)

    for node, (_, phase, healthy_count, cause) in faults.items():

        def check_status(node=node, phase=phase, healthy_count=healthy_count, cause=cause):
            status = cluster.get("gpunode", node)["status"]
            assert (status["phase"], status["allocatable"]) == (phase, healthy_count), status
            return (
                cause in status["message"]
                and len(list_untainted_devices(cluster, node)) == healthy_count
            )

        wait_until(check_status)
        wait_until(lambda node=node: cluster.get_node_condition(node)["status"] == "False")
    pending = cluster.start_pod_with_claims(
        "gaudi", cluster.create_claim_template("both", "gaudi.intel.com", count=2)
    )
    cluster.assert_unschedulable(pending, "cannot allocate all claims")
    assert "Needs reset" in " ".join(cluster.run_stoker("explain", f"pod/{pending}").stdout.split())
    cluster.wait_for_device_health(monitored_pod, "Unhealthy")

    cluster.clear_faults()
    cluster.wait_for_device_health(monitored_pod, "Healthy")
    for node in ("arc", "gaudi", "qat"):
        wait_until(lambda node=node: len(list_untainted_devices(cluster, node)) == INTEL[node])
    wait_until(lambda: cluster.list_events("arc", "GPUReturned"))


def test_disabled_driver_waits_for_pods_and_returns_without_reboot(cluster):
    pod = cluster.start_pod_with_claims(
        "gaudi", cluster.create_claim_template("one-gaudi", "gaudi.intel.com")
    )
    cluster.wait_for_output(pod)

    cluster.set_policy({"accelerators": {"drivers": ["gpu.intel.com", "qat.intel.com"]}})

    cluster.wait_for_condition("gpunode", "gaudi", "Ready", "False", "WaitingForClaims")
    cluster.wait_for_condition("gpupolicy", "default", "Ready")
    wait_until(
        lambda: (
            not (
                cluster.get_slice_devices("gaudi") or cluster.get("deviceclass", "gaudi.intel.com")
            )
        )
    )
    cluster.kubectl("delete", "pod", pod)
    wait_until(
        lambda: not (cluster.get("gpunode", "gaudi") or cluster.list_stoker_pods("agent", "gaudi"))
    )
    assert not cluster.list_claim_files("gaudi")
    assert "stoker.dev/gaudi.intel.com" not in cluster.get_labels("gaudi")

    cluster.set_policy()
    wait_until(lambda: cluster.get_labels("gaudi").get("stoker.dev/gaudi.intel.com") == "2")
