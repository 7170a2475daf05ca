"""The state that the section converters of one conversion share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stoker.cli.convert.nvidia.field import InputField
from stoker.cli.convert.nvidia.inputs import InputFormat, Inputs
from stoker.cli.convert.nvidia.policy_builder import PolicyBuilder


class InputParsers(NamedTuple):
    parse: Callable[[str], Any]
    """Parses the YAML inside a ConfigMap. Raises ConversionError."""
    is_secret: Callable[[str, str], bool]
    """Returns whether an environment variable's name or value indicates a secret."""


class ConfigVariant(NamedTuple):
    name: str
    selector: dict[str, str]
    builder: PolicyBuilder


@dataclass
class LabelSelectedConfig:
    """Settings that NVIDIA selects by node labels. A variant inherits nothing from `default`."""

    default: PolicyBuilder = field(default_factory=PolicyBuilder)
    variants: list[ConfigVariant] = field(default_factory=list)


@dataclass
class ConversionContext:
    inputs: Inputs
    parsers: InputParsers
    builder: PolicyBuilder = field(default_factory=PolicyBuilder)
    selected_configs: list[LabelSelectedConfig] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def operator(self) -> InputField:
        """The operator's settings. Its chart values and its objects have nearly the same fields."""
        return self.inputs.get_root(
            InputFormat.CLUSTER_POLICY, InputFormat.GPU_CLUSTER, InputFormat.OPERATOR_VALUES
        )

    @property
    def has_operator(self) -> bool:
        return self.inputs.has_format(
            InputFormat.CLUSTER_POLICY, InputFormat.GPU_CLUSTER, InputFormat.OPERATOR_VALUES
        )

    @property
    def uses_chart_defaults(self) -> bool:
        """Whether the chart's defaults apply, rather than those of a ClusterPolicy."""
        has_format = self.inputs.has_format
        return has_format(InputFormat.OPERATOR_VALUES) and not has_format(
            InputFormat.CLUSTER_POLICY, InputFormat.GPU_CLUSTER
        )

    @property
    def uses_dra(self) -> bool:
        return (
            self.inputs.has_format(InputFormat.GPU_CLUSTER)
            or self.operator["gpuCluster.deployCR"].read_bool()
        )

    @property
    def has_operands(self) -> bool:
        """Whether the operator runs its toolkit, device plugin and MIG manager."""
        return self.has_operator and not self.uses_dra

    def add_selected_config(self) -> LabelSelectedConfig:
        self.selected_configs.append(LabelSelectedConfig())
        return self.selected_configs[-1]

    def add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def resolve_config_map(self, reference: InputField) -> InputField | None:
        """Return the data of the ConfigMap that `reference` names.

        If the input lacks it, mark `reference` as unsupported and return None.
        """
        name = reference.read_string()
        if name and name not in self.inputs.config_maps:
            reference.mark_unsupported(
                f"The ConfigMap {name} was not given, so its settings are missing. Add the output "
                f"of `kubectl get configmap {name} -n NAMESPACE -o yaml` to the input."
            )
        return self.inputs.config_maps.get(name) if name else None

    def add_copy_note(self, kind: str, name: str, path: str) -> None:
        self.add_note(f"Copy the {kind} {name} to Stoker's namespace, for {path}.")
        if kind == "ConfigMap":
            self.inputs.config_maps.get(name, InputField()).mark_converted(path)
