"""Validation of each pool's effective settings, which merge the pool's fields and the policy's.

A section's own rules see only the fields that are set in it. A merge that violates them must be
resolved by `with_overrides` or rejected here; otherwise the API server would reject the GPUNodes of
that pool.
"""

import re
from collections.abc import Callable
from typing import Any

from stoker.api.mig import BUILT_IN_PREFIX
from stoker.api.sharing import MAX_MPS_CLIENTS
from stoker.api.validation import MIG_PROFILE, Rule

_BUILT_IN_LAYOUT_PATTERN = f"{BUILT_IN_PREFIX}(disabled|enabled|balanced|{MIG_PROFILE})"


class _EffectiveFields:
    """Builds CEL for effective values: each comes from the first of `owners` that sets it."""

    def __init__(self, *owners: str) -> None:
        self._owners = owners

    def select_value(self, path: str, default: str) -> str:
        for owner in reversed(self._owners):
            default = f"{owner}.?{path.replace('.', '.?')}.orValue({default})"
        return default

    def select_own_value(self, path: str, default: str) -> str:
        return _EffectiveFields(self._owners[0]).select_value(path, default)

    def build_condition(
        self, path: str, condition: Callable[[str], str], unset: str = "false"
    ) -> str:
        """Avoid orValue, after which the API server cannot estimate a value's size or a rule's
        cost.
        """
        for owner in reversed(self._owners):
            is_set = f"{owner}.?{path.replace('.', '.?')}.hasValue()"
            unset = f"({is_set} ? {condition(f'{owner}.{path}')} : {unset})"
        return unset


def _build_rule_for_all_pools(
    build_cel: Callable[[_EffectiveFields], str], predicate: Callable[[Any], bool], message: str
) -> Rule:
    return Rule(
        f"({build_cel(_EffectiveFields('self'))}) && (!has(self.pools) || "
        f"self.pools.all(pool, {build_cel(_EffectiveFields('pool', 'self'))}))",
        lambda spec: all(map(predicate, (spec, *map(spec.merge_pool, spec.pools)))),
        message,
    )


def _require_plugin_for_refuse(fields: _EffectiveFields) -> str:
    mode = fields.select_value("fallback.mode", "''")
    return f"{mode} != 'Refuse' || {fields.select_value('devicePlugin.enabled', 'true')}"


def _limit_mps_clients(fields: _EffectiveFields) -> str:
    strategy = fields.select_value("sharing.strategy", "''")
    return (
        f"{strategy} != 'MPS' || {fields.select_value('sharing.replicas', '1')} <= "
        f"{MAX_MPS_CLIENTS}"
    )


def _require_layout_strategy(fields: _EffectiveFields) -> str:
    layout, strategy = (
        fields.select_own_value("mig.layout", "''"),
        fields.select_value("mig.strategy", "''"),
    )
    return f"{layout} == '' || {strategy} != 'none'"


def _require_known_layout(fields: _EffectiveFields) -> str:
    def build_is_known(name: str) -> str:
        own = fields.build_condition(
            "mig.layouts", lambda own: f"{own}.exists(item, item.name == {name})"
        )
        return f"{name}.matches('^({_BUILT_IN_LAYOUT_PATTERN})?$') || {own}"

    strategy = fields.select_value("mig.strategy", "''")
    return (
        f"{strategy} == 'none' || "
        f"{fields.build_condition('mig.layout', build_is_known, unset='true')}"
    )


EFFECTIVE_SPEC_RULES = (
    _build_rule_for_all_pools(
        _require_plugin_for_refuse,
        lambda spec: spec.fallback.mode != "Refuse" or spec.device_plugin.enabled,
        "fallback.mode Refuse works through the device plugin: set devicePlugin.enabled to true, "
        "or use Taint",
    ),
    _build_rule_for_all_pools(
        _limit_mps_clients,
        lambda spec: spec.sharing.strategy != "MPS" or spec.sharing.replicas <= MAX_MPS_CLIENTS,
        f"MPS takes at most {MAX_MPS_CLIENTS} clients, in each pool too: lower sharing.replicas, "
        "or use TimeSlicing",
    ),
    _build_rule_for_all_pools(
        _require_layout_strategy,
        lambda spec: not spec.mig.layout or spec.mig.strategy != "none",
        "mig.layout needs the mig.strategy single or mixed, in each pool too",
    ),
    _build_rule_for_all_pools(
        _require_known_layout,
        lambda spec: (
            re.fullmatch(f"({_BUILT_IN_LAYOUT_PATTERN})?", spec.mig.layout or "") is not None
            or any(layout.name == spec.mig.layout for layout in spec.mig.layouts)
        ),
        "mig.layout must be all-disabled, all-enabled, all-balanced, all- and a profile such as "
        "1g.10gb, or a name in mig.layouts, in each pool too",
    ),
)
