"""Parses Kubernetes resource quantities, such as 500m, 1k, 10Gi and 1e9."""

import re
from decimal import Decimal

_QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)([A-Za-z]*)")
_MULTIPLIERS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}


def parse_quantity(quantity: str) -> Decimal:
    """Return the exact value of `quantity`. Raises ValueError if it is not a valid quantity."""
    match = _QUANTITY.fullmatch(quantity)
    if match is None or match[2] not in _MULTIPLIERS:
        raise ValueError(f"invalid quantity {quantity!r}")
    return Decimal(match[1]) * _MULTIPLIERS[match[2]]
