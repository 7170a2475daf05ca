"""Converts dcgm-exporter's settings, counters and ServiceMonitor."""

import re

from stoker.api.base import Object
from stoker.cli.convert.nvidia.context import ConversionContext
from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.inputs import InputFormat
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder
from stoker.cli.convert.nvidia.report import ConversionError
from stoker.components.monitoring import counters_file
from stoker.core.text import format_list

_SERVICE_MONITOR_PATH = "prometheus.serviceMonitor"
_COUNTERS_PATH = "monitoring.counters.configMap"
_EXACT_LABEL_PATTERN = re.compile(r"\^((?:[\w/-]|\\?\.)+)\$")
_RELABELING_FIELDS = ("action", "sourceLabels", "separator", "regex", "targetLabel", "replacement")


def convert_monitoring(context: ConversionContext) -> None:
    exporter = context.operator["dcgmExporter"]
    enabled = exporter["enabled"]
    context.builder.set_value("monitoring.enabled", enabled.read_bool(True), enabled)
    if not enabled.read_bool(True):
        exporter.mark_not_needed("The exporter is off.")
        return
    _convert_counters(context, exporter["config"])
    if not context.has_operator:
        return
    _convert_pod_labels(
        context.builder, exporter["enablePodLabels"], exporter["podLabelAllowlistRegex"]
    )
    _convert_service_monitor(context, exporter["serviceMonitor"])
    interval = exporter["env"].get_env_variables().get("DCGM_EXPORTER_INTERVAL", InputField())
    if interval["value"]:
        seconds = max(1, round(interval["value"].read_int() / 1000))
        context.builder.set_value("monitoring.intervalSeconds", seconds, interval)
    context.add_note(
        "The agents serve the metrics without DCGM, so there are no profiling metrics before "
        "Hopper and no series for single MIG instances. docs/monitoring.md lists what differs."
    )


def _convert_counters(context: ConversionContext, config: InputField) -> None:
    name, inline = config["name"].read_string(), config["data"]
    config_map_names = context.inputs.find_config_maps(InputFormat.COUNTERS)
    if not name and len(config_map_names) > 1:
        raise ConversionError(
            f"the ConfigMaps {' and '.join(config_map_names)} each contain "
            "counters, and the input does not name the one in use; pass only "
            "that one"
        )
    config["create"].mark_not_needed("Stoker's chart makes no ConfigMap of counters.")
    if not (name and config["create"].read_bool()):
        inline.mark_not_needed("The chart uses it only with a name and create: true.")
        inline = InputField()
    if not (name := name or next(iter(config_map_names), "")):
        return
    data = inline or context.inputs.config_maps.get(name, InputField())
    if data and not _validate_counters(context, name, data, inline=bool(inline)):
        config["name"].mark_unsupported(
            "Its counters are omitted. Correct them, and convert again."
        )
    elif context.builder.set_value(_COUNTERS_PATH, name, config["name"], data):
        context.add_note(
            f"Make the ConfigMap {name} in Stoker's namespace, with dcgmExporter.config.data as "
            "its key dcgm-metrics.csv."
            if inline
            else f"Copy the ConfigMap {name} to Stoker's namespace, for {_COUNTERS_PATH}."
        )


def _validate_counters(
    context: ConversionContext, name: str, data: InputField, *, inline: bool
) -> bool:
    files = {counters_file.DEFAULT_KEYS[0]: data.read_string()} if inline else data.read_mapping()
    try:
        unsupported = sorted(counters_file.parse_config_map(files).unsupported)
    except counters_file.InvalidCountersError as error:
        data.mark_unsupported(f"The default fields are served instead, as {name} {error}.")
        return False
    if unsupported:
        context.add_note(
            f"Stoker does not serve these counters of {name}: {format_list(unsupported, 20)}."
        )
    return True


def _convert_pod_labels(builder: PolicyBuilder, enabled: InputField, patterns: InputField) -> None:
    if not enabled.read_bool():
        (enabled | patterns).mark_not_needed("Pod labels are off.")
        return
    remedy = "Stoker takes pod labels by name. List them in monitoring.podLabels."
    for pattern in patterns.get_items():
        if match := _EXACT_LABEL_PATTERN.fullmatch(pattern.read_string()):
            builder.extend_value(
                "monitoring.podLabels", [match[1].replace("\\", "")], pattern, enabled
            )
    (enabled | patterns).mark_unsupported(remedy)


def _convert_service_monitor(context: ConversionContext, monitor: InputField) -> None:
    builder, enabled, honor = context.builder, monitor["enabled"], monitor["honorLabels"]
    builder.set_value(f"{_SERVICE_MONITOR_PATH}.enabled", enabled.read_bool(True), enabled)
    if not enabled.read_bool(True):
        monitor.mark_not_needed("The ServiceMonitor is off.")
        return
    if enabled or context.uses_chart_defaults:
        # Unless the target's labels are honoured, Prometheus renames a GPU's pod to exported_pod.
        builder.set_value(f"{_SERVICE_MONITOR_PATH}.exportedLabels", not honor.read_bool(), honor)
    else:
        honor.mark_not_needed("The operator made no ServiceMonitor.")
        context.add_note(
            "The operator made no ServiceMonitor. Stoker keeps one, and a PrometheusRule, where "
            "their CRDs exist: see the policy's prometheus section."
        )
    if interval := monitor["interval"]:
        builder.set_value(f"{_SERVICE_MONITOR_PATH}.interval", interval.read_string(), interval)
    for key, label in monitor["additionalLabels"].get_children().items():
        builder.extend_value(f"{_SERVICE_MONITOR_PATH}.labels", {key: label.read_string()}, label)
    for key in ("relabelings", "metricRelabelings"):
        for step in filter(None, monitor[key].get_items()):
            parts = (step[name] for name in (*_RELABELING_FIELDS, "modulus"))
            builder.extend_value(
                f"{_SERVICE_MONITOR_PATH}.{key}", [_convert_relabeling(step)], *parts
            )


def _convert_relabeling(step: InputField) -> Object:
    result: Object = {}
    for name in _RELABELING_FIELDS:
        part = step[name]
        if any(
            location.value is not None for location in part.locations
        ):  # An empty string is a valid value.
            result[name] = part.read_strings() if name == "sourceLabels" else part.read_string()
    if "action" in result:
        result["action"] = result["action"].lower() or "replace"
    return result | ({"modulus": step["modulus"].read_int()} if step["modulus"].read_int() else {})
