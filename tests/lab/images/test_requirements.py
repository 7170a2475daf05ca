"""The image installs deploy/image/requirements.txt without resolving, so it must be complete."""

import tomllib
import zipfile
from email import message_from_bytes

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stoker_lab import project
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.images import python

REQUIREMENTS = project.get_root() / "deploy/image/requirements.txt"
PINS = dict(
    line.split("==") for line in REQUIREMENTS.read_text().splitlines() if not line.startswith("#")
)
PINS = {canonicalize_name(name): version for name, version in PINS.items()}
DECLARED = tomllib.loads((project.get_root() / "pyproject.toml").read_text())["project"][
    "dependencies"
]


def is_satisfied(requirement):
    name = canonicalize_name(requirement.name)
    return name in PINS and requirement.specifier.contains(PINS[name])


def test_pins_satisfy_pyproject():
    assert [text for text in DECLARED if not is_satisfied(Requirement(text))] == []


@pytest.mark.downloads
def test_pins_equal_dependency_closure():
    dependencies = {}
    for wheel in python.download_wheels(REQUIREMENTS.read_bytes(), get_host_architecture()).glob(
        "*.whl"
    ):
        with zipfile.ZipFile(wheel) as archive:
            (name,) = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
            metadata = message_from_bytes(archive.read(name))
        dependencies[canonicalize_name(metadata["Name"])] = metadata.get_all("Requires-Dist", [])

    image = {"python_version": python.VERSION, "python_full_version": f"{python.VERSION}.0"}
    required = [Requirement(text) for text in DECLARED]
    for parent in required:
        assert is_satisfied(parent), f"{parent} is not pinned"
        for child in map(Requirement, dependencies[canonicalize_name(parent.name)]):
            applies = not child.marker or any(
                child.marker.evaluate(image | {"extra": extra}) for extra in ("", *parent.extras)
            )
            if applies and child not in required:
                required.append(child)
    assert {canonicalize_name(requirement.name) for requirement in required} == set(PINS)
