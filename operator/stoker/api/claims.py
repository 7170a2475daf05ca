"""The opaque configs of NVIDIA's DRA driver, which ResourceClaims and DeviceClasses contain."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from stoker.api.base import SpecModel
from stoker.api.errors import InvalidSpec, format_validation_error
from stoker.api.quantity import parse_quantity

Interval = Literal["Default", "Short", "Medium", "Long"]
INTERVALS: tuple[str, ...] = get_args(Interval)
"""The index of each interval is its value for nvidia-smi."""

# The chart's claim-admission.yaml accepts the same syntax and bounds.
_MEMORY_LIMIT = re.compile(
    "[+]?(?:[0-9]{1,19}(?:[.][0-9]{0,9})?|[.][0-9]{1,9})(?:[kMGTP]|[KMGTP]i|[eE][+]?[0-9]{1,2})?"
)


def _parse_mebibytes(quantity: Any) -> int:
    if isinstance(quantity, int | str) and _MEMORY_LIMIT.fullmatch(str(quantity)):
        size = parse_quantity(str(quantity))
        if 2**20 <= size < 2**60:
            return int(size) // 2**20
    raise PydanticCustomError("quantity", "must be a quantity of at least 1Mi, such as 10Gi")


_Mebibytes = Annotated[int, BeforeValidator(_parse_mebibytes)]


class _Closed(SpecModel):
    model_config = ConfigDict(extra="forbid", validate_by_name=False)


class TimeSlicingConfig(_Closed):
    interval: Interval = "Default"


class MpsConfig(_Closed):
    default_active_thread_percentage: int | None = Field(default=None, ge=0, le=100)
    default_pinned_device_memory_limit: _Mebibytes | None = None
    default_per_device_pinned_memory_limit: dict[str, _Mebibytes] = Field(default_factory=dict)
    """By a device's UUID, or by its index among the devices that the config applies to."""
    multi_user: bool = False


class ClaimSharing(_Closed):
    strategy: Literal["TimeSlicing", "MPS"]
    time_slicing_config: TimeSlicingConfig | None = None
    mps_config: MpsConfig | None = None

    @model_validator(mode="after")
    def _validate_strategy(self) -> Self:
        if self.mps_config and self.strategy != "MPS":
            raise PydanticCustomError("rule", "mpsConfig needs the strategy MPS")
        if self.time_slicing_config and self.strategy == "MPS":
            raise PydanticCustomError("rule", "timeSlicingConfig needs the strategy TimeSlicing")
        return self


class IOMMUConfig(_Closed):
    backend_policy: Literal["LegacyOnly", "PreferIommuFD"] = "LegacyOnly"
    enable_api_device: bool = Field(default=False, alias="enableAPIDevice")


class DeviceConfig(_Closed):
    api_version: Literal["resource.nvidia.com/v1beta1"]
    kind: Literal["GpuConfig", "MigDeviceConfig", "VfioDeviceConfig"]
    sharing: ClaimSharing | None = None
    iommu: IOMMUConfig | None = None

    @classmethod
    def parse(cls, parameters: Any, path: str) -> Self:
        """Parse `parameters`. Raises InvalidSpec, with each field's path prefixed by `path`."""
        try:
            config = cls.model_validate(parameters)
        except ValidationError as error:
            raise InvalidSpec(
                [format_validation_error(details, path) for details in error.errors()]
            ) from None
        if config.sharing and config.kind == "VfioDeviceConfig":
            raise InvalidSpec([f"{path}.sharing: a VfioDeviceConfig does not have it"])
        if config.iommu and config.kind != "VfioDeviceConfig":
            raise InvalidSpec([f"{path}.iommu: only a VfioDeviceConfig has it"])
        if config.kind != "GpuConfig" and config.sharing and config.sharing.time_slicing_config:
            raise InvalidSpec([f"{path}.sharing.timeSlicingConfig: only a GpuConfig has it"])
        return config
