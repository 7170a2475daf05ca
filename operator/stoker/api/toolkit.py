"""The policy's section on the container runtime."""

from typing import Literal

from stoker.api.base import SpecModel
from stoker.api.validation import ImageReference


class Toolkit(SpecModel):
    """The injection of GPUs and driver files into containers."""

    enabled: bool = True
    """Write a CDI spec on each node, and use it if the container runtime has CDI enabled.

    If false, Stoker writes no spec and changes no runtime, and pods get GPUs as plain devices and
    mounts. After disabling it, recreate the GPU pods: those that use CDI cannot restart.
    """
    configure_runtime: bool = True
    """Edit the container runtime's config and restart the runtime, if CDI is disabled or
    nvidiaRuntime needs a handler.

    A failed change is reverted and not retried; to retry, set this to false and then to true. If
    false, earlier changes remain until the policy is deleted.
    """
    allow_disruptive_restart: bool = False
    """Allow a runtime restart that also restarts the control plane (on K3s and RKE2), running
    containers or Docker. disruption.maxRuntimeRestarts limits the number of nodes that restart at
    once.
    """
    nvidia_runtime: Literal["None", "Host", "Image"] = "None"
    """The source of NVIDIA's runtime, for pods with runtimeClassName: nvidia.

    None: Stoker does not set it up. Host: the toolkit that is installed on the node. Image:
    NVIDIA's toolkit image. It never becomes the default runtime, but any pod with that class can
    access GPUs by setting NVIDIA_VISIBLE_DEVICES.
    """
    image: ImageReference = "nvcr.io/nvidia/k8s/container-toolkit:v1.20.3"
    """The toolkit image for nvidiaRuntime: Image, version 1.19 or later.

    It is pulled with the chart's image pull secrets.
    """

    @property
    def nvidia_source(self) -> Literal["Host", "Image"] | None:
        return self.nvidia_runtime if self.enabled and self.nvidia_runtime != "None" else None
