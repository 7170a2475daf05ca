"""Starts this package's child processes, which write one JSON value on each line of output."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stoker_lab.cluster.waiting import build_error_with_logs

_REPLY_TIMEOUT_SECONDS = 120
_EXIT_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class ChildProcess:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def read_reply(self) -> Any:
        assert self.process.stdout is not None
        if not select.select([self.process.stdout], [], [], _REPLY_TIMEOUT_SECONDS)[0]:
            raise build_error_with_logs(
                f"{self.name} did not reply in {_REPLY_TIMEOUT_SECONDS} s.", self.log
            )
        if not (line := self.process.stdout.readline()):
            raise build_error_with_logs(
                f"{self.name} exited with status {self.process.wait()}.", self.log
            )
        return json.loads(line)

    def request_reply(self) -> Any:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):  # read_reply reports the exit status.
            os.write(self.process.stdin.fileno(), b"\n")
        return self.read_reply()


def build_command(module: str, *arguments: str | Path) -> list[str]:
    return [sys.executable, "-P", "-m", f"stoker_lab.hardware.{module}", *map(str, arguments)]


@contextmanager
def start_child(
    name: str, command: Sequence[str], environment: Mapping[str, str]
) -> Iterator[ChildProcess]:
    """On exit, kill the child's process group, so that nothing keeps a GPU open."""
    with tempfile.NamedTemporaryFile(prefix=f"{name.replace(' ', '-')}-", suffix=".log") as log:
        process = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            process_group=0,
        )
        try:
            yield ChildProcess(name, process, Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # It may be blocked in the driver.
                process.communicate(timeout=_EXIT_TIMEOUT_SECONDS)
