"""The description of a simulated driver image, and the results of running it."""

from typing import Literal

from stoker_lab.sim.machine import DriverVersion, FrozenModel
from stoker_lab.sim.systems import System

# In the image: its description, and the driver's binaries before they are installed.
DESCRIPTION_PATH = "usr/lib/simulator/image.json"
BINARIES_PATH = "usr/lib/simulator/driver"

Failure = Literal["build", "hang", "cuda"]


class DriverImage(FrozenModel):
    version: DriverVersion
    # Its kernel applies only if the image is precompiled.
    system: System
    precompiled: bool = False
    fails: Failure | None = None
    fails_on: str | None = None

    @property
    def branch(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def tag(self) -> str:
        if self.precompiled:
            return f"{self.branch}-{self.system.kernel}-{self.system.os}"
        return f"{self.version}-{self.system.os}"

    def get_failure(self, node: str) -> Failure | None:
        return self.fails if self.fails_on in (None, node) else None


class InstallerRun(FrozenModel):
    """The inputs of `nvidia-driver init`. Files are given as contents by name."""

    image: DriverImage
    environment: dict[str, str]
    certificates: dict[str, str]
    repositories: dict[str, str]


class LoadedDriver(FrozenModel):
    version: str
    flavour: Literal["open", "proprietary"]
    # The parameters of each loaded driver module, by its name in /sys/module.
    parameters: dict[str, dict[str, str]]
    peermem: bool
    from_image: bool
