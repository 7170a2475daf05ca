"""Run a test's body on a simulated machine, in its own process and namespaces."""

import ctypes
import functools
import importlib
import inspect
import multiprocessing
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from stoker_lab.sim import SimulatedHost, load_machine
from stoker_lab.sim.enter import enter_machine
from stoker_lab.sim.mounts import MS_PRIVATE, MS_REC, libc, mount

NOBODY = 65534
_ROOT = Path(__file__).parents[3]
_CLONE_NEWNS = 0x20000
_PR_SET_DUMPABLE = 4
_CAPABILITY_VERSION = 0x20080522
_TIMEOUT_SECONDS = 900

# A fork of pytest itself could inherit threads, and then could not enter a user namespace.
_process_context = multiprocessing.get_context("forkserver")
_process_context.set_forkserver_preload([__name__, "pynvml", "hypothesis", "tests.support.agent"])


def run_on_machine(machine, *, enter=enter_machine, **options):
    """Decorate a test whose body receives the host, followed by its parameters and fixtures.

    `machine`, and each option of SimulatedHost.create, may be a function of those parameters.
    """

    def decorate(body):
        @functools.wraps(body)
        def test(**arguments):
            def resolve_option(value):
                return value(arguments) if callable(value) else value

            with tempfile.TemporaryDirectory() as directory:
                settings = {name: resolve_option(value) for name, value in options.items()}
                loaded_machine = load_machine(str(resolve_option(machine)))
                host = SimulatedHost.create(
                    loaded_machine, Path(directory), name="test", **settings
                )
                _run_in_subprocess(enter, host, body, arguments)

        parameters = list(inspect.signature(body).parameters.values())
        test.__signature__ = inspect.Signature(parameters[1:])
        return test

    return decorate


def enter_as_lab_node(host):
    """Prepare the mounts of a lab node, and attach the machine. Needs root."""
    assert libc.unshare(_CLONE_NEWNS) == 0
    mount("none", Path("/"), flags=MS_REC | MS_PRIVATE)
    changes = host.directory / "changes"
    changes.mkdir()
    mount("tmpfs", changes, "tmpfs")
    for name in ("usr", "etc"):
        upper, work = changes / name, changes / f"{name}-work"
        upper.mkdir()
        work.mkdir()
        layers = f"lowerdir=/{name},upperdir={upper},workdir={work}"
        mount("overlay", Path("/", name), "overlay", data=layers)
    mount("tmpfs", Path("/dev"), "tmpfs", data="mode=755")
    host.attach()


def enter_as_non_root(host):
    if os.geteuid() == 0:
        for path in (host.directory, *host.directory.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(1))
    enter_machine(host)


def run_process(*command, **environment):
    """Return the exit code and the combined output of `command`."""
    result = subprocess.run(
        command,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return result.returncode, result.stdout


def _run_in_subprocess(enter, host, body, arguments):
    report = host.directory / "failure"
    module = ".".join(Path(inspect.getfile(body)).relative_to(_ROOT).with_suffix("").parts)
    process = _process_context.Process(
        target=_run_body, args=(enter, host, module, body.__name__, arguments, report)
    )
    process.start()
    process.join(_TIMEOUT_SECONDS)
    process.kill()
    process.join()
    if process.exitcode:
        failure = report.read_text() if report.exists() else f"exit code {process.exitcode}"
        pytest.fail(failure, pytrace=False)


def _run_body(enter, host, module, name, arguments, report):
    body = getattr(importlib.import_module(module), name).__wrapped__
    try:
        enter(host)
        _drop_namespace_capabilities()
        body(host, **arguments)
    except BaseException as error:
        exception = traceback.TracebackException.from_exception(error, capture_locals=True)
        report.write_text("".join(exception.format()))
        sys.exit(1)


def _drop_namespace_capabilities():
    """A command loses its user namespace's capabilities at exec, but a test's body has no exec."""
    if os.geteuid() != 0:
        header, empty_sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
        assert libc.capset(header, empty_sets) == 0
