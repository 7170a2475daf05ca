"""The volumes that NVIDIA's installer expects, and their paths on each distribution."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stoker.api import names
from stoker.api.base import GROUP, Object
from stoker.api.driver import Driver
from stoker.api.installer import DriverBuild

_MELLANOX_DRIVERS = "/run/mellanox/drivers"
_FIRMWARE_PATH = "/sys/module/firmware_class/parameters/path"
_SUSE = ("sles", "sl-micro")
_RED_HAT = ("rhel", "rhcos", "rocky", "ol", "centos")
# The directories for CA certificates and for repository files.
_DEBIAN_DIRECTORIES = ("/usr/local/share/ca-certificates", "/etc/apt/sources.list.d")
_DIRECTORIES_BY_DISTRIBUTION = {
    **dict.fromkeys(_RED_HAT, ("/etc/pki/ca-trust/extracted/pem", "/etc/yum.repos.d")),
    **dict.fromkeys(_SUSE, ("/etc/pki/trust/anchors", "/etc/zypp/repos.d")),
}


class VolumeMount(NamedTuple):
    volume: Object
    mounts: list[Object]


def build_required_mounts(build: DriverBuild) -> list[VolumeMount]:
    """Unlike NVIDIA's operator, do not mount the host's /var/log: installer logs would remain
    there.
    """
    sources = "/usr/src" if build.peermem == "Host" else f"{_MELLANOX_DRIVERS}/usr/src"
    or_create, propagation = "DirectoryOrCreate", {"mountPropagation": "HostToContainer"}
    mounts = [
        _build_host_mount(
            "run-nvidia", names.DRIVER_RUN, or_create, mountPropagation="Bidirectional"
        ),
        _build_host_mount("fabric-manager", "/run/nvidia-fabricmanager", or_create),
        _build_host_mount(
            "os-release", "/etc/os-release", "", mountPath="/host-etc/os-release", readOnly=True
        ),
        _build_host_mount("system-devices", "/sys/devices/system", "Directory"),
        _build_host_mount("firmware-path", _FIRMWARE_PATH, ""),
        _build_host_mount(
            "firmware", f"{names.DRIVER_ROOT}/lib/firmware", or_create, mountPath="/lib/firmware"
        ),
    ]
    if build.peermem:
        mounts += [
            _build_host_mount("network-driver", _MELLANOX_DRIVERS, or_create, **propagation),
            _build_host_mount(
                "network-sources",
                sources,
                or_create,
                mountPath=f"{_MELLANOX_DRIVERS}/usr/src",
                **propagation,
            ),
        ]
    if build.recipe.precompiled and build.distribution in _SUSE:
        mount_path = "/run/host/lib/modules"
        mounts.append(
            _build_host_mount(
                "modules", "/lib/modules", "Directory", mountPath=mount_path, readOnly=True
            )
        )
    return [*mounts, *_build_parameter_mounts(build)]


def build_repository_mounts(
    build: DriverBuild, driver: Driver, config_map_keys: Mapping[str, Sequence[str]]
) -> list[VolumeMount]:
    """Return the mounts with which an installer that compiles can download the kernel headers."""
    if build.recipe.precompiled:
        return []
    directories = _DIRECTORIES_BY_DISTRIBUTION.get(build.distribution, _DEBIAN_DIRECTORIES)
    mirror = driver.access.mirror_config_map
    config_maps = {"certificates": driver.access.ca_config_map, "mirror": mirror}
    mounts = [
        # Mount single files, so that the image's files remain and the installer can add more.
        VolumeMount(
            {"name": volume, "configMap": {"name": name}},
            [_build_file_mount(volume, directory, key) for key in config_map_keys[name]],
        )
        for (volume, name), directory in zip(config_maps.items(), directories, strict=True)
        if name and config_map_keys.get(name)
    ]
    return [*mounts, *([] if mirror else _build_subscription_mounts(build.distribution))]


def build_parameter_annotations(build: DriverBuild) -> dict[str, str]:
    """Return the kernel module parameters as pod annotations, which are mounted as files."""
    parameters_by_field = build.recipe.module_parameters.model_dump()
    modules = {
        key if key == "nvidia" else f"nvidia-{key}": parameters_by_field[key]
        for key in parameters_by_field
    }
    return {
        f"{GROUP}/{module}.conf": "\n".join(lines) + "\n"
        for module, lines in modules.items()
        if lines
    }


def _build_parameter_mounts(build: DriverBuild) -> list[VolumeMount]:
    items = [
        {
            "path": key.partition("/")[2],
            "fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{key}']"},
        }
        for key in build_parameter_annotations(build)
    ]
    mounts = [_build_file_mount("parameters", "/drivers", str(item["path"])) for item in items]
    return [VolumeMount({"name": "parameters", "downwardAPI": {"items": items}}, mounts)] * bool(
        items
    )


def _build_subscription_mounts(distribution: str) -> list[VolumeMount]:
    if distribution == "rhel":
        host_paths = [
            ("/etc/pki/entitlement", "Directory", "/run/secrets/etc-pki-entitlement"),
            ("/etc/yum.repos.d/redhat.repo", "File", "/run/secrets/redhat.repo"),
            ("/etc/rhsm", "Directory", "/run/secrets/rhsm"),
        ]
    elif distribution in _SUSE:
        host_paths = [("/etc/zypp/credentials.d", "Directory", "/etc/zypp/credentials.d")]
    else:
        host_paths = []
    return [
        _build_host_mount(
            f"subscription-{index}", path, path_type, mountPath=mount_path, readOnly=True
        )
        for index, (path, path_type, mount_path) in enumerate(host_paths)
    ]


def _build_host_mount(name: str, path: str, path_type: str, **mount: object) -> VolumeMount:
    volume = {"name": name, "hostPath": {"path": path, "type": path_type}}
    return VolumeMount(volume, [{"name": name, "mountPath": path, **mount}])


def _build_file_mount(volume: str, directory: str, name: str) -> Object:
    return {"name": volume, "mountPath": f"{directory}/{name}", "subPath": name, "readOnly": True}
