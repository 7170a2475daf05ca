"""The `stoker-lab` commands that can be tested without starting a lab."""

import os
import shlex
import sys

import pytest
from click.testing import CliRunner

from stoker_lab.cli import main


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "my lab"


@pytest.fixture
def run_cli(monkeypatch, directory):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # pytest keeps its own handlers.
    monkeypatch.setenv("STOKER_LAB_DIR", str(directory))

    def run(*args, user=0):
        monkeypatch.setattr(os, "geteuid", lambda: user)
        monkeypatch.setattr(sys, "argv", ["/opt/venv/bin/stoker-lab", *args])
        return CliRunner().invoke(main, args)

    return run


LAB_COMMANDS = [
    ["install"],
    ["kubectl", "get", "pods", "-l", "a in (b)"],
    ["helm", "list"],
    ["stoker", "status"],
    ["exec", "a", "--", "ls", "-l"],
    ["fault", "a", "no-uvm"],
    ["reboot", "a"],
]


@pytest.mark.parametrize("args", [["up", "a=gb10"], ["down"], ["demo"], *LAB_COMMANDS])
def test_non_root_user_gets_sudo_command(run_cli, monkeypatch, args, directory):
    for name in [n for n in os.environ if n.startswith("STOKER_LAB_") and n != "STOKER_LAB_DIR"]:
        monkeypatch.delenv(name)
    result = run_cli(*args, user=1000)
    assert result.exit_code == 1
    assert "needs root" in result.stderr
    assert shlex.split(result.stderr.splitlines()[-1]) == [
        *("sudo", "env", f"STOKER_LAB_DIR={directory}", "/opt/venv/bin/stoker-lab"),
        *args,
    ]
    assert not directory.exists()


@pytest.mark.parametrize("args", [["up", "a=gb10"], ["sim", "gb10", "--", "true"]])
def test_non_linux_system_is_rejected(run_cli, monkeypatch, args):
    monkeypatch.setattr(sys, "platform", "darwin")
    result = run_cli(*args)
    assert result.exit_code == 1
    assert "only on Linux" in result.stderr


@pytest.mark.parametrize("args", LAB_COMMANDS)
def test_missing_lab_error_suggests_up(run_cli, args):
    result = run_cli(*args)
    assert result.exit_code == 1
    assert "no lab is running" in result.stderr
    assert "stoker-lab up" in result.stderr


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["Spark=gb10"], "Spark"),
        (["a=gb10", "a=cpu"], "two nodes"),
        (["a=h9000"], "h9000"),
        (["a=cpu", "--kubernetes=0.9"], "0.9"),
        (["a=gb10", "--layout=plan9"], "plan9"),
        (["a=host", "b=host"], "at most one host node"),
        (["a=host", "--bare"], "--bare cannot apply to a"),
        (["a=host", "--layout=ubuntu"], "--layout cannot apply to a"),
        (["a=host", "b=t4", "--os=rhel9"], "--os cannot apply to a"),
        (["a=host", "--kernel=6.8.0-87-generic"], "--kernel cannot apply to a"),
        (["a=host", "--kubernetes=1.29"], "needs Kubernetes 1.30"),
    ],
)
def test_invalid_input_is_reported_and_creates_nothing(run_cli, directory, args, named):
    result = run_cli("up", *args)
    assert result.exit_code == 2
    assert named in result.stderr
    assert not directory.exists()


def test_directory_with_user_files_is_rejected_and_preserved(run_cli, directory):
    directory.mkdir()
    (directory / "notes").write_text("mine")
    up, down = run_cli("up", "a=cpu"), run_cli("down")
    assert up.exit_code == 2
    assert "not a lab's" in up.stderr
    assert (down.exit_code, down.stdout) == (0, "No lab is running.\n")
    assert [path.name for path in directory.iterdir()] == ["notes"]


def test_directory_with_colon_is_rejected(run_cli, monkeypatch, tmp_path):
    monkeypatch.setenv("STOKER_LAB_DIR", str(tmp_path / "a:b"))
    result = run_cli("up", "a=cpu")
    assert result.exit_code == 2
    assert "colon" in result.stderr


def test_sim_runs_without_root_and_returns_exit_code(run_cli):
    assert (
        run_cli("sim", "t4", "--", "sh", "-c", "nvidia-smi -L && exit 7", user=1000).exit_code == 7
    )
