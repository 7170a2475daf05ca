"""Parsing of counters files, in which dcgm-exporter's users list the fields to export."""

import csv
import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from stoker.components.monitoring.dcgm_fields import (
    FIELD_BY_NAME,
    FIELDS,
    GPM,
    DCGMField,
    MetricType,
    StaticValue,
)
from stoker.core.sensor_readings import Sensor

MAX_BYTES = 128 * 1024
MAX_FIELDS = 512
DEFAULT_KEYS = ("dcgm-metrics.csv", "metrics")
"""The ConfigMap keys that gpu-operator and dcgm-exporter's chart use for the file."""
_METRIC_TYPES = ("gauge", "counter", "label")
_DISTRIBUTION_TYPES = ("histogram", "summary")
_FIELD_PATTERN = re.compile(r"\bDCGM_\w{1,100}\s{0,80},\s{0,80}(?:gauge|counter|label)\b")
_MAX_QUOTED_CHARACTERS = 60


class InvalidCountersError(ValueError):
    pass


class CounterDefinition(NamedTuple):
    name: str
    metric_type: MetricType
    help: str
    field: DCGMField


@dataclass(frozen=True)
class CounterSelection:
    counters: tuple[CounterDefinition, ...]
    unsupported: Mapping[str, str]
    """The reason that each other field is not exported, by field name."""

    @cached_property
    def sensors(self) -> dict[DCGMField, Sensor]:
        """The sensor of each field. All GPM metrics share one call, which lists their names."""
        fields = dict.fromkeys(counter.field for counter in self.counters)
        gpm = (*GPM, *(str(field.value_key) for field in fields if field.source == GPM))
        return {
            field: gpm if field.source == GPM else field.source
            for field in fields
            if not isinstance(field.source, StaticValue)
        }


DEFAULT_SELECTION = CounterSelection(
    tuple(
        CounterDefinition(field.name, field.metric_type, field.help_text, field)
        for field in FIELDS
        if field.is_default
    ),
    {},
)


def parse_config_map(files: Mapping[str, str], key: str | None = None) -> CounterSelection:
    candidate_keys = (
        list(files)
        if len(files) == 1
        else [default_key for default_key in DEFAULT_KEYS if default_key in files]
    )
    key = key or next(iter(candidate_keys), None)
    if key is None or key not in files:
        problem = f"has no key {key}" if key else "has no default counters key"
        keys = ", ".join(sorted(files)[:10]) or "none"
        raise InvalidCountersError(
            f"{problem}; set spec.monitoring.counters.key (its keys: {keys})"
        )
    try:
        return parse_counters(files[key])
    except InvalidCountersError as error:
        raise InvalidCountersError(f"has a bad {key}: {error}") from None


def parse_counters(text: str) -> CounterSelection:
    """Parse a counters file. If a field is listed twice, the first line is used."""
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise InvalidCountersError(f"it is larger than {MAX_BYTES // 1024} KiB")
    rows: dict[str, tuple[str, str]] = {}
    for name, metric_type, help_text in _iter_rows(text):
        rows.setdefault(name, (metric_type, help_text))
    if not 0 < len(rows) <= MAX_FIELDS:
        raise InvalidCountersError(f"it lists {len(rows)} fields, and must list 1 to {MAX_FIELDS}")
    counters, unsupported = [], {}
    for name, (metric_type, help_text) in rows.items():
        if reason := _check_support(name, metric_type):
            unsupported[name] = reason
        else:
            field = FIELD_BY_NAME[name]
            counters.append(
                CounterDefinition(
                    name, cast(MetricType, metric_type), help_text or field.help_text, field
                )
            )
    if all(counter.metric_type == "label" for counter in counters):
        raise InvalidCountersError(
            "it has no gauge or counter that Stoker serves, so there would be no series; "
            "use the names in docs/fields.md, such as DCGM_FI_DEV_GPU_TEMP"
        )
    return CounterSelection(tuple(counters), unsupported)


def suggest_field_name(name: str) -> str | None:
    """Return the known field name of which `name` is probably a misspelling, if any."""
    matches = difflib.get_close_matches(name.upper(), FIELD_BY_NAME, n=1, cutoff=0.95)
    return matches[0] if matches and name not in FIELD_BY_NAME else None


def _iter_rows(text: str) -> Iterator[tuple[str, str, str]]:
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for line_number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("#"):
            continue
        try:
            name, *columns = next(csv.reader([line], skipinitialspace=True))
        except csv.Error as error:
            raise InvalidCountersError(f"line {line_number} is not CSV ({error})") from None
        name, metric_type = name.strip(), columns[0].strip().lower() if columns else ""
        if not (name.isascii() and name.isidentifier() and len(name) <= 100 and metric_type):
            raise InvalidCountersError(
                f"line {line_number} must be a field, a type and a help text, "
                "with commas between, such as 'DCGM_FI_DEV_GPU_TEMP, gauge, "
                f"Temperature'; it is {line[:_MAX_QUOTED_CHARACTERS]!r}"
            )
        if metric_type not in (*_METRIC_TYPES, *_DISTRIBUTION_TYPES):
            raise InvalidCountersError(
                f"line {line_number} has the type "
                f"{metric_type[:_MAX_QUOTED_CHARACTERS]!r}; use gauge, counter or "
                "label"
            )
        if len(_FIELD_PATTERN.findall(line)) > 1:
            raise InvalidCountersError(
                f"line {line_number} has several fields; in YAML, write | and not >"
            )
        yield name, metric_type, ", ".join(part.strip() for part in columns[1:])


def _check_support(name: str, metric_type: str) -> str | None:
    if not (field := FIELD_BY_NAME.get(name)):
        return "not a field that Stoker serves"
    if metric_type in _DISTRIBUTION_TYPES:
        return f"a single value, so it cannot be a {metric_type}"
    if field.metric_type == "label" != metric_type:
        return "text, so its type must be label"
    return None
