"""Docker behind cri-dockerd. Its config is never edited: a restart stops every container."""

import json
from contextlib import suppress

from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import toml_edit
from stoker.host.runtimes.base import RuntimeAdapter
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError


class Docker(RuntimeAdapter):
    name = "Docker"

    def list_config_files(self, staged: StagedFiles) -> list[str]:
        return []

    def enable_cdi(self, staged: StagedFiles) -> None:
        raise UnsafeEditError("cri-dockerd does not pass CDI devices on to Docker.")

    def add_handler(self, staged: StagedFiles, program: str) -> None:
        raise UnsafeEditError(
            "Stoker does not edit Docker's config. Run `sudo nvidia-ctk runtime configure "
            f"--runtime=docker --nvidia-runtime-path={program}` on the node, and restart Docker."
        )


def read_runtimes(host: HostFilesystem) -> tuple[str, dict[str, str]]:
    """Return the name of the default runtime, and each runtime's program."""
    pid = host.read_text("/run/docker.pid") or ""
    process = (
        RuntimeProcess.from_pid(host, int(pid)) if pid.isdecimal() else None
    ) or RuntimeProcess(("dockerd",))
    settings = None
    with suppress(ValueError, RecursionError):
        text = (
            host.read_text(
                process.get_path_option("config-file", default="/etc/docker/daemon.json")
            )
            or ""
        )
        settings = json.loads(text.removeprefix("\ufeff"))
    declared = toml_edit.get_nested(settings, "runtimes")
    programs = {
        name: str(toml_edit.get_nested(entry, "path"))
        for name, entry in (declared.items() if isinstance(declared, dict) else ())
    }
    if added_runtime := process.get_option("add-runtime"):
        name, _, program = added_runtime.partition("=")
        programs[name] = program
    default = process.get_option("default-runtime") or toml_edit.get_nested(
        settings, "default-runtime"
    )
    return str(default or "runc"), programs
