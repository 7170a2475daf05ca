"""Thread-safe progress output on stderr: spinners on a terminal, plain lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn
from rich.text import Text

ProgressCallback = Callable[[str], None]

# A step's completion is logged only if it took at least this long.
_SLOW_STEP_SECONDS = 2.0
_LOG_INTERVAL_SECONDS = 10.0


@contextmanager
def report_step(title: str) -> Iterator[ProgressCallback]:
    """Show that the step `title` is running. Yield a callback for progress details."""
    with (_spinners.show_step if sys.stderr.isatty() else _log_step)(title) as report:
        yield report


@contextmanager
def _log_step(title: str) -> Iterator[ProgressCallback]:
    started = reported = time.monotonic()

    def write_line(line: str) -> None:
        sys.stderr.write(line + "\n")
        sys.stderr.flush()

    def report(detail: str) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _LOG_INTERVAL_SECONDS:
            reported = time.monotonic()
            write_line(f"{title}: {detail}")

    write_line(f"{title} ...")
    try:
        yield report
    except Exception:
        write_line(f"{title}: failed")
        raise
    if (seconds := time.monotonic() - started) >= _SLOW_STEP_SECONDS:
        write_line(f"{title}: done in {seconds:.0f} s")


class _Spinners:
    """A terminal supports one live display, so all running steps share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._display = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def show_step(self, title: str) -> Iterator[ProgressCallback]:
        started = time.monotonic()
        with self._lock:
            task = self._display.add_task(title)
            self._display.start()
        status_icon = ("x", "red")
        try:
            yield lambda detail: self._display.update(task, description=f"{title}: {detail}")
            status_icon = ("✓", "green")
        finally:
            seconds = (f"({time.monotonic() - started:.1f} s)", "dim")
            with self._lock:
                self._display.remove_task(task)
                self._display.console.print(Text.assemble(status_icon, f" {title} ", seconds))
                if not self._display.tasks:
                    self._display.stop()


_spinners = _Spinners()
