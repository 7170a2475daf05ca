"""Maps GPU processes to their containers through the CRI, without the API server."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import grpc
from google.protobuf.message import Message

from stoker.core.hardware import Container
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet import cri_pb2 as cri
from stoker.kubelet.cri import (
    CONTAINER_LABEL,
    NAMESPACE_LABEL,
    POD_LABEL,
    POD_UID_LABEL,
    SANDBOX_READY,
    SERVICE,
    CRIClient,
    Sandbox,
    get_pod_key,
)
from stoker.kubelet.rpc import call_channel, create_channel

_TIMEOUT_SECONDS = 2
_CONTAINER_ID_PATTERN = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


class RuntimeUnavailableError(Exception):
    """The container runtime does not respond."""


class ResolvedContainer(NamedTuple):
    container: Container
    pod_uid: str
    id: str


class ContainerResolver:
    def __init__(self, host: HostFilesystem, runtime: CRIClient) -> None:
        self._host = host
        self._runtime = runtime
        self._containers_by_id: dict[str, ResolvedContainer | None] = {}
        self._channel: grpc.aio.Channel | None = None
        self._runtime_started_at_ns: int | None = None
        self.is_complete = True
        """Whether the last `resolve_pids` resolved every process."""

    async def resolve_pids(self, pids: Collection[int]) -> dict[int, ResolvedContainer | None]:
        """Return the container of each PID, or None for a host process.

        A process that has exited or cannot be resolved is omitted.
        """
        # Where containers nest, a cgroup's path has several ids, of which the runtime knows one.
        ids_by_pid, processes = {}, self._host.get_process_table()
        for pid in pids:
            with suppress(OSError):
                if text := processes.read_text(pid, "cgroup").strip():
                    ids_by_pid[pid] = set(_CONTAINER_ID_PATTERN.findall(text))
        required_ids = set().union(*ids_by_pid.values())
        self._containers_by_id = {
            container_id: container
            for container_id, container in self._containers_by_id.items()
            if container_id in required_ids
        }
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                for container_id in required_ids - self._containers_by_id.keys():
                    with suppress(RuntimeUnavailableError):
                        self._containers_by_id[container_id] = await self._resolve_container(
                            container_id
                        )
        self.is_complete = required_ids <= self._containers_by_id.keys()
        return {
            pid: next(filter(None, map(self._containers_by_id.get, container_ids)), None)
            for pid, container_ids in ids_by_pid.items()
            if container_ids <= self._containers_by_id.keys()
        }

    async def list_container_ids(self, pod_uid: str) -> list[str]:
        """Return the IDs of a pod's containers. Raises RuntimeUnavailableError."""
        if (containers := await self._runtime.list_containers({POD_UID_LABEL: pod_uid})) is None:
            raise RuntimeUnavailableError
        return [container.id for container in containers]

    async def list_pod_labels(self) -> dict[tuple[str, str], Mapping[str, str]]:
        """Return each running pod's labels, by namespace and name.

        Raises RuntimeUnavailableError.
        """
        if (pods := await self.list_sandboxes()) is None:
            raise RuntimeUnavailableError
        return {get_pod_key(pod): dict(pod.labels) for pod in pods if pod.state == SANDBOX_READY}

    async def list_sandboxes(self) -> Sequence[Sandbox] | None:
        request, response_type = cri.ListPodSandboxRequest(), cri.ListPodSandboxResponse
        with suppress(RuntimeUnavailableError):
            if pods := await self._call("ListPodSandbox", request, response_type):
                return pods.items
        return None

    async def _resolve_container(self, container_id: str) -> ResolvedContainer | None:
        request = cri.ContainerRequest(container_id=container_id)
        response = await self._call("ContainerStatus", request, cri.ContainerStatusResponse)
        if not response or POD_UID_LABEL not in (labels := response.status.labels):
            return None
        container = Container(labels[NAMESPACE_LABEL], labels[POD_LABEL], labels[CONTAINER_LABEL])
        return ResolvedContainer(container, labels[POD_UID_LABEL], container_id)

    async def _call[Reply: Message](
        self, method: str, request: Message, response_type: type[Reply]
    ) -> Reply | None:
        """Call the CRI `method`. Return None if the container does not exist."""
        try:
            return await call_channel(
                await self._get_channel(), f"{SERVICE}/{method}", request, response_type
            )
        except grpc.aio.AioRpcError as error:
            # cri-dockerd forwards Docker's error without a status code.
            is_missing = "no such container" in (error.details() or "").lower()
            if is_missing or error.code() is grpc.StatusCode.NOT_FOUND:
                return None
            self._runtime_started_at_ns = None
            raise RuntimeUnavailableError from None

    async def _get_channel(self) -> grpc.aio.Channel:
        """Reuse the channel while the runtime responds. One per call would fragment the heap."""
        if not await self._runtime.get_runtime_info():
            raise RuntimeUnavailableError
        if self._channel is None or self._runtime_started_at_ns != self._runtime.started_at_ns:
            # Closing the previous channel would cancel another task's call, so it is left to the
            # garbage collector.
            self._channel = create_channel(self._host.resolve_path(self._runtime.socket))
            self._runtime_started_at_ns = self._runtime.started_at_ns
        return self._channel
