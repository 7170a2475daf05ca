"""The real Dockerfile, built by buildah."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stoker
from stoker_lab import project
from stoker_lab.downloads import debian
from stoker_lab.downloads.architecture import AMD64, ARM64, get_host_architecture
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.errors import LabError
from stoker_lab.images import Image, operator_image
from stoker_lab.images.archive import build_archive
from stoker_lab.images.buildah import Buildah
from stoker_lab.images.image import get_or_build_image
from tests.lab.images.container import Container

pytestmark = pytest.mark.lab

HOOK = "usr/local/libexec/stoker/nvidia-cdi-hook"
IMPORTS = "import stoker.agent.__main__, stoker.controller.__main__, stoker.cli.explain.command"


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    return Container(operator_image(), tmp_path_factory.mktemp("operator"))


def build_toolkit_image(version, path) -> Image:
    def write(image):
        with build_archive(image, {}) as root:
            (root / path).parent.mkdir(parents=True)
            (root / path).write_text("#!/bin/sh\necho the hook\n")
            (root / path).chmod(0o755)

    return get_or_build_image("stand-in-toolkit", version, write)


def test_image_user_is_numeric_and_not_root(operator):
    # Kubernetes can honour runAsNonRoot only for a number.
    assert int(operator.config["User"].partition(":")[0]) > 0
    assert not operator.config.get("Entrypoint")
    assert operator.get_output("python3", "-c", "import getpass; print(getpass.getuser())").strip()


def test_cli_runs_in_image(operator):
    shutil.copy(
        project.get_root() / "config/samples/default.yaml", operator.root / "tmp/policy.yaml"
    )
    assert "validate" in operator.get_output(*operator.config["Cmd"])
    operator.get_output("stoker", "validate", "/tmp/policy.yaml")


def test_entry_points_import_from_precompiled_bytecode(operator):
    result = operator.run("python3", "-v", "-c", IMPORTS)
    assert result.returncode == 0, result.stderr[-2000:]
    loaded = [line for line in result.stderr.splitlines() if line.startswith("# code object from")]
    assert len(loaded) > 100
    assert all(any(f"/{name}/" in entry for entry in loaded) for name in ("grpc", "kubernetes"))
    assert [line for line in loaded if not line.endswith(".pyc'")] == []


def test_image_excludes_lab_and_cdi_hook(operator):
    assert list(operator.root.rglob("stoker_lab*")) == []
    assert not (operator.root / HOOK).exists()


def test_cdi_hook_is_copied_from_toolkit_image(tmp_path):
    toolkit = build_toolkit_image("whole", "artifacts/rpm/usr/bin/nvidia-cdi-hook")
    container = Container(operator_image(toolkit=toolkit), tmp_path)
    assert container.get_output(f"/{HOOK}") == "the hook\n"
    assert "validate" in container.get_output("stoker", "--help")


def test_build_fails_when_toolkit_image_lacks_hook():
    with pytest.raises(LabError, match="nvidia-cdi-hook"):
        operator_image(toolkit=build_toolkit_image("hookless", "artifacts/something-else"))


def test_source_edit_rebuilds_offline_with_new_tag_and_no_leftovers(tmp_path):
    before = operator_image()
    package = shutil.copytree(Path(stoker.__file__).parent, tmp_path / "stoker")
    assert operator_image(package=package) == before

    (package / "edit.py").write_text(f"print({str(tmp_path)!r})")
    script = f"""
import pathlib, stoker_lab.images
stoker_lab.images.operator_image(package=pathlib.Path({str(package)!r}))
"""
    subprocess.run(["unshare", "--net", sys.executable, "-c", script], check=True)

    after = operator_image(package=package)
    assert after.tag != before.tag
    (tmp_path / "root").mkdir()
    edited = Container(after, tmp_path / "root")
    assert edited.get_output("python3", "-m", "stoker.edit") == f"{tmp_path}\n"
    stored = Buildah(get_cache_directory() / "buildah" / get_host_architecture().name).run(
        "images", "--all"
    )
    assert "stoker.local/stoker" not in stored
    assert "<none>" not in stored


def test_other_architecture_builds_without_emulation_and_runs_under_qemu(tmp_path):
    other = ARM64 if get_host_architecture() == AMD64 else AMD64
    container = Container(operator_image(architecture=other), tmp_path)
    assert container.settings["architecture"] == other.name
    qemu = debian.unpack_packages("qemu-user") / f"usr/bin/qemu-{other.machine}"
    shutil.copy(qemu, tmp_path / "qemu")
    script = "import grpc, os, pydantic, stoker.api.policy; print(os.uname().machine)"
    assert (
        container.get_output("/qemu", "/usr/local/bin/python3", "-c", script).strip()
        == other.machine
    )
