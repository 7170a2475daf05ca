"""DRA claims, with dynamic MIG."""

from itertools import chain

import pytest
import yaml

from tests.e2e.partitioning.cluster import CHECK_AND_SLEEP, DYNAMIC, parse_visible_devices
from tests.support.cluster import MINOR, ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")
CHECK = "cuda-check --limits && nvidia-smi -L"


class ClaimSample:
    """One of NVIDIA's sample manifests, with only the image and the command replaced."""

    def __init__(self, cluster, path):
        self.cluster, items = cluster, list(filter(None, yaml.safe_load_all(path.read_text())))
        self.namespace = items[0]["metadata"]["name"]
        for item in items:
            pod = item.get("spec", {}).get("template", item).get("spec", {})
            for container in pod.get("containers", ()):
                container |= {
                    "image": "stoker.local/cuda-check",
                    "command": ["sh", "-c", CHECK_AND_SLEEP],
                }
                del container["args"]
        cluster.apply(items[0])
        account = ("get", "serviceaccount", "default", f"-n{self.namespace}")
        wait_until(lambda: not cluster.kubectl(*account, check=False).returncode)
        cluster.apply({"apiVersion": "v1", "kind": "List", "items": items[1:]})

    def read_outputs(self, pod_count):
        """Return the output of each container of each pod."""
        cluster, namespace = self.cluster, self.namespace
        wait_until(lambda: len(cluster.list_objects("pod", namespace)) == pod_count)
        return [
            {
                container["name"]: cluster.wait_for_output(
                    pod["metadata"]["name"], container["name"], namespace
                )
                for container in pod["spec"]["containers"]
            }
            for pod in cluster.list_objects("pod", namespace)
        ]

    def list_gpus(self, pod_count):
        return [
            [parse_visible_devices(output)[0] for output in pod.values()]
            for pod in self.read_outputs(pod_count)
        ]

    def delete(self):
        kinds = "deployments,pods,resourceclaims"
        self.cluster.kubectl("delete", kinds, "--all", "--now", f"-n{self.namespace}")


@pytest.fixture
def start_sample(cluster, shared_data):
    policy = yaml.safe_load((ROOT / "config/samples/dra.yaml").read_text())
    cluster.set_pool_and_wait("a100", **policy["spec"])
    started = []

    def start(name):
        started.append(ClaimSample(cluster, shared_data / f"dra-claims/nvidia/{name}.yaml"))
        return started[-1]

    yield start
    for sample in started:
        sample.delete()
    wait_until(lambda: not cluster.list_claim_files("a100"))


def test_nvidia_samples_claim_whole_gpus(cluster, start_sample):
    started = [start_sample(f"gpu-test{number}") for number in (1, 2, 3)]

    (([first],), ([second],)) = started[0].list_gpus(2)
    (([one], [other]),) = started[1].list_gpus(1)
    (([left],), ([right],)) = started[2].list_gpus(2)

    assert (one, left) == (other, right)
    assert {first, second, one, left} == {gpu.uuid for gpu in cluster.lab.host("a100").gpus}
    cluster.wait_for_resources("a100")

    def get_namespaces():
        return cluster.scrape_metrics("a100").get_label_values("DCGM_FI_DEV_GPU_TEMP", "namespace")

    wait_until(lambda: get_namespaces() == {"gpu-test1", "gpu-test2", "gpu-test3"})


def test_nvidia_samples_claim_mig_instances(cluster, start_sample):
    pods = start_sample("gpu-test4").read_outputs(4)

    allocated = [[parse_visible_devices(item) for item in pod.values()] for pod in pods]
    for containers in allocated:
        profiles = [[*instances.values()] for _, instances in containers]
        assert profiles == [["1g.5gb"], ["1g.5gb"], ["2g.10gb"], ["3g.20gb"]]
        assert len({gpu for (gpu,), _ in containers}) == 1
    assert len({uuid for _, instances in chain(*allocated) for uuid in instances}) == 16


def test_nvidia_samples_share_gpus(cluster, start_sample):
    host, started = (
        cluster.lab.host("a100"),
        [start_sample("gpu-test5"), start_sample("gpu-test-mps")],
    )

    (both,), (mps,) = (item.read_outputs(1) for item in started)

    gpus = {name: parse_visible_devices(item)[0] for name, item in both.items()}
    (sliced,), (shared,) = gpus["ts-ctr0"], gpus["mps-ctr0"]
    assert [*gpus.values()] == [[sliced], [sliced], [shared], [shared]]
    (third,), (same,) = (parse_visible_devices(item)[0] for item in mps.values())
    assert third == same
    assert len({sliced, shared, third}) == 3
    for output in (both["mps-ctr0"], both["mps-ctr1"], *mps.values()):
        assert "limits: 54 SMs, 9940 MiB" in output
    assert "limits: 108 SMs" in both["ts-ctr0"]
    uuids = [gpu.uuid for gpu in host.gpus]
    assert host.timeslices[uuids.index(sliced)] == 3
    assert host.compute_modes[uuids.index(shared)] == "Exclusive_Process"

    for item in started:
        item.delete()
    wait_until(lambda: not cluster.list_claim_files("a100"))
    assert (set(host.timeslices), set(host.compute_modes)) == ({0}, {"Default"})


def test_dynamic_mig_survives_restart_and_xid_and_is_undone(cluster):
    host = cluster.lab.host("h100")
    cluster.set_pool_and_wait("h100", dra=DYNAMIC)
    profiles = ["3g.40gb", "2g.20gb", "1g.10gb"]
    mig_pods = {profile: cluster.start_claim_pod("h100", profile) for profile in profiles}

    allocated = {
        profile: parse_visible_devices(cluster.wait_for_output(pod))
        for profile, pod in mig_pods.items()
    }

    assert [[*instances.values()] for _, instances in allocated.values()] == [
        [item] for item in profiles
    ]
    assert sorted(chain(*cluster.list_mig_profiles("h100"))) == sorted(profiles)
    (uuid,) = allocated["3g.40gb"][0]
    index = [gpu.uuid for gpu in host.gpus].index(uuid)

    cluster.restart_agent("h100")
    cluster.inject_fault("h100", "xid=74", gpu=index)

    devices = wait_until(
        lambda: "taints" in str(current := cluster.get_slice_devices("h100")) and current
    )
    for device in devices.values():
        attributes = device["attributes"]
        is_faulty = (attributes.get("parentUUID") or attributes["uuid"])["string"] == uuid
        assert [item["key"] for item in device.get("taints", ())] == [
            "gpu.nvidia.com/xid"
        ] * is_faulty

    cluster.kubectl("delete", "pod", *mig_pods.values())
    whole = [cluster.start_claim_pod("h100") for _ in host.gpus]
    allocated = [parse_visible_devices(cluster.wait_for_output(pod)) for pod in whole]
    assert sorted(allocated) == sorted(([gpu.uuid], {}) for gpu in host.gpus)
    assert cluster.list_mig_profiles("h100") == [[], []]


def test_claim_keeps_its_instance_after_state_files_are_emptied(cluster):
    cluster.set_pool_and_wait("h100", dra=DYNAMIC)
    pod = cluster.start_claim_pod("h100", "3g.40gb")
    _, expected_instances = parse_visible_devices(cluster.wait_for_output(pod))
    # With no disruption permit, an agent that lost its DRA state would advertise the instance.
    cluster.set_pool_and_wait("h100", dra=DYNAMIC, rollout={"paused": True})

    def read_claim_spec():
        return cluster.lab.exec("h100", "sh", "-c", "cat /var/run/cdi/*claim*", check=False).stdout

    expected_spec = read_claim_spec()

    status = cluster.restart_agent_without_state("h100")

    assert (status.get("dra"), status.get("rearrangement")) == (True, None)
    cluster.wait_for_resources("h100")
    wait_until(lambda: read_claim_spec() == expected_spec)
    assert (
        parse_visible_devices(cluster.kubectl("exec", pod, "--", "sh", "-c", CHECK).stdout)[1]
        == expected_instances
    )

    cluster.kubectl("delete", "pod", pod)
    wait_until(lambda: not cluster.list_claim_files("h100"))
    query = ("nvidia-smi", "--query-gpu=mig.mode.current", "--format=csv,noheader")
    assert cluster.lab.exec("h100", *query).stdout.split() == ["Disabled", "Disabled"]
    cluster.set_pool_and_wait("h100", dra=DYNAMIC)


def test_node_removal_waits_for_claim_and_leaks_no_instance(cluster):
    cluster.set_pool_and_wait("h100", dra=DYNAMIC)
    pod = cluster.start_claim_pod("h100", "3g.40gb")
    cluster.wait_for_output(pod)

    cluster.kubectl("label", "node", "h100", "stoker.dev/ignore=true")
    try:
        stalled = cluster.wait_for_condition("gpunode", "h100", "Stalled", reason="GPUsInUse")
        assert f"GPUs are in use by default/{pod}." in stalled["status"]["message"]
        wait_until(lambda: not cluster.get_slice_devices("h100"))
        old_uid = stalled["status"]["agent"]["podUID"]
        agent = cluster.wait_for_stoker_pod("agent", "h100")["metadata"]["name"]
        cluster.kubectl("delete", "pod", "-nstoker", agent)
        wait_until(lambda: cluster.get("gpunode", "h100")["status"]["agent"]["podUID"] != old_uid)

        cluster.kubectl("delete", "pod", pod, "--grace-period=1", "--timeout=150s")

        wait_until(lambda: not cluster.get("gpunode", "h100"))
        assert (cluster.list_mig_profiles("h100"), cluster.list_claim_files("h100")) == (
            [[], []],
            [],
        )
        assert not cluster.list_events("h100", "RemovalUnconfirmed")
    finally:
        cluster.kubectl("label", "node", "h100", "stoker.dev/ignore-")
    status = cluster.wait_for_condition("gpunode", "h100", "Ready")["status"]
    assert [gpu.get("instances") for gpu in status["gpus"]] == [None, None]
