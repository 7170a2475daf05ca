"""The files that the agent and the IMEX pod exchange, and the configuration of nvidia-imex.

The daemon reads its node list once. The list therefore has a fixed host name for each slot, and
only the hosts file changes as nodes join and leave. The names are specific to the domain, and
daemons with different lists do not connect to each other.
"""

import ipaddress

from pydantic import Field

from stoker.api.base import Model
from stoker.api.compute_domain import CLIQUE_SLOT_COUNT
from stoker.core.digest import compute_digest

SPEC_FILE, STATUS_FILE = "order.json", "report.json"
CANCELLED_FILE = "cancelled"
"""Distinguishes a cancelled spec from a deleted one."""
RUNNING_FILE, READY_FILE = "running", "ready"
"""Lock files that the pod holds."""
PEER_PORT, COMMAND_PORT = 50000, 50005
IMEX_CHANNELS = "nvidia-caps-imex-channels"
"""The channels' name in /proc/devices, and their directory in /dev."""
_HOST_SUFFIX = ".imex.invalid"


class IMEXDaemonConfig(Model):
    """The settings whose change requires a restart of the daemon."""

    domain: str
    index: int
    programs: dict[str, str]
    libraries: dict[str, str]


class IMEXSpec(Model):
    daemon: IMEXDaemonConfig
    peers: dict[int, str] = Field(default_factory=dict)
    """The peers' IP addresses, by slot index."""


class IMEXStatus(Model):
    domain: str
    index: int
    address: str
    failure: str | None = None


def get_host_name(domain: str, index: int) -> str:
    return f"seat-{index}.d{compute_digest(domain)}{_HOST_SUFFIX}"


def render_nodes_file(domain: str) -> str:
    return "".join(f"{get_host_name(domain, index)}\n" for index in range(CLIQUE_SLOT_COUNT))


def render_hosts_file(current: str, spec: IMEXSpec | None, address: str) -> str:
    """`address` is this pod's IP address. Its slot may still have the previous pod's."""
    lines = [line for line in current.splitlines() if line.strip() and _HOST_SUFFIX not in line]
    if spec:
        peers = {
            index: peer_address
            for index, peer_address in spec.peers.items()
            if peer_address != address and is_ip_address(peer_address)
        }
        for index, peer_address in sorted((peers | {spec.daemon.index: address}).items()):
            lines.append(f"{peer_address}\t{get_host_name(spec.daemon.domain, index)}")
    return "".join(f"{line}\n" for line in lines)


def render_config_file(directory: str, address: str) -> str:
    """Return the configuration file of nvidia-imex.

    IMEX_WAIT_FOR_QUORUM lets a daemon start without peers. IMEX_NODE_DISCONNECTED_GRACE_TIME keeps
    the memory that a disconnected peer has imported, as the peer may reconnect.
    """
    settings = {
        "IMEX_WAIT_FOR_QUORUM": "RECOVERY",
        "IMEX_NODE_DISCONNECTED_GRACE_TIME": -1,
        "DAEMONIZE": 0,
        "LOG_LEVEL": 4,
        "LOG_FILE_NAME": "",
        "LOG_USE_SYSLOG": 0,
        "STATS_FILE_NAME": f"{directory}/stats.log",
        "IMEX_NODE_CONFIG_FILE": f"{directory}/nodes.cfg",
        "SERVER_PORT": PEER_PORT,
        "IMEX_CMD_ENABLED": 1,
        "IMEX_CMD_BIND_INTERFACE_IP": address,
        "IMEX_CMD_PORT": COMMAND_PORT,
    }
    return "".join(f"{name}={value}\n" for name, value in settings.items())


def is_ip_address(text: str) -> bool:
    """Validate `text` for a hosts file.

    An IPv6 zone is rejected, because it can contain any text.
    """
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return "%" not in text
