"""The faults of Intel devices, and their kernel log messages."""

from collections.abc import Iterator, Sequence, Set

from stoker_lab.errors import InputError
from stoker_lab.sim.intel.model import IntelDevice, IntelDriver

GAUDI_STATUSES = {"in-reset": "In reset", "needs-reset": "Needs reset", "disabled": "Disabled"}
WEDGED_FAULTS = ("wedged", "survivability-runtime")

_NODE_FAULTS = ("no-iommu", "no-vfio")
_COMMON_FAULTS = ("gpu-lost", "gpu-removed", "driver-unbound", "vfio-refuses", *_NODE_FAULTS)
_FAULTS_BY_DRIVER: dict[IntelDriver, tuple[str, ...]] = {
    "xe": (*WEDGED_FAULTS, "survivability-boot", "drm-hang"),
    "i915": ("drm-hang",),
    "habanalabs": tuple(GAUDI_STATUSES),
    "4xxx": ("qat-down",),
}
INTEL_FAULTS = frozenset(_COMMON_FAULTS).union(*_FAULTS_BY_DRIVER.values())

ActiveFaults = Set[tuple[str, int | None]]


def validate_intel_fault(fault: str, index: int | None, cards: Sequence[IntelDevice]) -> None:
    driver = cards[0].driver
    if fault not in (supported := (*_FAULTS_BY_DRIVER[driver], *_COMMON_FAULTS)):
        raise InputError(
            f"a device on {driver} has no fault {fault!r}: use one of {', '.join(supported)}"
        )
    if index is not None and fault in _NODE_FAULTS:
        raise InputError(f"fault {fault} applies to the whole node: omit --gpu")
    if index is not None and not 0 <= index < len(cards):
        raise InputError(f"there is no device {index}: --gpu takes 0 to {len(cards) - 1} here")


def render_intel_log_messages(
    cards: Sequence[IntelDevice], new_faults: ActiveFaults
) -> Iterator[str]:
    for card in cards:
        faults = {fault for fault, index in new_faults if index in (None, card.index)}
        if not faults.isdisjoint(WEDGED_FAULTS):
            yield (
                f"xe {card.address}: [drm] *ERROR* CRITICAL: "
                f"Xe has declared device {card.address} as wedged."
            )
        if "survivability-boot" in faults:
            yield f"xe {card.address}: In Survivability Mode"
