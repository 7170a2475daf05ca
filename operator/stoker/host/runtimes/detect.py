"""Detection of the container runtime and Kubernetes distribution behind a CRI socket."""

from dataclasses import replace

from stoker.core.hardware import RuntimeInfo
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import docker
from stoker.host.runtimes.base import HANDLER_NAME, NVIDIA_PROGRAM, RuntimeAdapter
from stoker.host.runtimes.containerd import Containerd, get_containerd_config_path
from stoker.host.runtimes.crio import CRIO
from stoker.host.runtimes.distributions import RKE2, K0s, K3s, ManagedK0s, MicroK8s
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError


def create_adapter(
    host: HostFilesystem, runtime: RuntimeInfo, socket: str, process: RuntimeProcess | None
) -> RuntimeAdapter:
    if runtime.name == "docker":
        return docker.Docker()
    if process is None:
        raise UnsafeEditError(f"Cannot identify the process that listens on {socket}.")
    if runtime.name == "cri-o":
        return CRIO(process)
    if runtime.name != "containerd":
        raise UnsafeEditError(f"Stoker does not support configuring {runtime.name}.")
    adapter = _detect_distribution(host, socket, process)(process, runtime.version)
    # K3s writes the file at each start. With --data-dir, it may run from another data directory.
    if isinstance(adapter, K3s) and not host.find_file(adapter.config_path):
        raise UnsafeEditError(
            f"The data directory of {adapter.name} is unknown: it runs {process.program}, but "
            f"{adapter.config_path} does not exist. Change containerd's config yourself."
        )
    return adapter


def _detect_distribution(
    host: HostFilesystem, socket: str, process: RuntimeProcess
) -> type[Containerd]:
    """Detect by the socket's path, which unlike the data directory is not configurable."""
    if socket.startswith("/run/k3s/"):
        is_rke2 = any("rke2" in name for name in (process.program, *process.units))
        return RKE2 if is_rke2 else K3s
    if socket.startswith("/run/k0s/"):
        is_managed = (
            ManagedK0s.MARKER
            in (host.read_text(get_containerd_config_path(process)) or "").splitlines()
        )
        return ManagedK0s if is_managed else K0s
    return MicroK8s if socket.startswith("/var/snap/microk8s/") else Containerd


def add_handler_info(host: HostFilesystem, runtime: RuntimeInfo, socket: str) -> RuntimeInfo:
    """Return `runtime` with the handler facts from Docker's or CRI-O's config files.

    Only containerd reports its handlers through CRI.
    """
    if runtime.name == "docker":
        default, programs = docker.read_runtimes(host)
    elif runtime.name == "cri-o":
        try:
            adapter = CRIO(RuntimeProcess.from_socket(host, socket) or RuntimeProcess(("crio",)))
            default, tables = adapter.read_runtimes(StagedFiles(host))
        except UnsafeEditError:
            return runtime
        programs = {name: str(table.get("runtime_path")) for name, table in tables.items()}
    else:
        return runtime
    is_nvidia = default == HANDLER_NAME or NVIDIA_PROGRAM in programs.get(default, "")
    return replace(
        runtime, default_is_nvidia=is_nvidia, has_nvidia_handler=HANDLER_NAME in programs
    )
