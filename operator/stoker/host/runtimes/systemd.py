"""The host's systemd, which keeps running while the runtime or the agent is down."""

from dataclasses import dataclass

from stoker.host import commands
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.base import RuntimeAdapter
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import UnsafeEditError

_TIMEOUT_SECONDS = 10
_DEPENDENT_PROPERTIES = ("RequiredBy", "BoundBy", "ConsistsOf")


@dataclass(frozen=True)
class SystemdUnit:
    unit: str
    disruption: str | None = None
    """The side effect of a restart beyond the runtime itself, as a verb phrase."""


async def find_runtime_unit(
    host: HostFilesystem, adapter: RuntimeAdapter, process: RuntimeProcess
) -> SystemdUnit:
    """Return the unit whose main process is `process` or an ancestor.

    The name is not sufficient.
    """
    for unit in dict.fromkeys((*process.units, *adapter.units)):
        try:
            properties = await _read_properties(
                host, unit, "MainPID", "KillMode", *_DEPENDENT_PROPERTIES
            )
        except HostCommandError as error:
            raise UnsafeEditError(
                f"Only systemd can revert a failed restart, and it is unavailable: {error} "
                "Change the runtime's config yourself."
            ) from None
        if properties.get("MainPID") in [str(pid) for pid in process.ancestry_pids]:
            return SystemdUnit(unit, _describe_restart_disruption(adapter, process, properties))
    raise UnsafeEditError(f"No systemd service runs {adapter.name}. Change its config yourself.")


def _describe_restart_disruption(
    adapter: RuntimeAdapter, process: RuntimeProcess, properties: dict[str, str]
) -> str | None:
    if adapter.restarts_itself:
        return None
    if adapter.disruption:
        return adapter.disruption
    if adapter.shares_cgroup and properties.get("KillMode") not in ("process", "none"):
        return "stops the running containers, as its KillMode is not process"
    if properties["MainPID"] != str(process.ancestry_pids[0]):
        return "also restarts the program that supervises it"
    dependents = {
        unit
        for name in _DEPENDENT_PROPERTIES
        for unit in properties.get(name, "").split()
        if unit.endswith(".service") and unit != "kubelet.service"
    }
    return f"also restarts {', '.join(sorted(dependents))}" if dependents else None


async def is_running(host: HostFilesystem, unit: str) -> bool:
    state = (await _read_properties(host, unit, "ActiveState")).get("ActiveState")
    return state not in ("inactive", "failed")


async def start_transient_unit(
    host: HostFilesystem, unit: str, description: str, *command: str
) -> None:
    """Run `command` in a unit that restarts if it is killed, and is unloaded when it exits."""
    options = (f"--unit={unit}", f"--description={description}", "--collect", "--quiet")
    await _run_command(host, "systemd-run", *options, "--property=Restart=on-failure", *command)


async def _read_properties(host: HostFilesystem, unit: str, *names: str) -> dict[str, str]:
    output = await _run_command(
        host, "systemctl", "show", f"--property={','.join(names)}", "--", unit
    )
    lines = (line.partition("=") for line in output.decode(errors="replace").splitlines())
    return {name: value for name, _, value in lines}


async def _run_command(host: HostFilesystem, name: str, *arguments: str) -> bytes:
    return await commands.run_system_command(
        host, name, *arguments, timeout_seconds=_TIMEOUT_SECONDS
    )
