"""Install Stoker and run CUDA pods on a GB10, an 8-GPU H100 machine and a node with no GPU."""

import json
import shlex
import subprocess
from collections.abc import Callable, Sequence

import click

from stoker_lab import images, project
from stoker_lab.cluster import Lab, NodeSpec
from stoker_lab.cluster.state import LabDirectory
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import LabError
from stoker_lab.progress import report_step

GPU_NODES = (NodeSpec("spark", "gb10"), NodeSpec("hgx", "h100:8"))
NODES = (*GPU_NODES, NodeSpec("cpu", "cpu"))


def run_demo(keep: Callable[[Lab], None] | None = None) -> None:
    """Run the demo in a separate lab. With `keep`, pass it the lab instead of stopping the lab."""
    default_directory = LabDirectory.resolve(None).path
    lab = Lab.up(
        NODES,
        default_directory.with_name(f"{default_directory.name}-demo"),
        preload=images.operator_image,
    )
    try:
        lab.install()
        _apply_policy(lab)
        _run_cuda_pods(lab)
    except LabError:
        _print_diagnostics(lab)
        raise
    finally:
        if keep:
            keep(lab)
        else:
            with report_step("Cleaning up"):
                lab.down()
    click.echo("CUDA ran in a pod on each GPU node.")


def _apply_policy(lab: Lab) -> None:
    _run_kubectl(lab, "apply", "-f", str(project.get_root() / "config/samples/default.yaml"))
    _run_kubectl(lab, "wait", "--for=condition=Ready", "gpupolicy/default", "--timeout=180s")
    _run_kubectl(lab, "get", "gpupolicy")
    _run_kubectl(lab, "get", "gpunodes")
    _echo_and_run(lab, ["stoker", "status"], lab.stoker_command("status"))


def _run_cuda_pods(lab: Lab) -> None:
    names = {f"cuda-{node.name}": node.name for node in GPU_NODES}
    click.echo()
    with report_step("Running a pod with `nvidia.com/gpu: 1` on each GPU node"):
        pods = "\n".join(json.dumps(_build_cuda_pod(name, node)) for name, node in names.items())
        lab.kubectl("create", "-f", "-", input=pods)
        wait_until(
            lambda: set(_get_pod_phases(lab)) <= {"Succeeded", "Failed"}, "the CUDA pods to finish"
        )
    for name in names:
        _run_kubectl(lab, "logs", name)
    if "Failed" in _get_pod_phases(lab):
        raise LabError("a CUDA pod failed. Its log is above.")


def _build_cuda_pod(name: str, node: str) -> dict[str, object]:
    container = {
        "name": "cuda-check",
        "image": "stoker.local/cuda-check",
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "restartPolicy": "Never",
            "containers": [container],
        },
    }


def _get_pod_phases(lab: Lab) -> list[str]:
    return lab.kubectl("get", "pods", "--output=jsonpath={.items[*].status.phase}").stdout.split()


def _print_diagnostics(lab: Lab) -> None:
    """Print pods, events and logs before the cluster is deleted."""
    for args in (
        ("get", "pods", "--all-namespaces", "--output=wide"),
        ("get", "events", "--all-namespaces", "--field-selector=type=Warning"),
        ("logs", "--namespace=stoker", "-lapp.kubernetes.io/component=controller", "--tail=20"),
        ("logs", "--namespace=stoker", "daemonset/stoker-agent", "--tail=20"),
    ):
        _run_kubectl(lab, *args, check=False)


def _run_kubectl(lab: Lab, *args: str, check: bool = True) -> None:
    _echo_and_run(lab, ["kubectl", *args], lab.command("kubectl", *args), check=check)


def _echo_and_run(
    lab: Lab, displayed: Sequence[str], command: Sequence[str], check: bool = True
) -> None:
    click.secho(f"\n$ {shlex.join(displayed)}", bold=True)
    status = subprocess.run(command, env=lab.environment, stdin=subprocess.DEVNULL).returncode
    if check and status != 0:
        raise LabError(f"`{shlex.join(displayed)}` exited with status {status}.")
