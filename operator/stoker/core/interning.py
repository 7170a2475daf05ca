"""Shares equal strings and models between cached objects, whose content is mostly the same."""

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json


def intern_strings[V: (str, str | None)](mapping: Mapping[str, V]) -> dict[str, V]:
    return {sys.intern(key): value and sys.intern(value) for key, value in mapping.items()}


def parse_cached[M: BaseModel](model_type: type[M], wire: object) -> M:
    """Return the same instance for equal input. Raises ValidationError."""
    model: M = _parse_json_cached(model_type, to_json(wire))
    return model


@lru_cache(maxsize=64)
def _parse_json_cached(model_type: type[BaseModel], wire: bytes) -> Any:
    return model_type.model_validate_json(wire)
