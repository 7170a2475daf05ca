"""A YAML loader and dumper that preserve the source text of each scalar.

Parsers disagree on the types of 22:00, y and 1e3, and the version 580.10 must not become 580.1.
"""

import sys
from typing import Any

import yaml

from stoker.cli.common.yaml_loader import expand_aliases

_TAG_PREFIX = "tag:yaml.org,2002:"


class _RawScalar(str):
    tag: str
    style: str | None


class _Constructor(yaml.SafeLoader):
    def construct_raw_scalar(self, node: yaml.ScalarNode) -> _RawScalar:
        scalar = _RawScalar(node.value)
        scalar.tag, scalar.style = node.tag, node.style
        return scalar


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_raw_scalar(self, scalar: _RawScalar) -> yaml.Node:
        return self.represent_scalar(scalar.tag, str(scalar), scalar.style)

    def represent_new_string(self, text: str) -> yaml.Node:
        return self.represent_scalar(f"{_TAG_PREFIX}str", text, "|" if "\n" in text else None)


for _kind in ("str", "int", "float", "bool", "timestamp"):
    _Constructor.add_constructor(_TAG_PREFIX + _kind, _Constructor.construct_raw_scalar)
_Dumper.add_representer(_RawScalar, _Dumper.represent_raw_scalar)
_Dumper.add_representer(str, _Dumper.represent_new_string)


def load_raw_value(node: yaml.Node) -> Any:
    """Return the value of `node`, with scalars as strings that `dump_block` writes unchanged."""
    return expand_aliases(_Constructor("").construct_document(node))


def dump_block(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
