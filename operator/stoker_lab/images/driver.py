"""A simulated NVIDIA driver image: one layer that all tags share, and a small one for each tag."""

import io
import shutil
import tarfile
from pathlib import Path

from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.images.archive import PATH_VARIABLE, build_archive
from stoker_lab.images.image import Image, get_or_build_image
from stoker_lab.images.rootfs import add_tools
from stoker_lab.images.source_digest import get_source_digest
from stoker_lab.sim import build, driver_files
from stoker_lab.sim.driver_image import BINARIES_PATH, DESCRIPTION_PATH, DriverImage

_SCRIPTS = Path(__file__).with_name("driver_scripts")
_SIMULATOR = "usr/lib/simulator"
# Not BusyBox: its chroot and env would run its own modprobe, which reaches the real kernel.
_TOOLS = (
    "cat chmod chroot cp cut dash date echo env false flock grep head id ln ls mkdir mknod mount "
    "mv nsenter printf readlink rm rmdir sed sleep stat tail test timeout touch tr true umount wc"
)
_DAEMONS = ("nvidia-persistenced", "nv-fabricmanager", "nvlsm")
_WRAPPERS = {
    "usr/bin/sh": 'is_lab_node && mount_kernel_files\nexec dash "$@"',
    "usr/sbin/modprobe": 'run_step modprobe "$@"\nexit',
    "usr/sbin/rmmod": 'run_on_node /usr/sbin/rmmod "$@"',
    "usr/bin/.simulated-gpu-reset": 'run_on_node /usr/bin/.simulated-gpu-reset "$@"',
    "usr/bin/.simulated-gpu-setting": 'run_on_node /usr/bin/.simulated-gpu-setting "$@"',
}
_MODULES = (
    "nvidia nvidia_uvm nvidia_modeset nvidia_peermem nouveau mlx5_core ib_umad firmware_class"
)
_KERNEL_FILES = (
    *(f"sys/module/{name}" for name in _MODULES.split()),
    "proc/driver/nvidia",
    "proc/driver/nvidia-nvswitch",
)
_DIRECTORIES = ("drivers", "usr/lib/firmware", "run/nvidia", "etc/ld.so.conf.d", BINARIES_PATH)


def build_driver_base_image() -> Image:
    """Build the shared layer. As in the real image, `init` installs the driver's files."""
    binaries = driver_files.build_common_binaries()
    scripts = [_SCRIPTS / "common.sh", _SCRIPTS / "nvidia-driver"]
    daemon = build.build_daemon()

    def write_image(image: Image) -> None:
        with build_archive(image, {}) as root:
            add_tools(root, _TOOLS.split())
            for name in _DIRECTORIES:
                (root / name).mkdir(parents=True, exist_ok=True)
            for name, binary in binaries.items():
                shutil.copy(binary, root / BINARIES_PATH / name)
            for name in _DAEMONS:
                shutil.copy(daemon, root / "usr/bin" / name)
            _add_scripts(root)

    contents = [file.read_bytes() for file in (*scripts, daemon, *binaries.values())]
    return get_or_build_image("driver-base", get_source_digest(__file__, contents), write_image)


def build_driver_layer(image: DriverImage) -> bytes:
    files = {
        DESCRIPTION_PATH: image.model_dump_json().encode(),
        "etc/os-release": image.system.os_release.encode(),
    }
    for name, binary in driver_files.build_versioned_binaries(image.version).items():
        files[f"{BINARIES_PATH}/{name}"] = binary.read_bytes()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return layer.getvalue()


def build_driver_config(image: DriverImage) -> dict[str, object]:
    variables = {
        "DRIVER_VERSION": image.version,
        "DRIVER_BRANCH": image.branch,
        "TARGETARCH": get_host_architecture().name,
        "NVIDIA_VISIBLE_DEVICES": "void",
        **({"KERNEL_VERSION": image.system.kernel} if image.precompiled else {}),
    }
    return {
        "Env": [PATH_VARIABLE, *(f"{name}={value}" for name, value in variables.items())],
        "Entrypoint": ["nvidia-driver", "init"],
        "WorkingDir": "/drivers",
    }


def _add_scripts(root: Path) -> None:
    shutil.copy(_SCRIPTS / "common.sh", root / _SIMULATOR)
    scripts = {"usr/local/bin/nvidia-driver": (_SCRIPTS / "nvidia-driver").read_text()}
    for name, body in _WRAPPERS.items():
        scripts[name] = f"#!/bin/dash\n. /{_SIMULATOR}/common.sh\n{body}\n"
    for name, text in scripts.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    for name in _KERNEL_FILES:
        link = root / _SIMULATOR / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"/proc/1/root/{name}")
