"""Runs the hardware checks in order, prints their results and writes the recording."""

import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from stoker.gpu import sysfs
from stoker.host.filesystem import HostFilesystem
from stoker_lab.errors import InputError, LabError
from stoker_lab.hardware.checks import driver, full_memory, metrics, pod, resources, simulator
from stoker_lab.hardware.context import HardwareContext
from stoker_lab.hardware.recording import build_recording
from stoker_lab.hardware.results import CheckResult, CheckSkipped, Outcome, Status
from stoker_lab.hardware.smi import SmiReport
from stoker_lab.sim import load_machine, run_on

SIMULATED_MACHINE = "h100"
_COLORS = {Status.PASSED: "green", Status.FAILED: "red", Status.SKIPPED: "yellow"}
_INDENT = " " * 24

type Check = Callable[[HardwareContext], Outcome]


def run_hardware_test(
    output: Path, only: Collection[str], search_paths: Sequence[str], rest_seconds: int | None
) -> int:
    """Return the exit status: 1 if any check has failed."""
    checks = _list_checks(rest_seconds or resources.DEFAULT_WINDOW_SECONDS)
    if unknown := sorted(set(only) - checks.keys()):
        raise InputError(
            f"--only {unknown[0]}: no such check. The checks are: {', '.join(checks)}."
        )
    _check_writable(output)
    if not _has_nvidia_gpu():
        click.echo(f"This machine has no NVIDIA GPU, so the test simulates {SIMULATED_MACHINE}.")
        command = [sys.executable, "-P", "-m", "stoker_lab", *sys.argv[1:]]
        return run_on(load_machine(SIMULATED_MACHINE), command)
    signal.signal(signal.SIGHUP, signal.default_int_handler)  # Clean up if SSH disconnects.
    selected = {name: check for name, check in checks.items() if name in only or not only}
    with tempfile.TemporaryDirectory(prefix="stoker-") as directory:
        machine, report = HardwareContext(Path(directory), search_paths), None
        with suppress(LabError):  # Each check that needs it reports the error.
            report = machine.initial_report
        _print_heading(report)
        results = [_run_check(name, check, machine) for name, check in selected.items()]
        output.write_text(build_recording(machine, report, results))
    counts = [f"{sum(result.status is status for result in results)} {status}" for status in Status]
    click.echo(f"\nThe recording is {output}, with UUIDs and serial numbers replaced.")
    click.echo(", ".join(counts))
    return int(any(result.status is Status.FAILED for result in results))


def _list_checks(rest_seconds: int) -> Mapping[str, Check]:
    return {
        "doctor": driver.check_doctor,
        "discovery": driver.check_discovery,
        "cdi-spec": driver.check_cdi_spec,
        "idle-metrics": metrics.check_idle_metrics,
        "loaded-metrics": metrics.check_loaded_metrics,
        "full-memory": full_memory.check_full_memory,
        "resources": partial(resources.check_resources, window_seconds=rest_seconds),
        "simulator": simulator.check_simulator,
        "pod": pod.check_pod,
        "settings": driver.check_settings,
    }


def _has_nvidia_gpu() -> bool:
    return Path("/proc/driver/nvidia").exists() or any(sysfs.iter_gpus(HostFilesystem(Path("/"))))


def _check_writable(output: Path) -> None:
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise InputError(f"--output {output}: {error.strerror}. Choose another file.") from error


def _print_heading(report: SmiReport | None) -> None:
    for index, gpu in enumerate(report.gpus.values() if report else ()):
        simulated = " (simulated)" if report and report.is_simulated else ""
        click.echo(f"GPU {index}: {gpu.get_text('product_name')}{simulated}")
    click.echo("No GPU setting is changed. An idle GPU is loaded and filled for a few seconds.\n")


def _run_check(name: str, check: Check, machine: HardwareContext) -> CheckResult:
    started = time.monotonic()
    try:
        outcome = check(machine)
        status = Status.FAILED if outcome.errors else Status.PASSED
    except CheckSkipped as reason:
        outcome, status = Outcome(str(reason)), Status.SKIPPED
    except Exception as error:  # Unknown hardware may break any check. The others still run.
        text = str(error) if isinstance(error, LabError) else traceback.format_exc()
        outcome, status = Outcome("It did not complete.", text.splitlines()), Status.FAILED
    click.echo(f"{click.style(f'{status:8}', fg=_COLORS[status])}{name:16}{outcome.summary}")
    for line in (*outcome.errors, *outcome.notes):
        click.echo(_INDENT + line)
    return CheckResult(name, status, outcome, round(time.monotonic() - started, 1))
