"""The installer's startup probe, run by a real shell on a temporary directory tree."""

import shutil
import subprocess

import pytest

from stoker.api import names
from stoker.api.driver import Driver
from stoker.components.driver import manifests as driver_manifests
from stoker.core.installation import InstallationSettings
from tests.support.rollout_simulation import make_build

MODULE_FILE = "/sys/module/nvidia/refcnt"
SLEEP = shutil.which("sleep")


@pytest.fixture
def root(tmp_path):
    """The files of an installer that has finished, and the programs that its image must have."""
    (tmp_path / "bin").mkdir()
    for name in ("cat", "rm", "mv", "mkdir"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    write_script(tmp_path, "sleep", f"exec {SLEEP} 0.01")  # Shortens the probe's timeout.
    (tmp_path / "refcnt").touch()
    (tmp_path / "validations").mkdir()
    (tmp_path / "driver").symlink_to("/")
    return tmp_path


def write_script(root, name, body):
    (root / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
    (root / "bin" / name).chmod(0o755)


def run_probe(root):
    """Return the probe's exit code, and the content of the ready file or None."""
    daemon_set = driver_manifests.build_installer_daemon_set(
        make_build(), Driver(), {}, InstallationSettings(namespace="stoker", image="stoker")
    )
    (container,) = daemon_set["spec"]["template"]["spec"]["containers"]
    script = container["startupProbe"]["exec"]["command"][-1]
    script = script.replace(names.DRIVER_RUN, str(root)).replace(MODULE_FILE, f"{root}/refcnt")
    environment = {"PATH": f"{root}/bin", "DRIVER_CONFIG_DIGEST": "revision"}
    result = subprocess.run(
        ["/bin/sh", "-c", script], env=environment, capture_output=True, timeout=20, check=False
    )
    ready_file = root / names.DRIVER_READY_FILE.removeprefix(f"{names.DRIVER_RUN}/")
    return result.returncode, ready_file.read_text() if ready_file.exists() else None


@pytest.mark.parametrize(
    "smi_script",
    ["exit 15", "kill -SEGV $$", f"exec {SLEEP} 25", None],
    ids=["gpu-lost", "crash", "hang", "missing"],
)
def test_readiness_does_not_depend_on_nvidia_smi(root, smi_script):
    if smi_script:
        write_script(root, "nvidia-smi", smi_script)

    assert run_probe(root) == (0, "revision\n")


def test_nvidia_smi_creates_its_device_nodes_before_readiness(root):
    write_script(root, "sleep", f'exec {SLEEP} "$1"')
    write_script(root, "nvidia-smi", f"{SLEEP} 0.3; : > {root}/nvidia-uvm")

    assert run_probe(root) == (0, "revision\n")
    assert (root / "nvidia-uvm").exists()


@pytest.mark.parametrize("missing_file", ["refcnt", "driver"])
def test_readiness_requires_the_module_and_the_mounted_root(root, missing_file):
    (root / missing_file).unlink()

    assert run_probe(root) == (1, None)
