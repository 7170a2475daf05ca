"""The reasons that only `explain` reports, because an agent cannot observe them."""

from enum import Enum, unique
from typing import Self

from stoker.api import names
from stoker.api.base import Model
from stoker.core.reasons import Diagnostic


@unique
class ExplainReason(Enum):
    """A member's name is the reason in a report, and its value is the remedy."""

    # Why Stoker does not manage a node.
    NotInstalled = "Install it with `make deploy`."
    NoPolicy = "Apply one: kubectl apply -f config/samples/default.yaml"
    NotSelected = "Label the node, or change the policy's spec.nodeSelector."
    NotEnrolled = "If this lasts, check that stoker-controller is running, and read its log."

    # Why a pod cannot be scheduled on any node.
    SchedulingGated = "Whatever added a gate, such as a job queue, has to remove it."
    UnknownResource = "Correct the name under resources.limits, and create the pod again."
    TooManyGPUs = "A pod runs on one node. Request fewer GPUs, or spread the job over several pods."
    NoSuchLabel = "Compare the pod's nodeSelector with `kubectl get nodes --show-labels`."
    RuntimeClassUnusable = "Remove runtimeClassName. With Stoker, a GPU pod needs none."
    NotSeenByScheduler = "If this lasts, check that the scheduler of that name is running."
    ClaimMissing = (
        "Create the claim or its template, in the pod's namespace. If a ComputeDomain is "
        "to make that, `kubectl describe computedomains` shows why it has not."
    )
    InvalidSelector = (
        "Correct the selector, and create the claim again. It can use only attributes that every "
        "device of its class has: `kubectl get resourceslices -o yaml` shows them."
    )
    ClaimUnallocated = (
        "The scheduler allocates it once one node can take the pod and all its claims."
    )
    UnknownDeviceClass = (
        f"Correct deviceClassName. Stoker makes {', '.join(names.DEVICE_CLASSES)} while "
        "spec.dra.enabled is set."
    )

    # Why it cannot be scheduled on a particular node, closest match first.
    Fits = "See the scheduler's message: it also checks CPU, memory, volumes, ports and other pods."
    GPUsInUse = "Wait for those pods to end, or delete some."
    NoMatchingDevice = (
        "The scheduler finds no free devices that match. Compare the claim's selectors and "
        "constraints with `kubectl get resourceslices -o yaml`."
    )
    Rearranging = "The node's advertised devices will change. `stoker status` shows the progress."
    DriverChanging = "`stoker status` shows the progress, and what it is waiting for."
    StreamLost = (
        "The agent registers again by itself within seconds. If this lasts, read the kubelet's "
        f"log, and remove any other device plugin for {names.GPU_RESOURCE}."
    )
    GPUWithdrawn = "`stoker explain NODE` has the remedy for each GPU."
    GPUsNotOffered = "`stoker explain NODE` has the details."
    Cordoned = (
        "Run `kubectl uncordon NODE` once its maintenance is over. If `stoker adopt` was "
        "interrupted there, run that again instead."
    )
    Tainted = "Add a toleration to the pod, or remove the taint or its cause."
    NodeDown = "See `kubectl describe node NODE`."
    OtherResource = (
        "Request that resource under resources.limits, or change spec.sharing.rename or spec.mig."
    )
    ServedByDRA = (
        f"Use a ResourceClaim of the class {names.DRA_DRIVER} instead of "
        "resources.limits, or give the node a pool with dra.enabled false. "
        f"{names.GPU_RESOURCE} also works there once that class has "
        "extendedResourceName, which requires Kubernetes 1.36."
    )
    NoDRA = (
        f"Request {names.GPU_RESOURCE} under resources.limits, or set "
        "spec.dra.enabled. If that is set, see `stoker explain NODE`."
    )
    NoSuchInstances = (
        "Give a node a layout with that profile, by the label "
        f"{names.LAYOUT_LABEL}. A MIG resource also requires spec.mig.strategy: "
        "mixed. A claim can use spec.dra.dynamicMIG instead."
    )
    ClaimElsewhere = "Pods that share a claim run on one node."
    TooFewGPUs = (
        "Only a pod that requests fewer can run there. With MPS, or "
        "failRequestsGreaterThanOne, a container can have just 1."
    )
    NoGPUsKnown = "If a node does have GPUs, see `stoker explain NODE`."
    SelectorMismatch = "If the pod should run there, change its nodeSelector or the node's labels."
    AffinityMismatch = "If the pod should run there, change its node affinity or the node's labels."

    # Problems after the pod was scheduled.
    RefusedByKubelet = (
        "That happens while the device plugin is not registered, as just after a reboot, "
        "or for a few seconds after a fault or a change of spec.sharing makes a GPU "
        "unhealthy. The pod is not retried: delete and recreate it, as a Job or a "
        "Deployment does automatically."
    )
    TooManyReplicas = "Request 1 in each container, and create the pod again."
    ClaimNotPrepared = "The kubelet keeps trying, so the pod starts once that cause is gone."
    InvalidClaimConfig = "Correct that field, and create the claim and the pod again."
    ContainerTrouble = "See `kubectl describe pod` and `kubectl logs`."
    HoldsUpDriver = "The node takes no new GPU pod meanwhile. See `stoker explain NODE`."
    HoldsUpRearrangement = "Those GPUs take no new pod meanwhile. See `stoker explain NODE`."
    NoGPURequested = (
        f"To get one, add {names.GPU_RESOURCE}: 1 under resources.limits or, with DRA, a claim."
    )
    GPUOpenUnasked = (
        "The scheduler cannot see this, so it keeps no pod Pending, but pods "
        "that are allocated the GPU have to share it. Stop the process, or have "
        f"its pod request {names.GPU_RESOURCE}, which needs no privilege and no "
        "mounts."
    )


class Explanation(Model):
    """A reason, and a message with the details and the remedy."""

    reason: str
    message: str

    @classmethod
    def from_reason(cls, reason: ExplainReason, detail: str) -> Self:
        return cls(reason=reason.name, message=f"{detail} {reason.value}")

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic) -> Self:
        return cls(reason=diagnostic.reason.name, message=diagnostic.message)
