"""Run a server process that exits with its caller."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stoker_lab.cluster import linux
from stoker_lab.cluster.waiting import build_error_with_logs, wait_until
from stoker_lab.programs import GO_GC_ENVIRONMENT


@contextmanager
def run_server(command: Sequence[str], log: Path, is_ready: Callable[[], object]) -> Iterator[None]:
    """Start `command` in the directory of `log`, and wait for `is_ready`.

    Raise LabError if it exits.
    """
    name = Path(command[0]).name
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            env=GO_GC_ENVIRONMENT,
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=linux.set_parent_death_signal,
        )

    def has_started() -> object:
        if process.poll() is not None:
            raise build_error_with_logs(f"{name} exited with status {process.returncode}.", log)
        return is_ready()

    try:
        wait_until(has_started, name, log)
        yield
    finally:
        process.kill()
        process.wait()
