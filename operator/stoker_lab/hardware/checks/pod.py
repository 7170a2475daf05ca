"""Runs a non-root CUDA pod on this machine's GPUs, in a one-node lab with the default policy."""

import json
import re

from stoker_lab import images, project
from stoker_lab.cluster import Lab, NodeSpec
from stoker_lab.cluster.kernel_support import find_missing_features
from stoker_lab.cluster.waiting import poll_until
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.results import CheckSkipped, Outcome
from stoker_lab.offline import get_cluster_unavailable_reason

_NODE, _POD_NAME, _USER_ID = "gpu", "cuda-check", 1000
_TIMEOUT_SECONDS = 120
_CONTEXT_MIB = 2048  # A CUDA context takes well under this.
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": _POD_NAME},
    "spec": {
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": _USER_ID, "runAsGroup": _USER_ID, "runAsNonRoot": True},
        "containers": [
            {
                "name": "main",
                "image": "stoker.local/cuda-check",
                "resources": {"limits": {"nvidia.com/gpu": 1}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "readOnlyRootFilesystem": True,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}


def check_pod(machine: HardwareContext) -> Outcome:
    _check_preconditions(machine)
    directory = machine.temp_directory / "lab"
    with Lab.up(
        [NodeSpec(_NODE, "host")], directory, preload=images.operator_image, node_status_seconds=1
    ) as lab:
        lab.install("--set=controller.replicas=1")
        lab.kubectl("apply", "-f", project.get_root() / "config/samples/default.yaml")
        if machine.search_paths:
            patch = json.dumps({"spec": {"driver": {"searchPaths": machine.search_paths}}})
            lab.kubectl("patch", "gpupolicy/default", "--type=merge", "--patch", patch)
        lab.kubectl("create", "-f", "-", input=json.dumps(_POD))

        def get_phase() -> str:
            return lab.kubectl("get", "pod", _POD_NAME, "-ojsonpath={.status.phase}").stdout

        poll_until(lambda: get_phase() in ("Succeeded", "Failed"), _TIMEOUT_SECONDS, 1)
        phase, output = get_phase(), lab.kubectl("logs", _POD_NAME, check=False).stdout
        node = lab.kubectl("get", "gpunode", _NODE, "-ojson", check=False).stdout or "{}"
        status = machine.measurements["gpunode"] = json.loads(node).get("status", {})
        events = lab.kubectl("events", "--all-namespaces", "--types=Warning", check=False).stdout
    state = f"The node is {status.get('phase')}: {status.get('reason')}."
    if phase != "Succeeded":
        errors = [f"The pod is {phase}.", status.get("message", ""), output, events]
        return Outcome(state, "\n".join(errors).strip().splitlines())
    errors, uuids = [], set(re.findall(r"GPU-[0-9a-f-]{36}", output))
    if len(uuids) != 1 or not uuids <= machine.initial_report.gpus.keys():
        errors.append(f"The pod asked for one of this machine's GPUs, and got {sorted(uuids)}")
    return Outcome(f"CUDA ran in a pod as user {_USER_ID}, with no capabilities. {state}", errors)


def _check_preconditions(machine: HardwareContext) -> None:
    """The scheduler may pick any GPU, so each must have room for one more context."""
    for index, gpu in enumerate(machine.initial_report.gpus.values()):
        if gpu.is_partitioned:
            raise CheckSkipped(f"GPU {index} is in MIG mode.")
        is_full = any(mib < _CONTEXT_MIB for mib in gpu.get_numbers("fb_memory_usage/free"))
        if gpu.describe_usage() and (is_full or gpu.get_text("compute_mode") != "Default"):
            raise CheckSkipped(f"GPU {index} is in use, and has no room for another process.")
    if missing := find_missing_features():
        raise CheckSkipped(f"A kubelet cannot run here. It needs: {'; '.join(missing)}.")
    if reason := get_cluster_unavailable_reason():
        raise CheckSkipped(reason)
