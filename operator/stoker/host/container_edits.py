"""The container edits that give access to GPUs, as a CDI spec or as plain devices and mounts."""

import json
import platform
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stoker.api import names
from stoker.api.base import Object
from stoker.core.hardware import DriverFiles
from stoker.host.cdi_hook import CDIHook
from stoker.host.driver_files import get_multiarch_triplet

SPEC_NAME = "stoker.dev-gpu.json"
CDI_VERSION = "0.5.0"  # The lowest sufficient version, which containerd 1.7 accepts.
CONTROL_NODES = (
    "/dev/nvidiactl",
    "/dev/nvidia-uvm",
    "/dev/nvidia-uvm-tools",
    "/dev/nvidia-modeset",
)
# CUDA images set this to "all", so NVIDIA's runtime would add GPUs that were not allocated.
ENVIRONMENT = {"NVIDIA_VISIBLE_DEVICES": "void"}
# Must not be empty. Under runc before 1.3, a hook without `env` inherits the container's
# environment, so an image's LD_PRELOAD would run as root on the host (CVE-2025-23266).
_HOOK_ENVIRONMENT = ("NVIDIA_CTK_DEBUG=false",)

# Programs dlopen these unversioned names, although only development packages provide them.
_UNVERSIONED_NAMES = {
    "libcuda.so": "libcuda.so.1",
    "libnvidia-opticalflow.so": "libnvidia-opticalflow.so.1",
}
_FILE_OPTIONS = ["ro", "nosuid", "nodev", "rbind", "rprivate"]
SOCKET_OPTIONS = ["nosuid", "nodev", "noexec", "rbind", "rprivate"]


@dataclass(frozen=True)
class ContainerEditsBuilder:
    files: DriverFiles
    control_nodes: Sequence[str]
    gpu_nodes: Mapping[str, Sequence[str]]
    """The device nodes of each GPU and of each static MIG instance, by UUID."""
    machine: str = field(default_factory=platform.machine)
    device_numbers: Mapping[str, str] = field(default_factory=dict)
    """The major:minor of each device node, by path."""

    def build_plain_mounts(self) -> dict[str, str]:
        """Return host paths by container path, for use when no hook updates the linker cache.

        The loader then searches only its built-in directories. Debian and RHEL have none in common,
        so each library is mounted in both.
        """
        libraries = {**self.files.libraries, **self._get_unversioned_aliases(self.files.libraries)}
        return self._build_non_library_mounts() | {
            f"{directory}/{name}": path
            for directory in (self._library_directory, "/usr/lib64")
            for name, path in libraries.items()
        }

    def build_cdi_spec(self, hook: CDIHook | None) -> Object:
        mounts, hooks = (
            self._build_mounts_and_hooks(hook) if hook else (self.build_plain_mounts(), [])
        )
        common_edits: Object = {
            "env": [f"{name}={value}" for name, value in ENVIRONMENT.items()],
            "deviceNodes": self._build_device_nodes(self.control_nodes),
            "mounts": [
                *(
                    build_mount(container_path, path, _FILE_OPTIONS)
                    for container_path, path in mounts.items()
                ),
                *(
                    build_mount(path.removeprefix(self.files.root), path, SOCKET_OPTIONS)
                    for path in self.files.sockets
                ),
            ],
        }
        return {
            "cdiVersion": CDI_VERSION,
            "kind": names.CDI_KIND,
            "devices": [
                {"name": uuid, "containerEdits": {"deviceNodes": self._build_device_nodes(nodes)}}
                for uuid, nodes in self.gpu_nodes.items()
            ],
            "containerEdits": common_edits | ({"hooks": hooks} if hooks else {}),
        }

    def _build_device_nodes(self, paths: Sequence[str]) -> list[Object]:
        return [build_device_node(path, self.device_numbers.get(path)) for path in paths]

    @property
    def _library_directory(self) -> str:
        return f"/usr/lib/{get_multiarch_triplet(self.machine)}"

    def _build_mounts_and_hooks(self, hook: CDIHook) -> tuple[dict[str, str], list[Object]]:
        """Mount libraries under their full names. `hook` creates the symlinks and the cache."""
        directory = self._library_directory
        full_names = {name: posixpath.basename(path) for name, path in self.files.libraries.items()}
        mounts = {
            f"{directory}/{full_names[name]}": host_path
            for name, host_path in self.files.libraries.items()
        }
        links = full_names | self._get_unversioned_aliases({name: name for name in full_names})
        arguments_by_command = {
            "create-symlinks": [
                argument
                for link, target in links.items()
                if link != target
                for argument in ("--link", f"{target}::{directory}/{link}")
            ],
            "enable-cuda-compat": [f"--host-driver-version={self.files.version}"],
            "update-ldcache": ["--folder", directory],
            "disable-device-node-modification": [],
        }
        hooks = [
            {
                "hookName": "createContainer",
                "path": hook.path,
                "args": ["nvidia-cdi-hook", command, *arguments],
                "env": list(_HOOK_ENVIRONMENT),
            }
            for command, arguments in arguments_by_command.items()
            if command in hook.commands
        ]
        return self._build_non_library_mounts() | mounts, hooks

    def _build_non_library_mounts(self) -> dict[str, str]:
        programs = {f"/usr/bin/{name}": path for name, path in self.files.programs.items()}
        return programs | dict(self.files.data)

    @staticmethod
    def _get_unversioned_aliases(by_soname: Mapping[str, str]) -> dict[str, str]:
        return {
            alias: by_soname[name]
            for alias, name in _UNVERSIONED_NAMES.items()
            if name in by_soname
        }


def parse_mig_devices(spec_text: str) -> dict[str, dict[str, str]]:
    """Return the device nodes of each MIG instance in a CDI spec, as major:minor by path.

    The result is empty if `spec_text` is not the output of `ContainerEditsBuilder.build_cdi_spec`.
    """
    try:
        return {
            device["name"]: {
                node["path"]: f"{int(node['major'])}:{int(node['minor'])}"
                for node in device["containerEdits"]["deviceNodes"]
            }
            for device in json.loads(spec_text)["devices"]
            if device["name"].startswith("MIG-")
        }
    except ValueError, KeyError, TypeError, AttributeError:
        return {}


def build_device_node(path: str, device_number: str | None) -> Object:
    """Return the CDI entry for `path`, with `device_number` (major:minor) if it is known.

    The number must be in the spec: containerd caches its own lookup until the spec changes, and
    nvidia-uvm gets a new major number each time that it is loaded.
    """
    if not device_number:
        return {"path": path}
    major, minor = map(int, device_number.split(":"))
    return {"path": path, "type": "c", "major": major, "minor": minor}


def build_mount(container_path: str, host_path: str, options: list[str]) -> Object:
    return {"hostPath": host_path, "containerPath": container_path, "options": options}
