"""The label values that selectors match, so that a pool's settings cannot change its members."""

import re
from collections.abc import Iterator, Mapping

from stoker.api import names
from stoker.api.policy import NodeSettings
from stoker.api.selectors import (
    DRIVER_VERSION_PREFIX,
    HARDWARE_LABELS,
    STATE_LABELS,
    UNSHARED_VALUES,
)

_PRODUCT_SUFFIX = re.compile(r"(-MIG-([0-9]c[.])?[0-9]g[.].*|-SHARED)$")


class UnmodifiedLabels(Mapping[str, str]):
    """A view of a Node's `labels` without the effects of sharing, MIG, passthrough and drivers."""

    def __init__(self, labels: Mapping[str, str], *, sets_features: bool) -> None:
        """`sets_features` is false if Stoker leaves the nvidia.com feature labels to others."""
        self._labels = labels
        self._sets_features = sets_features

    def __getitem__(self, key: str) -> str:
        labels = self._labels
        is_feature = key.startswith("nvidia.com/") and key != names.LAYOUT_STATE_LABEL
        if is_feature and not self._sets_features:
            return labels[key]
        if key in HARDWARE_LABELS and HARDWARE_LABELS[key] in labels:
            return labels[HARDWARE_LABELS[key]]
        if key in (names.PRODUCT_LABEL, names.MODEL_LABEL):
            # GPU Feature Discovery sets only the product label, with the same suffixes.
            return labels.get(names.MODEL_LABEL) or _PRODUCT_SUFFIX.sub(
                "", labels[names.PRODUCT_LABEL]
            )
        if key in UNSHARED_VALUES and (key in labels or names.MODEL_LABEL in labels):
            return UNSHARED_VALUES[key]
        has_managed_driver = not labels.keys().isdisjoint(names.DRIVER_LABELS)
        if STATE_LABELS.match(key) or (
            has_managed_driver and key.startswith(DRIVER_VERSION_PREFIX)
        ):
            raise KeyError(key)
        return labels[key]

    def __iter__(self) -> Iterator[str]:
        keys = {*self._labels, *HARDWARE_LABELS, *UNSHARED_VALUES, names.MODEL_LABEL}
        return (key for key in keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def get_label_inputs(key: str, spec: NodeSettings) -> object:
    """Return the settings in `spec` that determine the value of the label `key` on a node."""
    sharing, partitioning = spec.sharing, (spec.mig, spec.passthrough, spec.dra.enabled)
    match key:
        case names.PRODUCT_LABEL:
            suffix_inputs = sharing.replicas > 1, sharing.rename, sharing.indexes, sharing.uuids
            return suffix_inputs, partitioning
        case "nvidia.com/mig.strategy":
            return spec.mig.strategy, spec.passthrough
        case names.HEALTH_LABEL:
            return spec.health, spec.driver, spec.accelerators, partitioning
        case names.TOOLKIT_LABEL:
            return spec.toolkit, spec.driver
        case names.IMEX_LABEL:
            return spec.compute_domains
    if key in names.DRIVER_LABELS or key.startswith(DRIVER_VERSION_PREFIX):
        return spec.driver, spec.passthrough
    if key in UNSHARED_VALUES or key == names.MPS_LABEL or key.startswith("nvidia.com/mig-"):
        return sharing, spec.device_plugin, partitioning
    if key.startswith("nvidia.com/") and (key in HARDWARE_LABELS or STATE_LABELS.match(key)):
        return partitioning
    return key in map(names.format_accelerator_label, spec.accelerators.drivers)
