"""The lab's network: a bridge in its own namespace, isolated except for one forwarded port."""

import asyncio
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stoker_lab.cluster import init_process, linux
from stoker_lab.cluster.addresses import (
    API_PORT,
    API_SERVICE,
    GATEWAY,
    NODE_PREFIX_LENGTH,
    NodeAddresses,
)
from stoker_lab.errors import LabError
from stoker_lab.programs import program

BRIDGE = "lab0"


def create_bridge() -> None:
    """Create the bridge. It also has the API's Service address, so that pods need no kube-proxy."""
    _run_ip_commands(
        "link set lo up",
        f"link add {BRIDGE} address 02:77:00:00:01:00 up type bridge",
        f"address add {GATEWAY}/{NODE_PREFIX_LENGTH} dev {BRIDGE}",
        f"address add {API_SERVICE}/32 dev {BRIDGE}",
    )
    _enable_ip_forwarding()


def attach_to_bridge(node: NodeAddresses) -> None:
    """Move from the lab's network namespace into a new one with a veth pair to the bridge."""
    port = f"node{node.number}"
    # The previous boot's namespace and veth pair may not have been deleted yet.
    subprocess.run([program("ip"), "link", "delete", port], capture_output=True)
    lab_namespace = os.open("/proc/self/ns/net", os.O_RDONLY)
    os.unshare(linux.Namespace.NETWORK)
    node_namespace = os.open("/proc/self/ns/net", os.O_RDONLY)
    os.setns(lab_namespace)
    _run_ip_commands(
        f"link add {port} master {BRIDGE} up type veth"
        f" peer name eth0 address {node.mac_address} netns /proc/{os.getpid()}/fd/{node_namespace}",
        f"route replace {node.pod_network} via {node.address}",
    )
    os.setns(node_namespace)
    os.close(lab_namespace)
    os.close(node_namespace)
    _run_ip_commands(
        "link set lo up",
        "link set eth0 up",
        f"address add {node.address}/{NODE_PREFIX_LENGTH} dev eth0",
        f"route add default via {GATEWAY}",
    )
    _enable_ip_forwarding()


@contextmanager
def enter_network_namespace(lock: Path) -> Iterator[None]:
    """Move this thread into the network namespace of the owner of `lock`.

    Sockets and processes that it creates there stay in that namespace.
    """
    pid = init_process.get_lock_owner(lock)
    if pid is None:
        raise LabError(f"no lab is running in {lock.parent}.")
    with (
        Path("/proc/thread-self/ns/net").open() as original,
        Path(f"/proc/{pid}/ns/net").open() as target,
    ):
        os.setns(target.fileno())
        try:
            yield
        finally:
            os.setns(original.fileno())


async def forward_to_api(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Forward one TCP connection from the host's loopback to the API server."""
    try:
        api_reader, api_writer = await asyncio.open_connection(GATEWAY, API_PORT)
    except OSError:
        writer.close()
        return
    await asyncio.gather(_copy_stream(reader, api_writer), _copy_stream(api_reader, writer))


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


def _run_ip_commands(*commands: str) -> None:
    subprocess.run([program("ip"), "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _enable_ip_forwarding() -> None:
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
