"""A minimal systemd emulation for a node: service units, transient units, and boot units.

Nodes get no /run/systemd/system, as containerd and the kubelet would then expect systemd's cgroups.
"""

import asyncio
import json
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from stoker_lab.cluster import systemd_client
from stoker_lab.cluster.supervisor import Supervisor, async_wait_until

_BOOT_UNIT_DIRECTORY = Path("/etc/systemd/system/multi-user.target.wants")


class SystemdError(Exception):
    pass


class Systemd:
    def __init__(
        self,
        supervisor: Supervisor,
        units: Mapping[str, str],
        readiness_checks: Mapping[str, Callable[[], bool]],
    ) -> None:
        """`units` maps units to services. A service in `readiness_checks` acts as Type=notify."""
        self._supervisor = supervisor
        self._units = units
        self._readiness_checks = readiness_checks

    async def boot(self) -> None:
        """Serve systemctl, and run Stoker's boot units. The other units in /etc are the host's."""
        _install_commands()
        await asyncio.start_unix_server(self._handle_command, systemd_client.SOCKET)
        for path in sorted(filter(Path.is_file, _BOOT_UNIT_DIRECTORY.glob("stoker*.service"))):
            settings = dict(re.findall(r"^(\w+)=(.*)$", path.read_text(), re.M))
            if self._units.keys() & settings.get("Before", "").split():
                self._supervisor.start_job(
                    path.name, shlex.split(settings["ExecStart"]), retry=False
                )
                await self._supervisor.wait_for_job(path.name)

    async def _handle_command(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        program, *arguments = json.loads(await reader.readline())
        try:
            command = self._run_systemctl if program == "systemctl" else self._run_transient_unit
            reply = [0, await command(*_split_arguments(arguments))]
        except (SystemdError, OSError) as error:
            reply = [1, f"{error}\n"]
        writer.write(json.dumps(reply).encode())
        writer.close()

    async def _run_systemctl(self, options: list[str], arguments: list[str]) -> str:
        match arguments:
            case ["show", unit]:
                return self._show_unit(unit, options)
            case ["reset-failed", _]:
                return ""
            case ["restart", unit] if name := self._units.get(_get_full_unit_name(unit)):
                await self._restart_unit(unit, name)
                return ""
        raise SystemdError(f"The lab's systemctl cannot {shlex.join(arguments)}.")

    def _show_unit(self, unit: str, options: list[str]) -> str:
        name = self._units.get(_get_full_unit_name(unit), _get_full_unit_name(unit))
        pid = self._supervisor.get_pid(name)
        stopped_state = "activating" if self._supervisor.is_enabled(name) else "inactive"
        properties = {"MainPID": pid or 0, "ActiveState": "active" if pid else stopped_state}
        properties["KillMode"] = "process"
        requested = ",".join(option.removeprefix("--property=") for option in options).split(",")
        return "".join(f"{key}={value}\n" for key, value in properties.items() if key in requested)

    async def _restart_unit(self, unit: str, name: str) -> None:
        supervisor, is_ready = self._supervisor, self._readiness_checks.get(name, lambda: True)
        await supervisor.stop(name)
        supervisor.start(name)
        pid = supervisor.get_pid(name)
        await async_wait_until(lambda: supervisor.get_pid(name) != pid or is_ready())
        if supervisor.get_pid(name) != pid:
            raise SystemdError(f"Job for {unit} failed because the control process exited.")

    async def _run_transient_unit(self, options: list[str], command: list[str]) -> str:
        units = [
            option.removeprefix("--unit=") for option in options if option.startswith("--unit=")
        ]
        if "--scope" in options or not (units and command):
            raise SystemdError("The lab's systemd-run only starts a named service.")
        unit = _get_full_unit_name(units[-1])
        if unit in self._units or self._supervisor.is_enabled(unit):
            raise SystemdError(
                f"Failed to start transient service unit: Unit {unit} already exists."
            )
        self._supervisor.start_job(unit, command, retry="--property=Restart=on-failure" in options)
        return ""


def _install_commands() -> None:
    for name in ("systemctl", "systemd-run"):
        client = shlex.join([sys.executable, "-I", "-S", systemd_client.__file__, name])
        path = Path("/usr/bin", name)
        path.unlink(missing_ok=True)
        path.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        path.chmod(0o755)


def _split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the options and the positional arguments.

    All after a program's path are positional.
    """
    options: list[str] = []
    positional: list[str] = []
    for index, argument in enumerate(arguments):
        if argument == "--" or argument.startswith("/"):
            return options, positional + arguments[index + (argument == "--") :]
        (options if argument.startswith("-") else positional).append(argument)
    return options, positional


def _get_full_unit_name(unit: str) -> str:
    return f"{unit.removesuffix('.service')}.service"
