"""The lab's IP addresses. Each lab has its own network namespace, so all labs use the same ones."""

from dataclasses import dataclass

GATEWAY = "10.77.0.1"
NODE_PREFIX_LENGTH = 24
SERVICE_NETWORK = "10.96.0.0/16"
API_SERVICE = "10.96.0.1"
API_PORT = 443
API_URL = f"https://{GATEWAY}:{API_PORT}"
CLUSTER_DNS = "10.96.0.10"
REGISTRY_PORT = 5000


@dataclass(frozen=True)
class NodeAddresses:
    """The addresses of a node and its pods. `number` counts the lab's nodes from 1."""

    number: int

    @property
    def address(self) -> str:
        return f"10.77.0.{10 + self.number}"

    @property
    def mac_address(self) -> str:
        """Fixed, so that the ARP caches of the other nodes stay valid across a reboot."""
        return f"02:77:00:00:00:{self.number:02x}"

    @property
    def pod_network(self) -> str:
        return f"10.244.{self.number}.0/24"
