"""The DaemonSets that run an NVIDIA daemon on the nodes whose agents request one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.api import names
from stoker.api.base import Object
from stoker.core.installation import InstallationSettings


def build_field_ref_env(name: str, path: str) -> Object:
    """Return an environment variable that has the value of the pod's field at `path`."""
    return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}


@dataclass(frozen=True)
class DaemonSetTemplate:
    component: str
    """The component label, which is also the name of the package that the pod runs."""
    node_label: str
    extra_pod_spec: Object
    """Additional fields of the pod spec."""
    directories: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """The host path and mount path of each additional volume, by volume name."""
    environment: Sequence[Object] = ()

    def build_daemon_sets(
        self, labels_by_node: Iterable[Mapping[str, str]], installation: InstallationSettings
    ) -> list[Object]:
        """Return the DaemonSet, or an empty list if no node has `node_label`."""
        if not any(self.node_label in labels for labels in labels_by_node):
            return []
        selector = names.APP | {names.COMPONENT_LABEL: self.component}
        labels, name = selector | names.MANAGED, f"stoker-{self.component}"
        metadata = {"name": name, "namespace": installation.namespace, "labels": labels}
        spec = {
            "selector": {"matchLabels": selector},
            # Restarting the daemon kills its clients, so a Stoker upgrade must not replace it.
            "updateStrategy": {"type": "OnDelete"},
            "template": {
                "metadata": {"labels": labels},
                "spec": self._build_pod_spec(installation),
            },
        }
        return [{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}]

    def _build_pod_spec(self, installation: InstallationSettings) -> Object:
        host_paths = {name: path for name, (path, _) in self.directories.items()}
        return {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "priorityClassName": installation.priority_class_name,
            "imagePullSecrets": installation.image_pull_secrets,
            "tolerations": installation.tolerations,
            "nodeSelector": {self.node_label: "true"},
            **self.extra_pod_spec,
            "terminationGracePeriodSeconds": 10,
            "containers": [self._build_container(installation)],
            "volumes": [
                *(
                    {"name": name, "hostPath": {"path": path, "type": "Directory"}}
                    for name, path in {"host": "/", "dev": "/dev", **host_paths}.items()
                ),
                {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}},
            ],
        }

    def _build_container(self, installation: InstallationSettings) -> Object:
        host_mount = {"name": "host", "mountPath": names.HOST_MOUNT}
        return {
            "name": self.component,
            "image": installation.image,
            "imagePullPolicy": installation.image_pull_policy,
            "command": ["python3", "-m", f"stoker.{self.component}"],
            "env": [
                {"name": "STOKER_LOG_LEVEL", "value": installation.log_level},
                {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
                *self.environment,
            ],
            # No limit: a daemon's memory grows with its GPUs and clients.
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
            "securityContext": {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True},
            "terminationMessagePath": "/tmp/termination-log",
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                host_mount | {"mountPropagation": "HostToContainer"},
                {"name": "dev", "mountPath": "/dev"},
                *(
                    {"name": name, "mountPath": mount_path}
                    for name, (_, mount_path) in self.directories.items()
                ),
                {"name": "tmp", "mountPath": "/tmp"},
            ],
        }
