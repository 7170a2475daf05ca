"""Converts the device plugin's settings, from the operator or from the plugin's own chart."""

from stoker.cli.convert.nvidia.context import ConfigVariant, ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.inputs import InputFormat
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder
from stoker.cli.convert.nvidia.report import ConversionError
from stoker.cli.convert.nvidia.sections import operands, sharing
from stoker.cli.convert.nvidia.source import iter_leaves

CONFIG_LABEL = "nvidia.com/device-plugin.config"

_DEFAULT_FALLBACK_STRATEGIES = ["named", "single"]
_XID_PATH_BY_VARIABLE = {
    "DP_ENABLE_HEALTHCHECKS": "health.xids.withdraw",
    "DP_DISABLE_HEALTHCHECKS": "health.xids.ignore",
}
_GPU_NODE_LABELS = {
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/cpu-model.vendor_id",
    "nvidia.com/gpu.present",
}


def convert_device_plugin(context: ConversionContext) -> None:
    if context.inputs.has_format(InputFormat.PLUGIN_VALUES):
        _convert_standalone_plugin(context, context.inputs.get_root(InputFormat.PLUGIN_VALUES))
    elif context.has_operands:
        _convert_operator_plugin(context, context.operator["devicePlugin"])
    else:
        _convert_configs(
            context,
            _find_config_data(context, InputField()),
            InputField(),
            _DEFAULT_FALLBACK_STRATEGIES,
        )


def _convert_operator_plugin(context: ConversionContext, plugin: InputField) -> None:
    labels, config = context.operator["gfd.enabled"], plugin["config"]
    context.builder.set_value("nodeFeatures.enabled", labels.read_bool(True), labels)
    context.builder.set_value(
        "devicePlugin.enabled", plugin["enabled"].read_bool(True), plugin["enabled"]
    )
    variables, strategy = plugin["env"].get_env_variables(), context.operator["mig.strategy"]
    _convert_xids(context.builder, variables)
    if (variable := variables.get("MIG_STRATEGY", InputField()))["value"]:
        strategy.mark_not_needed("The device plugin's MIG_STRATEGY overrides it.")
        variable.mark_converted("mig.strategy")
    _convert_mig_strategy(
        context, variable["value"] or strategy, has_default=context.uses_chart_defaults
    )
    config["create"].mark_not_needed("The policy contains the ConfigMap's settings.")
    if config["data"] and config["create"].read_bool():
        config["name"].mark_not_needed("The policy contains the ConfigMap's settings.")
        configs = config["data"] | context.inputs.config_maps.get(
            config["name"].read_string(), InputField()
        )
    else:
        config["data"].mark_not_needed("The chart uses it only with create: true.")
        configs = _find_config_data(context, config["name"])
    _convert_configs(context, configs, config, [])


def _convert_standalone_plugin(context: ConversionContext, values: InputField) -> None:
    operator_plugin, labels = context.operator["devicePlugin"], values["gfd.enabled"]
    if context.has_operands and operator_plugin["enabled"].read_bool(True):
        raise ConversionError(
            f"{values.locations[0].source.name}: these are values of the device "
            "plugin's own chart, but the operator runs a plugin too; give the "
            "configuration of one of them"
        )
    operator_plugin.mark_not_needed("The device plugin's own chart replaces it.")
    enabled, class_name = values["devicePlugin.enabled"], values["runtimeClassName"]
    context.builder.set_value("devicePlugin.enabled", enabled.read_bool(True), enabled)
    if context.has_operands:
        has_labels = labels.read_bool() or context.operator["gfd.enabled"].read_bool(True)
        context.builder.set_value(
            "nodeFeatures.enabled", has_labels, labels, context.operator["gfd.enabled"]
        )
        class_name.mark_not_needed("The agent needs no runtime class.")
        values["nodeSelector"].mark_unsupported(
            "Set devicePlugin.enabled in a pool for these nodes."
        )
    else:
        _convert_without_operator(context, values)
    _convert_mig_strategy(
        context, values["migStrategy"] | context.operator["mig.strategy"], has_default=False
    )
    operands.convert_driver_root(context.builder, values["nvidiaDriverRoot"])
    keys = {
        value
        for location in values["affinity"].locations
        for path, value in iter_leaves(location.value)
        if "key" in path
    }
    if keys <= _GPU_NODE_LABELS:
        values["affinity"].mark_not_needed("Stoker finds the GPU nodes itself.")
    config = values["config"]
    if config["name"]:
        config["map"].mark_not_needed("The chart uses config.name instead.")
    configs = (
        config["map"]
        if config["map"] and not config["name"]
        else _find_config_data(context, config["name"])
    )
    fallbacks = config["fallbackStrategies"]
    fallbacks.mark_not_needed("The config that it picks is the policy's own sharing.")
    _convert_configs(
        context, configs, config, fallbacks.read_strings() or _DEFAULT_FALLBACK_STRATEGIES
    )


def _convert_without_operator(context: ConversionContext, values: InputField) -> None:
    labels, selector = values["gfd.enabled"], values["nodeSelector"]
    context.builder.set_value("nodeFeatures.enabled", labels.read_bool(True), labels)
    context.builder.set_value("nodeSelector", selector.read_mapping(), selector)
    context.builder.set_value("toolkit.configureRuntime", False)
    if not context.has_operator and not context.inputs.drivers:
        context.builder.set_value("driver.enabled", False)
    if values["runtimeClassName"]:
        operands.convert_runtime_class(context, values["runtimeClassName"], "Host")
    context.add_note(
        "The device plugin installs no driver and changes no runtime, and nor does this policy. "
        "Stoker also serves metrics and labels GPU nodes, unless monitoring.enabled and "
        "nodeFeatures.enabled are false."
    )


def _convert_mig_strategy(
    context: ConversionContext, strategy: InputField, *, has_default: bool
) -> None:
    """Convert the strategy that the plugin gets as a variable, which overrides its configs."""
    if strategy or has_default:
        context.builder.set_value(
            "mig.strategy", strategy.read_choice(*sharing.MIG_STRATEGIES), strategy
        )
    else:
        context.add_note(
            "No MIG strategy is set, which NVIDIA's plugin takes for none. Where no "
            "config sets one, Stoker takes single, and so advertises the instances of a "
            "GPU that is in MIG mode."
        )


def _convert_xids(builder: PolicyBuilder, variables: dict[str, InputField]) -> None:
    assigned_xids: set[int] = set()
    for name, path in _XID_PATH_BY_VARIABLE.items():
        variable = variables.get(name, InputField())
        words = [
            word.strip() for word in variable["value"].read_string().split(",") if word.strip()
        ]
        if variable["valueFrom"]:
            variable.mark_unsupported(f"Its value is elsewhere. List the Xids in {path}.")
        elif not all(word.isdecimal() and len(word) < 10 for word in words):
            variable.mark_unsupported(f"Stoker has no switch for all Xids. List them in {path}.")
        elif variable:
            xids = set(map(int, words)) - assigned_xids
            builder.set_value(path, sorted(xids), variable)
            assigned_xids |= xids


def _find_config_data(context: ConversionContext, reference: InputField) -> InputField:
    """Return the data of the ConfigMap `reference`, or else of the only one with plugin configs."""
    if reference:
        if (data := context.resolve_config_map(reference)) is not None:
            reference.mark_not_needed("The policy contains the ConfigMap's settings.")
        return data or InputField()
    names = context.inputs.find_config_maps(InputFormat.PLUGIN_CONFIG)
    if len(names) > 1:
        raise ConversionError(
            f"the ConfigMaps {' and '.join(names)} each contain device plugin "
            "configs, and the input does not name the one in use; pass only that "
            "one"
        )
    if names:
        context.add_note(
            f"Nothing in the input names the ConfigMap {names[0]}. Its configs were converted as "
            "if the device plugin used it."
        )
    return context.inputs.config_maps[names[0]] if names else InputField()


def _convert_configs(
    context: ConversionContext, data: InputField, config: InputField, fallbacks: list[str]
) -> None:
    default_field = config["default"]
    is_config_map_missing = (
        config["name"] and config["name"].read_string() not in context.inputs.config_maps
    )
    configs = {
        key: file.parse_embedded(context.parsers.parse) for key, file in data.get_children().items()
    }
    default_name = default_field.read_string() or _select_fallback_config(list(configs), fallbacks)
    if configs and default_field and default_name not in configs:
        default_field.reject(
            f"there is no config {default_name}; the configs are {', '.join(configs)}"
        )
    if configs:
        default_field.mark_converted("sharing")
    elif is_config_map_missing:
        default_field.mark_unsupported(
            "It chooses among the configs of a ConfigMap that was not given."
        )
    default_field.mark_not_needed("There are no configs for it to choose from.")
    if default_name in configs and not default_field:
        context.add_note(
            f"No default config is named, so {default_name} applies to nodes with "
            f"no {CONFIG_LABEL}."
        )
    selected = context.add_selected_config()
    standalone_config = context.inputs.get_root(InputFormat.PLUGIN_CONFIG)
    sharing.convert_plugin_config(
        context, selected.default, configs.pop(default_name, InputField()) | standalone_config
    )
    for name, other in configs.items():
        if PolicyBuilder().set_value("nodeSelector", {CONFIG_LABEL: name}):
            sharing.convert_plugin_config(context, builder := PolicyBuilder(), other)
            selected.variants.append(ConfigVariant(name, {CONFIG_LABEL: name}, builder))
        else:
            other.mark_not_needed("Its name is not a valid label value, so no node can select it.")


def _select_fallback_config(names: list[str], fallbacks: list[str]) -> str:
    for fallback in fallbacks:
        if fallback == "named" and "default" in names:
            return "default"
        if fallback == "single" and len(names) == 1:
            return names[0]
        if fallback == "empty":
            break
    return ""
