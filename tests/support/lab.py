"""Workloads and fault injection for a lab cluster."""

import itertools
import platform
import re
from pathlib import Path

from tests.support.cluster import MINOR, Cluster, make_policy
from tests.support.metrics import Scrape
from tests.support.waiting import wait_until

_pod_numbers = itertools.count()

FAST_RESTART_OPTIONS = {"restart_seconds": 2} if MINOR >= 32 else {}
PLUGIN_FAULTS = {
    "kubelet": lambda cluster, node: cluster.lab.kill(node, "kubelet"),
    "agent": lambda cluster, node: cluster.kill_pod(cluster.wait_for_stoker_pod("agent", node)),
    "stream": lambda cluster, node: cluster.close_plugin_stream(node),
    "socket": lambda cluster, node: cluster.lab.exec(
        node, "sh", "-c", "rm /var/lib/kubelet/device-plugins/stoker-*.sock"
    ),
}


class LabCluster(Cluster):
    def __init__(self, lab, base_spec=None):
        super().__init__(lab)
        self.lab = lab
        self._base_spec = base_spec or {}
        self._faults = []
        self._nodes_with_readings = set()

    def set_policy(self, spec=None):
        base, spec = self._base_spec, spec or {}
        health = base.get("health", {}) | spec.get("health", {})
        self.apply(make_policy(base | spec | {"health": health}))

    def inject_fault(self, node, fault, gpu=None):
        self._faults.append((node, fault))
        self.lab.fault(node, fault, gpu)

    def set_readings(self, node, gpu=None, **readings):
        self._nodes_with_readings.add(node)
        self.lab.set_readings(node, gpu, **readings)

    def clear_faults(self):
        """Clear all injected faults and sensor readings."""
        while self._nodes_with_readings:
            self.lab.reset_readings(self._nodes_with_readings.pop())
        while self._faults:
            self.lab.fault(*self._faults.pop(), clear=True)

    def apply_policy_and_wait(self, spec=None):
        """Apply a policy, and wait until it is Ready and no longer Reconciling."""
        self.set_policy(spec)
        self.wait_for_condition("gpupolicy", "default", "Ready")
        return self.wait_for_condition("gpupolicy", "default", "Reconciling", "False")

    def start_pod(
        self, node, gpus=1, script="cuda-check", tag=None, container=None, labels=None, **spec
    ):
        name = f"pod-{next(_pod_numbers)}"
        main = {
            "name": "main",
            "image": "stoker.local/cuda-check" + (f":{tag}" if tag else ""),
            "command": ["sh", "-c", script],
            "resources": {"limits": {"nvidia.com/gpu": gpus} if gpus else {}},
        }
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "labels": labels},
                "spec": {
                    "restartPolicy": "Never",
                    "terminationGracePeriodSeconds": 0,
                    "automountServiceAccountToken": False,
                    "nodeSelector": {"kubernetes.io/hostname": node},
                    "containers": [main | (container or {})],
                    **spec,
                },
            }
        )
        return name

    def wait_for_pod_phase(self, name, *phases):
        def check_phase():
            status = self.get("pod", name)["status"]
            assert status["phase"] in phases, status
            return status

        return wait_until(check_phase)

    def wait_for_pod_exit(self, name):
        """Wait until the pod has exited, and return its phase and output."""
        phase = self.wait_for_pod_phase(name, "Succeeded", "Failed")["phase"]
        return phase, self.read_log(name)

    def run_pod(self, *arguments, **options):
        return self.wait_for_pod_exit(self.start_pod(*arguments, **options))

    def start_job(self, node, gpus=1, **options):
        """Start a pod that keeps its GPUs allocated, and return its name."""
        name = self.start_pod(node, gpus, "cuda-check && exec sleep 100000", **options)
        self.wait_for_pod_phase(name, "Running")
        return name

    def start_cuda_pod(self, node, gpus=1):
        """Start a pod with a CUDA context on each GPU. Return its name and their UUIDs."""
        name = self.start_pod(node, gpus, "exec cuda-check --hold")
        self.wait_for_pod_phase(name, "Running")
        wait_until(lambda: len(parse_uuids(self.read_log(name))) == gpus)
        return name, parse_uuids(self.read_log(name))

    def start_allocating_pod(self, node, mib, *, limit=None, step=1, percent=0, gpus=1, **options):
        """Start a pod that allocates `mib` through CUDA.

        With `gpus=0`, it mounts the driver itself.
        """
        limits = ({"nvidia.com/gpu": gpus} if gpus else {}) | ({"memory": limit} if limit else {})
        container = {
            "env": [{"name": "STOKER_SIM_SM_PERCENT", "value": str(percent)}],
            "resources": {"limits": limits, "requests": {"memory": "1Mi"}},
        }
        script = f"exec cuda-check --allocate {mib} --grow {step}"
        if not gpus:
            libraries = f"/usr/lib/{platform.machine()}-linux-gnu"
            options["volumes"] = [{"name": "host", "hostPath": {"path": libraries}}]
            container["volumeMounts"] = [{"name": "host", "mountPath": "/driver"}]
            container["securityContext"] = {"privileged": True}
            script = f"ln -s /driver/libcuda* /driver/libnvidia* /usr/lib && {script}"
        name = self.start_pod(node, gpus, script, container=container, **options)
        self.wait_for_pod_phase(name, "Running")
        wait_until(lambda: "holding" in self.read_log(name))
        return name

    def allocate_more(self, pod):
        self.kubectl("exec", pod, "--", "sh", "-c", "kill -USR1 1")

    def measure_termination(self, node, pids, timeout_seconds=30):
        """Make the cuda-check among `pids` allocate, and return the seconds until all have exited.

        This needs no API server. The result is infinite after `timeout_seconds`.
        """
        script = Path(__file__).with_name("allocation_timer.py").read_text()
        arguments = map(str, (timeout_seconds, *pids))
        return float(self.lab.exec(node, "python3", "-c", script, *arguments).stdout)

    def get_pod_gpus(self, pod):
        return parse_uuids(self.read_log(pod))

    def scrape_metrics(self, node):
        address = self.wait_for_stoker_pod("agent", node)["status"]["podIP"]
        return Scrape(self.lab.get(f"http://{address}:9400/metrics"))

    def wait_for_gpu(self, node, index, **expected):
        """Wait until the GPU's status has the `expected` values, and return it."""
        address = self.lab.host(node).gpus[index].pci_address

        def check_status():
            gpus = self.get("gpunode", node)["status"].get("gpus", [])
            actual = next((gpu for gpu in gpus if gpu["pciAddress"] == address), {})
            assert {key: actual.get(key) for key in expected} == expected, actual
            return actual

        return wait_until(check_status)

    def restart_agent(self, node):
        """Delete the agent's pod, which unlike a kill causes no restart backoff."""
        old = self.wait_for_stoker_pod("agent", node)["metadata"]
        self.kubectl("delete", "pod", "-nstoker", old["name"])

        def has_new_agent_reported():
            status = self.get("gpunode", node)["status"]
            return status["agent"]["podUID"] != old["uid"] and status.get("labels")

        wait_until(has_new_agent_reported)

    def restart_agent_without_state(self, node):
        """The old agent is stopped first, because a running one rewrites its files."""
        old_pod = self.wait_for_stoker_pod("agent", node)
        self.send_signal(old_pod, "SIGSTOP")
        self.lab.exec(node, "sh", "-c", "truncate -s0 /var/lib/stoker/*.json /var/run/cdi/*.json")
        self.kubectl("delete", "pod", "-nstoker", old_pod["metadata"]["name"], "--grace-period=1")

        def get_new_status():
            status = self.get("gpunode", node)["status"]
            is_new = status["agent"]["podUID"] != old_pod["metadata"]["uid"]
            return is_new and status["phase"] in ("Ready", "Degraded") and status

        return wait_until(get_new_status)

    def assert_job_running(self, job):
        status = self.get("pod", job)["status"]
        assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)
        assert parse_uuids(self.kubectl("exec", job, "--", "cuda-check").stdout)

    def assert_unschedulable(self, name, expected_message):
        def has_scheduler_message():
            conditions = self.get("pod", name)["status"].get("conditions", [])
            return any(expected_message in condition.get("message", "") for condition in conditions)

        wait_until(has_scheduler_message)
        assert self.get("pod", name)["status"]["phase"] == "Pending"

    def wait_for_stoker_pod(self, component, node=None):
        """Wait until there is exactly one pod, because an agent overlaps its successor."""
        return wait_until(
            lambda: len(pods := self.list_stoker_pods(component, node)) == 1 and pods[0]
        )

    def wait_for_leader_pod(self):
        return wait_until(
            lambda: (name := self.get_leader_name()) and self.get("pod", name, "stoker")
        )

    def scale_controller(self, replicas):
        def is_ready():
            pods = self.list_stoker_pods("controller")
            containers = [
                status for pod in pods for status in pod["status"].get("containerStatuses", ())
            ]
            return len(pods) == replicas == sum(status["ready"] for status in containers)

        self.kubectl("scale", "-nstoker", "deployment/stoker-controller", f"--replicas={replicas}")
        wait_until(is_ready)

    def get_container(self, pod):
        """Return the node name and the ID of the pod's only container."""
        container = pod["status"]["containerStatuses"][0]["containerID"]
        return pod["spec"]["nodeName"], container.removeprefix("containerd://")

    def list_pids(self, pod):
        node, container = self.get_container(pod)
        listing = self.lab.exec(node, "ctr", "tasks", "ps", container).stdout
        return [int(line.split()[0]) for line in listing.splitlines()[1:]]

    def kill_pod(self, pod):
        self.send_signal(pod, "SIGKILL")

    def send_signal(self, pod, name):
        node, container = self.get_container(pod)
        self.lab.exec(node, "ctr", "tasks", "kill", f"--signal={name}", container)

    def close_plugin_stream(self, node):
        """Break the kubelet's connection to the plugin, with both processes left running."""
        script = Path(__file__).with_name("close_plugin_connections.py").read_text()
        processes = map(str, self.list_pids(self.wait_for_stoker_pod("agent", node)))
        assert self.lab.exec(node, "python3", "-", *processes, input=script).stdout == "1\n"

    def list_plugin_sockets(self, node):
        """Return the plugin's socket names. It creates a new socket for each registration."""
        listing = self.lab.exec(node, "ls", "/var/lib/kubelet/device-plugins").stdout
        return {name for name in listing.split() if name.startswith("stoker")}


def parse_uuids(output):
    return set(re.findall(r"GPU-[0-9a-f-]{36}", output))
