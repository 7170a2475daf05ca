"""Converts one device plugin config: sharing, MIG strategy and driver root."""

from stoker.api.sharing import MAX_MPS_CLIENTS
from stoker.cli.convert.nvidia import unmapped_fields
from stoker.cli.convert.nvidia.context import ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder
from stoker.cli.convert.nvidia.sections import operands

MIG_STRATEGIES = ("single", "mixed", "none")

_MAX_REPLICAS = {"TimeSlicing": 256, "MPS": MAX_MPS_CLIENTS}
_GPU_RESOURCE_NAME = "gpu"


def convert_plugin_config(
    context: ConversionContext, builder: PolicyBuilder, config: InputField
) -> None:
    config["version"].read_choice("v1")
    strategy = config["flags.migStrategy"]
    if "mig.strategy" in context.builder.settings:
        strategy.mark_not_needed("The MIG strategy of the operator or the chart overrides it.")
    elif strategy:
        builder.set_value("mig.strategy", strategy.read_choice(*MIG_STRATEGIES), strategy)
    operands.convert_driver_root(builder, config["flags.nvidiaDriverRoot"])
    time_slicing, mps = config["sharing.timeSlicing"], config["sharing.mps"]
    for section in filter(None, (time_slicing, mps)):
        _validate_sharing(section)
    if mps:
        time_slicing.mark_not_needed("The plugin uses MPS where a config has both.")
    if mps or time_slicing:
        _convert_sharing(context, builder, mps or time_slicing, "MPS" if mps else "TimeSlicing")
    unmapped_fields.apply_rules(unmapped_fields.PLUGIN_CONFIG_RULES, config)


def _validate_sharing(section: InputField) -> None:
    """Reject a sharing section with which NVIDIA's plugin would not start."""
    if not section["resources"]:
        section.reject("has no resources; list nvidia.com/gpu with its replicas")
    for resource in section["resources"].get_items():
        for key in ("name", "replicas"):
            if not resource[key]:
                (resource or section).reject(f"a resource has no {key}; add that")
        if (replicas := resource["replicas"].read_int()) < 2:
            resource["replicas"].reject(
                f"is {replicas}, and NVIDIA's plugin rejects fewer than 2; for "
                "whole GPUs, take out the sharing section"
            )


def _convert_sharing(
    context: ConversionContext, builder: PolicyBuilder, section: InputField, strategy: str
) -> None:
    resources = section["resources"].get_items()
    names = [resource["name"].read_string().removeprefix("nvidia.com/") for resource in resources]
    valid_indexes = [
        name_index
        for name_index, name in enumerate(names)
        if name == _GPU_RESOURCE_NAME or name.startswith("mig-")
    ]
    if not valid_indexes:
        section.mark_not_needed(
            "The plugin advertises no resource of that name, so it shared nothing."
        )
        return
    primary = resources[
        names.index(_GPU_RESOURCE_NAME) if _GPU_RESOURCE_NAME in names else valid_indexes[0]
    ]
    requested = primary["replicas"].read_int()
    replicas = min(requested, _MAX_REPLICAS[strategy])
    for index, resource in enumerate(resources):
        if index not in valid_indexes:
            resource.mark_not_needed("The plugin advertises no resource of that name.")
        elif resource["replicas"].read_int() == replicas:
            (resource["name"] | resource["replicas"]).mark_converted("sharing.replicas")
        else:
            is_capped = resource["replicas"].read_int() == requested
            reason = (
                "that is the most it allows" if is_capped else "it has one count for all resources"
            )
            (resource["name"] | resource["replicas"]).mark_unsupported(
                f"Stoker advertises {replicas} replicas instead, as {reason}. "
                "Check that they suffice."
            )
    builder.set_value("sharing.replicas", replicas)
    builder.set_value("sharing.strategy", strategy)
    rename, strict = section["renameByDefault"], section["failRequestsGreaterThanOne"]
    builder.set_value("sharing.rename", rename.read_bool(), rename)
    if strategy == "TimeSlicing":
        builder.set_value("sharing.failRequestsGreaterThanOne", strict.read_bool(), strict)
    elif strict.read_bool(True):
        strict.mark_not_needed("With MPS, such a request always fails.")
    else:
        strict.mark_unsupported(
            "With MPS, such a request always fails. Have each container request 1."
        )
    if names != [_GPU_RESOURCE_NAME] or "mixed" in (
        builder.get("mig.strategy"),
        context.builder.get("mig.strategy"),
    ):
        context.add_note(
            "Stoker shares all of a node's GPUs and MIG instances, and not only the "
            "resources that a config lists. To exclude some GPUs, set sharing.indexes."
        )
