"""The spec of an MPS control daemon, and the compute settings of a shared GPU."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from pydantic import Field

from stoker.api import names
from stoker.api.base import Model
from stoker.core.hardware import DriverFiles

_CONTAINER_PIPE_DIRECTORY = "/run/nvidia-mps"
CLIENT_ENVIRONMENT = {"CUDA_MPS_PIPE_DIRECTORY": _CONTAINER_PIPE_DIRECTORY}


class ComputeSettings(NamedTuple):
    exclusive: bool = False
    """Prevents a process from bypassing the MPS limits by creating its own context."""
    time_slice: int = 0


class MPSLimits(NamedTuple):
    """The limits of each MPS client. None means unlimited."""

    thread_percent: int | None = None
    memory_mib: int | None = None
    multi_user: bool = False

    def __str__(self) -> str:
        memory = f"{self.memory_mib} MiB" if self.memory_mib else "any memory"
        return f"{self.thread_percent or 100}% of threads, {memory}"


# Files in a daemon's directory. The agent writes the first two, and the MPS pod the others.
CANCELLED_FILE = "cancelled"
"""Distinguishes a cancelled spec from a deleted one."""
SPEC_FILE, RUNNING_FILE, READY_FILE, FAILURE_FILE = "order.json", "running", "ready", "failure"
PIPE_DIRECTORY = "pipes"


class MPSDaemonSpec(Model):
    """The desired state of one MPS daemon."""

    devices: dict[str, MPSLimits]
    """By UUID. Only the memory limit differs between devices."""
    libraries: Mapping[str, str] = Field(default_factory=dict)
    programs: Mapping[str, str] = Field(default_factory=dict)
    """The host paths of the driver's programs."""

    @classmethod
    def from_driver_files(cls, devices: dict[str, MPSLimits], files: DriverFiles | None) -> Self:
        files = files or DriverFiles("", {})
        return cls(devices=devices, libraries=files.libraries, programs=files.programs)


def get_daemon_directory(daemon: str) -> str:
    return f"{names.MPS_DIRECTORY}/{daemon}"


def get_client_mounts(daemon: str) -> dict[str, str]:
    """Return host paths by container path. A client shares its server's /dev/shm."""
    return {
        _CONTAINER_PIPE_DIRECTORY: f"{get_daemon_directory(daemon)}/{PIPE_DIRECTORY}",
        "/dev/shm": names.MPS_SHARED_MEMORY,
    }
