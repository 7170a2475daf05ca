"""Conversion between v1alpha1 and v1, which differ only in the paths of some fields.

v1alpha1 has no models. Its objects, schema and managed fields are derived from v1's by the same
moves, so a new v1 field is in both versions, and a round trip is lossless.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from stoker.api.base import GROUP, VERSION, Object

ALPHA = "v1alpha1"
VERSIONS = (VERSION, ALPHA)
API_VERSIONS = {f"{GROUP}/{version}": version for version in VERSIONS}

Path = tuple[str, ...]
ALL_ITEMS = "[]"
"""The path segment that matches every item of a list."""


class FieldMove(NamedTuple):
    parent: Path
    source: Path
    target: Path


def _make_move(parent: str, alpha: str, current: str) -> FieldMove:
    return FieldMove(*(tuple(path.split(".")) for path in (parent, alpha, current)))


_ACCESS_FIELDS = ("imagePullSecrets", "proxy", "secretEnv", "caConfigMap", "mirrorConfigMap")
_NODE_SETTINGS_MOVES = [
    *(_make_move("spec", f"driver.{name}", f"driver.access.{name}") for name in _ACCESS_FIELDS),
    _make_move("spec", "health.reset.maxNodes", "disruption.maxGPUResets"),
]
_MOVES_TO_V1 = {
    "GPUNode": _NODE_SETTINGS_MOVES,
    "ClusterPolicy": [
        *_NODE_SETTINGS_MOVES,
        *(
            _make_move("spec.pools.[]", f"driver.{name}", f"driver.access.{name}")
            for name in _ACCESS_FIELDS
        ),
        _make_move("spec", "rollout.maxRuntimeRestarts", "disruption.maxRuntimeRestarts"),
        _make_move("spec", "monitoring.serviceMonitor", "prometheus.serviceMonitor"),
        _make_move("spec", "monitoring.prometheusRule", "prometheus.prometheusRule"),
    ],
}
KINDS = tuple(_MOVES_TO_V1)


def get_moves(kind: str, target_version: str) -> list[FieldMove]:
    """Return the moves that convert a `kind` of the other version to `target_version`."""
    moves_to_v1 = _MOVES_TO_V1[kind]
    if target_version == VERSION:
        return moves_to_v1
    return [FieldMove(move.parent, move.target, move.source) for move in moves_to_v1]


def convert_object(item: Object, target_version: str) -> Object:
    """Convert `item`, which may be partial or invalid. A valid one loses only empty sections."""
    if API_VERSIONS[item["apiVersion"]] == target_version:
        return item
    # The status is most of a GPUNode, and nothing in it moves.
    result = {key: part if key == "status" else deepcopy(part) for key, part in item.items()}
    result["apiVersion"] = f"{GROUP}/{target_version}"
    for move in get_moves(item["kind"], target_version):
        for _, section in iter_values(result, move.parent):
            _move_field(section, move.source, move.target, is_empty=lambda remainder: not remainder)
    return result


def convert_field_set(fields: Object, kind: str, target_version: str) -> Object:
    """Convert an entry of managedFields. Stoker's lists are atomic, so no path is inside one."""
    result = deepcopy(fields)
    for move in get_moves(kind, target_version):
        parent, source, target = (tuple(f"f:{segment}" for segment in path) for path in move)
        for _, section in iter_values(result, parent):
            _move_field(
                section, source, target, is_empty=lambda remainder: remainder.keys() <= {"."}
            )
    return result


def build_alpha_schema(schema: Object, kind: str) -> Object:
    result = deepcopy(schema)
    for move in get_moves(kind, ALPHA):
        parent, source, target = map(_to_schema_path, move)
        for _, section in iter_values(result, parent):
            _move_field(section, source, target, is_empty=_has_no_fields)
    return result


def find_misplaced_fields(item: Object) -> list[str]:
    """Return an error for each field that is at the other version's path, with the correct path."""
    version = API_VERSIONS[item["apiVersion"]]
    return [
        f"{field_path}: in {version}, this is {parent_path}.{'.'.join(move.target)}"
        for move in get_moves(item["kind"], version)
        for parent_path, section in iter_values(item, move.parent)
        for field_path, _ in iter_values(section, move.source, parent_path)
    ]


def translate_error_to_alpha(error: str) -> str:
    """Replace the v1 field path at the start of `error` with the v1alpha1 path."""
    field_path, colon, rest = error.partition(":")
    for move in get_moves("ClusterPolicy", ALPHA):
        field_path = field_path.replace(".".join(move.source), ".".join(move.target))
    return field_path + colon + rest


def iter_values(value: Any, path: Path, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value at `path`, preceded by its full path, such as spec.pools[0].driver."""
    if not path:
        yield prefix.removeprefix("."), value
    elif path[0] == ALL_ITEMS and isinstance(value, list):
        for index, item in enumerate(value):
            yield from iter_values(item, path[1:], f"{prefix}[{index}]")
    elif isinstance(value, dict) and path[0] in value:
        yield from iter_values(value[path[0]], path[1:], f"{prefix}.{path[0]}")


def _to_schema_path(path: Path) -> Path:
    return tuple(
        part
        for segment in path
        for part in (("items",) if segment == ALL_ITEMS else ("properties", segment))
    )


def _has_no_fields(schema: Object) -> bool:
    return not schema or (schema.get("type") == "object" and "properties" not in schema)


def _move_field(
    section: Any, source: Path, target: Path, is_empty: Callable[[Object], bool]
) -> None:
    """Move `source` to `target`, creating missing parents and deleting those that become empty."""
    for _, value in list(iter_values(section, source)):
        parent = section
        for segment in target[:-1]:
            if parent.get(segment) is None:
                parent[segment] = {}
            if not isinstance(parent := parent[segment], dict):
                return
        parent[target[-1]] = value
        _remove_field(section, source, is_empty)


def _remove_field(section: Object, path: Path, is_empty: Callable[[Object], bool]) -> None:
    segment, subpath = path[0], path[1:]
    if subpath:
        _remove_field(section[segment], subpath, is_empty)
    if not subpath or is_empty(section[segment]):
        del section[segment]
