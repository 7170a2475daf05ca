"""Appends each NVML and CUDA call of this process to the file that STOKER_LAB_TRACE names.

Python imports this at start-up while its directory is on PYTHONPATH. It hooks ctypes, below
Stoker's code and pynvml, so neither knows. No output value or pointer is recorded.
"""

import ctypes
import json
import os
import time
from typing import Any

_LARGEST_SELECTOR = 2**16  # Larger integer arguments are addresses or sizes.
_NO_RETURN_CODE = ("nvmlErrorString",)
_load_symbol = ctypes.CDLL.__getitem__


def _write_record(function: str, arguments: list[int], code: int | None, seconds: float) -> None:
    line = json.dumps([function, arguments, code, round(seconds * 1e6)])
    with open(os.environ["STOKER_LAB_TRACE"], "a") as trace:  # noqa: PTH123
        trace.write(line + "\n")


def _get_selectors(arguments: tuple[Any, ...]) -> list[int]:
    values = (
        value.value if isinstance(value, ctypes.c_int | ctypes.c_uint) else value
        for value in arguments
    )
    return [value for value in values if isinstance(value, int) and value < _LARGEST_SELECTOR]


def _get_item_results(function: str, arguments: tuple[Any, ...]) -> list[tuple[int, int]]:
    """Return the id and the return code of each item, for the calls that have one for each."""
    if function == "nvmlDeviceGetFieldValues":
        return [(field.fieldId, field.nvmlReturn) for field in arguments[2]._obj]
    if function == "nvmlGpmMetricsGet":
        query = arguments[0]._obj
        return [
            (metric.metricId, metric.nvmlReturn) for metric in query.metrics[: query.numMetrics]
        ]
    return []


class _TracedFunction:
    def __init__(self, function: Any) -> None:
        object.__setattr__(self, "_function", function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._function, name, value)

    def __call__(self, *arguments: Any) -> Any:
        name, started = self._function.__name__, time.perf_counter()
        code = self._function(*arguments)
        seconds = time.perf_counter() - started
        if items := [] if code else _get_item_results(name, arguments):
            for item_id, item_code in items:
                _write_record(name, [item_id], item_code, seconds)
        else:
            _write_record(name, _get_selectors(arguments), code, seconds)
        return code


def _load_traced_symbol(library: ctypes.CDLL, name: str) -> Any:
    if not name.startswith(("nvml", "cu")) or name in _NO_RETURN_CODE:
        return _load_symbol(library, name)
    try:
        return _TracedFunction(_load_symbol(library, name))
    except AttributeError:
        _write_record(name, [], None, 0)
        raise


ctypes.CDLL.__getitem__ = _load_traced_symbol  # type: ignore[method-assign]
