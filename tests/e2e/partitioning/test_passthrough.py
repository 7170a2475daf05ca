"""VFIO passthrough. A pod that lists its device nodes represents the virtual machine."""

import pytest
import yaml

from tests.e2e.partitioning.cluster import CHECK_AND_SLEEP, parse_visible_devices
from tests.support.claims import make_parameters
from tests.support.cluster import MINOR, ROOT, get_condition
from tests.support.waiting import wait_until

VM_SCRIPT = (
    "trap exit TERM; env | grep ^PCI_; for at in /dev/vfio/* /dev/nvidia*; "
    "do [ -c $at ] && echo $at; done; echo done; sleep 100000 & wait"
)
EVICTING = {"evictJobsAfterSeconds": 0}


def get_bound_driver(cluster, address):
    link = f"/sys/bus/pci/devices/{address}/driver"
    return cluster.lab.exec("t4", "readlink", link).stdout.strip().rpartition("/")[2]


def wait_for_stalled(cluster, reason):
    return get_condition(
        cluster.wait_for_condition("gpunode", "t4", "Stalled", reason=reason), "Stalled"
    )


def test_gpu_binds_to_vfio_and_back_once_preconditions_hold(cluster):
    container_gpu, vm_gpu = cluster.lab.host("t4").gpus
    passthrough = {
        "enabled": True,
        "addresses": [vm_gpu.pci_address],
        "resourceName": "nvidia.com/T4",
    }
    cluster.set_pool_and_wait("t4")
    pods = [cluster.start_pod("t4", script=CHECK_AND_SLEEP) for _ in range(2)]
    pods_by_uuid = {parse_visible_devices(cluster.wait_for_output(pod))[0][0]: pod for pod in pods}

    cluster.inject_fault("t4", "no-iommu")
    cluster.set_pool("t4", passthrough=passthrough, rollout=EVICTING)
    assert "Turn on the IOMMU" in wait_for_stalled(cluster, "IOMMUOff")["message"]
    cluster.inject_fault("t4", "shared-group", gpu=1)
    cluster.lab.fault("t4", "no-iommu", clear=True)
    message = wait_for_stalled(cluster, "IOMMUGroupShared")["message"]
    assert ("disk controller" in message, "another slot" in message) == (True, True)
    cluster.assert_job_running(pods_by_uuid[vm_gpu.uuid])

    cluster.clear_faults()
    cluster.wait_for_resources("t4", gpu=1, T4=1)
    assert (
        cluster.get("pod", pods_by_uuid[vm_gpu.uuid]),
        get_bound_driver(cluster, vm_gpu.pci_address),
    ) == (
        None,
        "vfio-pci",
    )
    cluster.assert_job_running(pods_by_uuid[container_gpu.uuid])
    (entry,) = cluster.get("gpunode", "t4")["status"]["passthrough"]
    limits = {"resources": {"limits": {entry["resource"]: 1}}}
    vm_pod = cluster.start_pod("t4", script=VM_SCRIPT, container=limits)
    assert cluster.wait_for_output(vm_pod).split() == [
        f"PCI_RESOURCE_NVIDIA_COM_T4={vm_gpu.pci_address}",
        f"/dev/vfio/{entry['iommuGroup']}",
        "/dev/vfio/vfio",
        "done",
    ]

    cluster.inject_fault("t4", "xid=74", gpu=0)
    cluster.wait_for_gpu("t4", 0, healthy=False)
    cluster.wait_for_resources("t4", T4=1)
    cluster.kubectl("delete", "pod", pods_by_uuid[container_gpu.uuid])

    cluster.set_pool("t4", rollout=EVICTING)
    cluster.restart_agent("t4")
    waiting = cluster.wait_for_condition("gpunode", "t4", "Reconciling", reason="WaitingForVM")
    assert vm_pod in get_condition(waiting, "Reconciling")["message"]
    wait_until(lambda: cluster.get("gpunode", "t4")["status"]["reason"] == "WaitingForVM")
    assert "t4: WaitingForVM" in cluster.run_stoker("status").stdout
    assert get_bound_driver(cluster, vm_gpu.pci_address) == "vfio-pci"
    cluster.kubectl("delete", "pod", vm_pod)
    pod = cluster.start_pod("t4", 2, script=CHECK_AND_SLEEP)
    assert sorted(parse_visible_devices(cluster.wait_for_output(pod))[0]) == sorted(
        [container_gpu.uuid, vm_gpu.uuid]
    )
    cluster.wait_for_resources("t4", gpu=2)
    assert cluster.list_claim_files("t4") == []


def test_sample_passes_through_all_gpus(cluster):
    (pool,) = yaml.safe_load((ROOT / "config/samples/passthrough.yaml").read_text())["spec"][
        "pools"
    ]

    cluster.set_pool("t4", passthrough=pool["passthrough"])

    def get_advertised_devices():
        status = cluster.wait_for_condition("gpunode", "t4", "Ready")["status"]
        return not status.get("gpus") and status["allocatable"] == 2 and status["passthrough"]

    (resource,) = {item["resource"] for item in wait_until(get_advertised_devices)}
    cluster.wait_for_resources("t4", **{resource.removeprefix("nvidia.com/"): 2})
    cluster.wait_for_condition("gpunode", "t4", "DriverReady", reason="DriverNotNeeded")
    assert "2 for VMs" in cluster.run_stoker("status").stdout
    explained = cluster.run_stoker("explain", "t4").stdout
    assert "Ready, 2 GPUs for VMs" in explained
    assert explained.count(f"bound and advertised as {resource}.") == 2

    cluster.set_pool("t4")
    cluster.wait_for_resources("t4", gpu=2)


@pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")
def test_claim_binds_idle_gpu_to_vfio_while_its_pod_runs(cluster):
    gpus = cluster.lab.host("t4").gpus
    cluster.set_pool_and_wait("t4", dra={"enabled": True}, passthrough={"enabled": True})
    container = cluster.start_claim_pod("t4")
    (busy,) = parse_visible_devices(cluster.wait_for_output(container))[0]
    (idle,) = (item for item in gpus if item.uuid != busy)
    content = make_parameters("VfioDeviceConfig", iommu={"enableAPIDevice": True})
    config = [{"opaque": {"driver": "gpu.nvidia.com", "parameters": content}}]

    vm_pod = cluster.start_claim_pod("t4", script=VM_SCRIPT, kind="vfio.gpu", config=config)

    entries = cluster.get("gpunode", "t4")["status"]["passthrough"]
    (group,) = (entry["iommuGroup"] for entry in entries if entry["pciAddress"] == idle.pci_address)
    assert cluster.wait_for_output(vm_pod).split() == [
        f"/dev/vfio/{group}",
        "/dev/vfio/vfio",
        "done",
    ]
    assert get_bound_driver(cluster, idle.pci_address) == "vfio-pci"
    later = cluster.start_claim_pod("t4")
    cluster.assert_unschedulable(later, "cannot allocate all claims")
    cluster.assert_job_running(container)

    cluster.restart_agent_without_state("t4")
    cluster.kubectl("delete", "pod", vm_pod)
    assert parse_visible_devices(cluster.wait_for_output(later))[0] == [idle.uuid]


def test_forced_removal_reports_bound_gpu_and_next_policy_restores_it(cluster):
    address = cluster.lab.host("t4").gpus[1].pci_address
    passthrough = {"enabled": True, "addresses": [address], "resourceName": "nvidia.com/T4"}
    cluster.set_pool("t4", passthrough=passthrough)
    cluster.wait_for_resources("t4", gpu=1, T4=1)
    limits = {"resources": {"limits": {"nvidia.com/T4": 1}}}
    vm_pod, job = (
        cluster.start_pod("t4", script=VM_SCRIPT, container=limits),
        cluster.start_job("t4"),
    )
    cluster.wait_for_output(vm_pod)

    cluster.kubectl("delete", "gpupolicy", "default", "--wait=false")

    stalled = cluster.wait_for_condition("gpunode", "t4", "Stalled", reason="GPUsInUse")
    assert all(f"default/{pod}" in stalled["status"]["message"] for pod in (vm_pod, job))
    cluster.wait_for_resources("t4")

    cluster.force_removal()
    wait_until(lambda: not cluster.get("gpupolicy", "default"))

    (event,) = wait_until(lambda: cluster.list_events("t4", "LeftBehind"))
    assert (job in event["message"], f"{address} stays bound" in event["message"]) == (True, True)
    assert get_bound_driver(cluster, address) == "vfio-pci"
    cluster.kubectl("delete", "pod", vm_pod, job)
    cluster.set_pool("t4")
    cluster.wait_for_resources("t4", gpu=2)
