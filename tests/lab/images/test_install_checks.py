"""The checks that deploy/install.sh makes before it contacts a cluster."""

import shutil
import subprocess

import pytest

from stoker_lab import project
from stoker_lab.programs import program

SCRIPT = project.get_root() / "deploy/install.sh"


@pytest.fixture
def install(tmp_path):
    """Runs the script with only the tools that a test writes, and never with helm."""
    for name in ("cat", "dirname", "sort"):
        (tmp_path / name).symlink_to(shutil.which(name))

    def run(*args, **tools):
        for name, body in tools.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        command = [shutil.which("bash"), SCRIPT, *args]
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    return run


@pytest.mark.downloads
def test_script_passes_shellcheck():
    result = subprocess.run([program("shellcheck"), SCRIPT], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_help_lists_options(install):
    result = install("--help")
    assert result.returncode == 0
    assert "--ssh" in result.stdout


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["--force"], "--force"),
        (["--ssh"], "--ssh"),
        (["--ssh", "--check"], "--ssh"),
        (["--ssh=two words"], "--ssh"),
        (["--builder", "kaniko"], "--builder"),
        (["--build-arg=BASE_IMAGE"], "KEY=VALUE"),
    ],
)
def test_invalid_arguments_are_rejected(install, args, named):
    result = install(*args)
    assert result.returncode == 2
    assert named in result.stderr


def test_all_missing_tools_are_reported_together(install):
    result = install("--ssh", "ada@node-2")
    assert result.returncode == 1
    for missing in ("helm", "ssh", "an image builder"):
        assert f"- {missing} is missing: " in result.stderr


@pytest.mark.parametrize(
    ("tools", "advice"),
    [
        ({"docker": '[ "$1" != buildx ]'}, "docker has no buildx"),
        ({"docker": '[ "$1" != info ]'}, "see what 'docker info' says"),
        ({"podman": "echo podman version 3.4.4"}, "podman 3.4.4 is too old"),
        ({"buildah": "echo 'buildah version 1.23.1 (spec 1.0)'"}, "buildah 1.23.1 is too old"),
        ({"nerdctl": "true"}, "nerdctl has no BuildKit"),
    ],
)
def test_unusable_builder_is_reported_with_reason(install, tools, advice):
    assert advice in install(**tools).stderr


def test_unusable_builder_is_ignored_when_another_works(install):
    result = install(docker="false", podman="echo podman version 10.0.0")
    assert "helm is missing" in result.stderr
    assert "docker" not in result.stderr
    assert "podman" not in result.stderr
