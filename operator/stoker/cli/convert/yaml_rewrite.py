"""Conversion of a file's text: each document is edited, or serialized again if that fails."""

import json
import re
from typing import Any

import yaml

from stoker.cli.common import yaml_loader
from stoker.cli.convert import raw_yaml
from stoker.cli.convert.api_version import convert_document
from stoker.cli.convert.yaml_edits import apply_conversion_edits

_RESERIALIZED_WARNING = (
    "the document at line {} could not be edited in place, so it was serialized again: "
    "its comments were dropped, and its aliases expanded"
)
_ROUND_TRIP_ERROR = (
    "the converted text does not parse to the expected objects; convert what `kubectl "
    "get -o json` prints instead"
)


def rewrite_text(text: str, parsed: list[yaml_loader.Document]) -> tuple[str, list[str]]:
    """Return the converted `text` and any warnings."""
    expected = [convert_document(document.value) for document in parsed]
    result, offset, warnings = "", 0, []
    for (value, node), new in zip(parsed, expected, strict=True):
        if new == value:
            continue
        start, end = node.start_mark.index - node.start_mark.column, node.end_mark.index
        old = text[start:end]
        if yaml_loader.is_json(text):
            part = _rewrite_json(old, value, new)
        elif not _parses_to(part := _edit_yaml(old, node), [new]):
            part = _match_line_endings(old, "---\n" * old.startswith("---") + _serialize_yaml(node))
            warnings.append(_RESERIALIZED_WARNING.format(node.start_mark.line + 1))
        result, offset = result + text[offset:start] + part, end
    result += text[offset:]
    if result != text and not _parses_to(result, expected):
        raise yaml_loader.ManifestError(_ROUND_TRIP_ERROR)
    return result, warnings


def _edit_yaml(text: str, node: yaml.Node) -> str:
    old = raw_yaml.load_raw_value(node)
    return apply_conversion_edits(text, old, convert_document(old))


def _serialize_yaml(node: yaml.Node) -> str:
    return raw_yaml.dump_block(convert_document(raw_yaml.load_raw_value(node)))


def _rewrite_json(text: str, old: Any, new: Any) -> str:
    """Convert a JSON document. If a field moves, serialize it with the original indentation."""
    renamed = apply_conversion_edits(text, old, new, move_fields=False)
    if _parses_to(renamed, [new]):
        return renamed
    indent = re.search(r"\n([ \t]*)", text)
    separators = None if indent or '": ' in text else (",", ":")
    dump = json.dumps(
        new,
        indent=indent[1] if indent else None,
        separators=separators,
        ensure_ascii=text.isascii(),
    )
    # A lone surrogate cannot be encoded, so write it as an escape sequence.
    return _match_line_endings(text, dump.encode(errors="backslashreplace").decode())


def _match_line_endings(old: str, new: str) -> str:
    return new.replace("\n", "\r\n") if "\r\n" in old else new


def _parses_to(text: str, values: list[Any]) -> bool:
    try:
        return [document.value for document in yaml_loader.parse_documents(text)] == values
    except yaml_loader.ManifestError:
        return False
