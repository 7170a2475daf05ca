"""The interface through which Stoker edits the config of a container runtime."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from stat import S_ISREG

from stoker.api import names
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError

CDI_PURPOSE = "cdi"
HANDLER_NAME = names.NVIDIA_RUNTIME_CLASS
NVIDIA_PROGRAM = "nvidia-container-runtime"
NVIDIA_DEFAULT_PATTERN = rf"""^[^#\n]*default_runtime(_name)?\s*=\s*["']{HANDLER_NAME}["']"""


class RuntimeAdapter(ABC):
    """One runtime's config format. An edit whose result is uncertain raises UnsafeEditError."""

    name: str
    units: Sequence[str] = ()
    """The usual names of the runtime's systemd service."""
    disruption: str | None = None
    """The side effect that every restart has, as a verb phrase."""
    restarts_itself = False
    """Whether the runtime restarts when its config files change."""
    shares_cgroup = True
    """Whether the container shims run in the service's cgroup."""
    searches_path = False
    """Whether the runtime declares the NVIDIA handler itself if the program is on PATH at startup.
    """
    check_command: Sequence[str] = ()
    """A command that fails if the runtime cannot parse its config."""

    @abstractmethod
    def list_config_files(self, staged: StagedFiles) -> list[str]:
        """Return the files that a restart would read."""

    @abstractmethod
    def enable_cdi(self, staged: StagedFiles) -> None: ...

    @abstractmethod
    def add_handler(self, staged: StagedFiles, program: str) -> None:
        """Stage the `nvidia` handler. The purpose of the edits is `program`."""

    def set_cdi_directories(
        self, staged: StagedFiles, purpose: str, directories: Sequence[str]
    ) -> None:
        """Stage the CDI spec directories. Called only if Stoker has enabled CDI."""
        raise UnsafeEditError(f"Stoker does not set {self.name}'s CDI directories.")

    def list_files_modified_since(self, host: HostFilesystem, timestamp_ns: int) -> list[str]:
        statuses = {
            path: host.stat(path, S_ISREG) for path in self.list_config_files(StagedFiles(host))
        }
        return [
            path
            for path, status in statuses.items()
            if status and status.st_mtime_ns > timestamp_ns
        ]
