"""A GPU from a GPUNode's status, as input to the MIG layout decision that the agent uses."""

import re
from collections import Counter
from dataclasses import dataclass

from stoker.api.gpunode import GPU
from stoker.core.mig_geometry import format_profile_label
from stoker.core.mig_layouts import BALANCED_COUNTS, ProfileCounts

_MAX_SLICES = 7


@dataclass(frozen=True)
class ReportedGPU:
    """A MIGCapableGPU whose instances are known, but not its profiles.

    Every layout is assumed to fit, and to change the GPU unless it certainly matches already.
    """

    gpu: GPU

    def get_built_in_counts(self, kind: str) -> ProfileCounts:
        """Assume the most instances that any GPU can have.

        For all-balanced the memory sizes are unknown, so the profile names match no instance.
        """
        if kind == "balanced":
            return {f"{slices}g": count for slices, count in BALANCED_COUNTS.items()}
        match = re.match("([1-7])g", kind)
        return {kind: _MAX_SLICES // int(match[1]) if match else 1}

    def has_instances(self, counts: ProfileCounts | None) -> bool:
        if counts is None or self.gpu.instances is None:
            return counts is None and self.gpu.instances is None
        current = (instance.profile for instance in self.gpu.instances)
        desired = Counter(counts).elements()
        return sorted(map(format_profile_label, current)) == sorted(
            map(format_profile_label, desired)
        )
