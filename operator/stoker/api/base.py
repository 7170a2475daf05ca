"""Base classes and types for all of the custom resources."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, override

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

GROUP = "stoker.dev"
VERSION = "v1"
API_VERSION = f"{GROUP}/{VERSION}"

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Object = dict[str, Any]
OVERRIDES_MARKER = "x-overrides"
"""Marks a schema whose defaults are omitted, because they would look like explicit overrides."""


class Model(BaseModel):
    """Snake case in Python, camel case on the wire; docstrings become `kubectl explain` text."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        frozen=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, data: Any) -> Any:
        """The API server drops a null and applies the default, so `driver:` alone is valid."""
        if isinstance(data, dict) and None in data.values():
            aliases = {field.alias for field in cls.model_fields.values()}
            return {key: data[key] for key in data if data[key] is not None or key not in aliases}
        return data

    @override
    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Reject an unknown key in `update`, which pydantic would accept and never serialize."""
        if update and (unknown := update.keys() - type(self).model_fields.keys()):
            raise TypeError(f"{type(self).__name__} has no fields named {sorted(unknown)}")
        return super().model_copy(update=update, deep=deep)

    def to_wire(self) -> Object:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class SpecModel(Model):
    """A model that users write, so a value of the wrong type is rejected and never coerced."""

    model_config = ConfigDict(strict=True)

    def with_overrides(self, overrides: Self) -> Self:
        """Return a copy with the fields that are explicitly set in `overrides`, at any depth."""
        set_fields = {name: getattr(overrides, name) for name in overrides.model_fields_set}
        return self.model_copy(
            update={
                name: getattr(self, name).with_overrides(value)
                if isinstance(value, SpecModel)
                else value
                for name, value in set_fields.items()
            }
        )


class ConditionType(StrEnum):
    READY = "Ready"
    DEGRADED = "Degraded"
    RECONCILING = "Reconciling"
    STALLED = "Stalled"
    DRIVER = "DriverReady"
    TOOLKIT = "ToolkitReady"
    DEVICE_PLUGIN = "DevicePluginReady"
    NODE_FEATURES = "NodeFeaturesReady"
    MONITORING = "MonitoringReady"


class Condition(Model):
    """One aspect of the object's current state."""

    type: str
    """Ready (GPUs are schedulable, even if degraded), Degraded, Reconciling, Stalled, or a
    component's condition: DriverReady, ToolkitReady, DevicePluginReady, NodeFeaturesReady or
    MonitoringReady.

    A policy also has CRDsReady, and Healthy, which is False while a fault needs attention.
    """
    status: Literal["True", "False", "Unknown"]
    """The condition's status: True, False or Unknown."""
    reason: str
    """A stable, machine-readable reason for the status."""
    message: str
    """A description of the status, and how to fix any problem."""
    last_transition_time: Timestamp
    """When the status last changed."""
    observed_generation: int | None = None
    """The metadata.generation for which the condition was evaluated."""


class Status(Model):
    """The fields that every status has."""

    observed_generation: int | None = None
    """The metadata.generation that this status describes."""
    reason: str | None = None
    """The reason of the most important condition."""
    message: str | None = None
    """The message of the most important condition."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """The object's conditions, one of each type."""

    @classmethod
    def from_object(cls, item: Object) -> Self:
        """Return the status of `item`, or an empty one if this release cannot parse it."""
        try:
            return cls.model_validate(item.get("status", {}))
        except ValidationError:
            return cls()

    def get_condition(self, condition_type: str) -> Condition | None:
        return next(
            (condition for condition in self.conditions if condition.type == condition_type), None
        )

    def is_condition_true(self, condition_type: ConditionType) -> bool:
        condition = self.get_condition(condition_type)
        return condition is not None and condition.status == "True"
