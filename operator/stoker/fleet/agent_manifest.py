"""The agent's DaemonSet."""

from stoker.api import names
from stoker.api.base import Object
from stoker.components.daemon_set import build_field_ref_env
from stoker.core.digest import compute_digest
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.installation import InstallationSettings
from stoker.core.node_paths import NodePaths
from stoker.core.views import Replacement


def build_agent_daemon_set(
    policy: EffectivePolicy, installation: InstallationSettings, live: Object | None = None
) -> Object:
    """Return the DaemonSet.

    A new node affinity replaces every agent, so that of `live` is kept if the scope cannot be met.
    """
    pod = _build_pod_spec(policy, installation)
    if live and policy.is_scope_unmet:
        live_affinity = live["spec"]["template"]["spec"].get("affinity", {})
        if node_affinity := live_affinity.get("nodeAffinity"):
            pod["affinity"]["nodeAffinity"] = node_affinity
    labels = names.AGENT_SELECTOR | names.MANAGED
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": names.AGENT, "namespace": installation.namespace, "labels": labels},
        "spec": {
            "selector": {"matchLabels": names.AGENT_SELECTOR},
            "updateStrategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {
                    "maxSurge": policy.spec.rollout.max_unavailable,
                    "maxUnavailable": 0,
                },
            },
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": {
                        names.DIGEST_ANNOTATION: compute_digest(pod),
                        names.AGENT_LOCK_ANNOTATION: "true",
                    },
                },
                "spec": pod,
            },
        },
    }


def _build_anti_affinity() -> Object:
    """Keep a successor unscheduled until the controller allows it. See agent_replacement."""
    exemption = {
        "key": names.REPLACEMENT_LABEL,
        "operator": "NotIn",
        "values": [Replacement.OVERLAP.value],
    }
    selector = {"matchLabels": names.AGENT_SELECTOR, "matchExpressions": [exemption]}
    term = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
    return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}


def compute_pod_digest(daemon_set: Object) -> str:
    """Return the digest annotation that an up-to-date agent pod has."""
    return compute_digest(daemon_set["spec"]["template"]["spec"])


def _build_pod_spec(policy: EffectivePolicy, installation: InstallationSettings) -> Object:
    terms = [
        {"matchExpressions": [requirement.to_wire() for requirement in term]}
        for term in policy.agent_affinity_terms
    ]
    return {
        "serviceAccountName": installation.service_account,
        "priorityClassName": installation.priority_class_name,
        "imagePullSecrets": installation.image_pull_secrets,
        "tolerations": [
            *installation.tolerations,
            {"key": names.DEVICES_CHANGING_TAINT, "operator": "Exists", "effect": "NoSchedule"},
        ],
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}
            },
            "podAntiAffinity": _build_anti_affinity(),
        },
        "hostPID": True,
        "enableServiceLinks": False,
        # Shutdown first waits up to 10 seconds for the devices-changing taint.
        "terminationGracePeriodSeconds": 20,
        "containers": [_build_container(installation)],
        # No DirectoryOrCreate volumes: the kubelet would leave those on every node, CPU ones too.
        "volumes": [
            {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
            {"name": "dev", "hostPath": {"path": "/dev", "type": "Directory"}},
            {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}},
        ],
    }


def _build_container(installation: InstallationSettings) -> Object:
    paths = installation.paths
    path_variables = NodePaths(paths.kubelet, paths.cdi_static, paths.cdi_dynamic).environment
    return {
        "name": "agent",
        "image": installation.image,
        "imagePullPolicy": installation.image_pull_policy,
        "command": ["python3", "-m", "stoker.agent"],
        "env": [
            build_field_ref_env("NODE_NAME", "spec.nodeName"),
            build_field_ref_env("POD_UID", "metadata.uid"),
            build_field_ref_env("POD_NAMESPACE", "metadata.namespace"),
            {"name": "STOKER_LOG_LEVEL", "value": installation.log_level},
            # Otherwise each of gRPC's threads slowly grows its own malloc arena.
            {"name": "MALLOC_ARENA_MAX", "value": "1"},
            # Otherwise glibc raises the threshold, and large read buffers fragment the heap.
            {"name": "MALLOC_MMAP_THRESHOLD_", "value": "65536"},
            # Where NVIDIA's runtime is the default, keep it from injecting a driver here.
            {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"},
            *({"name": name, "value": path} for name, path in path_variables.items()),
        ],
        "ports": [
            {"name": "health", "containerPort": names.HEALTH_PORT, "protocol": "TCP"},
            {"name": "metrics", "containerPort": names.METRICS_PORT, "protocol": "TCP"},
        ],
        "startupProbe": _build_http_probe("/healthz", period_seconds=1, failure_threshold=120),
        "livenessProbe": _build_http_probe("/healthz", period_seconds=10, failure_threshold=3),
        "readinessProbe": _build_http_probe("/readyz", period_seconds=5, failure_threshold=3),
        "resources": installation.resources,
        "securityContext": {"privileged": True, "runAsUser": 0, "readOnlyRootFilesystem": True},
        # The default is in /dev, which is the node's /dev in this container.
        "terminationMessagePath": "/tmp/termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "host", "mountPath": names.HOST_MOUNT, "mountPropagation": "HostToContainer"},
            # A privileged container's own /dev lacks device nodes that are created later.
            {"name": "dev", "mountPath": "/dev"},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }


def _build_http_probe(path: str, *, period_seconds: int, failure_threshold: int) -> Object:
    return {
        "httpGet": {"path": path, "port": "health"},
        "periodSeconds": period_seconds,
        "timeoutSeconds": 5,
        "failureThreshold": failure_threshold,
    }
