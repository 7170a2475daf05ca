"""Detects which of NVIDIA's formats each document has, and groups the documents by format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import Enum, auto
from typing import Any
from unicodedata import normalize

from stoker.cli.convert.nvidia.field import FieldLocation, InputField
from stoker.cli.convert.nvidia.report import ConversionError, Path
from stoker.cli.convert.nvidia.source import (
    FieldCountLimit,
    InputDocument,
    iter_leaves,
    stringify_scalars,
)


class InputFormat(Enum):
    CLUSTER_POLICY = auto()
    GPU_CLUSTER = auto()
    DRIVER = auto()
    OPERATOR_VALUES = auto()
    PLUGIN_VALUES = auto()
    PLUGIN_CONFIG = auto()
    MIG_CONFIG = auto()
    COUNTERS = auto()


KINDS = {
    "ClusterPolicy": InputFormat.CLUSTER_POLICY,
    "GPUCluster": InputFormat.GPU_CLUSTER,
    "NVIDIADriver": InputFormat.DRIVER,
}
_SUBCHARTS = {
    "gpu-operator": InputFormat.OPERATOR_VALUES,
    "nvidia-device-plugin": InputFormat.PLUGIN_VALUES,
}
# A document without a kind has the first format of which it contains a field.
_IDENTIFYING_FIELDS = (
    (InputFormat.MIG_CONFIG, "mig-configs"),
    (InputFormat.PLUGIN_CONFIG, "sharing flags imex resources.gpus resources.mig"),
    (
        InputFormat.OPERATOR_VALUES,
        "platform psa psp sandboxWorkloads hostPaths daemonsets validator operator mig driver "
        "toolkit dcgm dcgmExporter migManager nodeStatusExporter gds gdrcopy vgpuManager "
        "vgpuDeviceManager vfioManager kataManager sandboxDevicePlugin kataSandboxDevicePlugin "
        "ccManager clusterPolicy gpuCluster draDriver extraObjects node-feature-discovery",
    ),
    (
        InputFormat.PLUGIN_VALUES,
        "config.name config.map config.default config.fallbackStrategies compatWithCPUManager "
        "migStrategy failOnInitError deviceListStrategy deviceIDStrategy nvidiaDriverRoot "
        "gdrcopyEnabled gdsEnabled mofedEnabled deviceDiscoveryStrategy allowDefaultNamespace "
        "runtimeClassName mps nodeSelector affinity tolerations priorityClassName nfd.worker "
        "nfd.master cdi.nvidiaHookPath cdi.featureFlags gfd.sleepInterval gfd.noTimestamp",
    ),
    (InputFormat.OPERATOR_VALUES, "devicePlugin gfd nfd cdi"),
)
# A ConfigMap has the first format whose pattern matches one of its files.
_FILE_PATTERNS = (
    (InputFormat.MIG_CONFIG, re.compile(r"\bmig-configs[\"']?\s*:")),
    (
        InputFormat.PLUGIN_CONFIG,
        re.compile(r"\b(timeSlicing|mps|migStrategy)[\"']?\s*:|\Aversion: [\"']?v1[\"']?\s*\Z"),
    ),
    (InputFormat.PLUGIN_CONFIG, re.compile(r"(?ms)\A(?=.*^version: [\"']?v1\b).*^(flags|imex):")),
    (InputFormat.COUNTERS, re.compile(r"^[ \t]*DCGM_\w+[ \t]*,", re.MULTILINE)),
)
_HELM_TEMPLATE_PATTERN = re.compile(r"\{\{-?\s*[.$A-Za-z_]")
_NO_BREAK_SPACE_PATTERN = re.compile(r"[\w.-]+:\N{NO-BREAK SPACE}")
_HELM_WRAPPER_KINDS = ("HelmRelease", "HelmChart", "HelmChartConfig", "Application")
_SUPPORTED_INPUTS = (
    "a ClusterPolicy, NVIDIADriver or GPUCluster of nvidia.com, the values of gpu-operator or "
    "nvidia-device-plugin, or a config of the device plugin or mig-parted"
)


def detect_format(document: Any) -> InputFormat | None:
    if not isinstance(document, dict):
        return None
    kind = str(document.get("kind"))
    if kind == "ConfigMap":
        texts = [str(value) for _, value in iter_leaves(document.get("data"))]
        return next(
            (
                input_format
                for input_format, pattern in _FILE_PATTERNS
                if any(map(pattern.search, texts))
            ),
            None,
        )
    if "kind" in document or "apiVersion" in document:
        is_nvidia = str(document.get("apiVersion")).startswith("nvidia.com/")
        return KINDS.get(kind) if is_nvidia else None
    if subchart := _find_subchart(document):
        return _SUBCHARTS[subchart]
    if document == {"version": "v1"}:
        return InputFormat.PLUGIN_CONFIG
    matches = (
        input_format
        for input_format, names in _IDENTIFYING_FIELDS
        if any(_has_field(document, path) for path in names.split())
    )
    return next(matches, None)


def suggest_kind(document: Any) -> str | None:
    """Return the intended kind if that of `document` looks misspelled.

    Without this check, the object would be skipped as an unrelated kind.
    """
    if not isinstance(document, dict):
        return None
    version, kind = str(document.get("apiVersion")), str(document.get("kind"))
    known_kinds = (
        [*KINDS] if version.startswith("nvidia.com/") else ["ConfigMap"] * (version == "v1")
    )
    if kind in known_kinds or kind.endswith("List"):
        return None
    by_lowered = {known_kind.lower(): known_kind for known_kind in known_kinds}
    matches = get_close_matches(normalize("NFKC", kind[:64]).lower(), by_lowered, n=1, cutoff=0.85)
    return by_lowered[matches[0]] if matches else None


def _find_subchart(document: dict[str, Any]) -> str | None:
    return next((name for name in _SUBCHARTS if name in document), None)


def _has_field(document: dict[str, Any], dotted_path: str) -> bool:
    first, _, second = dotted_path.partition(".")
    if not second:
        return first in document
    return isinstance(document.get(first), dict) and second in document[first]


@dataclass
class Inputs:
    sources: list[InputDocument] = field(default_factory=list)
    field_limit: FieldCountLimit = field(default_factory=FieldCountLimit)
    roots: dict[InputFormat, InputField] = field(default_factory=dict)
    """The settings of each format: an object's spec, or a whole file."""
    drivers: dict[str, InputField] = field(default_factory=dict)
    config_maps: dict[str, InputField] = field(default_factory=dict)
    """The data of each ConfigMap, by name."""
    config_map_formats: dict[str, InputFormat] = field(default_factory=dict)
    """The detected format of each ConfigMap, by name."""

    def get_root(self, *formats: InputFormat) -> InputField:
        return InputField(
            tuple(
                location
                for input_format in formats
                for location in self.roots.get(input_format, InputField()).locations
            )
        )

    def has_format(self, *formats: InputFormat) -> bool:
        return any(input_format in self.roots for input_format in formats)

    def find_config_maps(self, input_format: InputFormat) -> list[str]:
        return sorted(
            name for name, detected in self.config_map_formats.items() if detected == input_format
        )


def classify_documents(documents: Iterable[tuple[str, Any]]) -> Inputs:
    """Group `documents`, which are (file name, document) pairs, by format."""
    inputs = Inputs()
    texts = [(origin, stringify_scalars(document)) for origin, document in documents]
    creation_times = [
        created_at
        for _, normalized in texts
        if (created_at := _get_policy_creation_time(normalized))
    ]
    for origin, document in texts:
        if suggested_kind := suggest_kind(document):
            raise ConversionError(
                f"{origin}: kind: there is no {document['kind']}; did you mean {suggested_kind}?"
            )
        input_format = detect_format(document)
        if isinstance(document, dict) and "kind" in document:
            is_superseded = (_get_policy_creation_time(document) or "") > min(
                creation_times, default=""
            )
            _add_object(inputs, origin, document, input_format, is_superseded=is_superseded)
        elif input_format:
            subchart = _find_subchart(document)
            root = _add_source(inputs, origin, document, (subchart,) if subchart else ())
            inputs.roots[input_format] = inputs.get_root(input_format) | root
        else:
            raise ConversionError(
                f"{origin}: it contains a document that is not {_SUPPORTED_INPUTS}"
            )
    return inputs


def _get_policy_creation_time(document: Any) -> str | None:
    is_policy = detect_format(document) == InputFormat.CLUSTER_POLICY
    return _get_metadata_string(document, "creationTimestamp") if is_policy else None


def _get_metadata_string(document: dict[str, Any], key: str) -> str:
    metadata = document.get("metadata")
    value = metadata.get(key) if isinstance(metadata, dict) else None
    return value if isinstance(value, str) else ""


def _add_object(
    inputs: Inputs,
    origin: str,
    item: dict[str, Any],
    input_format: InputFormat | None,
    *,
    is_superseded: bool,
) -> None:
    kind, name = item["kind"], _get_metadata_string(item, "name")
    title = f"{origin}: {kind} {name}".rstrip()
    if not input_format and kind != "ConfigMap":
        _mark_unrelated_object(_add_source(inputs, title, "as a whole"), kind)
        return
    root = _add_source(inputs, title, item)
    if is_superseded:
        root.mark_not_needed("NVIDIA's operator follows only the oldest ClusterPolicy.")
        return
    for key in ("apiVersion", "kind", "metadata", "status", "immutable"):
        root[key].mark_not_needed("It describes the object, and sets nothing.")
    if kind == "ConfigMap":
        root["binaryData"].mark_not_needed("Stoker reads no setting from it.")
        inputs.config_maps[name] = inputs.config_maps.get(name, InputField()) | root["data"]
        inputs.config_map_formats |= {name: input_format} if input_format else {}
    elif input_format == InputFormat.DRIVER:
        inputs.drivers[name] = inputs.drivers.get(name, InputField()) | root["spec"]
    elif input_format:
        inputs.roots[input_format] = inputs.get_root(input_format) | root["spec"]


def _mark_unrelated_object(root: InputField, kind: Any) -> None:
    if kind in _HELM_WRAPPER_KINDS:
        root.mark_unsupported(
            "Chart values inside it are not read. Give them as a file of their own."
        )
    else:
        root.mark_not_needed("Its kind contains no setting of NVIDIA's operator or device plugin.")


def _add_source(inputs: Inputs, name: str, tree: Any, root: Path = ()) -> InputField:
    duplicate_count = sum(
        other.name == name or other.name.startswith(f"{name} #") for other in inputs.sources
    )
    source = InputDocument(
        f"{name} #{duplicate_count + 1}" if duplicate_count else name, tree, inputs.field_limit
    )
    inputs.sources.append(source)
    # These keys and unrelated ConfigMaps may contain templates that other tools render.
    is_unrelated = (
        isinstance(tree, dict) and tree.get("kind") == "ConfigMap" and not detect_format(tree)
    )
    for path, value in () if is_unrelated else iter_leaves(tree):
        if {"extraObjects", "annotations", "podAnnotations"}.isdisjoint(path):
            _check_text(FieldLocation(source, path), value if isinstance(value, str) else "")
    return InputField((FieldLocation(source, root),))


def _check_text(location: FieldLocation, value: str) -> None:
    """Reject unrendered templates and no-break spaces, which are still valid YAML."""
    if _HELM_TEMPLATE_PATTERN.search(value):
        location.reject(
            "it looks like a Helm template; run `helm template` first, or what renders it"
        )
    if _NO_BREAK_SPACE_PATTERN.match(value) or any(
        "\N{NO-BREAK SPACE}" in str(key) for key in location.path
    ):
        location.reject("it has no-break spaces, as text from a web page does: retype them")
