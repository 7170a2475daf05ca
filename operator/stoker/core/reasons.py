"""Every condition and Event reason, with its meaning and remedy. docs/reasons.md lists them."""

from dataclasses import dataclass
from enum import Enum, unique
from typing import Self


@unique
class Reason(Enum):
    """A member's name is its serialized value. A reason without a remedy needs no action."""

    def __init__(self, meaning: str, remedy: str = "") -> None:
        self.meaning = meaning
        self.remedy = remedy

    # Healthy.
    Schedulable = (
        "The GPUs have passed the CUDA check, and the scheduler can place pods on them.",
    )
    AsExpected = ("No problem was found.",)
    DriverLoaded = ("A driver is loaded, and its libraries match it.",)
    DriverNotNeeded = (
        "Every GPU of the node is reserved for passthrough, so the host needs no driver.",
    )
    CDI = ("Pods get their GPUs through CDI, and NVIDIA's hook updates the linker cache.",)
    Registered = ("The device plugin is registered with the kubelet.",)
    Published = (
        "The DRA driver is registered with the kubelet, and the node's ResourceSlices list its "
        "GPUs.",
    )
    Labelled = ("The Node has its GPU labels.",)
    ServingMetrics = ("The agent serves GPU metrics on port 9400.",)
    GPUReturned = ("An unhealthy GPU has passed the CUDA check and is back in service.",)
    CRDsCurrent = ("The CRDs match this release, and every object is stored as v1.",)
    DomainReady = (
        "The ComputeDomain's ResourceClaimTemplate exists, and all its nodes are ready.",
    )
    NoGPU = ("The node has no NVIDIA GPU and no device in spec.accelerators, so it runs no agent.",)
    Removed = ("The node no longer advertises its GPUs, and Stoker's files are removed.",)

    # In progress.
    Migrating = ("Stored objects are being migrated to another API version.",)
    Discovering = ("The agent is discovering the node's hardware.",)
    Validating = ("The CUDA check is running.",)
    Removing = ("Stoker is removing the objects and files that it created.",)
    ApplyingUpdate = (
        "Nodes are briefly unavailable while they apply a policy change or an agent update.",
    )
    UpdatingAgent = ("The agent is being replaced, within spec.rollout.maxUnavailable.",)
    InstallingDriver = ("The driver installer is starting or running.",)
    DriverNotReady = ("The GPU is not checked while its driver is being installed or unloaded.",)
    ChangingDriver = ("The node no longer advertises its GPUs, and its driver is being unloaded.",)
    PodEvicted = ("A GPU pod was evicted for a driver change or a reconfiguration of its GPU.",)
    RejectedPodDeleted = (
        "A GPU pod that the kubelet rejected, as after a reboot, was replaced and then deleted.",
    )
    RollingOut = ("A new driver is being rolled out.",)
    WaitingForPods = ("The driver cannot be unloaded until the node's GPU pods have terminated.",)
    RolloutPaused = (
        "The rollout is paused, so no further node starts it.",
        "Set rollout.paused to false to resume.",
    )
    WaitingForPool = ("A pool with a lower rollout.order has not finished the same change.",)
    OutsideWindow = ("The rollout is waiting for its next maintenance window.",)
    WaitingForJobs = (
        "The node is being drained, and jobs on its GPUs are not evicted.",
        "Wait for them to finish, delete them, or set spec.rollout.evictJobsAfterSeconds.",
    )
    SharingChanging = (
        "A GPU's current pods do not fit its new sharing settings, so it accepts no new pod.",
        "Wait for those pods to finish, or delete them. Stoker evicts no pod for this.",
    )
    ChangingLayout = ("GPUs get a new MIG layout once their pods have terminated.",)
    MovingGPUs = ("GPUs move between the device plugin and DRA once their pods have terminated.",)
    HandingOver = ("A GPU is bound to vfio-pci once its pods have terminated.",)
    TakingBack = ("A GPU is being rebound from vfio-pci to its original driver.",)
    WaitingForVM = (
        "A virtual machine is using a GPU that must return to containers or be advertised "
        "differently.",
        "Stop the virtual machine. Stoker does not evict it.",
    )
    StartingMPS = (
        "A GPU that is shared through MPS accepts no pod until its control daemon runs.",
        "If this persists, describe the stoker-mps pod on that node.",
    )
    PreparingAccelerator = ("An accelerator is being set up, or its memory size is being queried.",)
    WaitingForClaims = (
        "The node publishes no more devices. Its agent stays until the pods with claims terminate.",
        "Wait for those pods to finish, or delete them. Stoker does not evict them.",
    )
    WaitingForNodes = (
        "Pods of the ComputeDomain are on fewer nodes than its spec.numNodes.",
        "If this persists, describe the pods that claim its channel. A node accepts only one such "
        "claim.",
    )
    StartingIMEX = (
        "A node of the ComputeDomain is waiting for its IMEX daemon.",
        "If this persists, describe the stoker-imex pod on that node.",
    )
    RebuildingState = (
        "A state file on the node is missing or corrupt. No GPU is advertised until it is rebuilt.",
        "If this persists, check the agent's access to the API server and the chart's "
        "paths.kubelet.",
    )
    WaitingForSlices = (
        "The kubelet has not registered the DRA driver, or its ResourceSlices are not published "
        "yet.",
        "If this persists, read the agent's log, and check the chart's paths.kubelet.",
    )
    EvictionRefused = (
        "A PodDisruptionBudget or an admission webhook rejects the eviction of a GPU pod.",
        "Add capacity for the pod on another node, or relax the PodDisruptionBudget. Stoker keeps "
        "retrying.",
    )
    GPUHeld = (
        "A process with no GPU allocation has a GPU open, so the driver cannot be unloaded.",
        "Stop that process. Stoker does not stop it.",
    )
    GPUsInUse = (
        "Stoker is being removed from the node, and waits for its GPU pods without evicting them.",
        "Delete those pods, or let them finish. If a policy was deleted by mistake, create it "
        "under another name. To stop waiting, annotate the policy or the Node with "
        "stoker.dev/force-removal=true.",
    )
    DriverInUse = (
        "Stoker is being removed from the node, and does not unload a driver that is in use.",
        "Stop the pods and processes that use it. If a policy was deleted by mistake, create it "
        "under another name. To stop waiting, annotate the policy or the Node with "
        "stoker.dev/force-removal=true.",
    )
    WaitingForNetworkDriver = (
        "GPUDirect RDMA is enabled, and the Network Operator's driver must be loaded first.",
        "If this persists, check the Network Operator's driver pod on that node. If the node "
        "should have none, remove the Node's label network.nvidia.com/operator.mofed.wait.",
    )
    RestartingRuntime = (
        "The container runtime is restarting with a new configuration. GPU pods keep running.",
    )
    NotReached = (
        "An earlier step must succeed first.",
        "See the Ready condition.",
    )
    WaitingForAgent = (
        "The node's agent has not reported on the current spec yet.",
        "If this persists, describe the stoker-agent pod on that node.",
    )
    WaitingForKubelet = (
        "The kubelet has not yet reported the GPUs as allocatable.",
        "This takes up to 10 seconds. If it persists, read the kubelet's log, and remove any "
        "other device plugin for nvidia.com/gpu.",
    )
    WaitingForLabels = (
        "The controller has not set the Node's labels or taint yet.",
        "If this persists, check that stoker-controller is running.",
    )

    # Working, with a caveat.
    CDIWithoutHook = (
        "Pods get their GPUs through CDI, but neither the node nor Stoker's image has a usable "
        "nvidia-cdi-hook, so the linker cache does not list the driver.",
        "CUDA works. For programs that search with `ldconfig -p`, such as Triton, install "
        "nvidia-container-toolkit-base 1.20.2 or later on the node.",
    )
    PlainMounts = (
        "Pods get their GPUs as plain devices and mounts, so the linker cache does not list the "
        "driver.",
        "CUDA works. For programs that search with `ldconfig -p`, such as Triton, enable CDI "
        "(enable_cdi = true in containerd 1.7) and set spec.toolkit.enabled to true.",
    )
    IsolationGap = (
        "NVIDIA's runtime is the node's default, so a pod that requests no GPU gets all of them "
        "if its image sets NVIDIA_VISIBLE_DEVICES, as CUDA images do.",
        "Make runc the default runtime. Stoker does not need NVIDIA's runtime.",
    )
    UnifiedMemory = (
        "The GPU shares the system's memory, so NVML reports no memory size for it. This is "
        "normal on GB10.",
        "Shared memory needs no fix, but leave free memory for the host: memory limits do not "
        "cover CUDA allocations, which spec.monitoring.memoryGuard monitors.",
    )
    NVMLPartial = (
        "An NVML query that works on most GPUs fails, hangs, crashes or returns an invalid value.",
        "GPU pods run as usual. Run `stoker doctor` on the node to see each query. A newer driver "
        "may fix it.",
    )
    NVMLUnavailable = (
        "NVML is missing, hangs, crashes or fails to initialize.",
        "Run nvidia-smi on the node and read `dmesg`. Reinstall the driver if the library is "
        "missing; reboot if it hangs.",
    )

    RowRemapPending = (
        "The GPU has found a faulty memory row, and will remap it at its next reset.",
        "GPU pods run as usual. Reset the GPU or reboot the node at a convenient time.",
    )

    # Chosen in the policy, or by an admin.
    WithdrawnByAdmin = (
        "An admin has withdrawn the GPU.",
        "To return it to service, run `stoker restore` with its UUID.",
    )
    UnknownGPU = (
        "An annotation on the Node withdraws a GPU that the node does not have.",
        "Compare the UUID with `stoker explain NODE`, and correct or remove the annotation.",
    )
    Disabled = (
        "The policy disables this component.",
        "To use it, set its `enabled` field to true.",
    )
    DegradedRefused = (
        "The node is degraded, and spec.fallback.mode is Refuse.",
        "Set spec.fallback.mode to Allow or Taint, or fix the cause that the Degraded condition "
        "reports.",
    )
    EditReverted = (
        "An object that Stoker manages was edited manually, and has been restored.",
        "Change the policy or the chart's values instead.",
    )
    ObserveOnly = (
        "spec.adoption.observeOnly is set, so Stoker changes nothing on the node.",
        "`stoker explain NODE` shows what it would do. To proceed, set that field to false.",
    )
    AlreadyManaged = (
        "spec.adoption.observeOnly is set, but Stoker already manages the node and continues to.",
        "Set that field to false, or remove Stoker from the node with the label "
        "stoker.dev/ignore=true.",
    )

    # Another GPU stack.
    OtherStack = (
        "Another GPU stack manages the node.",
        "Stoker does not change it. Migrate it with `stoker adopt`, or remove that stack.",
    )
    OtherStackIdle = (
        "A DaemonSet of another GPU stack targets a node that Stoker manages.",
        "Stoker continues while its pods cause no conflict. Remove it, or run `stoker adopt`.",
    )

    # Driver installation faults.
    NoDriverImage = (
        "NVIDIA has no driver image for this node.",
        "Install the driver on the host, or set spec.driver.image to your own installer image.",
    )
    DriverVersionIncomplete = (
        "A driver that is compiled on the node needs a full version, not a branch.",
        'Set spec.driver.version to a version such as "580.95.05", or spec.driver.precompiled to '
        "true.",
    )
    RecipeUnsuitable = (
        "The driver in the policy does not support this node, so it is not installed there.",
        "Change spec.driver, or put such nodes in a pool in spec.pools with a compatible driver.",
    )
    SecureBootOn = (
        "Secure Boot is enabled, so the kernel rejects modules that are compiled on the node.",
        "On Ubuntu, set spec.driver.precompiled to true, as those modules are signed. Otherwise "
        "set spec.driver.image to a signed image, or disable Secure Boot in the firmware.",
    )
    NouveauBound = (
        "nouveau is bound to a GPU and cannot be unloaded, so NVIDIA's driver cannot bind to it.",
        "The driver is installed after that reboot.",
    )
    InfiniBandModulesMissing = (
        "This NVLink fabric is managed over InfiniBand, which needs the kernel modules mlx5_core "
        "and ib_umad.",
        "Install the kernel's extra modules on the node: linux-modules-extra-$(uname -r) on "
        "Ubuntu, kernel-modules on RHEL.",
    )
    ImageUnavailable = (
        "The driver image cannot be pulled or started. No pod is evicted until it can.",
        "Check spec.driver's version, repository and access.imagePullSecrets, and that its "
        "Secrets and ConfigMaps are in Stoker's namespace.",
    )
    KernelHeadersMissing = (
        "The installer found no headers for the node's kernel in its package repositories.",
        "Upgrade the node's kernel and reboot, provide the headers through "
        "spec.driver.access.mirrorConfigMap, or set spec.driver.precompiled to true.",
    )
    PackagesUnreachable = (
        "The installer cannot reach its package repositories.",
        "Set spec.driver.access.proxy, caConfigMap or mirrorConfigMap. RHEL needs a subscription.",
    )
    InstallerFailed = (
        "The driver installer has failed.",
        "Read the log of the stoker-driver pod on that node, with --previous.",
    )
    ModulesRefused = (
        "The installer has finished, but the kernel rejected its modules.",
        "Look for NVRM lines in `dmesg` on the node. The driver may be too old or too new for the "
        "GPU, or not signed with a key that Secure Boot accepts.",
    )
    DriverOnDisk = (
        "Driver libraries have been installed on the host although Stoker manages its driver. "
        "Stoker no longer changes the driver, and installs none after a reboot.",
        "Remove the package that contains libcuda, or complete that driver installation and "
        "reboot.",
    )
    PeermemMissing = (
        "GPUDirect RDMA does not work, as nvidia-peermem is not loaded.",
        "Read the log of the peermem container in the node's stoker-driver pod. The module needs "
        "the sources of NVIDIA's network driver when it is built.",
    )
    DriverStuck = (
        "The driver cannot be unloaded, although no process that can be stopped is using it.",
        "Reboot the node. Stoker then continues.",
    )
    DriverRolledBack = (
        "A new driver failed on this node, which has been rolled back to its previous driver.",
        "Change spec.driver. To retry, set the policy's stoker.dev/retry annotation to a new "
        "value.",
    )
    DrainBlocked = (
        "A drain cannot finish, so the node stays in service and other nodes go first.",
        "Stop the blocking pods, relax their PodDisruptionBudget, or set "
        "spec.rollout.evictJobsAfterSeconds. To retry now, set the policy's stoker.dev/retry "
        "annotation to a new value.",
    )
    ChangeStopped = (
        "A MIG layout, a move to DRA or passthrough, a runtime restart or a GPU reset failed on a "
        "canary or on more nodes than rollout.maxFailures, so no other node starts it.",
        "Change the setting or repair those nodes. To retry, set the policy's stoker.dev/retry "
        "annotation to a new value.",
    )
    RolloutStopped = (
        "The driver failed on a canary or on more nodes than rollout.maxFailures, so the rollout "
        "has stopped.",
        "Change spec.driver. To retry, set the policy's stoker.dev/retry annotation to a new "
        "value.",
    )

    # Faults on a node.
    DriverNotFound = (
        "The node has an NVIDIA GPU, but the nvidia kernel module is not loaded.",
        "Install NVIDIA's driver on the node, or run `sudo modprobe nvidia` if it is installed.",
    )
    DriverUnsuitable = (
        "The loaded driver does not support this GPU: it is too old, too new, or has the wrong "
        "type of kernel modules.",
        "Install a compatible driver, and reboot. `stoker doctor` on the node lists the steps.",
    )
    DriverLibrariesNotFound = (
        "The kernel module is loaded, but libcuda was not found.",
        "Install the driver's compute libraries, or add their directory to "
        "spec.driver.searchPaths.",
    )
    DriverVersionMismatch = (
        "The loaded kernel module and the driver's libraries have different versions, as after a "
        "package upgrade.",
        "Reboot the node, so that it loads the matching module.",
    )
    UVMMissing = (
        "CUDA needs the nvidia-uvm module and its device node.",
        "Run `sudo modprobe nvidia-uvm` on the node, and reinstall the driver if that fails. Then "
        "run `sudo nvidia-modprobe -u -c 0` to create the device node.",
    )
    DeviceNodeMissing = (
        "A device node of the driver is missing from /dev.",
        "Run `sudo nvidia-smi` on the node to create the device nodes, and enable "
        "nvidia-persistenced.",
    )
    GPULost = (
        "A GPU is on the PCI bus, or was earlier in this boot, but the driver cannot reach it.",
        "Look for NVRM lines in `dmesg`, then drain and reboot the node.",
    )
    XidError = (
        "The driver reported an Xid that is not caused by an application.",
        "The GPU returns to service after spec.health.quietSeconds without errors and a "
        "successful CUDA check. Look for NVRM lines in `dmesg`. To ignore the Xid, list it in "
        "spec.health.xids.ignore.",
    )
    ECCError = (
        "The GPU's memory had an uncorrectable ECC error.",
        "If it recurs, replace the GPU. An unhealthy GPU returns to service after "
        "spec.health.quietSeconds without errors and a successful CUDA check.",
    )
    RowRemapFailed = (
        "The GPU has a faulty memory row, and no spare row to remap it to.",
        "Replace the GPU.",
    )
    NVLinkDown = (
        "An NVLink that was up earlier in this boot is down, so traffic between GPUs is slower or "
        "fails.",
        "Reset the GPU or reboot the node. To accept the current links, run `stoker restore` with "
        "the GPU's UUID.",
    )
    ResetRequired = (
        "The driver reports that the GPU must be drained or reset.",
        "Stop its pods. With spec.health.reset.enabled, Stoker then resets it; otherwise reboot "
        "the node.",
    )
    ResetFailed = (
        "Stoker failed to reset the GPU.",
        "Drain and reboot the node. To retry the reset, run `stoker restore` with the GPU's UUID.",
    )
    RebootRequired = (
        "The driver reports that the node must be rebooted.",
        "Drain and reboot the node.",
    )
    AwaitingCheck = (
        "The GPU's fault has cleared, but it is too busy or has too little free memory for the "
        "CUDA check.",
        "Wait for its workload to finish, or stop it. To accept the running workload as "
        "validation, run `stoker restore` with the GPU's UUID.",
    )
    GPUFlapping = (
        "The GPU failed more often than spec.health.maxFaultsPerHour allows, so it is quarantined.",
        "Inspect the hardware. To return it to service, run `stoker restore` with its UUID.",
    )
    FabricNotReady = (
        "The GPU's NVLink fabric is not ready, and CUDA cannot initialize without it.",
        "Start nvidia-fabricmanager on the node. Its version must equal the driver's. In an NVL "
        "rack it runs on the NVLink switch trays instead, so check those.",
    )
    MIGUnsupported = (
        "The GPU is in MIG mode, and spec.mig.strategy is none or NVML lists no profile.",
        "Set the strategy to single or mixed. To advertise the whole GPU, run `sudo nvidia-smi "
        "-mig 0` on the node and reboot it.",
    )
    NoMIGInstances = (
        "The GPU is in MIG mode and has no instances, so nothing is advertised.",
        "Set the Node's label nvidia.com/mig.config to a layout, such as all-disabled.",
    )
    ComputeProhibited = (
        "The GPU's compute mode is Prohibited, so no process can use it.",
        "To advertise it, run `sudo nvidia-smi -c DEFAULT` on the node.",
    )
    OtherDriver = (
        "The GPU is bound to a kernel driver other than NVIDIA's, such as nouveau.",
        "To advertise it, blacklist that driver and reboot. To exclude it, bind it to pci-stub.",
    )
    CUDACheckFailed = (
        "The CUDA check's kernel did not run, or returned a wrong result.",
        "Look for NVRM lines in `dmesg` on the node. Stoker keeps retrying.",
    )
    CUDACheckInconclusive = (
        "The GPU is not validated yet, and is too busy or has too little free memory for the CUDA "
        "check.",
        "Wait until it is idle, or free some of its memory; on GB10 the page cache counts too. "
        "Stoker keeps retrying.",
    )
    HostWriteFailed = (
        "The agent could not write a file on the node.",
        "Free some space on that file system, or make it writable.",
    )
    RuntimeRestartBlocked = (
        "The container runtime needs a restart, but a restarted kubelet fails each pod with a GPU "
        "container that is not running, such as a finished init container.",
        "Wait for those pods to finish, or delete them.",
    )
    RuntimeChangeFailed = (
        "Stoker's change to the container runtime's configuration failed, and is not retried.",
        "GPU pods run as before. Read the runtime's log on the node. To try again, turn "
        "spec.toolkit.configureRuntime off and on.",
    )
    NvidiaRuntimeUnavailable = (
        "The container runtime has no handler for pods with runtimeClassName: nvidia.",
        "Pods that request nvidia.com/gpu need no RuntimeClass, and run as usual.",
    )
    LeftBehind = (
        "Stoker was removed from the node, but some of its files or settings remain because they "
        "are in use.",
        "Once the node's GPU pods have been recreated, any files that are named can be deleted.",
    )
    NodeNotReady = (
        "The Node is not Ready, so no pod can be scheduled on it.",
        "See `kubectl describe node`.",
    )
    AgentUnavailable = (
        "The node's agent is not running, so the node's state is unknown.",
        "If no new agent starts, describe the stoker-agent pod on that node and read its log.",
    )
    RemovalUnconfirmed = (
        "The node's agent did not confirm in time that it removed Stoker's files.",
        "On the node, delete /var/lib/stoker, and stoker.dev-gpu.json in the CDI directory, which "
        "is usually /var/run/cdi.",
    )

    # Settings that cannot be applied.
    SharingUnmet = (
        "GPUs are not shared as spec.sharing specifies. GPU pods still run.",
        "Fix the cause, or put the node in a pool with different sharing settings.",
    )
    MPSUnavailable = (
        "The MPS control daemon of a GPU does not start, so that GPU accepts no pod.",
        "Read the log of the stoker-mps pod on that node, or set spec.sharing.strategy to "
        "TimeSlicing.",
    )
    LayoutRefused = (
        "The node's MIG layout is unknown or does not fit its GPUs, which are left unchanged.",
        "Correct the Node's label nvidia.com/mig.config, or spec.mig.",
    )
    LayoutFailed = (
        "A MIG layout could not be applied.",
        "Fix the cause. The layout is retried after a driver change or a reboot, once a failed "
        "CUDA check passes, or when the annotation stoker.dev/retry gets a new value.",
    )
    LayoutNeedsReboot = (
        "The layout changes the MIG mode of a GPU that cannot be reset, as in a virtual machine.",
        "Drain and reboot the node. The mode is pending, and Stoker then applies the layout.",
    )
    IOMMUOff = (
        "The node's IOMMU is disabled, so no GPU can be passed through to a virtual machine.",
        "`stoker doctor -v` on the node lists the steps, and shows whether they have worked.",
    )
    IOMMUGroupShared = (
        "The GPU shares its IOMMU group with another device, and only a whole group can be passed "
        "through.",
        "Move the GPU to another slot, or enable ACS in the firmware settings.",
    )
    PassthroughRefused = (
        "A GPU cannot be unbound from its host driver. The message gives the cause.",
        "`stoker doctor -v` on the node shows which GPUs can be passed through.",
    )
    PassthroughFailed = (
        "The kernel did not bind a GPU to vfio-pci, or back to its original driver.",
        "See `dmesg` on the node. Restoring the driver is retried automatically. Binding to "
        "vfio-pci is retried when spec.passthrough changes or the node reboots.",
    )
    MIGStrategyUnmet = (
        "The strategy single needs one MIG profile on all the node's GPUs. They differ, so the "
        "instances are advertised as with the strategy mixed.",
        "Set spec.mig.strategy to mixed, or give the node a MIG layout.",
    )
    DRAUnavailable = (
        "The node cannot use DRA, so it keeps the device plugin.",
        "Fix the cause, or put the node in a pool with dra.enabled set to false.",
    )
    DynamicMIGUnavailable = (
        "MIG instances are not created on demand. Whole GPUs and a layout's instances are still "
        "published.",
        "Fix the cause, or set spec.dra.dynamicMIG to false.",
    )
    ForeignInstances = (
        "A GPU has MIG instances that belong to no claim or layout. Stoker does not delete them.",
        "To remove them, give the Node the layout all-disabled.",
    )
    ClaimNotReleased = (
        "The devices of a released claim cannot be unprepared. Stoker keeps retrying.",
        "Stop the process that still uses the device.",
    )
    AcceleratorFault = (
        "Another vendor's accelerator has a fault, and accepts no new pod.",
        "It is published again once the fault clears.",
    )
    AcceleratorsUnavailable = (
        "The node lacks a prerequisite of DRA, so its other vendors' accelerators are not "
        "published.",
        "Provide it, or set spec.accelerators.drivers to an empty list for that node.",
    )
    DomainsDisabled = (
        "No ClusterPolicy enables ComputeDomains.",
        "Ask an admin to set spec.computeDomains.enabled to true in the policy.",
    )
    DomainsUnavailable = (
        "The node or the cluster lacks a prerequisite of ComputeDomains.",
        "Provide it, or disable spec.computeDomains for that node. GPU pods run as before.",
    )
    TemplateRefused = (
        "The ComputeDomain's ResourceClaimTemplate cannot be created.",
        "Fix the cause, or create a ComputeDomain with another template name. Stoker keeps "
        "retrying.",
    )
    FabricError = (
        "The node's multi-node NVLink has an error, so it accepts no pod of a ComputeDomain.",
        "Check the rack's NVLink switches and the Fabric section of `nvidia-smi -q`. To start "
        "such pods with no channel, set spec.computeDomains.failOnFabricErrors to false.",
    )
    DriversDiffer = (
        "The domain's nodes have different drivers, so their IMEX daemons reject each other.",
        "Wait for the driver rollout to reach them all. Until then they cannot share GPU memory.",
    )
    CliqueFull = (
        "All 18 slots of the node's NVLinkClique are in use, so it cannot join a ComputeDomain.",
        "Delete the Nodes of the trays that have been replaced.",
    )
    IMEXFailed = (
        "NVIDIA's IMEX daemon does not start on the node. Stoker keeps retrying.",
        "Read the log of the stoker-imex pod on that node. If the node runs nvidia-imex.service, "
        "disable and mask it.",
    )
    ClassesRejected = (
        "The API server rejects Stoker's DeviceClasses.",
        "Fix the admission policy or webhook that rejects them. Stoker keeps retrying.",
    )
    DriverVersionUnmet = (
        "The node's driver differs from spec.driver.version, and Stoker does not replace it.",
        "Install that version on the node, or change or remove spec.driver.version.",
    )
    PoolsOverlap = (
        "A node matches more than one pool, and belongs to the first.",
        "Make the selectors in spec.pools mutually exclusive.",
    )
    CountersInvalid = (
        "The counters file is invalid, so the last valid file or the default fields are served.",
        "Correct the ConfigMap, or spec.monitoring.counters.",
    )
    FieldsUnsupported = (
        "The counters file lists fields that Stoker cannot serve on any GPU. The other fields are "
        "served.",
        "docs/fields.md lists the fields that a counters file can have.",
    )
    MetricsUnavailable = (
        "GPUs cannot be read, or the metrics cannot be served. GPU pods run as before.",
        "Check stoker_collection_errors_total and the agent's log.",
    )
    MetricsPartial = (
        "Some GPUs or sensors cannot be read, so their metrics are absent. The other metrics are "
        "served.",
        "stoker_collection_errors_total shows the errors.",
    )
    MemoryLimitEscaped = (
        "A pod's memory usage, including its CUDA allocations, exceeds its limit.",
        "The GPU shares the system's memory: raise the limit, or reduce the program's memory "
        "usage.",
    )
    HostMemoryLow = (
        "The node has less than twice the memory guard's reserve available.",
        "Reduce memory usage on the node, or it may freeze.",
    )
    HostMemoryCritical = (
        "The node has less memory available than the memory guard's reserve.",
        "Reduce memory usage on the node now, or it will freeze.",
    )
    ReserveTooLarge = (
        "The memory guard's reserve is at least half of the node's memory, so the guard is "
        "disabled.",
        "Lower spec.monitoring.memoryGuard.reserveMiB.",
    )
    EvictedForMemory = (
        "The memory guard killed a pod's containers before their memory usage could freeze the "
        "node.",
        "Reduce the program's memory usage before it runs again.",
    )
    NFDNotFound = (
        "The policy requires Node Feature Discovery, which is not installed.",
        "Install it, or set spec.nodeFeatures.discovery to Auto.",
    )
    NoMatchingNodes = (
        "spec.nodeSelector and spec.matchExpressions match no Linux node. Nodes that Stoker "
        "already manages stay as they are.",
        "Compare them with `kubectl get nodes --show-labels`.",
    )
    NoGPUNodes = (
        "No node has an NVIDIA GPU, or a device of the drivers in spec.accelerators.",
        "Add a GPU node. If there is one, check `lspci -d 10de:` on it, and try "
        "spec.nodeFeatures.discovery: Builtin.",
    )
    AgentRejected = (
        "The API server rejects the agent's DaemonSet or its pods.",
        "Allow privileged pods in Stoker's namespace, for Pod Security with the label "
        "pod-security.kubernetes.io/enforce=privileged.",
    )
    MonitorRejected = (
        "The API server rejects a Service, the ServiceMonitor or the PrometheusRule.",
        "GPU pods run as usual, and Stoker keeps retrying. Fix the admission policy or webhook "
        "that rejects it, or disable it in spec.prometheus.",
    )
    InvalidPolicy = (
        "The controller rejects the stored policy. The last valid spec stays active.",
        "Correct the field, or install the CRDs that belong to this release.",
    )
    CRDsMissing = (
        "A CRD has been deleted, or was never applied.",
        "Apply this release's crds/. With crds.manage, restarting the controller does that too.",
    )
    CRDsOutdated = (
        "The CRDs are older than the controller, which waits because crds.manage is false.",
        "In this order: apply this release's crds/; wait for the reason StoredVersionsLeft; run "
        "the command that it gives.",
    )
    StoredVersionsLeft = (
        "Every object is stored as v1, and a CRD still lists another version.",
        "Stoker does not remove that version, because crds.manage is false.",
    )
    WebhookUnavailable = (
        "The conversion webhook has no certificate, or the API server gets no response from it.",
        "Stoker keeps retrying. If this persists, check the Secret and the Service "
        "stoker-webhook, and allow the API server to reach the controller's pods on the chart's "
        "webhook.port.",
    )
    MigrationRefused = (
        "The API server rejects a step of upgrading the CRDs or their objects.",
        "Fix the admission policy or webhook that rejects it. Stoker keeps retrying, and resumes "
        "from that step.",
    )
    Superseded = (
        "An older ClusterPolicy is active, so this one has no effect.",
        "Edit the older policy, or delete it to make this one active.",
    )


def needs_attention(name: str) -> bool:
    """Return False for a healthy state, and for a degradation that is permanent and expected."""
    reason = Reason.__members__.get(name)
    return reason is None or (bool(reason.remedy) and reason is not Reason.UnifiedMemory)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A reason with the details of one occurrence."""

    reason: Reason
    detail: str = ""

    @property
    def message(self) -> str:
        return f"{self.detail or self.reason.meaning} {self.reason.remedy}".strip()

    def with_detail(self, text: str) -> Self:
        return type(self)(self.reason, f"{self.detail or self.reason.meaning} {text}".strip())

    def with_subject(self, subject: str) -> Self:
        return type(self)(self.reason, f"{subject}: {self.detail or self.reason.meaning}")
