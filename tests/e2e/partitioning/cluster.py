"""A lab with one pool for each node."""

import re

from stoker.api.dra import DRA
from stoker.api.gpunode import GPUNodeSpec
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

DYNAMIC = {"enabled": True, "dynamicMIG": True}
CHECK_AND_SLEEP = (
    "trap exit TERM; cuda-check --limits && nvidia-smi -L; echo done; sleep 100000 & wait"
)


class PartitionCluster(LabCluster):
    def __init__(self, lab, base_spec):
        super().__init__(lab, base_spec)
        self._pools = {}
        self._templates = []

    def set_pool(self, node, **sections):
        selector = {"kubernetes.io/hostname": node}
        self._pools[node] = {"name": node, "nodeSelector": selector, **sections}
        self.set_policy({"pools": list(self._pools.values())})
        generation = self.get("gpupolicy", "default")["metadata"]["generation"]

        def get_observed_generation():
            return self.get("gpupolicy", "default").get("status", {}).get("observedGeneration")

        wait_until(lambda: get_observed_generation() == generation and self.get("gpunode", node))

    def set_pool_and_wait(self, node, **sections):
        """Set the pool of `node`, and wait until the node is Ready and no longer Reconciling."""
        self.set_pool(node, **sections)
        expected = DRA.model_validate(sections.get("dra", {}))
        wait_until(lambda: self.get_node_spec(node).dra == expected)
        self.wait_for_condition("gpunode", node, "Reconciling", "False")
        return self.wait_for_condition("gpunode", node, "Ready")

    def get_node_spec(self, node):
        return GPUNodeSpec.model_validate(self.get("gpunode", node)["spec"])

    def wait_for_resources(self, node, **counts):
        """Wait until only these resources, named without `nvidia.com/`, are allocatable."""

        def check_resources():
            allocatable = self.get("node", node)["status"]["allocatable"]
            actual = {k: int(n) for k, n in allocatable.items() if "nvidia" in k and n != "0"}
            assert actual == {f"nvidia.com/{name}": count for name, count in counts.items()}
            return True

        wait_until(check_resources)

    def get_slice_devices(self, node):
        """Return the devices of the node's ResourceSlices, by name."""
        slices = self.list_objects("resourceslice", fields=f"spec.nodeName={node}")
        return {
            device["name"]: device
            for resource_slice in slices
            for device in resource_slice["spec"].get("devices", ())
        }

    def list_mig_profiles(self, node):
        """Return the MIG profiles of each GPU, as the node's nvidia-smi lists them."""
        gpus = self.lab.exec(node, "nvidia-smi", "-L").stdout.split("GPU ")[1:]
        return [sorted(re.findall(r"MIG (\S+) +Device", listing)) for listing in gpus]

    def wait_for_output(self, pod, container="main", namespace="default"):
        """Return the output of a container that runs CHECK_AND_SLEEP."""

        def read_complete_log():
            output = self.kubectl(
                "logs", pod, f"-c{container}", f"-n{namespace}", check=False
            ).stdout
            assert "done" in output, self.kubectl("describe", "pod", pod, f"-n{namespace}").stdout
            return output

        def check_started():
            status = self.get("pod", pod, namespace)["status"]
            assert status["phase"] != "Pending", self.list_event_messages(pod, namespace)
            return True

        wait_until(check_started)
        return wait_until(read_complete_log)

    def list_event_messages(self, pod, namespace="default"):
        events = self.list_objects("event", namespace, fields=f"involvedObject.name={pod}")
        return [event["message"] for event in events]

    def start_claim_pod(self, node, profile=None, script=CHECK_AND_SLEEP, kind="gpu", **devices):
        """Start a pod with its own claim, for a whole GPU or an instance of `profile`."""
        request = {"deviceClassName": "mig.nvidia.com" if profile else f"{kind}.nvidia.com"}
        if profile:
            expression = f"device.attributes['gpu.nvidia.com'].profile == '{profile}'"
            request["selectors"] = [{"cel": {"expression": expression}}]
        name = f"claim-{len(self._templates)}"
        self._templates.append(name)
        spec = {"devices": {"requests": [{"name": "gpu", "exactly": request}], **devices}}
        self.apply(
            {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "ResourceClaimTemplate",
                "metadata": {"name": name},
                "spec": {"spec": spec},
            }
        )
        return self.start_pod(
            node,
            script=script,
            container={"resources": {"claims": [{"name": "gpu"}]}},
            resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": name}],
        )

    def start_named_claim_pod(self, node, claim_name, device_class, config=()):
        """The claim has one name in the pod and in the API, as 1.34 needs for reporting health."""
        request = {"name": "device", "exactly": {"deviceClassName": device_class}}
        self.apply(
            {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "ResourceClaim",
                "metadata": {"name": claim_name},
                "spec": {"devices": {"requests": [request], "config": list(config)}},
            }
        )
        return self.start_pod(
            node,
            script="exec sleep 100000",
            container={"resources": {"claims": [{"name": claim_name}]}},
            resourceClaims=[{"name": claim_name, "resourceClaimName": claim_name}],
        )

    def wait_for_device_health(self, pod, expected_health):
        """Return the status of the pod's only device, once it has `expected_health`."""

        def get_device_status():
            containers = self.get("pod", pod)["status"].get("containerStatuses", ())
            claims = [
                status for item in containers for status in item.get("allocatedResourcesStatus", ())
            ]
            devices = [device for claim in claims for device in claim["resources"]]
            assert [item["health"] for item in devices] == [expected_health], containers
            return devices[0]

        return wait_until(get_device_status)

    def list_claim_files(self, node):
        """Return the node's files that exist only for claims and MPS."""
        patterns = "/var/lib/stoker/devices.json /var/run/cdi/*claim* /run/stoker-mps/*"
        return self.lab.exec(node, "sh", "-c", f"ls -d {patterns} 2>/dev/null; true").stdout.split()


def parse_visible_devices(output):
    """Return the GPU UUIDs, and MIG profiles by UUID. Asserts that CUDA and nvidia-smi agree."""
    cuda_uuids = re.findall(r"^(?:GPU|MIG)-(\S+) .*: ok$", output, re.MULTILINE)
    gpus = re.findall(r"\(UUID: GPU-(\S+)\)", output)
    instances = re.findall(r"MIG (\S+) +Device +\d+: \(UUID: MIG-(\S+)\)", output)
    assert sorted(cuda_uuids) == sorted([uuid for _, uuid in instances] or gpus), output
    return [f"GPU-{uuid}" for uuid in gpus], {f"MIG-{uuid}": profile for profile, uuid in instances}
