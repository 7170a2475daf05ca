"""Converts mig-parted configs to MIG layouts."""

import re
from typing import NamedTuple

from stoker.api.base import Object
from stoker.api.mig import BUILT_IN_PREFIX
from stoker.api.validation import MIG_PROFILE
from stoker.cli.convert.nvidia.context import ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.inputs import InputFormat
from stoker.core.text import format_list

_LAYOUT_LABEL = "nvidia.com/mig.config"
_RENAME_PREFIX = "custom-"
_DEFAULT_LAYOUT_WARNING = (
    "and are drained for it. NVIDIA's operator applies no default but all-disabled, so take "
    "mig.layout out unless you want that."
)
# By slice count, the instance counts that fill a GPU with 7 or 4 slices.
_FULL_INSTANCE_COUNTS = {"1": (7, 4), "2": (3, 2), "3": (2,), "4": (1,), "7": (1,)}
_BALANCED_INSTANCE_COUNTS = {("1", 2), ("2", 1), ("3", 1)}


class _Rule(NamedTuple):
    indexes: list[int] | None
    enabled: bool
    instances: dict[str, int]
    models: tuple[str, ...]
    field: InputField


def convert_mig(context: ConversionContext) -> None:
    manager = context.operator["migManager"] if context.has_operands else InputField()
    if not manager["enabled"].read_bool(True):
        manager.mark_not_needed(
            f"The MIG manager is off. Stoker partitions only nodes that have {_LAYOUT_LABEL}."
        )
        manager = InputField()
    manager["enabled"].mark_not_needed(f"The agent follows {_LAYOUT_LABEL} itself.")
    files = _load_config_files(context, manager["config"]) | context.inputs.get_root(
        InputFormat.MIG_CONFIG
    )
    files["version"].read_choice("v1")
    files["version"].mark_not_needed("It is the version of the file's format.")
    configs = files["mig-configs"].get_children()
    names = {name: _convert_layout(context, name, config) for name, config in configs.items()}
    _convert_default_layout(context, manager["config"], names)
    non_uniform = [
        layout["name"] for layout in context.builder.get("mig.layouts") if _is_non_uniform(layout)
    ]
    if non_uniform and _get_strategy(context) != "mixed":
        context.add_note(
            "A layout that does not partition all of a node's GPUs with one "
            "profile needs mig.strategy: mixed. Set that before a node requests "
            f"{format_list(non_uniform)}."
        )


def _get_strategy(context: ConversionContext) -> str:
    builders = (context.builder, *(config.default for config in context.selected_configs))
    strategies = (
        builder.get("mig.strategy") for builder in builders if "mig.strategy" in builder.settings
    )
    return str(next(strategies, "single"))


def _load_config_files(context: ConversionContext, config: InputField) -> InputField:
    maps, reference = context.inputs.config_maps, config["name"]
    reason = "The policy contains the ConfigMap's settings."
    config["create"].mark_not_needed(reason)
    if config["data"] and config["create"].read_bool():
        data = config["data"] | maps.get(reference.read_string(), InputField())
    elif (
        reference.read_string() == "default-mig-parted-config"
        and reference.read_string() not in maps
    ):
        reference.mark_not_needed("NVIDIA's own layouts are built in.")
        data = InputField()
    elif reference:
        data = context.resolve_config_map(reference) or InputField()
    else:
        config_map_names = context.inputs.find_config_maps(InputFormat.MIG_CONFIG)
        data = InputField(
            tuple(location for name in config_map_names for location in maps[name].locations)
        )
    if not config["create"].read_bool():
        config["data"].mark_not_needed("The chart uses it only with create: true.")
    reference.mark_not_needed(reason)
    files = data.get_children()
    if "config.yaml" in files:
        for other in files.keys() - {"config.yaml"}:
            files.pop(other).mark_not_needed("The MIG manager reads only config.yaml.")
    return InputField(
        tuple(
            file_location
            for file in files.values()
            for file_location in file.parse_embedded(context.parsers.parse).locations
        )
    )


def _convert_default_layout(
    context: ConversionContext, config: InputField, names: dict[str, str | None]
) -> None:
    default_field = config["default"]
    is_managed = context.has_operands and context.operator["migManager.enabled"].read_bool(True)
    is_implied = (
        is_managed
        and not default_field.locations
        and (context.uses_chart_defaults or bool(config.locations))
    )
    if not (name := default_field.read_string("all-disabled" if is_implied else "")):
        return
    if _get_strategy(context) == "none":
        default_field.mark_not_needed("With the MIG strategy none, no layout is applied.")
    elif layout := names.get(name, name if _is_built_in(name) else None):
        context.builder.set_value("mig.layout", layout, default_field)
        context.add_note(
            f"Nodes with no {_LAYOUT_LABEL} get the layout {layout}, "
            + ("as with NVIDIA's operator." if name == "all-disabled" else _DEFAULT_LAYOUT_WARNING)
        )
    else:
        default_field.mark_unsupported(
            "The policy has no such layout. Add it, and name it in mig.layout."
        )


def _convert_layout(context: ConversionContext, name: str, config: InputField) -> str | None:
    """Add the layout to the policy, and return its name there, or None if it is unsupported."""
    rules = [_parse_rule(entry) for entry in config.get_items() if entry]
    rule_fields = InputField(tuple(location for rule in rules for location in rule.field.locations))
    if _is_built_in(name) and all(_matches_built_in(name, rule) for rule in rules):
        rule_fields.mark_not_needed(
            "Stoker has this layout built in, and makes as many instances as fit."
        )
        return name
    rules = [rule for rule in rules if rule.indexes != []]
    if len({rule.models for rule in rules}) > 1:
        rule_fields.mark_unsupported(
            "A layout cannot depend on the GPU's model. Write one for each model in mig.layouts, "
            "or give each model's pool its own under this name."
        )
        return None
    if any(rule.enabled and not rule.instances for rule in rules):
        rule_fields.mark_unsupported(
            "Only all-enabled leaves GPUs in MIG mode without instances. Add instances."
        )
        return None
    for item in config.get_items():
        item["device-filter"].mark_unsupported(
            "The layout is for any model. Label only the right nodes."
        )
    selected_indexes = [index for rule in rules for index in rule.indexes or range(64)]
    # In mig-parted the last entry for a GPU wins, and in Stoker the first.
    ordered = rules[::-1] if len(selected_indexes) > len(set(selected_indexes)) else rules
    new_name = _RENAME_PREFIX + name if name.startswith(BUILT_IN_PREFIX) else name
    if not context.builder.extend_value(
        "mig.layouts",
        [{"name": new_name, "gpus": [*map(_build_partitioning, ordered)]}],
        rule_fields,
    ):
        return None
    if new_name != name:
        context.add_note(
            f"Names that begin with {BUILT_IN_PREFIX} are reserved for built-in "
            f"layouts, and your {name} is none of them. Before you switch, label "
            f"its nodes {_LAYOUT_LABEL}={new_name}."
        )
    return new_name


def _parse_rule(item: InputField) -> _Rule:
    devices, enabled, mig_devices = item["devices"], item["mig-enabled"], item["mig-devices"]
    if not devices.locations or not enabled:
        item.reject("needs both devices and mig-enabled; add what is missing")
    if not devices.is_list() and devices.read_string() != "all":
        devices.reject("must be all, or a list of indexes such as [0, 1]")
    indexes = [device.read_int() for device in devices.get_items()] if devices.is_list() else None
    counts = {profile: count.read_int() for profile, count in mig_devices.get_children().items()}
    instances = {profile: count for profile, count in counts.items() if count}
    if instances and not enabled.read_bool():
        mig_devices.reject("needs mig-enabled: true; set that, or take the instances out")
    device_filter = item["device-filter"]
    models = (
        device_filter.read_strings()
        if device_filter.is_list()
        else device_filter.read_string().split()
    )
    known_fields = devices | enabled | mig_devices | device_filter
    return _Rule(indexes, enabled.read_bool(), instances, tuple(sorted(models)), known_fields)


def _build_partitioning(rule: _Rule) -> Object:
    parts = {"indexes": rule.indexes, "instances": rule.instances}
    return {key: value for key, value in parts.items() if value}


def _is_built_in(name: str) -> bool:
    pattern = f"{BUILT_IN_PREFIX}(disabled|enabled|balanced|{MIG_PROFILE})"
    return re.fullmatch(pattern, name) is not None


def _matches_built_in(name: str, rule: _Rule) -> bool:
    kind = name.removeprefix(BUILT_IN_PREFIX)
    if rule.indexes is not None or rule.enabled != (kind != "disabled"):
        return False
    if kind in ("disabled", "enabled"):
        return not rule.instances
    if kind == "balanced":
        slice_counts = {(profile[:1], count) for profile, count in rule.instances.items()}
        return len(slice_counts) > 1 and slice_counts <= _BALANCED_INSTANCE_COUNTS
    counts = {profile.replace("+", "."): count for profile, count in rule.instances.items()}
    # A suffix such as +me needs engines that are scarce, so fewer instances fit.
    is_full = not kind.endswith("gb") or counts.get(kind) in _FULL_INSTANCE_COUNTS.get(kind[0], ())
    return list(counts) == [kind] and is_full


def _is_non_uniform(layout: Object) -> bool:
    profile_sets = {tuple(entry.get("instances", ())) for entry in layout["gpus"]}
    return len(profile_sets) > 1 or any(len(profiles) > 1 for profiles in profile_sets)
