"""stoker doctor: the command and its text output.

It must start on any operating system to report that it is unsupported, so Linux-only modules are
imported on first use.
"""

import asyncio
import json
import os
import platform
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from stoker.cli.common.errors import InputError
from stoker.cli.common.formatting import format_table, wrap_paragraph
lazy from stoker.cli.doctor.inputs import DoctorInput, collect_inputs
lazy from stoker.cli.doctor.recording import build_recording
lazy from stoker.cli.doctor.report import DoctorReport, GPUReport, OverallStatus, build_report
lazy from stoker.host.filesystem import HostFilesystem

_SLOW_NOTICE_SECONDS = 8
_OVERALL_TIMEOUT_SECONDS = 600
_MAX_CALL_TIMEOUT_SECONDS = 300
_HEADLINES = {"Ready": "Ready", "Degraded": "Degraded but schedulable", "NotUsable": "Not usable"}
_SPACE_PLACEHOLDER = "\N{OPEN BOX}"
_SYSTEM_NAMES = {"Darwin": "macOS"}


@click.command()
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=os.sep,
    help="Where the host's / is mounted, if this runs in a container.",
)
@click.option(
    "--search-path",
    "search_paths",
    metavar="DIRECTORY",
    multiple=True,
    help="Also look for the driver's files here, as spec.driver.searchPaths does. May be repeated.",
)
@click.option(
    "--record",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Record the hardware's responses to this file for the lab; - prints only them.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, _MAX_CALL_TIMEOUT_SECONDS),
    metavar="SECONDS",
    help="Timeout for each call into the driver.",
)
@click.option("-v", "--verbose", is_flag=True, help="List each NVML function, and optional steps.")
@click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Output format."
)
def doctor(
    root: Path,
    search_paths: tuple[str, ...],
    record: str | None,
    timeout: int | None,
    verbose: bool,
    output: str,
) -> None:
    """Check whether this host's GPUs can run pods, and suggest fixes. Does not need a cluster.

    Exits 0 if at least one GPU is usable, even if degraded, and 1 otherwise.
    """
    if (system := platform.system()) != "Linux":
        _print_unsupported_system(
            _SYSTEM_NAMES.get(system, system), as_json=output == "json" and record != "-"
        )
        sys.exit(1)

    inputs = _collect_with_timeout(root, search_paths, timeout)
    report = build_report(inputs)
    if record:
        _write_recording(record, json.dumps(build_recording(inputs).to_wire(), indent=2))
    if record != "-":
        as_text = "\n".join(_render_report(report, verbose=verbose))
        click.echo(json.dumps(report.to_wire(), indent=2) if output == "json" else as_text)
    sys.exit(int(report.verdict is OverallStatus.NOT_USABLE))


def _print_unsupported_system(system: str, *, as_json: bool) -> None:
    summary = f"{system} is not supported: Kubernetes gives GPUs to pods only on Linux."
    step = (
        "Run `stoker doctor` on the Linux GPU node. Its other commands reach a cluster from here."
    )
    report = {"verdict": "NotUsable", "reason": "UnsupportedSystem", "summary": summary}
    click.echo(json.dumps(report | {"nextSteps": [step]}) if as_json else f"{summary}\n{step}")


def _collect_with_timeout(
    root: Path, search_paths: tuple[str, ...], timeout: int | None
) -> DoctorInput:

    host = HostFilesystem(root)
    if not host.list_directory("/sys") and not host.list_directory("/proc"):
        raise InputError(
            f"--root {root} has no sys or proc. Give the directory where / is mounted."
        )
    for path in search_paths:
        if not path.startswith("/") or not host.list_directory(path):
            raise InputError(f"--search-path {path}: give the host's absolute path of a directory.")
    with (
        _start_timer(_SLOW_NOTICE_SECONDS, _print_slow_notice),
        _start_timer(_OVERALL_TIMEOUT_SECONDS + 10 * (timeout or 0), _exit_on_timeout),
    ):
        return asyncio.run(collect_inputs(host, search_paths, timeout))


@contextmanager
def _start_timer(delay_seconds: float, callback: Callable[[], None]) -> Iterator[None]:
    timer = threading.Timer(delay_seconds, callback)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _print_slow_notice() -> None:
    if sys.stderr.isatty():
        click.echo("Waiting for the driver. Each call has a timeout...", err=True)


def _exit_on_timeout() -> None:
    """Exit the process. Driver calls have their own timeouts, but a file read can block too."""
    click.echo("Error: timed out reading the host. Look for hung tasks in `sudo dmesg`.", err=True)
    os._exit(1)


def _write_recording(name: str, content: str) -> None:
    try:
        with click.open_file(name, "w") as file:
            click.echo(content, file)
    except OSError as error:
        raise InputError(f"--record {name}: {error.strerror}. Choose another file.") from None


def _render_report(report: DoctorReport, *, verbose: bool) -> Iterator[str]:
    yield f"{_HEADLINES[report.verdict]}. {report.summary}"
    for diagnosis in report.findings:
        yield from wrap_paragraph(f"{diagnosis.reason}: {diagnosis.message}")
    if report.gpus:
        yield ""
        yield from format_table(
            [("GPU", "NAME", "MEMORY", "STATE"), *map(_format_gpu_row, report.gpus)]
        )
    yield ""
    for check in report.checks:
        yield from _wrap_with_label(f"{check.status:8}{check.name:16}", check.summary)
        for step in check.steps if verbose else ():
            if step not in report.next_steps:
                yield from _wrap_with_label(" " * 24, step)
    if verbose and report.nvml:
        yield ""
        yield from format_table([("NVML FUNCTION", "OUTCOME"), *_format_nvml_rows(report)])
    yield ""
    if len(report.checks) > 1:
        yield from _wrap_with_label("Is it supported?  ", report.supported)
        yield from _wrap_with_label("Which driver?     ", report.driver)
    yield "What do I do now?"
    for number, step in enumerate(report.next_steps, 1):
        yield from _wrap_with_label(f"{number:3}. ", step)


def _wrap_with_label(label: str, text: str) -> list[str]:
    """Wrap `text` after `label`. A command in backticks is not split, so that it can be copied."""
    protected = re.sub("`[^`]*`", lambda command: command[0].replace(" ", _SPACE_PLACEHOLDER), text)
    first, *others = (
        line.replace(_SPACE_PLACEHOLDER, " ")
        for line in wrap_paragraph(protected, indent=len(label))
    )
    return [label + first.lstrip(), *others]


def _format_gpu_row(gpu: GPUReport) -> tuple[str, ...]:
    shared = " shared" * (gpu.memory_source == "System")
    memory = f"{gpu.memory_mib} MiB{shared}" if gpu.memory_mib else "-"
    return gpu.address, gpu.name or "-", memory, gpu.reason


def _format_nvml_rows(report: DoctorReport) -> Iterator[tuple[str, str]]:
    """Yield one row for each NVML function and outcome, combining GPUs with the same outcome."""
    yield from ((function, call.outcome) for function, call in report.nvml.items())
    for function in dict.fromkeys(name for gpu in report.gpus for name in gpu.nvml):
        addresses_by_outcome: dict[str, list[str]] = {}
        for gpu in report.gpus:
            if call := gpu.nvml.get(function):
                addresses_by_outcome.setdefault(call.outcome, []).append(gpu.address)
        for outcome, addresses in addresses_by_outcome.items():
            yield (
                function,
                f"{outcome} on {', '.join(addresses)}"
                if len(addresses_by_outcome) > 1
                else outcome,
            )
