"""Stoker as users install it: in a new environment, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from stoker_lab import project

pytestmark = pytest.mark.downloads


def get_output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Installation:
    def __init__(self, directory):
        self.directory = directory
        get_output(sys.executable, "-m", "venv", "--without-pip", directory / "venv")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        self.environment["STOKER_LAB_DIR"] = str(directory / "lab")

    def install(self, requirement):
        python = self.directory / "venv/bin/python"
        get_output(
            sys.executable,
            "-m",
            "pip",
            f"--python={python}",
            "install",
            "--no-compile",
            requirement,
        )
        return self

    def build_command(self, name, *args):
        return [self.directory / "venv/bin" / name, *args]

    def run(self, *command):
        return get_output(*self.build_command(*command), cwd=self.directory, env=self.environment)

    def get_project_root(self):
        script = "from stoker_lab import project; print(project.get_root())"
        return Path(self.run("python", "-c", script).strip())


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, uncommitted changes included, as a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    ignored = [line.strip("/") for line in (project.get_root() / ".gitignore").read_text().split()]
    ignore = shutil.ignore_patterns(".git", *ignored)
    shutil.copytree(project.get_root(), copy, symlinks=True, ignore=ignore, dirs_exist_ok=True)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    unconfigured = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for step in (["init"], ["add", "."], ["commit", "--message=Snapshot"]):
        get_output(*git, *step, env=unconfigured)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the sdist, so that the sdist is tested too."""
    directory = tmp_path_factory.mktemp("dist")
    get_output(sys.executable, "-m", "build", f"--outdir={directory}", repository)
    (path,) = directory.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("wheel")).install(f"{wheel}[lab]")


def test_wheel_contains_every_file_that_lab_reads(wheel, repository):
    def list_files(tree):
        paths = [
            Path(top, name) for top, _, names in os.walk(tree, followlinks=True) for name in names
        ]
        return {str(path.relative_to(tree)) for path in paths}

    expected = list_files(repository / "operator") | {"stoker_lab/_project/Dockerfile"}
    for tree in ("config", "deploy"):
        expected |= {f"stoker_lab/_project/{tree}/{name}" for name in list_files(repository / tree)}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_git_install_matches_wheel(wheel, repository, tmp_path):
    source = f"git+file://localhost{repository}"
    get_output(sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", source)

    def get_checksums(path):
        with zipfile.ZipFile(path) as archive:
            return {member.filename: member.CRC for member in archive.infolist()}

    assert get_checksums(tmp_path / wheel.name) == get_checksums(wheel)


def test_stoker_works_without_lab_extra_and_lab_reports_it(wheel, tmp_path):
    plain = Installation(tmp_path).install(wheel)
    plain.run("stoker", "validate", plain.get_project_root() / "config/samples/default.yaml")
    lab = subprocess.run(
        plain.build_command("stoker-lab", "sim", "gb10", "--", "true"),
        capture_output=True,
        text=True,
    )
    assert lab.returncode == 1
    (line,) = lab.stderr.splitlines()
    assert "stoker[lab]" in line


def test_packaged_sample_policy_is_valid(installed):
    assert installed.get_project_root().is_relative_to(installed.directory)
    installed.run(
        "stoker", "validate", installed.get_project_root() / "config/samples/default.yaml"
    )


def test_installed_simulator_runs(installed):
    script = "import pynvml as n; n.nvmlInit(); print(n.nvmlDeviceGetCount())"
    python = installed.build_command("python", "-c", script)
    assert installed.run("stoker-lab", "sim", "h100:8", "--", *python) == "8\n"


@pytest.mark.lab
def test_installed_demo_runs_cuda_pods(installed):
    assert "CUDA ran in a pod on each GPU node" in installed.run("stoker-lab", "demo")
