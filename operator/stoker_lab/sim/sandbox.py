"""`stoker-lab sim`: run one command on a simulated machine, without a cluster or privileges."""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import current_thread, main_thread

from stoker_lab.errors import InputError
from stoker_lab.sim.host import SimulatedHost
from stoker_lab.sim.machine import Machine


def run_on(
    machine: Machine,
    command: Sequence[str],
    *,
    faults: Iterable[str] = (),
    readings: Mapping[str, object] | None = None,
) -> int:
    """Run `command` on `machine`. Return its exit code, or 128 plus its signal, as a shell does."""
    if not command:
        raise InputError("there is no command to run: try `stoker-lab sim gb10 -- nvidia-smi`")
    with tempfile.TemporaryDirectory(prefix="stoker-sim-") as directory:
        host = SimulatedHost.create(machine, Path(directory), name="sim")
        for fault in faults:
            host.set_fault(fault)
        if readings:
            host.apply_readings(readings)
        launcher = [sys.executable, "-P", "-m", "stoker_lab.sim.enter", directory, *command]
        with subprocess.Popen(launcher) as child, _forward_signals(child):
            code = child.wait()
    return 128 - code if code < 0 else code


@contextmanager
def _forward_signals(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Forward SIGTERM and SIGHUP to `child`, and ignore SIGINT, which the terminal sends it."""
    if current_thread() is not main_thread():
        yield
        return
    previous = {signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None)}
    for number in (signal.SIGTERM, signal.SIGHUP):
        previous[number] = signal.signal(number, lambda received, _: child.send_signal(received))
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
