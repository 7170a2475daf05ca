"""The CPU architectures that the lab supports, and their names in each package source."""

import platform
from dataclasses import dataclass

from stoker_lab.errors import LabError


@dataclass(frozen=True)
class Architecture:
    name: str  # In Debian, Go and image manifests.
    machine: str  # In uname and compiler triplets.
    conda: str
    loader: str


AMD64 = Architecture("amd64", "x86_64", "linux-64", "ld-linux-x86-64.so.2")
ARM64 = Architecture("arm64", "aarch64", "linux-aarch64", "ld-linux-aarch64.so.1")


def get_host_architecture() -> Architecture:
    for architecture in (AMD64, ARM64):
        if (platform.system(), platform.machine()) == ("Linux", architecture.machine):
            return architecture
    raise LabError(
        f"the lab needs Linux on x86_64 or aarch64, and this is {platform.system()} on "
        f"{platform.machine()}. Run it in a Linux virtual machine."
    )
