"""The faults that can be injected, their validation, and the set of active faults."""

import re
from collections.abc import Callable
from typing import Self

from pydantic import Field

from stoker_lab.errors import InputError
from stoker_lab.sim.intel.faults import INTEL_FAULTS, validate_intel_fault
from stoker_lab.sim.library_functions import is_per_gpu_function, parse_function
from stoker_lab.sim.machine import FrozenModel, Gpu, Machine
from stoker_lab.sim.xids import Xid, get_xid_code, parse_xid

GPU_FAULTS = (
    "nvml-hang",
    "nvml-crash",
    "unsupported=FUNCTION",
    "denied=FUNCTION",
    "error=FUNCTION",
    "nonsense=FUNCTION",
    "hang=FUNCTION",
    "crash=FUNCTION",
    "gpu-lost",
    "xid=N",
    "ecc-error",
    "row-remap-pending",
    "row-remap-failed",
    "nvlink-down",
    "fabric-down",
    "fabric-error",
    "clique=N",
    "exclusive-mode",
    "cuda-broken",
    "cuda-wrong-answer",
    "cuda-hang",
    "cuda-busy",
    "procfs-hang",
    "procfs-no-uuid",
    "reset-fails",
)
NODE_FAULTS = (
    "nvml-missing",
    "missing=FUNCTION",
    "version-mismatch",
    "no-uvm",
    "uvm-unloaded",
    "no-device-nodes",
    "imex-missing",
    "imex-fails",
    "imex-not-ready",
)
# These prevent a driver from loading, so they apply to a node without a driver too.
SYSTEM_FAULTS = ("nouveau", "secure-boot", "no-headers", "no-ib-umad", "no-iommu", "no-vfio")
# These depend on a GPU's PCI slot, and need no driver either.
SLOT_FAULTS = ("shared-group", "console", "vfio-refuses")
_ALL_FAULTS = GPU_FAULTS + NODE_FAULTS + SYSTEM_FAULTS + SLOT_FAULTS

_MAX_STORED_XIDS = 128
_CLIQUE_PREFIX = "clique="
_REQUIRED_HARDWARE: dict[str, tuple[str, Callable[[Gpu], object]]] = {
    "ecc-error": ("ECC", lambda gpu: gpu.ecc),
    "row-remap-pending": ("row remapping", lambda gpu: gpu.remapped_rows),
    "row-remap-failed": ("row remapping", lambda gpu: gpu.remapped_rows),
    "nvlink-down": ("NVLinks", lambda gpu: gpu.nvlinks_up),
    "fabric-error": ("a fabric that NVML reports", lambda gpu: gpu.fabric),
}


class Faults(FrozenModel):
    """The active faults, each with a GPU index or None for the node, and the events they caused."""

    active: frozenset[tuple[str, int | None]] = frozenset()
    xids: tuple[Xid, ...] = ()
    ecc_errors: dict[int, int] = Field(default_factory=dict)
    # Whether modprobe has reloaded the module since `uvm-unloaded` was injected, in this boot.
    uvm_reloaded: bool = False

    def is_active(self, fault: str, gpu: int | None = None) -> bool:
        return not self.active.isdisjoint({(fault, None), (fault, gpu)})

    def get_clique(self, gpu: int) -> int | None:
        """Return the clique that a `clique=N` fault assigns to `gpu`, if any."""
        return next(
            (
                int(fault.removeprefix(_CLIQUE_PREFIX))
                for fault in self._clique_faults
                if self.is_active(fault, gpu)
            ),
            None,
        )

    @property
    def _clique_faults(self) -> set[str]:
        return {fault for fault, _ in self.active if fault.startswith(_CLIQUE_PREFIX)}

    def with_fault(
        self,
        fault: str,
        gpu: int | None,
        gpu_count: int,
        gpu_instance: int | None = None,
        compute_instance: int | None = None,
    ) -> Self:
        """Return a copy with `fault` active.

        Injecting an Xid or ECC fault again adds another event.
        """
        affected_gpus = range(gpu_count) if gpu is None else [gpu]
        base = self
        for other in self._clique_faults if fault.startswith(_CLIQUE_PREFIX) else ():
            base = base.without_fault(other, gpu, gpu_count)
        changes: dict[str, object] = {"active": base.active | {(fault, gpu)}}
        if code := get_xid_code(fault):
            first, fatal = self.last_xid + 1, fault.endswith(":fatal")
            new_xids = (
                Xid(
                    sequence=sequence,
                    gpu=index,
                    code=code,
                    fatal=fatal,
                    gpu_instance=gpu_instance,
                    compute_instance=compute_instance,
                )
                for sequence, index in enumerate(affected_gpus, first)
            )
            changes["xids"] = (*self.xids, *new_xids)[-_MAX_STORED_XIDS:]
        elif fault == "ecc-error":
            counts = {index: self.ecc_errors.get(index, 0) + 1 for index in affected_gpus}
            changes["ecc_errors"] = self.ecc_errors | counts
        elif fault == "uvm-unloaded":
            changes["uvm_reloaded"] = False
        return self.model_copy(update=changes)

    def without_fault(self, fault: str, gpu: int | None, gpu_count: int) -> Self:
        """Return a copy without `fault` on `gpu`.

        A node-wide fault stays active on the other GPUs.
        """
        others = [] if gpu is None else [index for index in range(gpu_count) if index != gpu]
        active = {entry for entry in self.active if entry[0] != fault}
        active |= {(fault, index) for index in others if self.is_active(fault, index)}
        errors = {
            index: count
            for index, count in self.ecc_errors.items()
            if fault != "ecc-error" or index in others
        }
        return self.model_copy(update={"active": frozenset(active), "ecc_errors": errors})

    @property
    def last_xid(self) -> int:
        return self.xids[-1].sequence if self.xids else 0


def parse_fault(text: str, gpu: int | None, machine: Machine) -> str:
    """Return the canonical form of the fault `text`.

    Raise InputError if `machine` cannot have it.
    """
    if machine.cards:
        validate_intel_fault(text, gpu, machine.cards)
        return text
    if text in INTEL_FAULTS and text not in _ALL_FAULTS:
        raise InputError(f"fault {text} is for one of Intel's machines: arc, flex, gaudi or qat")
    return _parse_nvidia_fault(text, gpu, machine)


def _parse_nvidia_fault(text: str, gpu: int | None, machine: Machine) -> str:
    kind, equals, argument = text.partition("=")
    is_node_wide = text in NODE_FAULTS + SYSTEM_FAULTS
    if kind == "xid" and equals:
        text = f"xid={parse_xid(argument)}"
    elif kind == "clique" and equals:
        if not re.fullmatch("[0-9]{1,9}", argument):
            raise InputError(f"fault {text}: a clique is a number, as in clique=7")
        text = f"{_CLIQUE_PREFIX}{int(argument)}"
    elif f"{kind}=FUNCTION" in _ALL_FAULTS and equals:
        function = parse_function(kind, argument)
        text, is_node_wide = (
            f"{kind}={function}",
            kind == "missing" or not is_per_gpu_function(function),
        )
    elif text not in _ALL_FAULTS:
        raise InputError(f"unknown fault {text!r}: use one of {', '.join(_ALL_FAULTS)}")
    if not machine.gpus:
        raise InputError(f"fault {text} needs a GPU, and this machine has none")
    if gpu is not None and is_node_wide:
        raise InputError(f"fault {text} applies to the whole node: omit --gpu")
    if gpu is not None:
        machine.check_index(gpu)
    _check_hardware(text, gpu, machine)
    return text


def _check_hardware(fault: str, gpu: int | None, machine: Machine) -> None:
    if fault == "fabric-down" and not machine.has_fabric:
        raise InputError("fault fabric-down needs a machine with NVSwitches, such as h100:8")
    if fault.startswith((_CLIQUE_PREFIX, "imex-")) and not machine.has_multi_node_nvlink:
        raise InputError(f"fault {fault} needs a machine with NVLink between nodes, such as gb200")
    if fault in _REQUIRED_HARDWARE:
        feature, has_feature = _REQUIRED_HARDWARE[fault]
        if not any(map(has_feature, machine.gpus if gpu is None else [machine.gpus[gpu]])):
            raise InputError(f"fault {fault} needs a GPU with {feature}, such as h100")
