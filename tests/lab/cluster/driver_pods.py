"""A driver pod with the mounts, probe and hook of NVIDIA's own DaemonSet."""

import itertools
import json
from dataclasses import dataclass

from stoker_lab.cluster import Lab
from stoker_lab.cluster.waiting import wait_until

ROOT = "/run/nvidia/driver"
STATUS = "/run/nvidia/validations/.driver-daemons-status"
READY = "/run/nvidia/validations/.driver-ctr-ready"

_PROBE = f"""
set -e
test -f /sys/module/nvidia/refcnt
test ! -f {STATUS} || test "$(cat {STATUS})" = Ready
nvidia-smi
mkdir -p /run/nvidia/validations && echo >{READY}
"""
# The path in the container, the node's, its type, and the propagation.
_MOUNTS = (
    ("/run/nvidia", "/run/nvidia", "DirectoryOrCreate", "Bidirectional"),
    ("/run/nvidia-fabricmanager", None, "DirectoryOrCreate", "None"),
    ("/host-etc/os-release", "/etc/os-release", "", "None"),
    ("/run/mellanox/drivers/usr/src", None, "DirectoryOrCreate", "HostToContainer"),
    ("/run/mellanox/drivers", None, "DirectoryOrCreate", "HostToContainer"),
    ("/sys/devices/system", None, "Directory", "None"),
    ("/sys/module/firmware_class/parameters/path", None, "", "None"),
    ("/lib/firmware", f"{ROOT}/lib/firmware", "DirectoryOrCreate", "None"),
)
_numbers = itertools.count()


def build_pod_spec(image, env=None, command=None, volumes=(), mounts=()):
    paths = [{"hostPath": {"path": host or path, "type": kind}} for path, host, kind, _ in _MOUNTS]
    standard_mounts = [
        {"mountPath": path, "mountPropagation": propagation} for path, _, _, propagation in _MOUNTS
    ]
    container = {
        "name": "driver",
        "image": image if "/" in image else f"nvcr.io/nvidia/driver:{image}",
        "command": command or ["nvidia-driver", "init"],
        "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
        "securityContext": {"privileged": True},
        "volumeMounts": _add_names([*standard_mounts, *mounts]),
    }
    return {"hostPID": True, "containers": [container], "volumes": _add_names([*paths, *volumes])}


@dataclass
class DriverPod:
    lab: Lab
    node: str
    name: str

    @classmethod
    def start(cls, lab, node, image, env=None, files=None, command=None, **spec):
        """`files` maps each directory to the contents of its files, by name."""
        name = f"driver-{next(_numbers)}"
        volumes, mounts = [], []
        for number, (directory, contents) in enumerate((files or {}).items()):
            literals = [f"--from-literal={file}={text}" for file, text in contents.items()]
            lab.kubectl("create", "configmap", f"{name}-{number}", *literals)
            for file in contents:
                volumes.append({"configMap": {"name": f"{name}-{number}"}})
                mounts.append({"mountPath": f"{directory}/{file}", "subPath": file})
        spec |= build_pod_spec(image, env, command, volumes, mounts)
        spec |= {"nodeName": node, "restartPolicy": "Never"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        lab.kubectl("create", "-f", "-", input=json.dumps(pod))
        return cls(lab, node, name)

    def wait_for_log(self, text):
        def is_logged():
            has_exited, log = "terminated" in self._get_status().get("state", {}), self.get_log()
            assert text in log or not has_exited, log
            return text in log

        wait_until(is_logged, f"{self.name} to log {text!r}")
        return self

    def wait_until_installed(self):
        return self.wait_for_log("now waiting for signal")

    def get_log(self):
        return self.lab.kubectl("logs", self.name, check=False).stdout

    def run_script(self, script):
        return self.lab.kubectl("exec", self.name, "--", "sh", "-c", script, check=False)

    def passes_probe(self):
        return self.run_script(_PROBE).returncode == 0

    def wait_for_state(self, kind):
        wait_until(lambda: kind in self._get_status().get("state", {}), f"{self.name} to be {kind}")
        return self._get_status()["state"][kind]

    def wait_for_exit_code(self):
        return self.wait_for_state("terminated")["exitCode"]

    def send_signal(self, name):
        container = self._get_status()["containerID"].removeprefix("containerd://")
        self.lab.exec(self.node, "ctr", "tasks", "kill", f"--signal={name}", container)
        return self

    def _get_status(self):
        pod = json.loads(self.lab.kubectl("get", "pod", self.name, "-ojson").stdout)
        return pod["status"].get("containerStatuses", [{}])[0]


def _add_names(entries):
    return [entry | {"name": f"v{number}"} for number, entry in enumerate(entries)]
