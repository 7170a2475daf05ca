"""The changes under which faults are injected. Each starts where the previous one ends."""

from tests.e2e.chaos.harness import GPU_NODES

NEWER_DRIVER = {"driver": {"version": "580.105.08"}}
MIG_POOL = {"name": "mig", "nodeSelector": {"kubernetes.io/hostname": "hgx"}}


def make_layout_spec(layout):
    return {"pools": [MIG_POOL | {"mig": {"strategy": "single", "layout": layout}}]}


def install_policy(harness):
    harness.apply_spec_and_wait({})
    harness.start_deployments()


def upgrade_driver(harness):
    """Expect one driver load on each node: none is repeated, and none is rolled back."""
    before = harness.get_loaded_drivers()
    with harness.allow_evictions(*GPU_NODES):
        harness.apply_spec_and_wait(NEWER_DRIVER)
    harness.wait_for_deployments()
    assert [harness.get_loaded_drivers()[node][1] - before[node][1] for node in GPU_NODES] == [1, 1]


def change_mig(harness):
    with harness.allow_evictions("hgx"):
        harness.apply_spec_and_wait(NEWER_DRIVER | make_layout_spec("all-3g.40gb"))
        harness.wait_until(lambda: harness.get_allocatable("hgx") == 4)
    harness.wait_for_deployments()


def remove_policy(harness):
    harness.remove_policy()


def undo_mig(harness):
    """A removal leaves instances as they are."""
    with harness.allow_evictions("hgx"):
        harness.apply_spec_and_wait(NEWER_DRIVER | make_layout_spec("all-disabled"))
        harness.wait_until(lambda: harness.get_allocatable("hgx") == 2)


def lose_state_files(harness):
    """Empty hgx's state files under a MIG claim, while the node cannot get a disruption permit."""
    pool = MIG_POOL | {"dra": {"enabled": True, "dynamicMIG": True}}
    harness.apply_spec_and_wait({"pools": [pool]})
    harness.wait_until(lambda: harness.get("gpunode", "hgx")["status"].get("dra"))
    request = {"name": "gpu", "exactly": {"deviceClassName": "mig.nvidia.com"}}
    harness.apply(
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaim",
            "metadata": {"name": "instance"},
            "spec": {"devices": {"requests": [request]}},
        }
    )
    pod = harness.start_pod(
        "hgx",
        script="exec cuda-check --hold",
        container={"resources": {"claims": [{"name": "gpu"}]}},
        resourceClaims=[{"name": "gpu", "resourceClaimName": "instance"}],
    )
    harness.wait_until(lambda: harness.get("pod", pod)["status"]["phase"] == "Running")

    def list_instances():
        command = ("find", "/proc/driver/nvidia/capabilities/", "-name", "gi*")
        return harness.lab.exec("hgx", *command).stdout.split()

    assert len(list_instances()) == 1
    harness.apply_spec({"pools": [pool | {"rollout": {"paused": True}}]})

    harness.restart_agent_without_state("hgx")

    harness.wait_until(lambda: harness.get("gpunode", "hgx")["status"].get("dra"))
    with harness.allow_evictions("hgx"):
        harness.kubectl("delete", "pod", pod)
        harness.kubectl("delete", "resourceclaim", "instance")
    harness.wait_until(lambda: not list_instances())
