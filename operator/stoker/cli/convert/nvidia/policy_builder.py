"""Collects policy settings, and accepts only those that pass Stoker's API validation."""

from collections.abc import Mapping
from functools import cache, reduce
from typing import Any

from pydantic import ValidationError

from stoker.api.base import Object
from stoker.api.errors import format_validation_error
from stoker.api.policy import ClusterPolicySpec
from stoker.cli.convert.nvidia.field import InputField


class PolicyBuilder:
    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        """Values by dotted path."""

    def get(self, path: str) -> Any:
        return self.settings.get(path, get_default(path))

    def set_value(self, path: str, value: Any, *origins: InputField) -> bool:
        """Set `path` to `value`, and return whether it was accepted.

        `origins` are marked as converted if so, and as unsupported otherwise.
        """
        if self.settings.get(path, value) != value:
            _mark_unsupported(
                origins, f"Another field has set {path} to a different value. Check that value."
            )
            return False
        return self._validate_and_store(path, value, origins)

    def extend_value(self, path: str, addition: Any, *origins: InputField) -> bool:
        """Like `set_value`, but add `addition` to the list or map at `path`."""
        current = self.get(path)
        return self._validate_and_store(
            path, current | addition if isinstance(addition, dict) else current + addition, origins
        )

    def _validate_and_store(self, path: str, value: Any, origins: tuple[InputField, ...]) -> bool:
        section = path.partition(".")[0]
        siblings = {
            key: setting for key, setting in self.settings.items() if key.startswith(f"{section}.")
        }
        try:
            ClusterPolicySpec.model_validate(nest_settings(siblings | {path: value}), by_name=False)
        except ValidationError as error:
            problem = format_validation_error(error.errors()[0]).removeprefix("spec.")
            _mark_unsupported(
                origins, f"It is omitted, because it fails Stoker's validation. {problem}."
            )
            return False
        self.settings[path] = value
        for origin in origins:
            origin.mark_converted(path)
        return True


def _mark_unsupported(origins: tuple[InputField, ...], remedy: str) -> None:
    for origin in origins:
        origin.mark_unsupported(remedy)


@cache
def _get_default_spec() -> Object:
    return ClusterPolicySpec().model_dump(mode="json", by_alias=True)


def get_default(path: str) -> Any:
    return reduce(lambda section, key: section[key], path.split("."), _get_default_spec())


def nest_settings(settings: Mapping[str, Any]) -> Object:
    """Convert dotted paths to nested objects, in the field order of the API."""
    spec: Object = {}
    for path in sorted(settings, key=_get_field_indexes):
        *sections, name = path.split(".")
        reduce(lambda section, key: section.setdefault(key, {}), sections, spec)[name] = settings[
            path
        ]
    return spec


def _get_field_indexes(path: str) -> list[int]:
    section, indexes = _get_default_spec(), []
    for key in path.split("."):
        indexes.append(list(section).index(key))
        section = section[key]
    return indexes
