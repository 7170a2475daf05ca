"""The names that Stoker puts on objects. Users select on them, so they never change."""

from stoker.api.base import GROUP

GPU_RESOURCE = "nvidia.com/gpu"
SHARED_SUFFIX = ".shared"
SHARED_GPU_RESOURCE = GPU_RESOURCE + SHARED_SUFFIX
GPU_RESOURCES = (GPU_RESOURCE, SHARED_GPU_RESOURCE)
MIG_RESOURCE_PREFIX = "nvidia.com/mig-"
CDI_KIND = f"{GROUP}/gpu"
CLAIM_CDI_KIND = f"{GROUP}/claim"
DRA_DRIVER = "gpu.nvidia.com"
VFIO_CLASS = "vfio.gpu.nvidia.com"
DEVICE_CLASSES = {"gpu.nvidia.com": "gpu", "mig.nvidia.com": "mig", VFIO_CLASS: "vfio"}
"""The device type that each DeviceClass selects, by class name."""
DEVICE_CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class name appended, the extended resource that every DeviceClass has implicitly."""
CHANNEL_DRIVER = "compute-domain.nvidia.com"
CHANNEL_CLASS = "compute-domain-default-channel.nvidia.com"

LAYOUT_LABEL = "nvidia.com/mig.config"
LAYOUT_STATE_LABEL = f"{LAYOUT_LABEL}.state"
MPS_LABEL = f"{GROUP}/mps"
IMEX_LABEL = f"{GROUP}/imex"
PRESENT_LABEL = f"{GROUP}/gpu.present"
PRODUCT_LABEL = "nvidia.com/gpu.product"
MODEL_LABEL = f"{GROUP}/gpu.model"
HEALTH_LABEL = f"{GROUP}/gpu.health"
NFD_LABEL = f"{GROUP}/nfd.nvidia-gpu"
NFD_ACCELERATOR_LABEL = f"{GROUP}/nfd.accelerator"
DISCOVERY_PENDING_LABEL = f"{GROUP}/discovery.pending"
DRIVER_LABEL = f"{GROUP}/driver"
NEXT_DRIVER_LABEL = f"{GROUP}/driver.next"
DRIVER_LABELS = (DRIVER_LABEL, NEXT_DRIVER_LABEL)
TOOLKIT_LABEL = f"{GROUP}/toolkit"
IGNORE_LABEL = f"{GROUP}/ignore"
DEGRADED_TAINT = f"{GROUP}/degraded"
GPU_LOST_TAINT = f"{GROUP}/gpu-lost"
DEVICES_CHANGING_TAINT = f"{GROUP}/devices-changing"
STARTUP_TAINT = f"{GROUP}/not-validated"
NODE_CONDITION = "GPUHealthy"
HEALTHY_CONDITION = "Healthy"
CRDS_CONDITION = "CRDsReady"

# An admin's override for one GPU is a Node annotation: one of these prefixes, then its UUID.
WITHDRAW_PREFIX = f"withdraw.{GROUP}/"
RESTORE_PREFIX = f"restore.{GROUP}/"

OWNED_LABELS_ANNOTATION = f"{GROUP}/owned-labels"
EXAMINED_BOOT_ANNOTATION = f"{GROUP}/examined-boot-id"
VALIDATED_BOOT_ANNOTATION = f"{GROUP}/validated-boot-id"
STARTUP_TAINT_ANNOTATION = f"{GROUP}/startup-taint"
RESET_ANNOTATION = f"{GROUP}/reset-allowed"
RESTART_ANNOTATION = f"{GROUP}/runtime-restart-allowed"
DRAIN_ANNOTATION = f"{GROUP}/drain-allowed-at"
REMOVAL_ANNOTATION = f"{GROUP}/removal-allowed-at"
DISRUPTION_ANNOTATION = f"{GROUP}/disruption-state"
DIGEST_ANNOTATION = f"{GROUP}/digest"
AGENT_LOCK_ANNOTATION = f"{GROUP}/takes-agent-lock"
REPLACEMENT_LABEL = f"{GROUP}/replacement"
REVISION_ANNOTATION = f"{GROUP}/revision"
BUILD_ANNOTATION = f"{GROUP}/build"
RETRY_ANNOTATION = f"{GROUP}/retry"
DOMAIN_ANNOTATION = f"{GROUP}/compute-domain"
FORCE_ANNOTATION = f"{GROUP}/force-removal"
EXTENDED_RESOURCE_ANNOTATION = f"{GROUP}/extended-resource"
HANDOVER_ANNOTATION = f"{GROUP}/handover"
ADOPTED_ANNOTATION = f"{GROUP}/adopted"

FINALIZER = f"{GROUP}/cleanup"
AGENT = "stoker-agent"
CONTROLLER = "stoker-controller"
WEBHOOK = "stoker-webhook"
DEFAULT_POOL = "default"
TOOLKIT = "stoker-toolkit"
MPS = "stoker-mps"
NVIDIA_RUNTIME_CLASS = "nvidia"
NFD_RULE = "stoker"
MANAGED = {"app.kubernetes.io/managed-by": "stoker"}
APP = {"app.kubernetes.io/name": "stoker"}
COMPONENT_LABEL = "app.kubernetes.io/component"
INSTALLER, PULLER = "driver", "driver-pull"
AGENT_SELECTOR = APP | {COMPONENT_LABEL: "agent"}

# The driver image's contract, and the file with which the agent lets an installer start.
DRIVER_RUN = "/run/nvidia"
DRIVER_ROOT = f"{DRIVER_RUN}/driver"
DRIVER_READY_FILE = f"{DRIVER_RUN}/validations/.driver-ctr-ready"
DRIVER_DAEMONS_FILE = f"{DRIVER_RUN}/validations/.driver-daemons-status"
DRIVER_PERMIT_FILE = f"{DRIVER_RUN}/stoker-permit"

HEALTH_PORT = 8081
METRICS_PORT = 9400
WEBHOOK_PORT = 10250
HOST_MOUNT = "/host"
CHECKPOINT_FILE = "/var/lib/stoker/checkpoint.json"
TOOLKIT_DIRECTORY = "/var/lib/stoker/nvidia"
MPS_DIRECTORY = "/run/stoker-mps"
MPS_SHARED_MEMORY = "/dev/shm/stoker-mps"
IMEX_DIRECTORY = "/run/stoker-imex"


def format_accelerator_label(driver: str) -> str:
    """Return the key of the Node label whose value is the count of `driver`'s devices."""
    return f"{GROUP}/{driver}"


def is_gpu_resource(name: str) -> bool:
    return name in GPU_RESOURCES or name.startswith(MIG_RESOURCE_PREFIX)
