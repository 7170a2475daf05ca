"""The driver fields that the controller and a node's agent exchange through the GPUNode."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from stoker.api.base import Model, Timestamp
from stoker.api.driver import DriverConfig

MAX_JOB_TIMEOUTS = 16


class DriverBuild(Model):
    """A driver configuration resolved for one node.

    It is stored in full, so that a Stoker upgrade does not change it.
    """

    revision: str
    """The value of the Node's stoker.dev/driver label, and the suffix of the DaemonSet's name."""
    pool: str
    """The pool whose pull secrets, proxy, certificates and mirror the installer uses."""
    recipe: DriverConfig
    image: str
    """The installer's image."""
    module_type: Literal["Open", "Proprietary"]
    """The type of the kernel modules: Open or Proprietary."""
    distribution: str
    """The ID in the node's os-release."""
    peermem: Literal["Host", "NetworkOperator"] | None = None
    """The provider of the network driver that nvidia-peermem is built against.

    Unset if nvidia-peermem is not loaded.
    """


class InstallerStep(StrEnum):
    SERVE = "Serve"
    DRAIN = "Drain"
    STOP = "Stop"
    UNLOAD = "Unload"
    VERIFY = "Verify"


class InstallerWarning(Model):
    """A problem that only the controller can detect. The agent copies it to the node's status."""

    reason: str
    """A machine-readable reason."""
    detail: str
    """A description of the problem."""


class Wait(Model):
    """The timeout of a drain. The timer is stopped while a pod is certain to end."""

    since: Timestamp | None = None
    """When the timer started. Unset while it is stopped."""
    job_timeouts: int | None = Field(default=None, ge=0, le=MAX_JOB_TIMEOUTS)
    """The number of drains for this change that timed out on a job. Each doubles the timeout."""
    timed_out_at: Timestamp | None = None
    """When the drain was abandoned, and the node returned to service."""
    pods: list[str] | None = None
    """The pods, as namespace/name, that remained when the drain timed out."""
    detail: str | None = None
    """What the drain was waiting for when it timed out."""


class InstallerSpec(Model):
    """The driver that Stoker installs on this node, and the progress of a driver change."""

    step: str = InstallerStep.SERVE.value
    """Serve, or a step of a driver change: Drain (the GPUs are freed), Stop (the installer's pod
    terminates), Unload (the agent removes the rest of the driver) or Verify (the new driver must
    pass the CUDA check).
    """
    since: Timestamp | None = None
    """When the step began."""
    current: DriverBuild
    next: DriverBuild | None = None
    previous: DriverBuild | None = None
    proved_gpus: int | None = Field(default=None, alias="provedGPUs")
    """The number of validated GPUs before the last change, which a new driver must match.

    Unset until a driver has worked on this node.
    """
    allocatable_gpus: int | None = Field(default=None, alias="allocatableGPUs")
    """The number of allocatable GPUs before the last change, which Verify requires."""
    mig_layout_applied: bool | None = None
    """Whether the MIG layout was applied before the last change. If so, Verify requires it."""
    attempt: str | None = None
    """The ID of the rollout that made the last change.

    Unset if the change was not disruptive, and so did not count against rollout.maxUnavailable.
    """
    failure: InstallerWarning | None = None
    notice: InstallerWarning | None = None
    wait: Wait | None = None
    forced: bool | None = None
    """Whether the removal continues although the driver is in use."""

    def has_failed_in(self, attempt: str) -> bool:
        return self.failure is not None and self.attempt == attempt

    @property
    def replaces_unloaded_driver(self) -> bool:
        """Whether `next` replaces a driver that has worked and is not loaded, as after a reboot.

        No pod can be using that driver, so none is evicted or waited for.
        """
        is_changing = self.step != InstallerStep.SERVE and self.next is not None
        return is_changing and self.attempt is None and self.proved_gpus is not None


class Platform(Model):
    """The properties of the node that determine which driver it can run."""

    owner: Literal["Host", "Stoker", "Nobody"]
    """The provider of the node's driver: Host (preinstalled), Stoker or Nobody."""
    distribution: str = Field(default="", max_length=63)
    """The ID in the node's os-release."""
    release: str = Field(default="", max_length=63)
    """The VERSION_ID in the node's os-release."""
    kernel: str = Field(default="", max_length=127)
    """The running kernel's release."""
    architecture: str = Field(default="", max_length=15)
    """The CPU architecture, such as amd64 or arm64."""
    pci_devices: list[int] = Field(default_factory=list, max_length=64)
    """The PCI device ID of each GPU model on the node."""
    secure_boot: bool = False
    """Whether Secure Boot is enabled."""
    network_driver: Literal["Host", "NetworkOperator"] | None = None
    """The provider of the driver for the node's Mellanox NICs. Unset if the node has none."""
    driver_on_disk: bool = False
    """Whether another driver's libraries have been installed on the host since Stoker installed its
    driver.
    """

    @property
    def needs_managed_driver(self) -> bool:
        return self.owner != "Host" and bool(self.pci_devices)


class InstallerProgress(StrEnum):
    """The agent's response to an InstallerSpec."""

    RELEASED = "Released"
    UNLOADED = "Unloaded"
    INCOMPLETE = "Incomplete"
