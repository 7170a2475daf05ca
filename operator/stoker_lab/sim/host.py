"""The interface through which the lab and the tests control a simulated node."""

import fcntl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast, get_args

from stoker_lab.errors import InputError, LabError
from stoker_lab.sim import (
    binding,
    driver_files,
    drm_ioctls,
    file_tree,
    install,
    meminfo,
    modules,
    state,
)
from stoker_lab.sim.driver_image import InstallerRun, LoadedDriver
from stoker_lab.sim.faults import SLOT_FAULTS, SYSTEM_FAULTS, parse_fault
from stoker_lab.sim.intel import devices as intel_devices
from stoker_lab.sim.intel import sysfs_writes
from stoker_lab.sim.kernel_files import list_removed_devices
from stoker_lab.sim.machine import ComputeMode, Gpu, Machine
from stoker_lab.sim.mig import WHOLE_GPU
from stoker_lab.sim.mounts import PrivateMounts, get_filesystem_types
from stoker_lab.sim.node import Layout, Node
from stoker_lab.sim.readings import IDLE_READINGS
from stoker_lab.sim.systems import DEFAULT_OS, System
from stoker_lab.sim.xids import split_instance

_PRIVATE_FILESYSTEMS = {"/usr": "overlay", "/etc": "overlay", "/dev": "tmpfs"}


@dataclass
class NodeChange:
    node: Node
    # Files to delete even if the simulator did not create them.
    deleted: Sequence[str] = ()


def _check_instance(
    node: Node, gpu: int | None, gpu_instance: int, compute_instance: int | None
) -> None:
    if gpu is None:
        raise InputError("an Xid in a MIG instance needs --gpu")
    expected = (
        (WHOLE_GPU, gpu_instance) if compute_instance is None else (gpu_instance, compute_instance)
    )
    instances = node.get_mig_state(node.machine.gpus[gpu]).instances
    if expected not in {(instance.parent, instance.id) for instance in instances}:
        raise InputError(f"GPU {gpu} has no such MIG instance: create it first, or leave out :gi=")


class SimulatedHost:
    """A simulated node. `directory` has its whole state, so any process can open it."""

    def __init__(self, directory: Path) -> None:
        self.directory = Path(directory)
        self._state_file = self.directory / "node.json"
        self._journal_file = self.directory / "unfinished.json"
        self.staged = self.directory / "driver"
        if not self._state_file.is_file():
            raise LabError(f"{directory} holds no simulated machine: start the lab again")

    @classmethod
    def create(
        cls,
        machine: Machine,
        directory: Path,
        *,
        name: str,
        bare: bool = False,
        layout: str = "ubuntu",
        os: str = DEFAULT_OS,
        kernel: str | None = None,
    ) -> Self:
        """Create a node in `directory`.

        UUIDs derive from `name`, and a `bare` node has no driver.
        """
        if layout not in get_args(Layout):
            raise InputError(f"unknown layout {layout!r}: use one of {', '.join(get_args(Layout))}")
        system = System.from_name(os, kernel)
        node = Node.from_machine(
            name, machine, bare=bare, layout=cast(Layout, layout), system=system
        )
        node = modules.boot_node(node)
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        if node.driver:
            driver_files.stage_binaries(node.driver, directory / "driver")
        (directory / "node.json").write_text(node.model_dump_json())
        host = cls(directory)
        for fault, gpu in machine.faults if node.driver else ():
            host.set_fault(fault, gpu=gpu)
        return host

    @property
    def machine(self) -> Machine:
        return self._load_node().machine

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return self._load_node().machine.gpus

    @property
    def compute_modes(self) -> list[ComputeMode]:
        """The compute mode of each GPU, as NVML reports it."""
        node = self._load_node()
        return [node.get_compute_mode(gpu) for gpu in node.machine.gpus]

    @property
    def timeslices(self) -> list[int]:
        """The time slice of each GPU, from 0 (default) to 3 (long)."""
        node = self._load_node()
        return [node.timeslices.get(gpu.index, 0) for gpu in node.machine.gpus]

    @property
    def system(self) -> System:
        return self._load_node().system

    @property
    def modules(self) -> list[str]:
        """The simulated kernel modules that are loaded, including those of other drivers."""
        return self._load_node().modules

    @property
    def driver(self) -> LoadedDriver | None:
        node = self._load_node()
        if not node.load:
            return None
        return LoadedDriver(
            version=node.load.driver.version,
            flavour="open" if node.load.driver.open_modules else "proprietary",
            parameters={
                name: node.inserted[name]
                for name in ("nvidia", *node.list_dependent_modules("nvidia"))
            },
            peermem="nvidia_peermem" in node.modules,
            from_image=node.load.from_image,
        )

    @property
    def loads(self) -> int:
        """How often `nvidia` has been loaded other than at boot. The count survives a reboot."""
        return self._load_node().loads

    @property
    def installer(self) -> InstallerRun | None:
        """The last run of a driver image that reached the install step."""
        return self._load_node().installer

    def upgrade_kernel(self, release: str) -> None:
        """Switch to the kernel `release` at the next boot."""
        with self.changing() as change:
            change.node = change.node.but(
                next_system=System.from_name(change.node.system.os, release)
            )

    def attach(self) -> None:
        """Install the machine's files. Call it as root, in the node's own mount namespace."""
        mounted = get_filesystem_types()
        for path, filesystem in _PRIVATE_FILESYSTEMS.items():
            if mounted.get(path) != filesystem:
                raise LabError(
                    f"a simulated node needs its own {filesystem} on {path}; mount it first"
                )
        with self._lock_node() as node:
            node, mounts = modules.boot_node(node), PrivateMounts(_PRIVATE_FILESYSTEMS)
            self._save_node(node)
            install.install_machine(node, self.staged, mounts)
            install.install_os_files(node, mounts)
        self._start_background_processes()

    def attach_for_one_command(self, *, stand_in_devices: bool) -> None:
        """Install the machine's files in a new mount namespace that still has the host's files."""
        with self._lock_node() as node:
            node = modules.boot_node(node).but(stand_in_devices=stand_in_devices, replay_xids=True)
            self._save_node(node)
            install.install_machine(node, self.staged, PrivateMounts(private=()))
        self._start_background_processes()

    def answer_ioctls(self) -> None:
        """Handle the DRM ioctls of this process and its descendants. Call it on the node."""
        drm_ioctls.start_server(self._load_node)

    def set_fault(self, fault: str, *, gpu: int | None = None, clear: bool = False) -> None:
        """Inject or `clear` a fault: at once on a running node, and otherwise when it starts."""
        with self.changing() as change:
            old = change.node
            fault, gpu_instance, compute_instance = split_instance(fault)
            fault = parse_fault(fault, gpu, old.machine)
            if gpu_instance is not None and not clear:
                _check_instance(old, gpu, gpu_instance, compute_instance)
            needs_driver = old.machine.gpus and fault not in SYSTEM_FAULTS + SLOT_FAULTS
            if needs_driver and not (clear or old.libraries):
                raise InputError(f"fault {fault} needs a driver, and this node was started bare")
            count = len(old.machine.gpus or old.machine.cards)
            if clear:
                faults = old.faults.without_fault(fault, gpu, count)
            elif old.machine.cards:  # Their faults are only states, with no Xid.
                faults = old.faults.but(active=old.faults.active | {(fault, gpu)})
            else:
                faults = old.faults.with_fault(fault, gpu, count, gpu_instance, compute_instance)
            change.node = intel_devices.reconcile_state(old.but(faults=faults))
            change.deleted = () if clear else list_removed_devices(fault, old)
            if fault == "nouveau" and not old.driver:
                switch_module = modules.without_module if clear else modules.with_module
                change.node = switch_module(change.node, fault)

    def set_readings(self, gpu: int | None = None, **readings: object) -> None:
        """Override sensor readings of `gpu`, or of all GPUs. `Readings` lists the names."""
        self.apply_readings(readings, gpu)

    def reset_readings(self, gpu: int | None = None) -> None:
        self.apply_readings(IDLE_READINGS, gpu)

    def apply_readings(self, readings: Mapping[str, object], gpu: int | None = None) -> None:
        """Like `set_readings`, with a mapping of names that a user typed."""
        with self.changing() as change:
            node = change.node
            change.node = node.but(gauges=node.gauges.with_readings(node.machine, gpu, readings))

    @contextmanager
    def changing(self) -> Iterator[NodeChange]:
        """Lock the node and yield a NodeChange. On exit, apply and save its `node`."""
        with self._lock_node() as old:
            change = NodeChange(old)
            yield change
            for libraries in old.libraries:  # Rejects an oversized state before it is saved.
                state.encode_state(change.node, libraries.driver)
            if change.node.mig != old.mig:  # The caller may be in a pod, and be killed with it.
                self._save_node(change.node, self._journal_file)
            self._apply_change(old, change)

    def _start_background_processes(self) -> None:
        meminfo.start_updater(self._state_file, self._load_node)
        machine = self.machine
        if machine.gpus or (
            machine.cards and not sysfs_writes.start_server(self._load_node, self.changing)
        ):
            binding.start_server(self.changing)
        if machine.has_drm:
            self.answer_ioctls()

    def _apply_change(self, old: Node, change: NodeChange) -> None:
        with install.open_node_root(old) as root:
            if root:
                install.update_machine(root, old, change.node, self.staged)
                for name in change.deleted:
                    file_tree.resolve_path(root, name).unlink(missing_ok=True)
        self._save_node(change.node)
        self._journal_file.unlink(missing_ok=True)

    @contextmanager
    def _lock_node(self) -> Iterator[Node]:
        with (self.directory / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._journal_file.exists():
                journaled = Node.model_validate_json(self._journal_file.read_text())
                self._apply_change(self._load_node(), NodeChange(journaled))
            yield self._load_node()

    def _load_node(self) -> Node:
        return Node.model_validate_json(self._state_file.read_text())

    def _save_node(self, node: Node, path: Path | None = None) -> None:
        temp_path = self._state_file.with_suffix(".draft")
        temp_path.write_text(node.model_dump_json())
        temp_path.replace(path or self._state_file)
