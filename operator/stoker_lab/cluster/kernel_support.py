"""Probes for the kernel features and programs that a lab requires.

Each probe runs in a new thread with namespaces of its own, which the kernel deletes when the thread
exits. The only change to the host is one empty cgroup, which is removed at once.
"""

import ctypes
import os
import platform
import shutil
import socket
import stat
import struct
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stoker_lab.cluster import cgroups, init_process, linux
from stoker_lab.cluster.background import run_in_background
from stoker_lab.errors import LabError

_UTIL_LINUX_PROGRAMS = ("nsenter", "setpriv")
_REQUIRED_CONTROLLERS = ("cpu", "memory")
_BPF_SYSCALL_NUMBERS = {"x86_64": 321, "aarch64": 280}
_BPF_PROG_LOAD, _BPF_PROG_TYPE_CGROUP_DEVICE = 5, 15
_RTM_NEWLINK, _IFLA_LINKINFO, _IFLA_INFO_KIND = 16, 18, 1
_NLM_REQUEST_ACK_CREATE = 0x405


def find_missing_features() -> list[str]:
    """Return a phrase for each requirement of a lab that this machine lacks."""
    missing = [
        f"{name} from util-linux"
        for name in _UTIL_LINUX_PROGRAMS
        if not shutil.which(name, path=init_process.SYSTEM_PATH)
    ]
    if os.geteuid() != 0:
        return ["root privileges", *missing]
    if error := _run_probe(lambda: None):
        return [f"mount, network, PID, IPC, UTS and cgroup namespaces ({error})", *missing]
    probes: dict[str, Callable[[], None]] = {
        "writable cgroups": _probe_cgroups,
        "overlayfs": _probe_overlayfs,
        "pivot_root": _probe_pivot_root,
        "device node creation": _probe_device_nodes,
        "the mqueue file system": partial(_mount_temp_directory, "mqueue"),
        "veth interfaces": partial(_create_link, "veth"),
        "bridge interfaces": partial(_create_link, "bridge"),
    }
    errors = {feature: _run_probe(probe) for feature, probe in probes.items()}
    return [f"{feature} ({error})" for feature, error in errors.items() if error] + missing


def check_features() -> None:
    if missing := find_missing_features():
        raise LabError(
            f"this machine cannot run a lab. It lacks: {'; '.join(missing)}. "
            "Run the lab as root on a physical or virtual machine with a distribution kernel."
        )


def _run_probe(probe: Callable[[], object]) -> str | None:
    """Return the error message if `probe` fails."""

    def run_isolated() -> None:
        os.unshare(sum(linux.Namespace))
        linux.mount("", "/", flags=linux.Mount.PRIVATE | linux.Mount.RECURSIVE)
        probe()

    try:
        run_in_background(run_isolated).result()
    except OSError as error:
        return os.strerror(error.errno) if error.errno else str(error)
    except LabError as error:
        return str(error)
    return None


def _mount_temp_directory(filesystem: str = "tmpfs") -> None:
    """Mount over the temporary directory, and make the mount this thread's working directory."""
    directory = tempfile.gettempdir()
    linux.mount(filesystem, directory, filesystem)
    os.chdir(directory)


def _probe_overlayfs() -> None:
    _mount_temp_directory()
    for name in ("upper", "work", "merged"):
        Path(name).mkdir()
    linux.mount("overlay", "merged", "overlay", "lowerdir=/usr,upperdir=upper,workdir=work")


def _probe_pivot_root() -> None:
    _mount_temp_directory()
    Path("old").mkdir()
    linux.pivot_root(Path(), Path("old"))


def _probe_device_nodes() -> None:
    _mount_temp_directory()
    os.mknod("null", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    Path("null").read_bytes()


def _probe_cgroups() -> None:
    # /proc/self is the main thread, but its cgroup paths are shown relative to the reader's
    # cgroup namespace.
    with Path("/proc/self/ns/cgroup").open() as namespace:
        os.setns(namespace.fileno())
    planned = cgroups.plan_cgroups(f"stoker-lab-probe-{uuid.uuid4().hex}")
    for cgroup in planned:
        cgroup.path.mkdir()
        cgroup.path.rmdir()
    if planned[0].controllers is None:
        available = (cgroups.ROOT / "cgroup.controllers").read_text().split()
        is_nested = (cgroups.ROOT / "cgroup.type").exists()
        if is_nested and (cgroups.ROOT / "cgroup.procs").read_text():
            raise OSError(f"{cgroups.ROOT} is a container's cgroup and has processes")
        _load_device_filter()
    else:
        available = ",".join(cgroup.controllers or "" for cgroup in planned).split(",")
    if absent := [name for name in _REQUIRED_CONTROLLERS if name not in available]:
        raise OSError(f"no {' or '.join(absent)} controller")


def _load_device_filter() -> None:
    """Load a BPF program without attaching it. On cgroup v2, runc needs one for each container."""
    # r0 = 0; exit
    instructions = ctypes.create_string_buffer(struct.pack("=B7xB7x", 0xB7, 0x95))
    license_name = ctypes.create_string_buffer(b"Apache")
    addresses = map(ctypes.addressof, (instructions, license_name))
    attributes = struct.pack("=IIQQ", _BPF_PROG_TYPE_CGROUP_DEVICE, 2, *addresses)
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(
        _BPF_SYSCALL_NUMBERS[platform.machine()], _BPF_PROG_LOAD, attributes, len(attributes)
    )
    if descriptor < 0:
        raise OSError(f"no BPF device filter: {os.strerror(ctypes.get_errno())}")
    os.close(descriptor)


def _create_link(kind: str) -> None:
    """Use rtnetlink directly, because the lab's `ip` may not be downloaded yet."""
    kind_attribute = struct.pack("=HH8s", 12, _IFLA_INFO_KIND, kind.encode())
    link_info = struct.pack("=HH", 4 + len(kind_attribute), _IFLA_LINKINFO) + kind_attribute
    payload = bytes(16) + link_info  # An empty struct ifinfomsg comes first.
    header = struct.pack("=IHHII", 16 + len(payload), _RTM_NEWLINK, _NLM_REQUEST_ACK_CREATE, 1, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        netlink.settimeout(10)
        netlink.send(header + payload)
        (result,) = struct.unpack_from("=i", netlink.recv(4096), len(header))
    if result:
        raise OSError(-result, os.strerror(-result))
