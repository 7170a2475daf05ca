"""Runs a command in a container, as `kubectl exec` does."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

from stoker.kube.client import Client
from stoker.kube.resources import PODS

_STDOUT, _STDERR, _STATUS = 1, 2, 3


class OutputLimitError(Exception):
    pass


@dataclass(frozen=True)
class ExecResult:
    output: bytes
    failure: str | None
    """None for exit code 0.

    Otherwise the last line of stderr, or the container runtime's message.
    """


async def exec_in_container(
    client: Client,
    namespace: str,
    pod: str,
    container: str,
    command: Sequence[str],
    *,
    timeout_seconds: float,
    max_bytes: int,
) -> ExecResult:
    channels = {number: bytearray() for number in (_STDOUT, _STDERR, _STATUS)}
    chunks = client.stream_exec(PODS.in_namespace(namespace), pod, container, command)
    async with asyncio.timeout(timeout_seconds), aclosing(chunks):
        async for number, data in chunks:
            channels.get(number, bytearray()).extend(data)
            if sum(map(len, channels.values())) > max_bytes:
                raise OutputLimitError(f"it printed more than {max_bytes // 2**20} MiB")
    try:
        status = json.loads(channels[_STATUS])
    except ValueError:
        return ExecResult(b"", "the connection ended before the command did")
    if status.get("status") == "Success":
        return ExecResult(bytes(channels[_STDOUT]), None)
    last_line = channels[_STDERR].decode(errors="replace").strip().rpartition("\n")[2]
    return ExecResult(bytes(channels[_STDOUT]), last_line or status.get("message", "it failed"))
