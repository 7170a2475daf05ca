"""nvidia-container-runtime on the host: preinstalled, or installed by NVIDIA's toolkit image."""

import re
import shutil
from contextlib import suppress

from stoker.api import names
from stoker.host.cdi_hook import is_executable_location
from stoker.host.driver_files import find_program
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.base import NVIDIA_PROGRAM
from stoker.host.runtimes.staged_files import UnsafeEditError

IMAGE_RUNTIME_PATH = f"{names.TOOLKIT_DIRECTORY}/toolkit/{NVIDIA_PROGRAM}"
# The installer writes this last.
_INSTALL_COMPLETE_FILE = f"{names.TOOLKIT_DIRECTORY}/toolkit/.config/{NVIDIA_PROGRAM}/config.toml"
_HOST_CONFIG = f"/etc/{NVIDIA_PROGRAM}/config.toml"
_SYMLINK_PATH = f"/usr/local/bin/{NVIDIA_PROGRAM}"


def create_install_directory(host: HostFilesystem) -> None:
    """Create the hostPath directory of the toolkit pod, which the kubelet does not create."""
    if not is_executable_location(host.resolve_path(IMAGE_RUNTIME_PATH)):
        raise UnsafeEditError(
            f"{names.TOOLKIT_DIRECTORY} is mounted noexec or read-only. Install NVIDIA's toolkit "
            "on the node, and set spec.toolkit.nvidiaRuntime to Host."
        )
    host.resolve_path(names.TOOLKIT_DIRECTORY).mkdir(parents=True, exist_ok=True)


def find_runtime_program(host: HostFilesystem, source: str) -> str:
    if source == "Image":
        if not host.find_file(_INSTALL_COMPLETE_FILE):
            raise UnsafeEditError(
                "NVIDIA's image has not installed the toolkit yet. If this persists, describe the "
                f"{names.TOOLKIT} pod on the node."
            )
        return IMAGE_RUNTIME_PATH
    path = find_program(host, NVIDIA_PROGRAM, follow_symlinks=False)
    if path is None or host.resolve_symlinks(path) == host.resolve_symlinks(IMAGE_RUNTIME_PATH):
        raise UnsafeEditError(
            f"The node has no {NVIDIA_PROGRAM}. Install nvidia-container-toolkit on it, or set "
            "spec.toolkit.nvidiaRuntime to Image."
        )
    return path


def check_driver_root_setting(host: HostFilesystem, root: str) -> str | None:
    """Return an error if the preinstalled toolkit is not configured for the driver `root`."""
    setting = rf"""^\s*root\s*=\s*["']{re.escape(root)}/?["']"""
    if not root or re.search(setting, host.read_text(_HOST_CONFIG) or "", re.MULTILINE):
        return None
    return (
        f"The node's NVIDIA runtime does not look for the driver in {root}. Run `sudo nvidia-ctk "
        f"config --in-place --set nvidia-container-cli.root={root}` on the node, or set "
        "spec.toolkit.nvidiaRuntime to Image."
    )


def create_path_symlink(host: HostFilesystem) -> None:
    with suppress(FileExistsError):
        host.resolve_entry(_SYMLINK_PATH).symlink_to(IMAGE_RUNTIME_PATH)


def is_installed(host: HostFilesystem) -> bool:
    return host.resolve_path(names.TOOLKIT_DIRECTORY).exists()


def uninstall(host: HostFilesystem) -> None:
    link = host.resolve_entry(_SYMLINK_PATH)
    if link.is_symlink() and str(link.readlink()) == IMAGE_RUNTIME_PATH:
        link.unlink()
    if is_installed(host):
        shutil.rmtree(host.resolve_path(names.TOOLKIT_DIRECTORY))
