"""Other vendors' accelerators: their faults, status and DRA devices."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.api import names
from stoker.api.accelerators import Accelerator
from stoker.core import conditions
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_count, format_list
from stoker.vendors.base import DeviceDescription, VendorPciFunction


@dataclass(frozen=True)
class ProbeResult:
    memory_mib: int | None = None
    failure: str | None = None


@dataclass(frozen=True)
class AcceleratorDevice:
    """One accelerator, with its PCI function, vendor description and probe result."""

    driver: str
    function: VendorPciFunction
    description: DeviceDescription
    device_numbers: Mapping[str, str] = field(default_factory=dict)
    """The major:minor numbers of its existing device nodes, by path."""
    links: Sequence[str] = ()
    is_lost: bool = False
    probe: ProbeResult | None = None
    setup_failure: str | None = None
    parent_fault: Diagnostic | None = None
    """For a virtual function, the fault of its physical function."""

    @property
    def fault(self) -> Diagnostic | None:
        description = self.description
        missing = [node for node in description.nodes if node not in self.device_numbers]
        if self.is_lost:
            detail = "It has fallen off the bus. Power-cycle the node."
        elif description.fault or description.setup_action:
            detail = description.fault or self.setup_failure or ""
        elif missing:
            detail = f"The node has no {missing[0]}. Check `dmesg` on the node."
        else:
            detail = (self.probe and self.probe.failure) or ""
        return self.parent_fault or (
            Diagnostic(Reason.AcceleratorFault, detail) if detail else None
        )

    @property
    def blocker(self) -> Diagnostic | None:
        is_pending = self.description.setup_action or (
            self.description.probe_nodes and not self.probe
        )
        return self.fault or (Diagnostic(Reason.PreparingAccelerator) if is_pending else None)


def propagate_parent_faults(devices: Sequence[AcceleratorDevice]) -> list[AcceleratorDevice]:
    faults = {device.function.address: device.fault for device in devices}
    return [
        replace(device, parent_fault=faults.get(device.function.parent or "")) for device in devices
    ]


def list_faults(devices: Sequence[AcceleratorDevice]) -> list[Diagnostic]:
    """Return one diagnostic for each distinct fault, naming the devices that have it."""
    addresses_by_fault: dict[Diagnostic, list[str]] = {}
    for device in devices:
        if fault := device.fault:
            addresses_by_fault.setdefault(fault, []).append(device.function.address)
    return [
        fault.with_subject(format_list(addresses, 3))
        for fault, addresses in addresses_by_fault.items()
    ]


def format_device_counts(devices: Collection[AcceleratorDevice]) -> str:
    counts = Counter(device.driver for device in devices)
    return " and ".join(
        format_count(count, f"{driver} device") for driver, count in sorted(counts.items())
    )


def build_labels(devices: Sequence[AcceleratorDevice]) -> dict[str, str]:
    counts = Counter(device.driver for device in devices)
    return {names.format_accelerator_label(driver): str(count) for driver, count in counts.items()}


def get_most_common_model(devices: Sequence[AcceleratorDevice]) -> str | None:
    models = Counter(device.description.model for device in devices)
    return next((model for model, _ in models.most_common(1)), None)


def build_accelerator_status(
    device: AcceleratorDevice, blocker: Diagnostic | None, *, is_advertised: bool
) -> Accelerator:
    """`blocker` is the diagnostic that blocks the whole node, if any."""
    blocker = None if is_advertised else device.blocker or blocker
    return Accelerator(
        driver=device.driver,
        name=device.description.name,
        pci_address=device.function.address,
        model=device.description.model,
        parent=device.function.parent,
        memory_mib=(device.probe and device.probe.memory_mib) or None,
        healthy=False if device.fault else None if device.blocker else True,
        schedulable=is_advertised,
        reason=blocker.reason.name if blocker else None,
        message=conditions.truncate_message(blocker.message) if blocker else None,
    )
