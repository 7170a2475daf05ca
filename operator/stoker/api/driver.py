"""The policy's section on the driver."""

from typing import Literal, Self

from pydantic import Field

from stoker.api.base import SpecModel
from stoker.api.validation import (
    DriverVersion,
    Environment,
    HostDirectory,
    ImageRepository,
    ImageTemplate,
    ModuleParameter,
    ObjectName,
    ProxyURL,
)

NVIDIA_REPOSITORY = "nvcr.io/nvidia/driver"


class ModuleParameters(SpecModel):
    """Parameters for the kernel modules, each as NAME=VALUE."""

    nvidia: list[ModuleParameter] = Field(default_factory=list, max_length=32)
    """Parameters for the nvidia module, such as NVreg_EnableGpuFirmware=0."""
    uvm: list[ModuleParameter] = Field(default_factory=list, max_length=32)
    """Parameters for the nvidia-uvm module."""
    modeset: list[ModuleParameter] = Field(default_factory=list, max_length=32)
    """Parameters for the nvidia-modeset module."""
    peermem: list[ModuleParameter] = Field(default_factory=list, max_length=32)
    """Parameters for the nvidia-peermem module."""


class DriverConfig(SpecModel):
    """A driver configuration. Changing any of its fields starts a rollout."""

    version: DriverVersion | None = None
    """The driver version to install, such as "580.95.05". For a precompiled image, a branch such as
    "580" is enough.

    If unset, a pool keeps the last version that it rolled out, and a new pool gets a current
    version of branch 580 (595 on Ubuntu 26.04, which has no 580 image). A node whose preinstalled
    driver has another version keeps its GPUs allocatable, and reports Stalled.
    """
    repository: ImageRepository = NVIDIA_REPOSITORY
    """The repository of NVIDIA's driver images, or a mirror of it. Stoker appends the tag."""
    image: ImageTemplate | None = None
    """A custom installer image, which overrides repository.

    The placeholders {version}, {branch}, {os}, {kernel} and {arch} are replaced for each node.
    """
    precompiled: bool = False
    """Use the image that is built for the node's kernel, instead of compiling on the node."""
    module_type: Literal["Auto", "Open", "Proprietary"] = "Auto"
    """The type of kernel modules to load.

    Auto selects the type that the node's GPUs require; if both work, it selects Open from branch
    560 on.
    """
    module_parameters: ModuleParameters = ModuleParameters()
    rdma: Literal["Disabled", "DMABuf", "Peermem"] = "Disabled"
    """The GPUDirect RDMA mode.

    DMABuf requires the open kernel modules and Linux 5.12. Peermem loads nvidia-peermem on nodes
    with a Mellanox NIC. Both wait for the network operator's driver.
    """
    env: Environment = Field(default_factory=dict)
    """Additional environment variables for the installer, such as NVFM_CONFIG_FABRIC_MODE."""

    @classmethod
    def from_driver(cls, driver: DriverConfig, version: str) -> Self:
        fields = {name: getattr(driver, name) for name in cls.model_fields}
        return cls.model_validate(fields | {"version": version})


class Proxy(SpecModel):
    """The proxy through which the installer reaches package repositories."""

    http_proxy: ProxyURL | None = None
    """The proxy URL for HTTP requests, such as http://proxy.example.com:3128."""
    https_proxy: ProxyURL | None = None
    """The proxy URL for HTTPS requests."""
    no_proxy: str | None = Field(default=None, max_length=2048)
    """A comma-separated list of hosts to reach without the proxy."""


class RepositoryAccess(SpecModel):
    """The installer's access to its image and to package repositories.

    Changing it does not start a rollout.
    """

    image_pull_secrets: list[ObjectName] = Field(default_factory=list, max_length=8)
    """The names of Secrets in Stoker's namespace for pulling the installer image."""
    proxy: Proxy = Proxy()
    secret_env: ObjectName | None = None
    """The name of a Secret in Stoker's namespace whose keys become environment variables of the
    installer, such as UBUNTU_PRO_TOKEN or a proxy URL that contains a password.
    """
    ca_config_map: ObjectName | None = None
    """The name of a ConfigMap in Stoker's namespace with CA certificates for the installer to
    trust.
    """
    mirror_config_map: ObjectName | None = None
    """The name of a ConfigMap in Stoker's namespace with apt, dnf or zypper repository files for
    the installer.
    """


class Driver(DriverConfig):
    """The NVIDIA kernel driver and its libraries.

    Stoker never changes a preinstalled driver, to which only version and searchPaths apply.
    """

    enabled: bool = True
    """Install a driver on each node that has none, and keep it up to date.

    If false, a driver that Stoker has already installed stays unchanged.
    """
    search_paths: list[HostDirectory] = Field(default_factory=list, max_length=16)
    """Directories on the node to search for the driver's libraries and programs, before the
    standard directories.
    """
    access: RepositoryAccess = RepositoryAccess()
