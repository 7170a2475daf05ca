"""Which driver supports which GPU, and the kernel log message for an unsupported one."""

from stoker_lab.sim.chip_inference import BLACKWELL, TURING
from stoker_lab.sim.machine import Driver, Gpu

_FIRST_OPEN_MODULES = 515
# The first branch that supports each compute capability, up to the next one listed.
_FIRST_BRANCH = {
    (12, 1): 580,
    (12, 0): 570,
    (10, 3): 580,
    BLACKWELL: 570,
    (8, 9): 520,
    (8, 0): 450,
    TURING: 410,
    (0, 0): 0,
}
# The last branch for the chips below each compute capability.
_LAST_BRANCH = {(3, 0): 390, (5, 0): 470, TURING: 580}


def check_driver_support(driver: Driver, gpu: Gpu) -> str | None:
    """Return the log message if loading `driver` would reject `gpu`."""
    capability = gpu.compute_capability
    last = next((branch for below, branch in _LAST_BRANCH.items() if capability < below), None)
    if last and driver.branch > last:
        return (
            f"NVRM: The NVIDIA {gpu.name} GPU installed in this system is supported through "
            f"the NVIDIA {last}.xx Legacy drivers."
        )
    if driver.open_modules and (capability < TURING or driver.branch < _FIRST_OPEN_MODULES):
        return (
            f"{_format_gpu_prefix(gpu)} is not supported by open nvidia.ko "
            "because it does not include the required GPU System Processor (GSP)."
        )
    if driver.branch < next(first for since, first in _FIRST_BRANCH.items() if capability >= since):
        return (
            f"{_format_gpu_prefix(gpu)} is not supported by the NVIDIA "
            f"{driver.version} driver release."
        )
    return None


def check_gpu_init(driver: Driver, gpu: Gpu) -> str | None:
    """Return the log message if `gpu` fails to initialize: Blackwell with proprietary modules."""
    if driver.open_modules or gpu.compute_capability < BLACKWELL:
        return None
    return f"{_format_gpu_prefix(gpu)} requires use of the NVIDIA open kernel modules."


def _format_gpu_prefix(gpu: Gpu) -> str:
    identity = f"{gpu.pci_address} (PCI ID: 10de:{gpu.pci_device:04x})"
    return f"NVRM: The NVIDIA GPU {identity} installed in this system"
