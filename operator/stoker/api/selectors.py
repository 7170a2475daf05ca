"""Set-based node selection, and the classes of Node labels that Stoker writes."""

import re
from typing import Annotated, Literal

from pydantic import Field

from stoker.api import names
from stoker.api.base import GROUP, SpecModel
from stoker.api.validation import LabelKey, LabelSelector, LabelValue, Rule
from stoker.vendors import load_families

HARDWARE_LABELS = {
    names.PRODUCT_LABEL: names.MODEL_LABEL,
    **{
        f"nvidia.com/{name}": f"{GROUP}/{name}"
        for name in (
            *("gpu.count", "gpu.memory", "gpu.family", "gpu.compute.major", "gpu.compute.minor"),
            *("gpu.mode", "gpu.clique", "mig.capable"),
        )
    },
}
"""For each feature label that describes hardware, the label that stores its unmodified value."""

UNSHARED_VALUES = {
    "nvidia.com/gpu.replicas": "1",
    "nvidia.com/gpu.sharing-strategy": "none",
    "nvidia.com/mps.capable": "false",
}
"""The values of the sharing labels on a node that shares no GPU."""

DRIVER_VERSION_PREFIX = "nvidia.com/cuda."


def _compile_keys(*keys: str) -> re.Pattern[str]:
    """Return a pattern, valid in CEL too, for `keys`. An asterisk matches any suffix."""
    return re.compile(f"^({'|'.join(keys).replace('.', '[.]').replace('*', '.*')})$")


_STATE_KEYS = (
    *("nvidia.com/mig-*", "nvidia.com/mig.strategy", names.LAYOUT_STATE_LABEL),
    *("nvidia.com/gpu.multiprocessors", "nvidia.com/gpu.slices.*", "nvidia.com/gpu.engines.*"),
    *(names.HEALTH_LABEL, names.MPS_LABEL, names.IMEX_LABEL, names.TOOLKIT_LABEL),
    *(names.DRIVER_LABEL, names.NEXT_DRIVER_LABEL, names.DISCOVERY_PENDING_LABEL),
    *map(names.format_accelerator_label, sorted(load_families())),
)
STATE_LABELS = _compile_keys(*_STATE_KEYS)
"""Labels that exist only as a result of a node's settings, and so have no unmodified value."""

_MANAGED_LABELS = _compile_keys(
    *_STATE_KEYS,
    *HARDWARE_LABELS,
    *UNSHARED_VALUES,
    *(f"{DRIVER_VERSION_PREFIX}*", "nvidia.com/gpu.present", "nvidia.com/gpu.machine"),
    *(f"{GROUP}/gpu.*", f"{GROUP}/mig.*"),
)
_INTEGER = "^[0-9]{1,18}$"


class MatchExpression(SpecModel):
    """A requirement on one Node label, as in a pod's node affinity."""

    key: LabelKey
    """The label's name."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    """How the label is compared with values. NotIn also matches a node without the label."""
    values: list[LabelValue] = Field(default_factory=list, max_length=32)
    """The values to compare with: at least one for In and NotIn, none for Exists and DoesNotExist,
    and one quoted integer for Gt and Lt.
    """


_ValidExpression = Annotated[
    MatchExpression,
    Rule(
        "(self.operator in ['Exists', 'DoesNotExist']) == "
        "(!has(self.values) || size(self.values) == 0)",
        lambda item: (item.operator in ("Exists", "DoesNotExist")) == (not item.values),
        "values must be empty for the operators Exists and DoesNotExist, and set for the others",
    ),
    Rule(
        "!(self.operator in ['Gt', 'Lt']) || "
        f"(has(self.values) && size(self.values) == 1 && self.values[0].matches('{_INTEGER}'))",
        lambda item: (
            item.operator not in ("Gt", "Lt")
            or (len(item.values) == 1 and re.fullmatch(_INTEGER, item.values[0]) is not None)
        ),
        'values must be one integer for the operators Gt and Lt, such as ["40000"]',
    ),
]


def _forbid_keys(pattern: re.Pattern[str], message: str) -> Rule:
    return Rule(
        f"!self.key.matches('{pattern.pattern}')",
        lambda item: not pattern.fullmatch(item.key),
        message,
    )


PoolExpression = Annotated[
    _ValidExpression,
    _forbid_keys(
        STATE_LABELS,
        "key must not be a label that results from a node's settings: use a hardware label, such "
        f"as {names.MODEL_LABEL}, or a label of your own",
    ),
]

_MANAGED_KEY_MESSAGE = (
    "key must not be a label that Stoker sets, because an unmanaged node does not have it: "
    "use a label of your own, or select on this one in spec.pools"
)

PolicyExpression = Annotated[_ValidExpression, _forbid_keys(_MANAGED_LABELS, _MANAGED_KEY_MESSAGE)]

# The nvidia.com labels are allowed here, as GPU Feature Discovery sets them on unmanaged nodes.
_HARDWARE_COPIES = _compile_keys(*HARDWARE_LABELS.values())

PolicySelector = Annotated[
    LabelSelector,
    Rule(
        f"self.all(key, !key.matches('{_HARDWARE_COPIES.pattern}'))",
        lambda labels: not any(map(_HARDWARE_COPIES.fullmatch, labels)),
        _MANAGED_KEY_MESSAGE,
    ),
]
