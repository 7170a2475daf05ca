"""Prepared claims as the kubelet's DRA checkpoint records them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KubeletDevice:
    name: str
    request: str
    cdi_devices: tuple[str, ...]


@dataclass(frozen=True)
class KubeletClaim:
    """One driver's NodePrepareResources response for one claim, as the kubelet has stored it."""

    namespace: str
    name: str
    uid: str
    driver: str
    devices: tuple[KubeletDevice, ...]

    @property
    def cdi_kinds(self) -> set[str]:
        return {name.partition("=")[0] for device in self.devices for name in device.cdi_devices}
