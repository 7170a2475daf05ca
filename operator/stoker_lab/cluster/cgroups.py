"""A cgroup subtree for each node, which the node sees as the root of the hierarchy.

On cgroup v1 and hybrid hosts, the lab's cgroups are children of the caller's, so the caller's
limits apply. Cgroup v2 delegates no controllers from a cgroup that has processes, so there they are
children of the root.
"""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stoker_lab.cluster import linux
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import LabError

ROOT = Path("/sys/fs/cgroup")
_UNIFIED_CONTROLLERS = ("cpu", "cpuset", "memory", "pids")


@dataclass(frozen=True)
class Cgroup:
    """The lab's cgroup in one hierarchy."""

    path: Path
    controllers: str | None
    """A version 1 hierarchy's mount options, such as "cpu,cpuacct". None on version 2."""
    borrowed: tuple[str, ...] = ()
    """The v2 controllers that the lab enabled at the root, and disables again on removal."""


def plan_cgroups(name: str) -> list[Cgroup]:
    """Return the cgroups that a lab named `name` will have on this host."""
    proc_files = (Path("/proc/self", file).read_text() for file in ("mountinfo", "cgroup"))
    cgroups = locate_cgroups(name, *proc_files)
    if cgroups[0].controllers is not None:
        return cgroups
    enabled = (ROOT / "cgroup.subtree_control").read_text().split()
    return [
        replace(
            cgroups[0],
            borrowed=tuple(
                controller for controller in _UNIFIED_CONTROLLERS if controller not in enabled
            ),
        )
    ]


def locate_cgroups(name: str, mountinfo: str, membership: str) -> list[Cgroup]:
    """Return a lab's cgroups, given the contents of /proc/self/mountinfo and /proc/self/cgroup."""
    current_paths = dict(line.split(":", 2)[1:] for line in membership.splitlines())
    cgroups = {}
    for line in mountinfo.splitlines():
        mount, _, superblock = (part.split(" ") for part in line.partition(" - "))
        root, mountpoint = mount[3], Path(mount[4])
        if superblock[0] == "cgroup2" and mountpoint == ROOT:
            return [Cgroup(ROOT / name, None)]
        if superblock[0] == "cgroup" and mountpoint.parent == ROOT:
            for controllers, path in current_paths.items():
                if set(controllers.split(",")) <= set(superblock[2].split(",")):
                    parent = mountpoint / os.path.relpath(path, root)
                    cgroups[controllers] = Cgroup(parent / name, controllers)
    if not cgroups:
        raise LabError(f"the lab needs cgroups. Mount them: mount -t cgroup2 none {ROOT}")
    return list(cgroups.values())


def create_cgroups(cgroups: list[Cgroup]) -> None:
    for cgroup in cgroups:
        try:
            if cgroup.controllers is None:
                _delegate_controllers(cgroup.path.parent)
                cgroup.path.mkdir()
                _delegate_controllers(cgroup.path)
            else:
                _create_cgroup(cgroup.path, cgroup)
        except OSError as error:
            raise LabError(
                f"cannot create the cgroup {cgroup.path}: {error.strerror}. "
                "Run the lab on a real or virtual machine, not in a container."
            ) from error


def enter_cgroups(cgroups: list[Cgroup], child: str) -> None:
    """Move into a new `child` of each cgroup, and make that the root of a cgroup namespace."""
    for cgroup in cgroups:
        _remove_subtree(cgroup.path / child)
        _create_cgroup(cgroup.path / child, cgroup)
        (cgroup.path / child / "cgroup.procs").write_text("0")
    os.unshare(linux.Namespace.CGROUP)


def mount_cgroups(cgroups: list[Cgroup]) -> None:
    """Mount the namespace's hierarchies as systemd does. Nodes on a hybrid host use cgroup v1."""
    hierarchies = [cgroup.controllers for cgroup in cgroups if cgroup.controllers]
    if not hierarchies:
        linux.mount("cgroup2", ROOT, "cgroup2")
        (ROOT / "init.scope").mkdir()
        (ROOT / "init.scope/cgroup.procs").write_text("0")
        _delegate_controllers(ROOT)
        return
    linux.mount("tmpfs", ROOT, "tmpfs", "mode=755")
    for controllers in hierarchies:
        mountpoint = ROOT / controllers.removeprefix("name=")
        mountpoint.mkdir()
        linux.mount("cgroup", mountpoint, "cgroup", controllers)
        if "," in controllers:
            for controller in controllers.split(","):
                (ROOT / controller).symlink_to(mountpoint.name)


def thaw_cgroups(cgroups: list[Cgroup]) -> None:
    """Unfreeze all processes.

    On cgroup v1 a frozen process survives SIGKILL, and runc may have been killed during a freeze.
    """
    for cgroup in cgroups:
        if cgroup.controllers == "freezer":
            for directory, _, _ in os.walk(cgroup.path):
                with suppress(OSError):
                    Path(directory, "freezer.state").write_text("THAWED")


def remove_cgroups(cgroups: list[Cgroup]) -> None:
    for cgroup in cgroups:
        _remove_subtree(cgroup.path)
        for controller in cgroup.borrowed:
            with suppress(OSError):  # Fails while another subtree uses the controller.
                (ROOT / "cgroup.subtree_control").write_text(f"-{controller}")


def _create_cgroup(path: Path, cgroup: Cgroup) -> None:
    path.mkdir()
    if "cpuset" in (cgroup.controllers or ""):  # A new v1 cpuset accepts no process.
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (path / setting).write_text((path.parent / setting).read_text())


def _delegate_controllers(path: Path) -> None:
    available = (path / "cgroup.controllers").read_text().split()
    controllers = " ".join(f"+{name}" for name in _UNIFIED_CONTROLLERS if name in available)
    (path / "cgroup.subtree_control").write_text(controllers)


def _remove_subtree(path: Path) -> None:
    def try_remove() -> bool:
        for directory, _, _ in os.walk(path, topdown=False):
            try:
                Path(directory).rmdir()
            except OSError as error:
                if error.errno not in (errno.EBUSY, errno.ENOENT):
                    raise
        return not path.exists()

    wait_until(try_remove, f"the processes in {path} to end")
