"""transaction.sh, run on temporary files with a fake systemctl."""

import os
import subprocess
from pathlib import Path

import pytest

from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import systemd
from stoker.host.runtimes.containerd import Containerd
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError
from stoker.host.runtimes.transaction import DONE, Restart, Transaction

HAS_NEW_CONFIG = 'grep -q new "$CONFIG"'


class TransactionHarness:
    """A change of one existing file, through a symlink, and of one new file."""

    def __init__(self, root):
        self.root, self.config, self.drop_in = root, root / "it's a $config", root / "d/new"
        self.config.write_text("old")
        self.config.chmod(0o640)
        (root / "link").symlink_to(self.config)
        (root / "units").mkdir()
        self.initial_state = self.read_state()
        self.transaction = Transaction(HostFilesystem(Path("/")), f"{root}/change", f"{root}/units")

    def stage(self, check="true"):
        staged = StagedFiles(self.transaction.host)
        for path in (f"{self.root}/link", str(self.drop_in)):
            staged.read_text(path)
            staged.stage_edit(path, "test", ("new", []))
        self.transaction.stage(
            staged, Restart("runtime.service", ["sh", "-c", check], timeout_seconds=1)
        )

    def run(self, *arguments, on_restart="echo ok >verdict"):
        systemctl = self.root / "systemctl"
        record_config = f'echo "$(cat "$CONFIG")" >>{self.root}/restarts'
        systemctl.write_text(
            f'#!/bin/sh\n[ "$1" = restart ] || exit 0\n{record_config}\n{on_restart}\n'
        )
        systemctl.chmod(0o755)
        environment = {"PATH": f"{self.root}:{os.environ['PATH']}", "CONFIG": str(self.config)}
        command = [*self.transaction.command, *arguments]
        subprocess.run(command, env=environment, start_new_session=True)
        return self.transaction.outcome

    def read_state(self):
        status = self.config.stat()
        return self.config.read_text(), status.st_mode, status.st_mtime_ns, self.drop_in.exists()

    def read_restarts(self):
        """Return the content of the config at each restart."""
        log = self.root / "restarts"
        return log.read_text().split() if log.exists() else []

    def list_recovery_units(self):
        return list((self.root / "units").rglob("stoker*"))


@pytest.fixture
def harness(tmp_path):
    return TransactionHarness(tmp_path)


def test_successful_change_keeps_mode_and_symlink_and_runs_once(harness):
    harness.stage()
    assert len(harness.list_recovery_units()) == 2

    assert harness.run() == harness.run() == DONE

    assert harness.read_state()[:2] == ("new", harness.initial_state[1])
    assert (
        harness.drop_in.read_text(),
        harness.read_restarts(),
        harness.list_recovery_units(),
    ) == ("new", ["new"], [])
    assert (harness.root / "link").is_symlink()


@pytest.mark.parametrize(
    ("on_restart", "expected_error"),
    [
        (f"! {HAS_NEW_CONFIG}", "did not start with the new config."),
        ("true", "did not answer with the new config."),
        ("echo CDI is off. >verdict", "CDI is off."),
        ("false", "did not start with the old files either."),
    ],
)
def test_files_are_restored_if_runtime_does_not_recover(harness, on_restart, expected_error):
    harness.stage()

    assert harness.run(on_restart=on_restart).endswith(expected_error)

    assert (harness.read_state(), harness.read_restarts(), harness.list_recovery_units()) == (
        harness.initial_state,
        ["new", "old"],
        [],
    )


def test_invalid_config_causes_no_restart(harness):
    harness.stage(check=f"! {HAS_NEW_CONFIG} || {{ echo line 3 >&2; false; }}")

    assert harness.run() == "The runtime rejected the new config: line 3"

    assert (harness.read_state(), harness.read_restarts()) == (harness.initial_state, [])


def test_deleted_config_is_not_checked(harness):
    staged = StagedFiles(harness.transaction.host)
    staged.create_if_missing(str(harness.drop_in), "test", "frame")
    harness.drop_in.parent.mkdir()
    harness.drop_in.write_text(staged.changes[str(harness.drop_in)])
    removal = StagedFiles(staged.host, staged.edits)
    removal.revert_edits(lambda _: True)
    harness.transaction.stage(removal, Restart("runtime.service", ["cat", str(harness.drop_in)]))

    assert (harness.run(), harness.read_state()) == (DONE, harness.initial_state)


@pytest.mark.parametrize(
    ("arguments", "expected_error", "restarts"),
    [((), "interrupted", ["new", "old"]), (("boot",), "went down", ["new"])],
)
def test_interrupted_change_is_reverted_at_next_start(harness, arguments, expected_error, restarts):
    harness.stage()
    # The script is the session leader, so its pid is the session ID.
    assert harness.run(on_restart="kill -9 $(cut -d' ' -f6 /proc/$$/stat)") is None
    assert harness.config.read_text() == "new"

    assert expected_error in harness.run(*arguments)

    assert (harness.read_state(), harness.read_restarts(), harness.list_recovery_units()) == (
        harness.initial_state,
        restarts,
        [],
    )


def test_edit_after_staging_aborts_change(harness):
    harness.stage()
    harness.config.write_text("mine")

    assert "has just been edited" in harness.run()

    assert (harness.config.read_text(), harness.read_restarts()) == ("mine", [])


def test_concurrent_edit_is_not_overwritten(harness):
    harness.stage()

    outcome = harness.run(on_restart=f'! {HAS_NEW_CONFIG} || {{ echo mine >"$CONFIG"; false; }}')

    assert "was edited meanwhile" in outcome
    assert (harness.config.read_text(), harness.drop_in.exists()) == ("mine\n", False)


PROCESS = RuntimeProcess(("containerd",), ancestry_pids=(9, 5))


@pytest.mark.parametrize(
    ("properties", "disruption"),
    [
        ({"RequiredBy": "kubelet.service multi-user.target"}, None),
        ({"RequiredBy": "docker.service"}, "also restarts docker.service"),
        (
            {"KillMode": "control-group"},
            "stops the running containers, as its KillMode is not process",
        ),
        ({"MainPID": "5"}, "also restarts the program that supervises it"),
    ],
)
async def test_restart_disruption_is_derived_from_unit_properties(
    tmp_path, monkeypatch, properties, disruption
):
    async def read_properties(*_):
        return {"MainPID": "9", "KillMode": "process"} | properties

    monkeypatch.setattr(systemd, "_read_properties", read_properties)

    service = await systemd.find_runtime_unit(
        HostFilesystem(tmp_path), Containerd(PROCESS, "1.7"), PROCESS
    )

    assert service == systemd.SystemdUnit("containerd.service", disruption)


async def test_host_without_systemd_is_rejected(tmp_path):
    with pytest.raises(UnsafeEditError, match=r"The node has no systemctl\. Change the runtime's"):
        await systemd.find_runtime_unit(
            HostFilesystem(tmp_path), Containerd(PROCESS, "1.7"), PROCESS
        )
