"""Manifest parsing: YAML or JSON, multiple documents, List objects, and any line ending."""

import codecs
import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import yaml

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000

_CODEC_BY_BOM = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_SYNTAX_HINTS = {
    "```": "; remove the ``` lines around it",
    "\N{NO-BREAK SPACE}": "; it has no-break spaces, as text from a web page does: retype them",
    "\t": "; indent with spaces, not tabs",
}

_HELM_TEMPLATE_ERROR = (
    "it looks like a Helm template; run `helm template` first, or what renders it"
)


class ManifestError(Exception):
    """A file cannot be read or parsed. The message says how to correct it."""


class Document(NamedTuple):
    value: Any
    node: yaml.Node


class _Loader(yaml.SafeLoader):
    """Parses scalars as kubectl does, and rejects duplicate keys, which kubectl ignores."""

    _depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ManifestError(f"it nests more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.MappingNode):
            _check_duplicate_keys(node)
        return node


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def load_objects(data: bytes) -> list[Any]:
    """Return the objects in `data`, with each List replaced by its items."""
    documents = [
        parsed.value for parsed in parse_documents(decode_text(data)) if parsed.value is not None
    ]
    return [item for document in documents for item in get_list_items(document)]


def parse_documents(text: str) -> list[Document]:
    try:
        return list(_iter_documents(text))
    except yaml.MarkedYAMLError as error:
        if "{{" in text:
            raise ManifestError(_HELM_TEMPLATE_ERROR) from None
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        hint = next((hint for marker, hint in _SYNTAX_HINTS.items() if marker in text), "")
        raise ManifestError(f"{line} is not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ManifestError(f"it is not valid YAML: {str(error).splitlines()[0]}") from None


def read_input(path: Path | None) -> bytes:
    """Read the file at `path`, or standard input if `path` is None, up to MAX_BYTES."""
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ManifestError(f"cannot read it: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ManifestError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    return data


def detect_encoding(data: bytes) -> tuple[bytes, str]:
    """Return the byte order mark, which may be empty, and the codec of `data`."""
    return next(
        (entry for entry in _CODEC_BY_BOM.items() if data.startswith(entry[0])), (b"", "utf-8")
    )


def decode_text(data: bytes) -> str:
    bom, codec = detect_encoding(data)
    try:
        return data.removeprefix(bom).decode(codec)
    except UnicodeDecodeError:
        raise ManifestError("it is not UTF-8 text; save it as UTF-8") from None


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return False
    return True


def _iter_documents(text: str) -> Iterator[Document]:
    if as_json := is_json(text):
        text = text.replace("\t", " ")  # JSON is YAML, but for indenting with tabs.
    loader, value_count = _Loader(text), 0
    while loader.check_node():
        node = loader.get_node()
        assert node is not None
        value_count = _check_expansion_limit(node, value_count)
        value = json.loads(text) if as_json else loader.construct_document(node)
        yield Document(expand_aliases(value), node)


def expand_aliases(value: Any, depth: int = 1) -> Any:
    """Return a deep copy of `value` in which no two YAML aliases share an object."""
    if depth > MAX_DEPTH:
        raise ManifestError(f"it nests more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {key: expand_aliases(child, depth + 1) for key, child in value.items()}
    return (
        [expand_aliases(child, depth + 1) for child in value] if isinstance(value, list) else value
    )


def _check_duplicate_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                line = key.start_mark.line + 1
                raise ManifestError(f"line {line} sets {key.value} a second time; keep one")
            seen.add(key.value)


def _check_expansion_limit(root: yaml.Node, value_count: int) -> int:
    """Return `value_count` plus the number of values under `root`, with aliases expanded.

    Raises ManifestError above MAX_VALUES: a few aliases can expand to billions of values, or be
    recursive.
    """
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.CollectionNode):
            if (value_count := value_count + len(node.value)) > MAX_VALUES:
                raise ManifestError(f"it expands to more than {MAX_VALUES:,} values")
            is_mapping = isinstance(node, yaml.MappingNode)
            pending += (
                [child for pair in node.value for child in pair] if is_mapping else node.value
            )
    return value_count


def get_list_items(document: Any) -> list[Any]:
    is_list = isinstance(document, dict) and str(document.get("kind")).endswith("List")
    items = document.get("items") if is_list else None
    return items if isinstance(items, list) else [document]
