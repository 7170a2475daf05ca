"""NVIDIA's stack as its operator deploys it, with substitutes for the programs."""

import json
from pathlib import Path

from stoker.kube.resources import Resource
from stoker_lab.cluster import NodeSpec
from tests.e2e.drivers.cluster import DriverCluster
from tests.integration.controller.fake_nodes import _build_crd
from tests.lab.cluster.driver_pods import build_pod_spec
from tests.support.waiting import wait_until

NAMESPACE, NVIDIA_DRIVER_VERSION, STOKER_DRIVER_VERSION = "gpu-operator", "580.95.05", "580.105.08"
PLUGIN, DRIVER = "nvidia-device-plugin-daemonset", "nvidia-driver-daemonset"
DEPLOY_LABEL = "nvidia.com/gpu.deploy."
NODES = [NodeSpec("own", "t4:3"), NodeSpec("bare", "t4", bare=True)]
_POLICIES = Resource("nvidia.com/v1", "ClusterPolicy", "clusterpolicies")
_POLICY = {"apiVersion": _POLICIES.api_version, "kind": _POLICIES.kind}


class DualStackCluster(DriverCluster):
    @property
    def owner_references(self):
        """The owner references that NVIDIA's operator sets on its objects."""
        uid = self.read(_POLICIES, "theirs")["metadata"]["uid"]
        return [_POLICY | {"name": "theirs", "uid": uid}]

    def run_daemon_set(self, name, spec, labels=None, *, operated=True):
        labels = labels or {"app": name}
        template = {"metadata": {"labels": labels}, "spec": spec}
        owners = self.owner_references if operated else []
        self.apply(
            {
                "apiVersion": "apps/v1",
                "kind": "DaemonSet",
                "metadata": {"name": name, "namespace": NAMESPACE, "ownerReferences": owners},
                "spec": {"selector": {"matchLabels": labels}, "template": template},
            }
        )

    def make_plugin_spec(self, selector, socket="nvidia-gpu.sock", device_id=lambda gpu: gpu.uuid):
        gpus = {
            node.name: {
                device_id(gpu): f"/dev/nvidia{gpu.minor}" for gpu in self.lab.host(node.name).gpus
            }
            for node in NODES
        }
        script = Path(__file__).with_name("other_plugin.py").read_text()
        container = {
            "name": "plugin",
            "image": self.wait_for_stoker_pod("controller")["spec"]["containers"][0]["image"],
            "command": ["python3", "-c", script, socket, json.dumps(gpus)],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "securityContext": {"privileged": True, "runAsUser": 0},
            "volumeMounts": [
                {"name": "host", "mountPath": "/host", "mountPropagation": "HostToContainer"}
            ],
        }
        volumes = [{"name": "host", "hostPath": {"path": "/"}}]
        return {"nodeSelector": selector, "containers": [container], "volumes": volumes}

    def install_nvidia_stack(self):
        self.apply(_build_crd(_POLICIES, "Cluster"))
        spec = {"driver": {"version": STOKER_DRIVER_VERSION}, "toolkit": {"enabled": False}}
        policy = _POLICY | {"metadata": {"name": "theirs"}, "status": {"namespace": NAMESPACE}}
        wait_until(lambda: self.apply(policy | {"spec": spec}, check=False).returncode == 0)
        self.kubectl("label", "nodes", "--all", f"{DEPLOY_LABEL}device-plugin=true")
        self.kubectl("label", "node", "own", f"{DEPLOY_LABEL}driver=pre-installed")
        self.kubectl("label", "node", "bare", f"{DEPLOY_LABEL}driver=true")
        driver = build_pod_spec(f"{NVIDIA_DRIVER_VERSION}-ubuntu24.04") | {
            "nodeSelector": {f"{DEPLOY_LABEL}driver": "true"}
        }
        self.run_daemon_set(DRIVER, driver)
        self.run_daemon_set(PLUGIN, self.make_plugin_spec({f"{DEPLOY_LABEL}device-plugin": "true"}))
        wait_until(lambda: (self.get_allocatable("own"), self.get_allocatable("bare")) == (3, 1))

    def list_nvidia_pods(self, node):
        return self.list_objects("pod", NAMESPACE, fields=f"spec.nodeName={node}")

    def set_adoption_policy(self, **spec):
        self.set_policy(
            {"driver": {"version": STOKER_DRIVER_VERSION}, "pools": [_PREINSTALLED_POOL]} | spec
        )

    def run_adopt(self, *arguments, status=0):
        result = self.run_stoker("adopt", *arguments)
        assert result.returncode == status, result.stdout + result.stderr
        return " ".join((result.stderr + result.stdout).split())

    def get_node_settings(self, name):
        node = self.get("node", name)
        return node["spec"], node["metadata"]["labels"], node["metadata"]["annotations"]


_PREINSTALLED_POOL = {
    "name": "own",
    "nodeSelector": {"kubernetes.io/hostname": "own"},
    "driver": {"version": "595"},
}
