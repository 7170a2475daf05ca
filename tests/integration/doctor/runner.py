"""Runs `stoker doctor` on a simulated machine."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from click.testing import CliRunner

from stoker.cli.main import main
from stoker.kubelet import cri
from tests.lab.sim.namespace_runner import run_on_machine


def run_doctor(*options):
    return CliRunner().invoke(main, ["doctor", *map(str, options)], catch_exceptions=False)


def get_check(report, name):
    return next(result for result in report["checks"] if result["name"] == name)


def disable_runtime_sockets():
    """Hide the test host's runtime sockets, since a simulated machine shares its /run."""
    cri.SOCKETS = ()


def run_doctor_on_machine(machine, *faults, options=()):
    """Return the exit code, report and recording. A fault is a name, or (name, GPU index)."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        _run_in_namespace(machine=machine, faults=faults, options=options, directory=directory)
        code, report = json.loads((directory / "outcome").read_text())
        recording = json.loads((directory / "hardware.json").read_text())
    return SimpleNamespace(code=code, report=report, recording=recording)


@run_on_machine(lambda arguments: arguments["machine"])
def _run_in_namespace(host, machine, faults, options, directory):
    disable_runtime_sockets()
    for fault in faults:
        name, gpu = (fault, None) if isinstance(fault, str) else fault
        host.set_fault(name, gpu=gpu)
    result = run_doctor("-o", "json", "--record", directory / "hardware.json", *options)
    (directory / "outcome").write_text(json.dumps([result.exit_code, json.loads(result.stdout)]))
