"""A lab whose drivers Stoker installs, with fault injection for upgrades."""

import json
import threading
from contextlib import contextmanager
from itertools import count

from stoker_lab.cluster import Lab
from tests.support.cluster import KUBERNETES, get_condition, make_policy
from tests.support.lab import FAST_RESTART_OPTIONS, LabCluster
from tests.support.waiting import wait_until

INITIAL_VERSION = "580.95.05"
_VERSIONS = (INITIAL_VERSION, "580.105.08", "580.178.04")
_job_numbers = count()
_FAST_ROLLOUT = {"maxUnavailable": 1, "canary": {"soakSeconds": 0}}
# Lists a node's files, except those of Kubernetes, the lab and the kernel.
_LIST_FILES_SCRIPT = r"""
find /etc /opt /run /dev /var /usr/local /usr/lib/modules \( -path /var/log -o -path /dev/pts \
  -o -path /dev/shm -o -path /dev/kmsg -o -path /var/lib/kubelet -o -name containerd \
  -o -name cni -o -name netns -o -path /run/mount -o -path "/run/nvidia/driver/*" \
  -o -path /run/sysctl -o -regex '/dev/\(fd\|full\|fuse\|null\|ptmx\|u?random\|std.*\|tty\|zero\)' \
  \) -prune \
  -o -newer /etc/machine-id \( -type f -exec sha256sum {} + \
  -o -print \) 2>/dev/null | grep -v '^/\(etc\|run\|dev\|var/lib\|var\)$'
grep -c /run/nvidia /proc/1/mountinfo; cat /sys/module/firmware_class/parameters/path
"""


@contextmanager
def start_driver_cluster(nodes, directory):
    """Start a lab and install Stoker, with the controller on the first node."""
    with Lab.up(nodes, directory, KUBERNETES, node_status_seconds=2, **FAST_RESTART_OPTIONS) as lab:
        cluster = DriverCluster(lab)
        cluster.install()
        yield cluster


class DriverCluster(LabCluster):
    version = None

    def install(self, *options):
        controller_node = self.lab.nodes[0].name
        node_selector = rf"--set=controller.nodeSelector.kubernetes\.io/hostname={controller_node}"
        self.lab.install(node_selector, "--set=controller.replicas=1", *options)

    def make_spec(self, version, driver=None, pools=(), nodeSelector=None, **rollout):
        preinstalled_pool = {
            "name": "own",
            "nodeSelector": select_node("own"),
            "driver": {"version": "595"},
        }
        return {
            "driver": {"version": version, **(driver or {})},
            "rollout": _FAST_ROLLOUT | rollout,
            "pools": [preinstalled_pool, *pools],
            "nodeSelector": nodeSelector or {},
        }

    def set_driver_version(self, version, **options):
        self.apply(make_policy(self.make_spec(version, **options)))
        self.version = version

    def set_node_driver_version(self, node, version, **rollout):
        """Upgrade only `node`, through a pool of its own, to keep a test short."""
        pool = {"name": "trial", "nodeSelector": select_node(node), "driver": {"version": version}}
        self.set_driver_version(self.version, pools=[pool], **rollout)

    def list_other_versions(self):
        return [version for version in _VERSIONS if version != self.version]

    def wait_for_pool(self, name="default", **expected):
        def check_pool():
            item = self.get("gpupolicy", "default")
            assert get_condition(item, "Reconciling")
            actual = next(
                (pool for pool in item["status"].get("pools", ()) if pool["name"] == name), {}
            )
            assert {key: actual.get(key) for key in expected} == expected, item["status"]
            return actual

        return wait_until(check_pool)

    def wait_for_rollout(self):
        def check_rollout():
            item = self.get("gpupolicy", "default")
            states = [get_condition(item, kind).get("status") for kind in ("Ready", "Reconciling")]
            assert states == ["True", "False"], item["status"]
            assert all(pool["updatedNodes"] == pool["nodes"] for pool in item["status"]["pools"]), (
                item
            )
            return item

        return wait_until(check_rollout)

    def get_installer_spec(self, node):
        return (self.get("gpunode", node) or {}).get("spec", {}).get("installer", {})

    def wait_for_node(self, node, step=None, phase=None, reason=None):
        """Wait for the given `step`, `phase` and `reason`, and return the GPUNode status."""

        def check_node():
            gpu_node = self.get("gpunode", node) or {"spec": {}, "status": {}}
            status = gpu_node["status"]
            actual = (
                gpu_node["spec"].get("installer", {}).get("step"),
                *map(status.get, ("phase", "reason")),
            )
            pairs = zip((step, phase, reason), actual, strict=True)
            assert all(
                expected_value in (None, actual_value) for expected_value, actual_value in pairs
            ), gpu_node
            return status or True

        return wait_until(check_node, interval=0.1)

    def get_loaded_drivers(self):
        """Return each node's driver version and load count, read from the simulated kernel."""
        hosts = {node.name: self.lab.host(node.name) for node in self.lab.nodes}
        return {
            name: (host.driver and host.driver.version, host.loads) for name, host in hosts.items()
        }

    def get_installer_image(self, node):
        return self.wait_for_stoker_pod("driver", node)["spec"]["containers"][0]["image"]

    def list_host_files(self, node):
        return set(
            self.lab.exec(node, "sh", "-c", _LIST_FILES_SCRIPT, check=False).stdout.splitlines()
        )

    def start_deployment(self, node, replicas=1, claim_template=None):
        """Start a Deployment that runs CUDA on `node`, and return its name."""
        name = f"web-{node}"
        main = {
            "name": "main",
            "image": "stoker.local/cuda-check",
            "command": ["cuda-check", "--hold"],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        }
        pod = {
            "containers": [main],
            "nodeSelector": select_node(node),
            "terminationGracePeriodSeconds": 1,
        }
        if claim_template:
            main["resources"] = {"claims": [{"name": "gpu"}]}
            pod["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": claim_template}]
        labels = {"app": name}
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        self.apply(
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": name},
                "spec": spec,
            }
        )
        return name

    def start_batch_job(self, node):
        """Return the name of a Job's pod that computes on `node`. Deleting the pod ends the Job."""
        main = {
            "name": "main",
            "image": "stoker.local/cuda-check",
            "command": ["cuda-check", "--hold"],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        }
        pod = {"containers": [main], "nodeSelector": select_node(node), "restartPolicy": "Never"}
        pod["terminationGracePeriodSeconds"] = 0
        name = f"train-{node}-{next(_job_numbers)}"
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
        self.apply(job | {"spec": {"backoffLimit": 0, "template": template}})
        return self.wait_for_app_pod(name)

    def start_privileged_pod(self, node):
        """Start a privileged pod that mounts the driver itself and uses a GPU without a request."""
        spec = json.loads(self.lab.exec(node, "cat", "/run/cdi/stoker.dev-gpu.json").stdout)
        files = {
            f"file-{item}": mount for item, mount in enumerate(spec["containerEdits"]["mounts"])
        }
        mounts = [
            {"name": name, "mountPath": item["containerPath"]} for name, item in files.items()
        ]
        pod = self.start_pod(
            node,
            0,
            "exec cuda-check --hold",
            container={"securityContext": {"privileged": True}, "volumeMounts": mounts},
            volumes=[
                {"name": name, "hostPath": {"path": item["hostPath"]}}
                for name, item in files.items()
            ],
        )
        wait_until(lambda: "GPU-" in self.read_log(pod))
        return pod

    def wait_for_app_pod(self, app):
        """Return the name of the pod labelled `app`, once it has run CUDA."""

        def find_running_pod():
            pods = self.list_objects("pod", labels=f"app={app}", fields="status.phase=Running")
            names = [
                pod["metadata"]["name"]
                for pod in pods
                if "deletionTimestamp" not in pod["metadata"]
            ]
            return (
                names and "GPU-" in self.kubectl("logs", names[0], check=False).stdout and names[0]
            )

        return wait_until(find_running_pod)

    def list_evicted_pods(self):
        return [
            event["objectRef"]["name"]
            for event in self.list_requests()
            if event.get("objectRef", {}).get("subresource") == "eviction"
            and event["responseStatus"]["code"] == 201
        ]

    @contextmanager
    def record_outages(self):
        """Yield a list of samples, each the set of nodes without allocatable GPUs."""
        outages, stopped = [], threading.Event()

        def sample_nodes():
            while not stopped.wait(0.2):
                gpus = {
                    node["metadata"]["name"]: node["status"]["allocatable"]
                    for node in self.list_objects("node")
                }
                outages.append(
                    {name for name in gpus if gpus[name].get("nvidia.com/gpu", "0") == "0"}
                )

        watcher = threading.Thread(target=sample_nodes)
        watcher.start()
        try:
            yield outages
        finally:
            stopped.set()
            watcher.join()

    def suspend_pod(self, component, node=None):
        """Send SIGSTOP to the component, so that the step that depends on it cannot finish."""
        self.send_signal(self._wait_for_running_pod(component, node), "SIGSTOP")

    def kill_and_replace(self, component, node=None):
        """Kill the component and delete its pod, which avoids the kubelet's restart backoff."""
        old = self._wait_for_running_pod(component, node)
        self.kill_pod(old)
        if component == "controller":  # This avoids waiting for the Lease to expire.
            self.kubectl("delete", "lease", "-nstoker", "stoker-controller", "--ignore-not-found")
        self.kubectl("delete", "pod", "-nstoker", old["metadata"]["name"], "--grace-period=1")
        self._wait_for_running_pod(component, node)

    def _wait_for_running_pod(self, component, node):
        def find_pod():
            pods = self.list_stoker_pods(component, node)
            return len(pods) == 1 and pods[0]["status"]["phase"] == "Running" and pods[0]

        return wait_until(find_pod)


def select_node(node):
    return {"kubernetes.io/hostname": node}
