"""Access to a node through its agent container, which has Stoker's code and the host's root."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing
from http import HTTPStatus
from typing import Any

from stoker.api import names
from stoker.api.base import Object
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.core.views import AgentPodView, GPUNodeView
from stoker.kube import exec
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import PODS

_ON_NODE_COMMAND = ("python3", "-m", "stoker.cli.on_node")
_DOCTOR_COMMAND = ("stoker", "doctor", "--root", names.HOST_MOUNT, "--timeout", "15")
_EXEC_TIMEOUT_SECONDS = 30
_DOCTOR_TIMEOUT_SECONDS = 180
_METRICS_TIMEOUT_SECONDS = 5
_MAX_OUTPUT_BYTES = 8 * 2**20
_MAX_METRICS_BYTES = 4 * 2**20
_UNREACHABLE_HINT = (
    f"the API server must be able to reach port {names.METRICS_PORT} of the agent's pod"
)


def is_agent(pod: Object) -> bool:
    return bool(names.AGENT_SELECTOR.items() <= pod["metadata"].get("labels", {}).items())


def is_installer(pod: Object) -> bool:
    """Return whether `pod` runs or pulls a driver image."""
    labels = pod["metadata"].get("labels", {})
    return names.DRIVER_LABEL in labels and names.APP.items() <= labels.items()


def is_mps(pod: Object, agent: Object) -> bool:
    """Return whether `pod` runs Stoker's MPS daemons.

    The namespace of `agent` is compared too, because any pod can carry the same labels.
    """
    metadata, labels = pod["metadata"], names.APP | {names.COMPONENT_LABEL: "mps"}
    is_same_namespace = metadata["namespace"] == agent["metadata"]["namespace"]
    return bool(is_same_namespace and labels.items() <= metadata.get("labels", {}).items())


def is_running_agent(pod: Object) -> bool:
    return is_agent(pod) and AgentPodView.from_object(pod).running_since is not None


def check_monitoring_enabled(gpu_node: GPUNodeView | None) -> None:
    if gpu_node and gpu_node.spec and not gpu_node.spec.monitoring.enabled:
        raise DataUnavailableError(
            "monitoring is disabled; set monitoring.enabled in the policy or the pool"
        )


class AgentPod:
    def __init__(self, client: Client, pod: Object) -> None:
        self._client = client
        self.namespace, self._name = pod["metadata"]["namespace"], pod["metadata"]["name"]

    async def fetch_gpu_usage(self, device_nodes: Sequence[str]) -> Any:
        return _parse_json_output(
            await self._exec_command(
                [*_ON_NODE_COMMAND, "usage", *device_nodes], _EXEC_TIMEOUT_SECONDS
            )
        )

    async def fetch_host_log(self, name: str) -> bytes:
        result = await self._exec_command([*_ON_NODE_COMMAND, "log", name], _EXEC_TIMEOUT_SECONDS)
        if result.failure:
            raise DataUnavailableError(result.failure)
        return result.output

    async def run_doctor(self, *options: str) -> Any:
        return _parse_json_output(
            await self._exec_command([*_DOCTOR_COMMAND, *options], _DOCTOR_TIMEOUT_SECONDS)
        )

    async def fetch_metrics(self) -> bytes:
        pods, body = PODS.in_namespace(self.namespace), bytearray()
        chunks = self._client.stream_from_pod(pods, self._name, names.METRICS_PORT, "/metrics")
        try:
            async with asyncio.timeout(_METRICS_TIMEOUT_SECONDS), aclosing(chunks):
                async for chunk in chunks:
                    body += chunk
                    if len(body) > _MAX_METRICS_BYTES:
                        raise DataUnavailableError(
                            f"the metrics exceed {_MAX_METRICS_BYTES // 2**20} MiB"
                        )
        except TimeoutError:
            raise DataUnavailableError(
                f"timed out after {_METRICS_TIMEOUT_SECONDS} seconds; {_UNREACHABLE_HINT}"
            ) from None
        except ApiError as error:
            raise DataUnavailableError(self._format_metrics_error(error.status)) from None
        return bytes(body)

    def _format_metrics_error(self, status: int) -> str:
        """Return a message that omits the pod name, so that nodes can be grouped by message."""
        if status == HTTPStatus.FORBIDDEN:
            permission = f"get on pods/proxy in the namespace {self.namespace}"
            return f"forbidden: reading the agent's metrics requires {permission}"
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return f"the agent does not respond (HTTP status {status}); {_UNREACHABLE_HINT}"
        return f"the request for the agent's metrics failed with HTTP status {status}"

    async def _exec_command(self, command: Sequence[str], timeout_seconds: int) -> exec.ExecResult:
        try:
            return await exec.exec_in_container(
                self._client,
                self.namespace,
                self._name,
                "agent",
                command,
                timeout_seconds=timeout_seconds,
                max_bytes=_MAX_OUTPUT_BYTES,
            )
        except exec.OutputLimitError as error:
            raise DataUnavailableError(str(error)) from None
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise DataUnavailableError(f"{error}; is the node's kubelet running?") from None
            permission = f"get and create on pods/exec in the namespace {self.namespace}"
            raise DataUnavailableError(
                f"forbidden: exec in the agent requires {permission}"
            ) from None


def _parse_json_output(result: exec.ExecResult) -> Any:
    """Parse the output regardless of the exit status: doctor exits 1 on an unusable node."""
    try:
        return json.loads(result.output)
    except ValueError, RecursionError:
        raise DataUnavailableError(result.failure or "the agent's response is not JSON") from None
