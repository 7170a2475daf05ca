"""The DaemonSets that install a driver with NVIDIA's image, and that pre-pull the image.

Each build has one of each, selected by a Node label. The installer's update strategy is OnDelete,
so neither a proxy change nor a Stoker upgrade restarts a driver that is in use.
"""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from stoker.api import names
from stoker.api.base import Object
from stoker.api.driver import Driver
from stoker.api.installer import DriverBuild
from stoker.components.daemon_set import build_field_ref_env
from stoker.components.driver import mounts as driver_mounts
from stoker.core.digest import compute_digest
from stoker.core.installation import InstallationSettings

_PERMIT_FILE, _READY_FILE = names.DRIVER_PERMIT_FILE, names.DRIVER_READY_FILE
_AWAIT_PERMIT_SCRIPT = f"""trap 'exit 1' TERM
until test "$(cat {_PERMIT_FILE} 2>/dev/null)" = "$DRIVER_CONFIG_DIGEST"; do sleep 1; done"""
# Older images write no status for their daemons. The root is mounted last of all.
# nvidia-smi runs only to create the device nodes in that root, for at most 10 seconds. It fails or
# hangs if one GPU does, so its result is ignored: the agent validates each GPU separately.
_STARTUP_PROBE_SCRIPT = f"""set -e
test -f /sys/module/nvidia/refcnt
test "$(cat {names.DRIVER_DAEMONS_FILE} 2>/dev/null || echo Ready)" = Ready
test / -ef {names.DRIVER_ROOT}
nvidia-smi >/dev/null 2>&1 &
polls=0
while kill -0 $! 2>/dev/null && test $((polls += 1)) -le 50 && sleep 0.2; do :; done
test $polls -le 50 || kill -9 $! || true
mkdir -p {names.DRIVER_RUN}/validations
echo "$DRIVER_CONFIG_DIGEST" > {_READY_FILE}.new
mv {_READY_FILE}.new {_READY_FILE}"""
# The agent closes the GPUs when this file is deleted, so a restarting installer can unload.
_CLEAR_READY_HOOK = {"exec": {"command": ["sh", "-c", f"rm -f {_READY_FILE}"]}}
_IDLE_SCRIPT = "trap 'exit 0' TERM; while :; do sleep 3600 & wait; done"
_PROBE_PERIOD_SECONDS, _STARTUP_TIMEOUT_SECONDS = 2, 86400  # The rollout sets the real timeout.


def format_daemon_set_name(component: str, revision: str) -> str:
    return f"stoker-{component}-{revision}"


def get_pod_annotations(daemon_set: Object) -> Mapping[str, str]:

    annotations: Mapping[str, str] = daemon_set["spec"]["template"]["metadata"].get(
        "annotations", {}
    )
    return annotations


def parse_build_annotation(daemon_set: Object) -> DriverBuild | None:
    try:
        return DriverBuild.model_validate_json(
            get_pod_annotations(daemon_set).get(names.BUILD_ANNOTATION, "")
        )
    except ValidationError:
        return None


def build_installer_daemon_set(
    build: DriverBuild,
    driver: Driver,
    config_map_keys: Mapping[str, Sequence[str]],
    installation: InstallationSettings,
) -> Object:
    """`driver` supplies registry and repository access, and `config_map_keys` each ConfigMap's
    keys.
    """
    mounts = [
        *driver_mounts.build_required_mounts(build),
        *driver_mounts.build_repository_mounts(build, driver, config_map_keys),
    ]
    base_container = {
        **_build_base_container(build, driver, config_map_keys),
        "securityContext": {"privileged": True, "runAsUser": 0, "seLinuxOptions": {"level": "s0"}},
        "volumeMounts": [mount for volume_mount in mounts for mount in volume_mount.mounts],
    }
    driver_container = {
        "name": "driver",
        "command": ["nvidia-driver", "init"],
        "startupProbe": {
            "exec": {"command": ["sh", "-c", _STARTUP_PROBE_SCRIPT]},
            "periodSeconds": _PROBE_PERIOD_SECONDS,
            "timeoutSeconds": 60,
            "failureThreshold": _STARTUP_TIMEOUT_SECONDS // _PROBE_PERIOD_SECONDS,
        },
        "lifecycle": {"postStart": _CLEAR_READY_HOOK, "preStop": _CLEAR_READY_HOOK},
    }
    peermem_probe = {
        "exec": {"command": ["nvidia-driver", "probe_nvidia_peermem"]},
        "timeoutSeconds": 10,
    }
    peermem_container = {
        "name": "peermem",
        "command": ["nvidia-driver", "reload_nvidia_peermem"],
        "startupProbe": peermem_probe
        | {"periodSeconds": 10, "failureThreshold": _STARTUP_TIMEOUT_SECONDS // 10},
        # The network operator unloads the module when it replaces its driver.
        "livenessProbe": peermem_probe | {"periodSeconds": 30, "failureThreshold": 1},
    }
    init_container = {
        "name": "await-permit",
        "command": ["sh", "-c", _AWAIT_PERMIT_SCRIPT],
        "volumeMounts": [{"name": "run-nvidia", "mountPath": names.DRIVER_RUN, "readOnly": True}],
    }
    installer_selector = {"matchLabels": names.APP | {names.COMPONENT_LABEL: names.INSTALLER}}
    anti_affinity_terms = [
        {"labelSelector": installer_selector, "topologyKey": "kubernetes.io/hostname"}
    ]
    pod = {
        **_build_base_pod_spec(driver, installation),
        "nodeSelector": {names.DRIVER_LABEL: build.revision},
        "affinity": {
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": anti_affinity_terms
            }
        },
        "hostPID": True,
        # The startup taint can keep CoreDNS Pending until this pod has installed a driver.
        "dnsPolicy": "ClusterFirst" if _may_need_cluster_dns(build, driver) else "Default",
        "initContainers": [base_container | init_container],
        "containers": [
            base_container | driver_container,
            *([base_container | peermem_container] if build.peermem else []),
        ],
        "volumes": [volume_mount.volume for volume_mount in mounts],
    }
    build_annotation = {
        names.BUILD_ANNOTATION: build.model_dump_json(by_alias=True, exclude_defaults=True)
    }
    return _build_daemon_set(
        names.INSTALLER,
        build,
        pod,
        installation,
        build_annotation | driver_mounts.build_parameter_annotations(build),
    )


def build_puller_daemon_set(
    build: DriverBuild,
    driver: Driver,
    config_map_keys: Mapping[str, Sequence[str]],
    installation: InstallationSettings,
) -> Object:
    """Return the DaemonSet of an idle pod that runs the installer's image.

    A running pod shows that the image is pulled and suits the node, and protects it from garbage
    collection. It references the installer's Secrets and ConfigMaps, so that a missing one is
    detected before a drain.
    """
    container = _build_base_container(build, driver, config_map_keys)
    container |= {
        "name": "pull",
        "command": ["sh", "-c", _IDLE_SCRIPT],
        "securityContext": {
            "runAsUser": 65534,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    pod = {
        **_build_base_pod_spec(driver, installation),
        "nodeSelector": {names.NEXT_DRIVER_LABEL: build.revision},
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
    }
    return _build_daemon_set(names.PULLER, build, pod, installation, {})


def _may_need_cluster_dns(build: DriverBuild, driver: Driver) -> bool:
    """Return whether the installer may have to resolve the name of a Service.

    The addresses in a custom image, a mirror's repository files and a Secret are unknown here.
    """
    access = driver.access
    if build.recipe.image or access.mirror_config_map or access.secret_env:
        return True
    values = (access.proxy.http_proxy, access.proxy.https_proxy, *build.recipe.env.values())
    host_names = re.findall(r"://(?:[^/@\s]*@)?([-\w.]+)", " ".join(filter(None, values)))
    # SERVICE, SERVICE.NAMESPACE, or SERVICE.NAMESPACE.svc with an optional cluster domain.
    return any(host.count(".") < 2 or "svc" in host.split(".") for host in host_names)


def _build_daemon_set(
    component: str,
    build: DriverBuild,
    pod: Object,
    installation: InstallationSettings,
    annotations: Mapping[str, str],
) -> Object:
    selector = names.APP | {names.COMPONENT_LABEL: component, names.DRIVER_LABEL: build.revision}
    labels = selector | names.MANAGED
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {
            "name": format_daemon_set_name(component, build.revision),
            "namespace": installation.namespace,
            "labels": labels,
        },
        "spec": {
            "selector": {"matchLabels": selector},
            "updateStrategy": {"type": "OnDelete"},
            "template": {
                "metadata": {
                    "labels": labels,
                    "annotations": {**annotations, names.DIGEST_ANNOTATION: compute_digest(pod)},
                },
                "spec": pod,
            },
        },
    }


def _build_base_pod_spec(driver: Driver, installation: InstallationSettings) -> Object:
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "priorityClassName": installation.priority_class_name,
        "imagePullSecrets": [{"name": secret} for secret in driver.access.image_pull_secrets],
        # A taint that evicted this pod would unload the driver.
        "tolerations": [{"operator": "Exists"}],
    }


def _build_base_container(
    build: DriverBuild, driver: Driver, config_map_keys: Mapping[str, Sequence[str]]
) -> Object:
    access = driver.access
    # A missing ConfigMap shows in the pod's status for envFrom, but not for a volume.
    config_map_names = (
        () if build.recipe.precompiled else (access.ca_config_map, access.mirror_config_map)
    )
    sources = [
        {"configMapRef": {"name": name}}
        for name in config_map_names
        if name and name not in config_map_keys
    ]
    sources += [{"secretRef": {"name": access.secret_env}}] if access.secret_env else []
    proxies = {key: value for key, value in access.proxy.model_dump().items() if value}
    env = {
        **build.recipe.env,
        **proxies,
        **{key.upper(): value for key, value in proxies.items()},
        "KERNEL_MODULE_TYPE": build.module_type.lower(),
        "OPEN_KERNEL_MODULES_ENABLED": str(build.module_type == "Open").lower(),  # Before 2025.
        "DRIVER_CONFIG_DIGEST": build.revision,
        "NVIDIA_VISIBLE_DEVICES": "void",
    }
    if build.peermem:
        env["GPU_DIRECT_RDMA_ENABLED"] = "true"
        env["USE_HOST_MOFED"] = "true" if build.peermem == "Host" else "false"
    fields = {"NODE_NAME": "spec.nodeName", "NODE_IP": "status.hostIP"}
    return {
        "image": build.image,
        "imagePullPolicy": "IfNotPresent",
        "env": [
            # Kubernetes would expand $(NAME) in a value.
            *({"name": key, "value": env[key].replace("$", "$$")} for key in sorted(env)),
            *(build_field_ref_env(key, path) for key, path in fields.items()),
        ],
        "envFrom": sources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
