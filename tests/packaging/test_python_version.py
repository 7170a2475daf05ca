"""Every file that names the required Python names the same one."""

import shutil
import subprocess
import tomllib

from stoker_lab import project
from stoker_lab.images import python

ROOT = project.get_root()
VERSION = (ROOT / ".python-version").read_text().strip()


def test_package_and_lab_image_require_the_pinned_python():
    metadata = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert (metadata["requires-python"], python.VERSION) == (f">={VERSION}", VERSION)


def test_make_without_pinned_python_prints_install_advice(tmp_path):
    for name in ("Makefile", ".python-version", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "deploy/image", tmp_path / "deploy/image")
    make = shutil.which("make")

    process = subprocess.run(
        [make, "install"], cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )

    message, make_error = process.stderr.splitlines()
    assert message.startswith(f"Stoker needs Python {VERSION}. Get it with")
    assert "Error 1" in make_error
    assert not (tmp_path / ".venv").exists()
