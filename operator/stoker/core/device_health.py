"""The health of a DRA device, as the kubelet shows it in the status of its pods."""

from typing import NamedTuple, Self

from stoker.core.reasons import Diagnostic


class DeviceHealth(NamedTuple):
    healthy: bool | None
    """None if the health is unknown, for example during validation."""
    message: str = ""

    @classmethod
    def from_diagnostic(cls, diagnostic: Diagnostic | None, *, is_fault: bool = True) -> Self:
        """With a `diagnostic`, the device is unhealthy if `is_fault`, and otherwise unknown."""
        if diagnostic is None:
            return cls(True)
        return cls(False if is_fault else None, f"{diagnostic.reason.name}: {diagnostic.message}")
