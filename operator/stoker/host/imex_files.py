"""The files through which the agent controls the IMEX pod, and the IMEX channel devices."""

import re
import shutil
from contextlib import suppress

from pydantic import ValidationError

from stoker.api import names
from stoker.api.compute_domain import MAX_FAILURE_LENGTH, MemberStatus
from stoker.core import imex
from stoker.core.imex import IMEX_CHANNELS, IMEXSpec, IMEXStatus
from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.filesystem import HostFilesystem
from stoker.host.locks import is_locked

_DEFAULT_CHANNEL_COUNT = 2048


def get_file_path(name: str) -> str:
    return f"{names.IMEX_DIRECTORY}/{name}"


class IMEXFiles:
    """The directory that the IMEX pod watches. Writes raise OSError."""

    def __init__(self, host: HostFilesystem) -> None:
        self._host = host

    @property
    def is_stopped(self) -> bool:
        return not self._host.resolve_path(names.IMEX_DIRECTORY).exists()

    def is_cancelled(self) -> bool:
        return (
            self.is_stopped or self._host.resolve_path(get_file_path(imex.CANCELLED_FILE)).exists()
        )

    def read_spec(self) -> IMEXSpec | None:
        with suppress(ValidationError):
            return IMEXSpec.model_validate_json(
                self._host.read_text(get_file_path(imex.SPEC_FILE)) or ""
            )
        return None

    def write_spec(self, spec: IMEXSpec) -> None:
        if spec != self.read_spec():
            self._host.resolve_path(names.IMEX_DIRECTORY).mkdir(
                mode=0o700, parents=True, exist_ok=True
            )
            remove_file(self._host.resolve_path(get_file_path(imex.CANCELLED_FILE)))
            text = spec.model_dump_json(by_alias=True).encode()
            write_atomically(self._host.resolve_path(get_file_path(imex.SPEC_FILE)), text, 0o600)

    def read_member_status(self, domain: str, clique: str) -> MemberStatus:
        with suppress(ValidationError):
            report = IMEXStatus.model_validate_json(
                self._host.read_text(get_file_path(imex.STATUS_FILE)) or ""
            )
            if report.domain == domain and is_locked(
                self._host.resolve_path(get_file_path(imex.RUNNING_FILE))
            ):
                is_ready = is_locked(self._host.resolve_path(get_file_path(imex.READY_FILE)))
                return MemberStatus(
                    domain=domain,
                    clique=clique,
                    index=report.index,
                    address=report.address,
                    ready=is_ready,
                    failure=None
                    if is_ready
                    else report.failure and report.failure[:MAX_FAILURE_LENGTH],
                )
        return MemberStatus(domain=domain, clique=clique)

    def stop_daemon(self) -> bool:
        """Request that the daemon stops, and return whether it has stopped."""
        remove_file(self._host.resolve_path(get_file_path(imex.SPEC_FILE)))
        if is_locked(self._host.resolve_path(get_file_path(imex.RUNNING_FILE))):
            self._host.resolve_path(get_file_path(imex.CANCELLED_FILE)).touch()
        else:
            shutil.rmtree(self._host.resolve_path(names.IMEX_DIRECTORY), ignore_errors=True)
        return self.is_stopped


def get_device_major(host: HostFilesystem, name: str) -> int | None:
    """Return the major number of the character device `name`. It can change at each driver load."""
    character_devices = (host.read_text("/proc/devices") or "").partition("Block devices:")[0]
    match = re.search(rf"^ *(\d+) {name}$", character_devices, re.MULTILINE)
    return int(match[1]) if match else None


def list_channel_nodes(host: HostFilesystem, *, include_all: bool) -> dict[str, str]:
    """Return the major:minor of channel 0, or of every channel, by path.

    The runtime creates the nodes in the container, so the host does not need them.
    """
    if (major := get_device_major(host, IMEX_CHANNELS)) is None:
        return {}
    count = 1
    if include_all:
        match = re.search(
            r"ImexChannelCount: (\d+)", host.read_text("/proc/driver/nvidia/params") or ""
        )
        count = int(match[1]) if match else _DEFAULT_CHANNEL_COUNT
    return {f"/dev/{IMEX_CHANNELS}/channel{minor}": f"{major}:{minor}" for minor in range(count)}
