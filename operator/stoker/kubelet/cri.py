"""Queries the running container runtime through the CRI. Its files may differ from its state."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from stat import S_ISSOCK
from typing import Any

import grpc

from stoker.core.hardware import RuntimeInfo
from stoker.core.node_paths import NodePaths
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.base import HANDLER_NAME, NVIDIA_PROGRAM
from stoker.host.runtimes.detect import add_handler_info
from stoker.kubelet import cri_pb2 as cri
from stoker.kubelet.rpc import call_socket

SOCKETS = (
    "/run/k3s/containerd/containerd.sock",  # K3s and RKE2
    "/run/k0s/containerd.sock",
    "/var/snap/microk8s/common/run/containerd.sock",
    "/run/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
)
SERVICE = "/runtime.v1.RuntimeService"
SANDBOX_READY = 0
NAMESPACE_LABEL, POD_LABEL = "io.kubernetes.pod.namespace", "io.kubernetes.pod.name"
POD_UID_LABEL, CONTAINER_LABEL = "io.kubernetes.pod.uid", "io.kubernetes.container.name"
_DEFAULT_PATHS = NodePaths()

Sandbox = cri.ListPodSandboxResponse.Sandbox
CRIContainer = cri.ListContainersResponse.Container


class CRIClient:
    def __init__(self, host: HostFilesystem, pod_uid: str) -> None:
        self._host = host
        self._pod_uid = pod_uid
        self._runtime_info: RuntimeInfo | None = None
        self.socket = SOCKETS[0]
        self._socket_identity: tuple[int, int] | None = None

    @property
    def is_same_process(self) -> bool:
        """False once the runtime has restarted, possibly with new settings. It costs one stat."""
        return (
            self._socket_identity is not None
            and self._socket_identity == self._get_socket_identity(self.socket)
        )

    @property
    def started_at_ns(self) -> int:
        """The creation time of the socket of the runtime that last responded."""
        return self._socket_identity[1] if self._socket_identity else 0

    async def get_runtime_info(self) -> RuntimeInfo | None:
        """Return the runtime's settings. The cached result is returned while it restarts."""
        if not self.is_same_process:
            for socket in SOCKETS:
                identity = self._get_socket_identity(socket)
                if identity and (runtime := await self._query_socket(socket)):
                    self._runtime_info = add_handler_info(self._host, runtime, socket)
                    self.socket, self._socket_identity = socket, identity
                    break
        return self._runtime_info

    async def list_sandboxes(self) -> Sequence[Sandbox] | None:
        return (
            await fetch_sandboxes(self._host.resolve_path(self.socket), {})
            if await self.get_runtime_info()
            else None
        )

    async def list_containers(self, labels: Mapping[str, str]) -> Sequence[CRIContainer] | None:
        """Return every container that has `labels`, or None if the runtime does not respond."""
        if not await self.get_runtime_info():
            return None
        request = cri.ListContainersRequest()
        request.filter.label_selector.update(labels)
        socket, method = self._host.resolve_path(self.socket), f"{SERVICE}/ListContainers"
        try:
            return (
                await call_socket(socket, method, request, cri.ListContainersResponse)
            ).containers
        except grpc.aio.AioRpcError:
            return None

    async def count_nvidia_runtime_pods(self) -> int | None:
        """Return the number of running pods that use the nvidia handler, or None if it is unknown.

        Only containerd sets `runtime_handler` in ListPodSandbox. CRI-O and cri-dockerd do not.
        """
        if (runtime := await self.get_runtime_info()) is None or runtime.name != "containerd":
            return None
        pods = await fetch_sandboxes(self._host.resolve_path(self.socket), {})
        if pods is None:
            return None
        return sum(
            pod.state == SANDBOX_READY and pod.runtime_handler == HANDLER_NAME for pod in pods
        )

    def _get_socket_identity(self, socket: str) -> tuple[int, int] | None:
        status = self._host.stat(socket, S_ISSOCK)
        return (status.st_ino, status.st_ctime_ns) if status else None

    async def _query_socket(self, socket: str) -> RuntimeInfo | None:
        """Return the runtime at `socket` if it runs this pod. A node may have several runtimes."""
        path = self._host.resolve_path(socket)
        agent_sandboxes = await fetch_sandboxes(path, {"io.kubernetes.pod.uid": self._pod_uid})
        return await fetch_runtime_info(path, self._host.paths) if agent_sandboxes else None


def get_pod_key(sandbox: Sandbox) -> tuple[str, str]:
    return sandbox.labels.get(NAMESPACE_LABEL, ""), sandbox.labels.get(POD_LABEL, "")


async def fetch_sandboxes(socket: Path, labels: Mapping[str, str]) -> Sequence[Sandbox] | None:
    request = cri.ListPodSandboxRequest()
    request.filter.label_selector.update(labels)
    try:
        response = await call_socket(
            socket, f"{SERVICE}/ListPodSandbox", request, cri.ListPodSandboxResponse
        )
    except grpc.aio.AioRpcError:
        return None
    return response.items


async def fetch_runtime_info(socket: Path, paths: NodePaths = _DEFAULT_PATHS) -> RuntimeInfo | None:
    try:
        version = await call_socket(
            socket, f"{SERVICE}/Version", cri.VersionRequest(), cri.VersionResponse
        )
        status = await call_socket(
            socket, f"{SERVICE}/Status", cri.StatusRequest(verbose=True), cri.StatusResponse
        )
    except grpc.aio.AioRpcError:
        return None
    return parse_runtime_info(version.runtime_name, version.runtime_version, status.info, paths)


def parse_runtime_info(
    name: str, version: str, info: Mapping[str, str], paths: NodePaths = _DEFAULT_PATHS
) -> RuntimeInfo:
    """Parse a CRI Status response.

    If the CDI setting is unclear it counts as off: plain mounts always work, but CDI fails
    silently.
    """
    if name == "cri-o":  # It does not report its CDI directories.
        return RuntimeInfo(name, version, paths.cdi_directories)
    try:
        config: Any = json.loads(info["config"])
        # containerd is deprecating enableCDI. If it is null, CDI is on.
        is_cdi_enabled = config.get("enableCDI") is not False
        directories = tuple(map(str, config.get("cdiSpecDirs") or ())) if is_cdi_enabled else ()
        runtimes = config.get("containerd", {})
        default = runtimes.get("defaultRuntimeName", "")
        options = runtimes.get("runtimes", {}).get(default, {}).get("options") or {}
        is_default_nvidia = default == HANDLER_NAME or NVIDIA_PROGRAM in options.get(
            "BinaryName", ""
        )
        has_handler = HANDLER_NAME in runtimes.get("runtimes", {})
    except KeyError, ValueError, AttributeError, TypeError:
        return RuntimeInfo(name, version)
    return RuntimeInfo(name, version, directories, is_default_nvidia, has_handler)
