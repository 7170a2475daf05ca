"""Builds the policy's pools from the label-selected configurations.

NVIDIA selects a node's driver, plugin config and workload independently, but a node belongs to only
one pool. Each combination therefore needs its own pool, listed before the pools that it combines.
"""

import re
from collections.abc import Iterator
from itertools import combinations, count, islice, product
from typing import Any, NamedTuple

from stoker.api import names
from stoker.api.base import Object
from stoker.cli.convert.nvidia.context import ConversionContext, LabelSelectedConfig
from stoker.cli.convert.nvidia.policy_builder import get_default, nest_settings
from stoker.cli.convert.nvidia.report import ConversionError
from stoker.core.text import format_list

MAX_POOLS = 16
_MAX_NAME_LENGTH = 36  # Leaves room for a numeric suffix.


class _Pool(NamedTuple):
    name: str
    selector: dict[str, str]
    settings: dict[str, Any]


def build_pools(context: ConversionContext, base: dict[str, Any]) -> list[Object]:
    groups = [
        group
        for config in context.selected_configs
        if (group := list(_iter_variant_pools(context, config, base)))
    ]
    pools = [pool for group in groups for pool in group]
    if len(pools) > MAX_POOLS:
        raise ConversionError(
            f"the input needs {len(pools)} pools "
            f"({format_list([pool.name for pool in pools])}), and a policy has at "
            f"most {MAX_POOLS}; take out the plugin configs and NVIDIADrivers "
            "that no node uses"
        )
    is_ambiguous = any(
        _can_match_same_node(pair) for group in groups for pair in combinations(group, 2)
    )
    combined = list(islice(_iter_combined_pools(groups), MAX_POOLS + 1))
    if len(pools) + len(combined) <= MAX_POOLS:
        pools = combined + pools
    else:
        is_ambiguous = True
        context.add_note(
            f"A pool for each combination of driver, plugin config and workload would make more "
            f"than {MAX_POOLS}, so there is none. A node that needs two gets only the first: add "
            "pools for the combinations that you have."
        )
    if is_ambiguous:
        context.add_note(
            "A node can match several pools. It then belongs to the first, and the "
            "policy reports Stalled with PoolsOverlap until you add labels that "
            "distinguish the pools."
        )
    used_names = {names.DEFAULT_POOL}
    return [
        {
            "name": _allocate_name(pool.name, used_names),
            "nodeSelector": pool.selector,
            **nest_settings(pool.settings),
        }
        for pool in pools
    ]


def _iter_variant_pools(
    context: ConversionContext, config: LabelSelectedConfig, base: dict[str, Any]
) -> Iterator[_Pool]:
    for name, selector, builder in config.variants:
        settings = {}
        for path in sorted(builder.settings.keys() | config.default.settings.keys()):
            value = builder.settings.get(path, context.builder.get(path))
            if value == base.get(path, get_default(path)):
                continue
            if value is None:
                context.add_note(
                    f"The nodes of {name} had no {path}, and now inherit the policy's."
                )
            else:
                settings[path] = value
        if settings:
            yield _Pool(name, selector, settings)


def _iter_combined_pools(groups: list[list[_Pool]]) -> Iterator[_Pool]:
    for size in range(len(groups), 1, -1):
        for chosen in combinations(groups, size):
            for parts in filter(_can_match_same_node, product(*chosen)):
                yield _Pool(
                    "-".join(pool.name for pool in parts),
                    {key: value for pool in parts for key, value in pool.selector.items()},
                    {key: value for pool in parts for key, value in pool.settings.items()},
                )


def _can_match_same_node(pools: tuple[_Pool, ...]) -> bool:
    labels = {label for pool in pools for label in pool.selector.items()}
    return len(labels) == len(dict(labels))


def _allocate_name(name: str, used_names: set[str]) -> str:
    slug = re.sub("[^a-z0-9]+", "-", name.lower())[:_MAX_NAME_LENGTH].strip("-") or "pool"
    candidates = (f"{slug}-{number}" if number > 1 else slug for number in count(1))
    used_names.add(
        unused_name := next(candidate for candidate in candidates if candidate not in used_names)
    )
    return unused_name
