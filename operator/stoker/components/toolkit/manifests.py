"""The DaemonSets that run NVIDIA's toolkit image, and the RuntimeClass.

The image only installs programs. By default it would also rewrite the runtime's config, make its
runtime the default and restart it, without rollback. The agent does that part instead.
"""

from collections.abc import Iterable, Mapping

from stoker.api import names
from stoker.api.base import Object
from stoker.api.toolkit import Toolkit
from stoker.components.toolkit.status import ToolkitVariant
from stoker.core.installation import InstallationSettings

# The first that exists is used. CRI-O's packages keep theirs outside the PATH.
_LOW_LEVEL_RUNTIMES = {"crio": "crun,runc,/usr/libexec/crio/crun,/usr/libexec/crio/runc"}


def build_toolkit_daemon_sets(
    nodes: Iterable[tuple[Mapping[str, str], Toolkit]], installation: InstallationSettings
) -> list[Object]:
    """Return a DaemonSet for each combination of runtime, image and driver root in use.

    `nodes` has the labels and the toolkit settings of each node.
    """
    combinations = {
        (variant, any(key in labels for key in names.DRIVER_LABELS))
        for labels, settings in nodes
        if (label := labels.get(names.TOOLKIT_LABEL))
        and (variant := ToolkitVariant.from_label(label, settings))
    }
    return [_build_daemon_set(*combination, installation) for combination in sorted(combinations)]


def build_runtime_class() -> Object:
    return {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": names.NVIDIA_RUNTIME_CLASS, "labels": names.MANAGED},
        "handler": names.NVIDIA_RUNTIME_CLASS,
    }


def _build_daemon_set(
    variant: ToolkitVariant, has_managed_driver: bool, installation: InstallationSettings
) -> Object:
    name = f"{names.TOOLKIT}-{variant.label}-{'image' if has_managed_driver else 'host'}"
    selector = names.APP | {names.COMPONENT_LABEL: "toolkit", "app.kubernetes.io/instance": name}
    labels = selector | names.MANAGED
    toolkit_requirement = {"key": names.TOOLKIT_LABEL, "operator": "In", "values": [variant.label]}
    # During a driver change, a node has only the second of these labels.
    managed_terms = [
        [toolkit_requirement, {"key": key, "operator": "Exists"}] for key in names.DRIVER_LABELS
    ]
    preinstalled_terms = [
        [
            toolkit_requirement,
            *({"key": key, "operator": "DoesNotExist"} for key in names.DRIVER_LABELS),
        ]
    ]
    terms = {
        "nodeSelectorTerms": [
            {"matchExpressions": requirements}
            for requirements in (managed_terms if has_managed_driver else preinstalled_terms)
        ]
    }
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "priorityClassName": installation.priority_class_name,
        "imagePullSecrets": installation.image_pull_secrets,
        "tolerations": installation.tolerations,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        "terminationGracePeriodSeconds": 5,
        "containers": [_build_container(variant, names.DRIVER_ROOT if has_managed_driver else "/")],
        "volumes": [
            # The agent creates and deletes it. The kubelet would never delete it.
            {"name": "install", "hostPath": {"path": names.TOOLKIT_DIRECTORY, "type": "Directory"}},
            {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
        ],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": installation.namespace, "labels": labels},
        "spec": {
            "selector": {"matchLabels": selector},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def _build_container(variant: ToolkitVariant, driver_root: str) -> Object:
    environment = {
        "RUNTIME": variant.runtime,
        "NVIDIA_RUNTIME_SET_AS_DEFAULT": "false",
        "NVIDIA_CONTAINER_RUNTIME_RUNTIMES": _LOW_LEVEL_RUNTIMES.get(variant.runtime, "runc,crun"),
        "NVIDIA_DRIVER_ROOT": driver_root,
        "TOOLKIT_INSTALL_DIR": names.TOOLKIT_DIRECTORY,
        # Its lock keeps a new pod from installing while the last one is still there.
        "TOOLKIT_PID_FILE": f"{names.TOOLKIT_DIRECTORY}/toolkit.pid",
        "HOST_ROOT_MOUNT": names.HOST_MOUNT,
        "NVIDIA_VISIBLE_DEVICES": "void",
    }
    return {
        "name": "toolkit",
        "image": variant.image,
        "imagePullPolicy": "IfNotPresent",
        # As a flag, so that an image too old to know it fails, and does not edit the runtime.
        "args": ["--no-runtime-config"],
        "env": [{"name": name, "value": value} for name, value in environment.items()],
        "resources": {"requests": {"cpu": "1m", "memory": "32Mi"}},
        "securityContext": {"privileged": True, "runAsUser": 0},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            # The installed programs reference each other by this path.
            {"name": "install", "mountPath": names.TOOLKIT_DIRECTORY},
            # The installer inspects the host to choose between its deb and rpm builds.
            {
                "name": "host",
                "mountPath": names.HOST_MOUNT,
                "readOnly": True,
                "mountPropagation": "HostToContainer",
            },
        ],
    }
