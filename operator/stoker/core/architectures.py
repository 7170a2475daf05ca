"""The driver requirements of NVIDIA's GPU architectures, by PCI device ID.

The table only explains failures: the CUDA check determines whether a GPU works. An ID outside the
table has no requirement. Product names are not used, because user reports show inconsistent names.

The ranges follow the chip names in pci.ids. `first_branch` is the first branch whose
open-gpu-kernel-modules list an ID of the range, and `last_branch` is NVIDIA's legacy branch.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class GPUArchitecture:
    name: str
    needs_open_modules: bool
    """True if it needs the open kernel modules, and False if it needs the proprietary ones."""
    first_branch: int | None = None
    last_branch: int | None = None

    @property
    def driver_requirement(self) -> str:
        """A phrase such as "driver 570 or later, with the open kernel modules"."""
        versions = (
            f"{self.last_branch} or earlier"
            if self.last_branch
            else f"{self.first_branch} or later"
        )
        return (
            f"driver {versions}, with {_MODULE_TYPE_NAMES[self.needs_open_modules]} kernel modules"
        )


_MODULE_TYPE_NAMES = {True: "the open", False: "the proprietary"}

GB10 = GPUArchitecture("GB10", needs_open_modules=True, first_branch=580)
_KEPLER = GPUArchitecture("Kepler", needs_open_modules=False, last_branch=470)
_MAXWELL = GPUArchitecture("Maxwell", needs_open_modules=False, last_branch=580)
_PASCAL = GPUArchitecture("Pascal", needs_open_modules=False, last_branch=580)

# First ID, last ID, architecture. The first match wins. Fermi's IDs lie between Kepler's.
_DEVICE_ID_RANGES = (
    (0x0FA0, 0x103F, _KEPLER),
    (0x1180, 0x11FF, _KEPLER),
    (0x1280, 0x133F, _KEPLER),
    (0x15C0, 0x15FF, _PASCAL),
    (0x1700, 0x173F, _PASCAL),
    (0x1340, 0x17FF, _MAXWELL),
    (0x1B00, 0x1D7F, _PASCAL),
    (0x1D80, 0x1DFF, GPUArchitecture("Volta", needs_open_modules=False, last_branch=580)),
    (0x2E12, 0x2E12, GB10),
    (0x2900, 0x2F7F, GPUArchitecture("Blackwell", needs_open_modules=True, first_branch=570)),
    (0x3180, 0x31FF, GPUArchitecture("Blackwell Ultra", needs_open_modules=True, first_branch=580)),
)


def get_architecture(pci_device: int) -> GPUArchitecture | None:
    """Return None for unknown IDs and for Turing to Hopper, which all current drivers support."""
    return next(
        (
            architecture
            for first, last, architecture in _DEVICE_ID_RANGES
            if first <= pci_device <= last
        ),
        None,
    )


def describe_driver_requirement(pci_device: int) -> str | None:
    """Return a sentence that says which driver `pci_device` needs, if it has a requirement."""
    architecture = get_architecture(pci_device)
    return (
        f"{architecture.name} GPUs need {architecture.driver_requirement}."
        if architecture
        else None
    )


def describe_incompatibility(
    pci_device: int, version: str, open_modules: bool | None
) -> str | None:
    """Return why driver `version` does not support `pci_device`, or None if no reason is known."""
    architecture = get_architecture(pci_device)
    if not architecture:
        return None
    major = version.partition(".")[0]
    branch = int(major) if major.isdecimal() and len(major) < 6 else None
    if branch and branch < (architecture.first_branch or branch):
        problem = "is too old"
    elif branch and branch > (architecture.last_branch or branch):
        problem = "is too new"
    elif open_modules is not None and open_modules != architecture.needs_open_modules:
        problem = f"has {_MODULE_TYPE_NAMES[open_modules]} kernel modules"
    else:
        return None
    return f"Driver {version} {problem}: {describe_driver_requirement(pci_device)}"
