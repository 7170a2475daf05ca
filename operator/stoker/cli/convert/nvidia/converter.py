"""Runs the converter of each policy section, and assembles the policy."""

from collections.abc import Iterable
from typing import Any

from stoker.api.base import API_VERSION, Object
from stoker.api.errors import InvalidSpec
from stoker.api.parse import parse_spec
from stoker.cli.convert.nvidia import inputs, unmapped_fields
from stoker.cli.convert.nvidia.context import ConversionContext, InputParsers
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.inputs import InputFormat
from stoker.cli.convert.nvidia.policy_builder import get_default, nest_settings
from stoker.cli.convert.nvidia.report import ConversionError, ConversionResult
from stoker.cli.convert.nvidia.sections.device_plugin import convert_device_plugin
from stoker.cli.convert.nvidia.sections.driver import convert_drivers
from stoker.cli.convert.nvidia.sections.mig import convert_mig
from stoker.cli.convert.nvidia.sections.monitoring import convert_monitoring
from stoker.cli.convert.nvidia.sections.operands import convert_operands
from stoker.cli.convert.nvidia.sections.pools import build_pools

MAX_DOCUMENTS = 1000

_CONFIG_MAP_REFERENCES = (
    "devicePlugin.config.name",
    "migManager.config.name",
    "dcgmExporter.config.name",
    "driver.kernelModuleConfig.name",
    "kernelModuleConfig.name",
)


def convert_documents(documents: list[tuple[str, Any]], parsers: InputParsers) -> ConversionResult:
    """Convert `documents`, which are (file name, document) pairs. Raises ConversionError."""
    if len(documents) > MAX_DOCUMENTS:
        raise ConversionError(
            f"the input has more than {MAX_DOCUMENTS:,} objects; give only NVIDIA's"
        )
    context = ConversionContext(inputs.classify_documents(documents), parsers)
    convert_drivers(context)
    convert_operands(context)
    convert_device_plugin(context)
    convert_mig(context)
    convert_monitoring(context)
    unmapped_fields.apply_rules(unmapped_fields.OPERATOR_RULES, context.operator)
    unmapped_fields.apply_rules(
        unmapped_fields.PLUGIN_VALUES_RULES, context.inputs.get_root(InputFormat.PLUGIN_VALUES)
    )
    for driver in context.inputs.drivers.values():
        unmapped_fields.apply_rules(
            (*unmapped_fields.DRIVER_RULES, *unmapped_fields.MODULE_RULES), driver
        )
    for data in context.inputs.config_maps.values():
        _mark_unused_files(data)
    if not context.has_operator and not context.inputs.has_format(InputFormat.PLUGIN_VALUES):
        context.add_note(
            "No ClusterPolicy or chart values were given, so Stoker's defaults apply to "
            "everything else. They configure each node's runtime, and install a driver "
            "where there is none."
        )
    policy = {"apiVersion": API_VERSION, "kind": "ClusterPolicy", "metadata": {"name": "default"}}
    spec = _build_spec(context)
    entries = [entry for source in context.inputs.sources for entry in source.build_entries()]
    return ConversionResult(policy | {"spec": spec}, entries, context.notes)


def find_referenced_config_maps(objects: Iterable[Object]) -> set[str]:
    """Return the names of the ConfigMaps that the conversion of `objects` reads."""
    parsed = inputs.classify_documents(("the cluster", item) for item in objects)
    specs = (*parsed.roots.values(), *parsed.drivers.values())
    return {
        name
        for spec in specs
        for path in _CONFIG_MAP_REFERENCES
        if (name := spec[path].read_string())
    }


def _mark_unused_files(data: InputField) -> None:
    """Mark the files of a ConfigMap that were not parsed.

    A parsed file gets no overall result, so that its unknown fields are reported.
    """
    for file in data.get_children().values():
        if all(isinstance(location.value, str) for location in file.locations):
            file.mark_not_needed("No active setting refers to this ConfigMap.")


def _build_spec(context: ConversionContext) -> Object:
    base = dict(context.builder.settings)
    for config in context.selected_configs:
        base |= config.default.settings
    spec = nest_settings(
        {path: value for path, value in base.items() if value != get_default(path)}
    )
    if pool_specs := build_pools(context, base):
        spec["pools"] = pool_specs
    try:
        parse_spec(spec)
    except InvalidSpec as error:
        raise ConversionError(f"the inputs together produce an invalid policy: {error}") from None
    return spec
