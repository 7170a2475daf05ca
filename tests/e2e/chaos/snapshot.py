"""One observation of a cluster from outside the product: API objects, simulators and pod output."""

from dataclasses import dataclass, field

from stoker_lab.sim.mig_state import get_mig_values
from tests.support.cluster import get_condition

PRODUCT_LABEL = "nvidia.com/gpu.product"
_PERMIT_ANNOTATIONS = {
    f"stoker.dev/{name}"
    for name in (
        "drain-allowed-at",
        "reset-allowed",
        "runtime-restart-allowed",
        "removal-allowed-at",
    )
}


@dataclass(frozen=True)
class Hardware:
    product: str
    driver_version: str | None = None
    """None while no driver is loaded."""
    is_cuda_broken: bool = False
    device_ids: frozenset[str] = frozenset()
    """The UUID, without its prefix, of each whole GPU and MIG instance that can run CUDA."""

    @classmethod
    def from_simulator(cls, node):
        product = node.machine.gpus[0].name.replace(" ", "-")
        if not node.load:
            return cls(product)
        faults = node.faults.but(active=frozenset(node.faults_and_quirks))
        uuids = []
        for gpu in node.machine.gpus:
            if faults.is_active("cuda-broken", gpu.index) or faults.is_active(
                "gpu-lost", gpu.index
            ):
                continue
            mig_values = get_mig_values(node, gpu)
            instances = [value for key, value in mig_values.items() if key.startswith("uuid.")]
            uuids += instances if mig_values.get("mig") else [gpu.uuid]
        device_ids = frozenset(uuid.partition("-")[2] for uuid in uuids)
        return cls(product, node.load.driver.version, node.load.cuda_broken, device_ids)


@dataclass(frozen=True)
class NodeSnapshot:
    hardware: Hardware
    node: dict
    gpu_node: dict | None = None

    dra_device_count: int = 0
    is_gpu_node_confirmed: bool = False
    """Whether the API server still had `gpu_node` after `hardware` was read."""

    @property
    def labels(self):
        return self.node["metadata"].get("labels", {})

    @property
    def spec(self):
        return (self.gpu_node or {}).get("spec", {})

    @property
    def status(self):
        return (self.gpu_node or {}).get("status", {})

    @property
    def is_ready(self):
        return get_condition(self.gpu_node, "Ready").get("status") == "True"

    @property
    def allocatable_count(self):
        allocatable = self.node["status"].get("allocatable", {})
        return sum(int(count) for key, count in allocatable.items() if "nvidia.com/" in key)

    @property
    def advertised_count(self):
        return self.allocatable_count + self.dra_device_count

    @property
    def has_permit(self):
        annotations = self.gpu_node["metadata"].get("annotations", {}) if self.gpu_node else {}
        installer_spec = self.spec.get("installer", {})
        is_changing = installer_spec.get("attempt") and (
            installer_spec.get("next") or installer_spec["step"] == "Verify"
        )
        return bool(
            (is_changing and installer_spec["step"] != "Serve")
            or _PERMIT_ANNOTATIONS & annotations.keys()
        )


@dataclass(frozen=True)
class Snapshot:
    time_seconds: float
    policy: dict | None
    """None also while the policy is being deleted."""
    nodes: dict[str, NodeSnapshot]
    pods: dict[str, dict] = field(default_factory=dict)
    """The workload pods, by uid."""
    pod_device_ids: dict[str, frozenset[str]] = field(default_factory=dict)
    """The devices on which each pod has run CUDA according to its log, by uid."""

    def get_rollout(self):
        return self.policy["spec"].get("rollout", {}) if self.policy else {}

    def list_managed_nodes(self):
        selector = self.policy["spec"].get("nodeSelector", {}) if self.policy else None
        return {
            name: node
            for name, node in self.nodes.items()
            if selector is not None and selector.items() <= node.labels.items()
        }

    def list_running_pods(self):
        return {uid: pod for uid, pod in self.pods.items() if is_running(pod)}


def is_running(pod):
    containers = pod["status"].get("containerStatuses", ()) if pod else ()
    is_intact = all(
        "running" in container["state"] and not container["restartCount"]
        for container in containers
    )
    return bool(containers) and is_intact and "deletionTimestamp" not in pod["metadata"]
