"""Typed access to a field that several inputs may set, and recording of its result."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from stoker.cli.convert.nvidia.report import ConversionError, FieldResult, FieldStatus, Path
from stoker.cli.convert.nvidia.source import InputDocument, is_empty, stringify_scalars

# The YAML booleans that kubectl and Helm accept.
BOOLEAN_VALUES = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(
    ("false", "no", "off", "n"), False
)
_INTEGER_PATTERN = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(?:\.0)?")


class FieldLocation(NamedTuple):
    source: InputDocument
    path: Path

    @property
    def value(self) -> Any:
        return self.source.get_value(self.path)

    def get_child(self, key: str | int) -> FieldLocation:
        return FieldLocation(self.source, (*self.path, key))

    def reject(self, problem: str) -> NoReturn:
        raise ConversionError(": ".join(filter(None, (self.source.name, self.label, problem))))

    @property
    def label(self) -> str:
        return self.source.format_path(self.path)


@dataclass(frozen=True)
class InputField:
    """One field across all inputs that have it. Reading it raises if the inputs disagree."""

    locations: tuple[FieldLocation, ...] = ()

    def __bool__(self) -> bool:
        return bool(self._get_non_empty())

    def __or__(self, other: InputField) -> InputField:
        return InputField(self.locations + other.locations)

    def __getitem__(self, dotted_path: str) -> InputField:
        field = self
        for key in dotted_path.split("."):
            field = field.get_child(key)
        return field

    def get_child(self, key: str) -> InputField:
        return InputField(
            tuple(
                location.get_child(key)
                for location in self._iter_sections()
                if key in location.value
            )
        )

    def get_children(self) -> dict[str, InputField]:
        keys = {key for location in self._iter_sections() for key in location.value}
        return {key: self.get_child(key) for key in sorted(keys)}

    def get_items(self) -> list[InputField]:
        lengths = {len(location.value) for location in self._iter_lists()}
        if len(lengths) > 1:
            self._read_consistent(lambda location: len(location.value))
        indexes = range(max(lengths, default=0))
        return [
            InputField(tuple(location.get_child(index) for location in self._iter_lists()))
            for index in indexes
        ]

    def get_env_variables(self) -> dict[str, InputField]:
        """Return the entries of an env list, by variable name."""
        variables: dict[str, InputField] = {}
        for location in self._iter_lists():
            for index in range(len(location.value)):
                item = InputField((location.get_child(index),))
                name = item["name"].read_string() or item.reject("has no name; add one")
                variables[name] = variables.get(name, InputField()) | item
        return dict(sorted(variables.items()))

    def is_list(self) -> bool:
        return any(isinstance(location.value, list) for location in self.locations)

    def read_string(self, default: str = "") -> str:
        return self._read_consistent(_read_string) if self else default

    def read_strings(self) -> list[str]:
        return [text for item in self.get_items() if (text := item.read_string())]

    def read_mapping(self) -> dict[str, str]:
        return {key: child.read_string() for key, child in self.get_children().items()}

    def read_bool(self, default: bool = False) -> bool:
        return self._read_consistent(_read_bool) if self else default

    def read_int(self, default: int = 0) -> int:
        return self._read_consistent(_read_int) if self else default

    def read_choice(self, *choices: str) -> str:
        """Return the value, which must be one of `choices`. The first is the default."""
        if (text := self.read_string(choices[0]).strip().lower()) not in choices:
            self.reject(f"must be {' or '.join(choices)}")
        return text

    def parse_embedded(self, parse: Callable[[str], Any]) -> InputField:
        """Replace the YAML text in this field with its parsed value, and return the field."""
        for location in self._get_non_empty():
            if isinstance(location.value, str):
                try:
                    location.source.replace_value(
                        location.path, stringify_scalars(parse(location.value))
                    )
                except ConversionError as error:
                    location.reject(str(error).removeprefix(f"{location.source.name}: "))
        return self

    def mark_converted(self, policy_path: str) -> None:
        self.set_result(FieldResult(FieldStatus.CONVERTED, policy_path))

    def mark_not_needed(self, reason: str) -> None:
        self.set_result(FieldResult(FieldStatus.NOT_NEEDED, reason))

    def mark_unsupported(self, remedy: str) -> None:
        self.set_result(FieldResult(FieldStatus.UNSUPPORTED, remedy))

    def set_result(self, result: FieldResult) -> None:
        """Record `result` for each value under this field that has none yet."""
        for location in self.locations:
            location.source.set_result(location.path, result)

    def reject(self, problem: str) -> NoReturn:
        (self._get_non_empty() or self.locations)[0].reject(problem)

    def _get_non_empty(self) -> list[FieldLocation]:
        return [location for location in self.locations if not is_empty(location.value)]

    def _iter_sections(self) -> Iterator[FieldLocation]:
        return self._iter_typed(dict, "must be a section with fields in it; check the indentation")

    def _iter_lists(self) -> Iterator[FieldLocation]:
        return self._iter_typed(list, "must be a list; begin each item with -")

    def _iter_typed(self, expected_type: type, error_message: str) -> Iterator[FieldLocation]:
        for location in self._get_non_empty():
            yield (
                location
                if isinstance(location.value, expected_type)
                else location.reject(error_message)
            )

    def _read_consistent[T](self, read: Callable[[FieldLocation], T]) -> T:
        first, *others = self._get_non_empty()
        value = read(first)
        for other in others:
            if read(other) != value:
                other.reject(
                    f"contradicts {first.label} in {first.source.name}; make them agree, or take "
                    "one out"
                )
        return value


def _read_string(location: FieldLocation) -> str:
    value = location.value
    return value if isinstance(value, str) else location.reject("must be a single value")


def _read_bool(location: FieldLocation) -> bool:
    flag = BOOLEAN_VALUES.get(_read_string(location).strip().lower())
    return location.reject("must be true or false") if flag is None else flag


def _read_int(location: FieldLocation) -> int:
    match = _INTEGER_PATTERN.fullmatch(_read_string(location).strip())
    return int(match[1]) if match else location.reject("must be a whole number, such as 4")
