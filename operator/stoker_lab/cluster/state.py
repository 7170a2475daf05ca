"""The layout of a lab's directory, and the configuration that all of its processes read."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from stoker_lab.cluster.addresses import NodeAddresses
from stoker_lab.cluster.cgroups import Cgroup
from stoker_lab.cluster.host_driver import HostDriver
from stoker_lab.cluster.nodes import NodeSpec
from stoker_lab.errors import InputError

DEFAULT_DIRECTORY = Path("/var/lib/stoker-lab")
NODE_STATUS_SECONDS = 10  # The kubelet's own default.


class LabConfig(BaseModel):
    """A lab's configuration.

    It is saved before any change to the host, so cleanup can rely on it.
    """

    kubernetes: str
    nodes: list[NodeSpec]
    cgroups: list[Cgroup]
    made_directory: bool
    node_status_seconds: int = NODE_STATUS_SECONDS
    restart_seconds: int | None = None
    host_driver: HostDriver = HostDriver()

    def get_node(self, name: str) -> NodeSpec:
        for node in self.nodes:
            if node.name == name:
                return node
        names = ", ".join(node.name for node in self.nodes)
        raise InputError(f"the lab has no node {name!r}. It has: {names}.")

    def get_addresses(self, name: str) -> NodeAddresses:
        return NodeAddresses(self.nodes.index(self.get_node(name)) + 1)


@dataclass(frozen=True)
class SupervisorDirectory:
    """The files of one supervisor: the lab's or a node's."""

    path: Path

    @property
    def lock(self) -> Path:
        return self.path / "init.lock"

    @property
    def socket(self) -> Path:
        return self.path / "init.sock"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def get_log_path(self, service: str) -> Path:
        return self.logs / f"{service}.log"


class NodeDirectory(SupervisorDirectory):
    @property
    def disk(self) -> Path:
        """Mounted only inside the lab."""
        return self.path / "disk"

    @property
    def root(self) -> Path:
        return self.disk / "root"

    @property
    def overlays(self) -> Path:
        return self.disk / "overlays"

    @property
    def simulator(self) -> Path:
        return self.path / "simulator"

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"


class LabDirectory(SupervisorDirectory):
    @classmethod
    def resolve(cls, directory: Path | str | None) -> Self:
        path = Path(directory or os.environ.get("STOKER_LAB_DIR") or DEFAULT_DIRECTORY).resolve()
        if os.pathsep in str(path):
            raise InputError(
                f"a lab cannot be in {path}, because KUBECONFIG cannot hold a path with a colon. "
                "Set STOKER_LAB_DIR to another directory."
            )
        return cls(path)

    @property
    def config_file(self) -> Path:
        return self.path / "stoker-lab.json"

    @property
    def registry(self) -> Path:
        return self.path / "registry"

    @property
    def nodes(self) -> Path:
        return self.path / "nodes"

    @property
    def kubeconfig(self) -> Path:
        return self.path / "kubeconfig"

    @property
    def controllers_kubeconfig(self) -> Path:
        return self.path / "controllers.kubeconfig"

    def get_node_directory(self, name: str) -> NodeDirectory:
        return NodeDirectory(self.nodes / name)

    def read_config(self) -> LabConfig:
        try:
            return LabConfig.model_validate_json(self.config_file.read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{self.config_file} is damaged, or another version of the lab wrote it. "
                "Remove that directory, or set STOKER_LAB_DIR to another."
            ) from error

    def write_config(self, config: LabConfig) -> None:
        self.config_file.write_text(config.model_dump_json(indent=2))
