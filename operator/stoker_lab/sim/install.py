"""Install a node's hardware and driver files in the current mount namespace, and update them."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stoker_lab.errors import LabError
from stoker_lab.sim import drm, file_tree, kernel_log, state
from stoker_lab.sim.driver_files import (
    get_nvml_path,
    list_stateful_libraries,
    render_command_scripts,
    render_driver_files,
)
from stoker_lab.sim.faults import Faults
from stoker_lab.sim.intel.faults import render_intel_log_messages
from stoker_lab.sim.intel.files import list_masked_directories
from stoker_lab.sim.kernel_files import (
    render_device_files,
    render_kernel_files,
    render_proc_devices,
    render_proc_modules,
)
from stoker_lab.sim.library_functions import hide_symbols
from stoker_lab.sim.meminfo import render_proc_meminfo
from stoker_lab.sim.mounts import MS_BIND, PrivateMounts, mount
from stoker_lab.sim.node import TRIPLET, Libraries, Node

DRIVER_ROOT = "/run/nvidia/driver"

_DRIVER_DIRECTORIES = (
    f"/usr/lib/{TRIPLET}",
    "/usr/lib",
    "/usr/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/bin",
    "/sbin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/lib/firmware",
    "/etc",
    "/etc/alternatives",
    "/etc/ld.so.conf.d",
    "/dev",
    "/sys/module",
)
_MASKED_DIRECTORIES = (
    "/sys/bus/pci",
    "/sys/kernel/iommu_groups",
    "/sys/class/dmi",
    "/sys/firmware",
    "/proc/driver",
)
# The files that a RHEL driver container mounts from its node to reach Red Hat's repositories.
_SUBSCRIPTION_FILES: file_tree.Tree = {
    "/etc/pki/entitlement/simulated.pem": "",
    "/etc/rhsm/rhsm.conf": "[server]\n",
    "/etc/yum.repos.d/redhat.repo": "# Managed by subscription-manager\n",
}
_DRIVER_TABLES = {"devices": render_proc_devices, "modules": render_proc_modules}


def install_machine(node: Node, staged: Path, mounts: PrivateMounts) -> None:
    root = Path("/")
    # The loader's cache is built without faults, so that clearing one needs no new cache.
    healthy = node.model_copy(update={"faults": Faults()})
    files = _render_files(healthy, staged) | render_command_scripts(staged.parent)
    for directory in [*map(Path, _DRIVER_DIRECTORIES), *find_library_directories()]:
        mounts.hide_driver(directory)
    for masked in (*map(Path, _MASKED_DIRECTORIES), *list_masked_directories(node)):
        mounts.mask_directory(masked)
    mutable_directories = map(Path, ("/etc", "/dev", "/sys/module"))
    for directory in sorted({*mutable_directories, *(Path(name).parent for name in files)}):
        mounts.make_writable(directory)
    file_tree.make_directory(Path("/sys/bus/pci/devices"))
    file_tree.update_tree(root, {}, files)
    kernel_log.create_log(root)
    _mask_proc_files(node)
    if node.stand_in_devices and node.machine.has_drm:
        drm.mount_placeholders(node)
    _rebuild_loader_cache(mounts)
    # A node boots with an empty log. `stoker-lab sim` logs the Xids of its initial faults.
    at_boot = healthy.model_copy(update={"faults": Faults(xids=node.faults.xids)})
    update_machine(root, healthy if node.replay_xids else at_boot, node, staged)


def install_os_files(node: Node, mounts: PrivateMounts) -> None:
    """Install a lab node's OS and kernel release. `stoker-lab sim` keeps the host's."""
    parameters = Path("/sys/module/firmware_class/parameters")
    mounts.mask_directory(parameters)
    release = f"{node.private_directory}/osrelease"
    files: file_tree.Tree = {
        "/usr/lib/os-release": node.system.os_release,
        "/etc/os-release": file_tree.Link("../usr/lib/os-release"),
        f"{parameters}/path": "\n",
        release: f"{node.system.kernel}\n",
    }
    file_tree.update_tree(
        Path("/"), {}, files | (_SUBSCRIPTION_FILES if node.system.is_rhel else {})
    )
    mount(release, Path("/proc/sys/kernel/osrelease"), flags=MS_BIND)


def update_machine(root: Path, old: Node, new: Node, staged: Path) -> None:
    """Update the files under the node's `root` from the state `old` to `new`."""
    old_files, new_files = _render_files(old, staged), _render_files(new, staged)
    unreported = new.faults.model_copy(update={"xids": old.faults.xids})
    before_xids = new.but(faults=unreported)
    _publish_library_state(root, before_xids, old.libraries)
    for name, render in _DRIVER_TABLES.items():
        if (table := root / new.private_directory[1:] / name).exists():
            text = render(new, table.read_text())
            with table.open("r+") as file:  # In place: it is bind-mounted over the kernel's.
                file.write(text)
                file.truncate()
    file_tree.update_tree(root, old_files, new_files)
    _publish_library_state(
        root,
        before_xids,
        [libraries for libraries in new.libraries if libraries not in old.libraries],
    )
    if old.load and new.load and (root / DRIVER_ROOT[1:] / "dev/null").exists():
        file_tree.update_tree(
            root / DRIVER_ROOT[1:], render_device_files(old), render_device_files(new)
        )
    new_faults = new.faults.active - old.faults.active
    kernel_log.append_messages(root, list(render_intel_log_messages(new.machine.cards, new_faults)))
    if new.faults.xids != old.faults.xids:  # As on hardware: the state, the log, then the event.
        kernel_log.log_new_xids(root, old, new)
        _publish_library_state(root, new, new.libraries)


@contextmanager
def open_node_root(node: Node) -> Iterator[Path | None]:
    """Yield the node's root, opened through any of its processes, or None if it is not running.

    The root is opened first and then identified by a directory that only this node has, so it does
    not matter if that process exits or its PID is reused.
    """
    for process in Path("/proc").glob("[0-9]*"):
        try:
            descriptor = os.open(f"{process}/root", os.O_PATH)
        except OSError:
            continue
        try:
            root = Path(f"/proc/self/fd/{descriptor}")
            if os.access(root / node.private_directory[1:], os.F_OK):
                yield root
                return
        finally:
            os.close(descriptor)
    yield None


def _publish_library_state(root: Path, node: Node, targets: Iterable[Libraries]) -> None:
    faults = (fault.partition("=") for fault, gpu in node.faults_and_quirks if gpu is None)
    missing = {function for kind, _, function in faults if kind == "missing"}
    for libraries in targets:
        hide_symbols(file_tree.resolve_path(root, get_nvml_path(libraries)), missing)
        rendered = state.encode_state(node, libraries.driver)
        for library in list_stateful_libraries(libraries):
            state.write_state(file_tree.resolve_path(root, library), rendered)


def _render_files(node: Node, staged: Path) -> file_tree.Tree:
    return render_kernel_files(node) | render_driver_files(node, staged)


def _mask_proc_files(node: Node) -> None:
    private = Path(node.private_directory)
    file_tree.make_directory(private)
    tables = [Path("/proc", name) for name in _DRIVER_TABLES]
    texts = {table: table.read_text() for table in tables if table.exists()}
    if node.machine.system_memory_kib:
        meminfo = Path("/proc/meminfo")
        texts[meminfo] = render_proc_meminfo(node, meminfo.read_text())
    for path, text in texts.items():
        (private / path.name).write_text(text)
        (private / path.name).chmod(0o644)
        mount(private / path.name, path, flags=MS_BIND)


def find_library_directories() -> list[Path]:
    """Return the directories in which the loader finds NVIDIA's libraries."""
    cached = [line.rpartition(" => ")[2] for line in _run_ldconfig("-p", check=False).splitlines()]
    libraries = [Path(path) for path in cached if "/libcuda.so" in path or "/libnvidia-" in path]
    for directory in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        candidates = (Path(directory, name) for name in ("libcuda.so.1", "libnvidia-ml.so.1"))
        libraries += [path for path in candidates if os.access(path, os.F_OK)]
    return [library.parent for library in libraries]


def _rebuild_loader_cache(mounts: PrivateMounts) -> None:
    if (aux_cache := Path("/var/cache/ldconfig")).is_dir():
        mounts.mask_directory(aux_cache)
    _run_ldconfig("-X", check=True)  # -X: update the cache only, not the host's symlinks.


def _run_ldconfig(option: str, *, check: bool) -> str:
    program = shutil.which("ldconfig", path="/usr/sbin:/sbin:/usr/bin")
    if not program:
        raise LabError("the GPU simulator needs a Linux with glibc, and this one has no ldconfig")
    result = subprocess.run([program, option], capture_output=True, text=True, check=False)
    if check and result.returncode:
        raise LabError(f"ldconfig could not list the simulated driver: {result.stderr.strip()}")
    return result.stdout
