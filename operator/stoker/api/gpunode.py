"""GPUNode: the controller writes a node's desired state, and its agent the observed state."""

from enum import StrEnum
from functools import partial
from typing import Literal

from pydantic import Field

from stoker.api.accelerators import Accelerator
from stoker.api.adoption import AdoptionPreview, ConflictingComponent
from stoker.api.base import Model, Object, Status, Timestamp
from stoker.api.installer import InstallerSpec, Platform
from stoker.api.monitoring import MemoryEviction, OverLimitPod
from stoker.api.passthrough import PassthroughGPU
from stoker.api.policy import NodeSettings


class Phase(StrEnum):
    DISCOVERING = "Discovering"
    INSTALLING_DRIVER = "InstallingDriver"
    CONFIGURING_RUNTIME = "ConfiguringRuntime"
    VALIDATING = "Validating"
    ADVERTISING = "Advertising"
    READY = "Ready"
    DEGRADED = "Degraded"
    STANDBY = "Standby"
    OBSERVING = "Observing"
    FAILED = "Failed"
    REBOOT_REQUIRED = "RebootRequired"
    NO_GPU = "NoGPU"
    DRAINING = "Draining"
    RELEASING = "Releasing"
    REMOVED = "Removed"
    UNKNOWN = "Unknown"


class GPUState(StrEnum):
    ON_TRIAL = "OnTrial"
    SERVING = "Serving"
    WITHDRAWN = "Withdrawn"
    KEPT_OUT = "KeptOut"


class ResetStage(StrEnum):
    WAITING_FOR_IDLE = "WaitingForIdle"
    WAITING_FOR_TURN = "WaitingForTurn"
    RUNNING = "Running"
    DONE = "Done"
    FAILED = "Failed"


class RestartStage(StrEnum):
    WAITING = "WaitingForTurn"
    RUNNING = "Running"


class ReconfigurationStage(StrEnum):
    WAITING = "WaitingForTurn"
    DRAINING = "Draining"
    APPLYING = "Applying"


class GPUNodeSpec(NodeSettings):
    """The desired state of the node.

    An omitted field has the ClusterPolicy's default. The controller writes this spec; edit the
    ClusterPolicy instead.
    """

    removal_requested_at: Timestamp | None = None
    """When the controller asked the node to stop advertising its GPUs and delete Stoker's files."""
    removal_forced: bool | None = None
    """True if the removal does not wait for the node's GPU pods to end."""
    pool: str | None = None
    """The pool that the node belongs to."""
    installer: InstallerSpec | None = None
    rivals: list[ConflictingComponent] | None = None
    """The DaemonSets of another GPU stack that select this node."""

    def to_wire_without_defaults(self) -> Object:
        """Return the stored form, which is small because every status write processes each field.

        The defaults of `toolkit.image` and `memoryGuard.action` differ between releases, so both
        are always stored: an agent of another release must not apply its own.
        """
        wire = partial(self.model_dump, mode="json", by_alias=True, exclude_none=True)
        sections = set(NodeSettings.model_fields)
        non_defaults = wire(include=sections, exclude_defaults=True)
        toolkit = non_defaults.get("toolkit", {}) | {"image": self.toolkit.image}
        memory_guard = non_defaults.setdefault("monitoring", {}).setdefault("memoryGuard", {})
        memory_guard["action"] = self.monitoring.memory_guard.action
        return non_defaults | {"toolkit": toolkit} | wire(exclude=sections)


class MIGInstance(Model):
    """A MIG instance that can be allocated to a pod."""

    uuid: str
    """The instance's UUID, which is also its device ID in the kubelet."""
    profile: str
    """The MIG profile, such as 1g.10gb."""
    resource: str | None = None
    """The extended resource that pods request to get the instance. Unset with DRA."""


class GPU(Model):
    """The observed state of one GPU."""

    pci_address: str
    """The GPU's PCI address."""
    uuid: str | None = None
    """The GPU's UUID, which is also its device ID in the kubelet. A replica's ID is UUID::N."""
    name: str | None = None
    """The GPU's product name."""
    device_node: str | None = None
    """The path of the GPU's device node in /dev."""
    numa_node: int | None = None
    """The NUMA node that the GPU is attached to."""
    compute_capability: str | None = None
    """The GPU's CUDA compute capability."""
    memory_mib: int | None = Field(default=None, alias="memoryMiB")
    """The GPU's memory, in MiB."""
    memory_source: Literal["NVML", "CUDA", "System"] | None = None
    """The source of memoryMiB. System means that the GPU shares the system's memory."""
    sources: dict[str, str] | None = None
    """The source of each property that NVML did not report: procfs, CUDA or System."""
    nvml: dict[str, str] | None = None
    """The outcome of each NVML function that failed: NotSupported, MissingSymbol, NoPermission,
    Nonsense (an invalid value), Error, Hang or Crash.

    Some NotSupported entries are normal.
    """
    xid_source: Literal["NVML", "KernelLog", "None"] | None = None
    """The source of the GPU's Xid errors. With NVML, the kernel log is read as well."""
    proof: Literal["Kernel", "Workload"] | None = None
    """How the GPU was validated.

    Kernel: it ran the CUDA check's kernel. Workload: it was in use, so no kernel was run; CUDA
    initializes on it, and another process computes on it. Unset for a GPU in MIG mode that has no
    instance.
    """
    state: str | None = None
    """OnTrial (not validated yet), Serving (validated), Withdrawn (unhealthy, or withdrawn by an
    admin) or KeptOut (quarantined after too many faults).
    """
    healthy: bool | None = None
    """False if the GPU has a fault or an admin has withdrawn it.

    Unset while its health is unknown.
    """
    reset: str | None = None
    """The stage of the GPU's reset: WaitingForIdle, WaitingForTurn (for a disruption permit),
    Running, Done or Failed.
    """
    replicas: int | None = None
    """The number of replicas that are advertised, if the GPU is shared."""
    resource: str | None = None
    """The extended resource that pods request to get a replica, if the GPU is shared."""
    mps: str | None = None
    """The limits of each process, if the whole GPU is shared through MPS."""
    instances: list[MIGInstance] | None = None
    """The MIG instances, if the GPU is in MIG mode.

    Those created for ResourceClaims are omitted.
    """
    schedulable: bool
    """Whether the scheduler can allocate the GPU to pods."""
    reason: str | None = None
    """A machine-readable reason why the GPU is not allocatable."""
    message: str | None = None
    """Why the GPU is not allocatable, and how to fix it."""

    @property
    def identity(self) -> str:
        return self.uuid or self.pci_address


class DriverStatus(Model):
    """The driver that is loaded."""

    version: str
    """The kernel module's version."""
    cuda_version: str | None = None
    """The newest CUDA version that the driver supports."""


class RuntimeStatus(Model):
    """The container runtime, as it reports itself through CRI."""

    name: str
    """The runtime's name."""
    version: str
    """The runtime's version."""
    cdi: bool
    """Whether CDI is enabled in the runtime."""
    restart: str | None = None
    """The stage of a restart that counts against spec.disruption.maxRuntimeRestarts: WaitingForTurn
    (for a disruption permit) or Running.
    """


class AgentInfo(Model):
    """The agent that wrote this status. The status is valid only while that agent is running."""

    pod_uid: str = Field(alias="podUID")
    """The UID of the agent's pod."""
    boot_id: str = Field(alias="bootID")
    """The node's boot ID."""
    started_at: Timestamp
    """When the agent's process started, by the node's clock."""
    version: str
    """The agent's Stoker version."""


class GPUNodeStatus(Status):
    """The observed state of the node, as its agent reports it."""

    phase: str = Phase.DISCOVERING.value
    """The node's lifecycle phase.

    Starting: Discovering, InstallingDriver, ConfiguringRuntime, Validating, Advertising.
    Schedulable: Ready, Degraded. Not schedulable: Standby, Failed, RebootRequired, Unknown (the
    agent is not running). Not adopted: Observing. During a driver change or removal: Draining,
    Releasing. Final: NoGPU, Removed.
    """
    product: str | None = None
    """The node's most common GPU model."""
    capacity: int | None = None
    """The number of GPUs on the node."""
    allocatable: int | None = None
    """The number of GPUs that the scheduler can allocate, including those in use.

    A shared GPU counts once.
    """
    gpus: list[GPU] = Field(default_factory=list)
    """The node's GPUs, except those that are bound to a passthrough driver."""
    passthrough: list[PassthroughGPU] | None = None
    """The state of each GPU that spec.passthrough applies to."""
    accelerators: list[Accelerator] | None = None
    """The devices of the drivers in spec.accelerators. They count in capacity and allocatable."""
    driver: DriverStatus | None = None
    runtime: RuntimeStatus | None = None
    labels: dict[str, str] | None = None
    """The labels that the controller maintains on the Node.

    Unset until the agent has determined them.
    """
    agent: AgentInfo | None = None
    platform: Platform | None = None
    installer: str | None = None
    """The agent's response to spec.installer.

    Released: no process has a GPU open. Unloaded: the driver is completely removed. Incomplete: the
    driver is loaded without the requested nvidia-peermem.
    """
    dra: bool | None = None
    """True if the node's GPUs are advertised through DRA instead of the device plugin."""
    clique: str | None = Field(default=None, max_length=63)
    """The name of the node's NVLinkClique, if ComputeDomains are enabled."""
    rearrangement: str | None = None
    """The stage of a reconfiguration (a MIG layout change, a switch to or from DRA, or reserving
    GPUs for passthrough): WaitingForTurn (for a disruption permit), Draining or Applying.
    """
    devices_changing: bool | None = None
    """True while the kubelet may be unable to admit pods for the Node's allocatable devices.

    The controller then adds the taint stoker.dev/devices-changing to the Node.
    """
    occupants: list[str] | None = None
    """The pods, as namespace/name, that a drain of the node is waiting for."""
    affected_pods: list[str] | None = None
    """The pods, as namespace/name, that use the GPUs being reconfigured."""
    mig_layout: str | None = None
    """The MIG layout that is requested for the node."""
    layout_failure: str | None = None
    """Why the requested MIG layout could not be applied."""
    memory_offenders: list[OverLimitPod] | None = None
    """The pods that the memory guard warns about, on a node with unified memory."""
    memory_evictions: list[MemoryEviction] | None = None
    """The memory guard's evictions in the last hour, oldest first. At most 16 are listed."""
    observation: AdoptionPreview | None = None
    state_backup: str | None = None
    """The agent's copy of GPU faults, and of the modes and drivers to restore, from which it
    rebuilds lost state files. The format is internal. Unset if there are none."""

    @property
    def is_inspected(self) -> bool:
        """Whether the agent has finished inspecting the node, and reported labels or a preview."""
        return self.labels is not None or self.observation is not None

    @property
    def devices(self) -> list[GPU | Accelerator]:
        """The GPUs and accelerators, which are the devices that report health."""
        return [*self.gpus, *(self.accelerators or ())]

    @property
    def bound_passthrough_gpus(self) -> list[PassthroughGPU]:
        """The passthrough GPUs that count towards capacity and allocatable, besides `gpus`."""
        return [gpu for gpu in self.passthrough or () if gpu.bound]
