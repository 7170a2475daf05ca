"""The policy's section on MIG, which partitions a GPU into instances with dedicated memory."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from stoker.api.base import SpecModel
from stoker.api.validation import GPUIndexes, InstanceCounts, LabelValue, Rule

BUILT_IN_PREFIX = "all-"

_LayoutName = Annotated[
    LabelValue,
    Rule(
        f"self != '' && !self.startsWith('{BUILT_IN_PREFIX}')",
        lambda name: name != "" and not name.startswith(BUILT_IN_PREFIX),
        f"must be a name that does not begin with {BUILT_IN_PREFIX}, as the built-in layouts do",
    ),
]


class GPUPartitioning(SpecModel):
    """The MIG instances for a subset of a node's GPUs."""

    indexes: GPUIndexes = Field(default_factory=list)
    """The indexes of the GPUs, counted from 0 in PCI bus order.

    Empty selects all MIG-capable GPUs.
    """
    instances: InstanceCounts = Field(default_factory=dict)
    """The number of instances of each MIG profile, such as 1g.10gb: 7.

    Empty leaves the GPUs unpartitioned.
    """


class MIGLayout(SpecModel):
    """A named MIG configuration for a node's GPUs."""

    name: _LayoutName
    """The name by which mig.layout, or a Node's nvidia.com/mig.config label, selects the layout."""
    gpus: Annotated[list[GPUPartitioning], Field(min_length=1, max_length=16)]
    """The partitioning rules, each with indexes and instances.

    A GPU uses the first rule that selects it, and is unpartitioned if none does.
    """


_LAYOUT_REQUIRES_STRATEGY = Rule(
    "!has(self.layout) || self.layout == '' || !has(self.strategy) || self.strategy != 'none'",
    lambda mig: not mig.layout or mig.strategy != "none",
    "layout needs the strategy single or mixed",
)


class MIG(SpecModel):
    """Multi-Instance GPU (MIG). No GPU is partitioned until a layout is selected."""

    model_config = ConfigDict(
        json_schema_extra={"x-kubernetes-validations": [dict(_LAYOUT_REQUIRES_STRATEGY.validation)]}
    )

    strategy: Literal["single", "mixed", "none"] = "single"
    """The resource names of MIG instances. single: nvidia.com/gpu, which requires one profile on
    all of a node's GPUs. mixed: a name for each profile, such as nvidia.com/mig-1g.10gb. none: a
    GPU in MIG mode is not advertised, and no layout is applied.
    """
    layout: LabelValue | None = None
    """The layout for nodes without an nvidia.com/mig.config label: a name in layouts, all-disabled,
    all-enabled, all-balanced, or all-PROFILE, such as all-1g.10gb.

    If unset, their GPUs are not changed. Changing it evicts the pods on the affected GPUs, within
    the limits in rollout.
    """
    layouts: Annotated[
        list[MIGLayout],
        Field(max_length=32),
        Rule(
            "self.all(layout, self.exists_one(other, other.name == layout.name))",
            lambda layouts: len({layout.name for layout in layouts}) == len(layouts),
            "two layouts have the same name: use unique names",
        ),
    ] = Field(default_factory=list)
    """Custom layouts, each with a name and gpus."""

    @model_validator(mode="after")
    def _validate_strategy(self) -> Self:
        _LAYOUT_REQUIRES_STRATEGY.check(self)
        return self

    def with_overrides(self, overrides: Self) -> Self:
        """A pool that sets the strategy `none` does not inherit a layout."""
        merged = super().with_overrides(overrides)
        return (
            merged.model_copy(update={"layout": None}) if overrides.strategy == "none" else merged
        )
