"""The active policy resolved for this cluster: its pools, and the nodes that run the agent.

The DaemonSet's affinity and the controller's own check use the same selector terms, so the
controller never waits for an agent that will not be scheduled.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from stoker.api import names
from stoker.api.base import Object
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.policy import ClusterPolicySpec, Pool
from stoker.core import scheduling
from stoker.core.pool_selection import UnmodifiedLabels, get_label_inputs

# NFD puts this on every node that it covers, unless its kernel source is turned off.
NFD_KERNEL_LABEL = "feature.node.kubernetes.io/kernel-version.major"


class SelectorRequirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return scheduling.matches_value(labels.get(self.key), self.operator, self.values)

    def to_wire(self) -> Object:
        values = {"values": list(self.values)} if self.values else {}
        return {"key": self.key, "operator": self.operator, **values}


Term = tuple[SelectorRequirement, ...]
_TRUE, _FALSE = ("true",), ("false",)
_LINUX = SelectorRequirement("kubernetes.io/os", "In", ("linux",))
_NOT_IGNORED = SelectorRequirement(names.IGNORE_LABEL, "NotIn", _TRUE)


def is_ignored(labels: Mapping[str, str]) -> bool:
    """Unlike the policy's selector, the ignore label may exclude every node."""
    return not _NOT_IGNORED.matches(labels)


def _matches_term(term: Term, labels: Mapping[str, str]) -> bool:
    return all(requirement.matches(labels) for requirement in term)


def _build_term(owner: ClusterPolicySpec | Pool) -> Term:
    return (
        *(
            SelectorRequirement(key, "In", (value,))
            for key, value in sorted(owner.node_selector.items())
        ),
        *(
            SelectorRequirement(item.key, item.operator, tuple(item.values))
            for item in owner.match_expressions
        ),
    )


@dataclass(frozen=True)
class EffectivePolicy:
    """The active policy's spec, with the cluster state that affects its meaning."""

    spec: ClusterPolicySpec
    nfd_installed: bool = False
    selects_nothing: bool = False
    """Usually a typo in the selector, which must not remove every GPU from the cluster."""

    @classmethod
    def resolve(
        cls,
        spec: ClusterPolicySpec,
        node_labels: Iterable[Mapping[str, str]],
        *,
        nfd_installed: bool,
    ) -> Self:

        return cls(
            spec, nfd_installed, selects_nothing=not any(map(cls(spec).selects_node, node_labels))
        )

    @cached_property
    def default_node_spec(self) -> GPUNodeSpec:
        """The spec of a node that is in no pool."""
        return GPUNodeSpec(**self.spec.get_sections())

    @cached_property
    def pools(self) -> dict[str, ClusterPolicySpec]:
        """The policy with each pool's overrides applied, by pool name."""
        named = {pool.name: self.spec.merge_pool(pool) for pool in self.spec.pools}
        return named | {names.DEFAULT_POOL: self.spec}

    def match_pools(self, labels: Mapping[str, str]) -> list[str]:
        """Return the pools that match `labels`. The first one applies.

        If the first pool's selector is exactly the intersection of the others, only it is returned.
        """
        unmodified = self._get_unmodified_labels(labels)
        pools = [name for name, term in self._pool_terms.items() if _matches_term(term, unmodified)]
        base_pool = next(iter(pools), names.DEFAULT_POOL)
        if override := self._find_pool_by_current_labels(labels, base_pool):
            return [override]
        if len(pools) > 2:
            first, *others = (set(self._pool_terms[name]) for name in pools)
            if first not in others and first == set().union(*others):
                del pools[1:]
        return pools

    def _find_pool_by_current_labels(self, labels: Mapping[str, str], base_pool: str) -> str | None:
        """Return the first pool before `base_pool` whose nodeSelector matches the current labels.

        It must give the same values as `base_pool` to the labels that it and the earlier pools
        select on. Otherwise, joining it would change which pool the node matches.
        """
        base_spec, selected_keys = self.pools[base_pool], set[str]()
        for pool in self.spec.pools:
            if pool.name == base_pool:
                break
            selected_keys.update(pool.node_selector)
            if not pool.match_expressions and pool.node_selector.items() <= labels.items():
                spec = self.pools[pool.name]
                if all(
                    get_label_inputs(key, spec) == get_label_inputs(key, base_spec)
                    for key in selected_keys
                ):
                    return pool.name
        return None

    @cached_property
    def _pool_terms(self) -> dict[str, Term]:
        return {pool.name: _build_term(pool) for pool in self.spec.pools}

    def _get_unmodified_labels(self, labels: Mapping[str, str]) -> Mapping[str, str]:
        return UnmodifiedLabels(labels, sets_features=self.spec.node_features.enabled)

    def get_node_spec(self, labels: Mapping[str, str]) -> GPUNodeSpec:
        return next(
            (self._pool_specs[name] for name in self.match_pools(labels)), self.default_node_spec
        )

    @cached_property
    def _pool_specs(self) -> dict[str, GPUNodeSpec]:
        return {
            name: GPUNodeSpec(**spec.get_sections(), pool=name) for name, spec in self.pools.items()
        }

    def get_pool_max_unavailable(self, pool: str) -> int | str | None:
        """Return rollout.maxUnavailable of `pool`, if the pool sets it."""
        rollout = next((item.rollout for item in self.spec.pools if item.name == pool), None)
        return (
            rollout.max_unavailable
            if rollout and "max_unavailable" in rollout.model_fields_set
            else None
        )

    @property
    def uses_dra(self) -> bool:
        return any(spec.dra.enabled for spec in self.pools.values())

    @property
    def uses_domains(self) -> bool:
        return any(spec.compute_domains.enabled for spec in self.pools.values())

    @cached_property
    def accelerator_drivers(self) -> list[str]:
        """The DRA drivers for other vendors that any pool enables."""
        return sorted({name for spec in self.pools.values() for name in spec.accelerators.drivers})

    @property
    def uses_monitoring(self) -> bool:
        """Whether any agent may serve metrics."""
        return any(spec.monitoring.enabled for spec in self.pools.values())

    @property
    def is_nfd_missing(self) -> bool:
        return self.spec.node_features.discovery == "NFD" and not self.nfd_installed

    @property
    def is_scope_unmet(self) -> bool:
        return self.selects_nothing or self.is_nfd_missing

    @property
    def uses_nfd(self) -> bool:
        return self.nfd_installed and self.spec.node_features.discovery != "Builtin"

    @cached_property
    def _selector(self) -> Term:
        return (_LINUX, *_build_term(self.spec))

    @cached_property
    def agent_affinity_terms(self) -> tuple[Term, ...]:
        """A node runs the agent if it matches any of these terms."""
        candidate = (
            *self._selector,
            _NOT_IGNORED,
            SelectorRequirement(names.PRESENT_LABEL, "NotIn", _FALSE),
        )
        # A node that leaves the selector keeps its agent until that has cleaned up.
        terms: list[Term] = [(_LINUX, SelectorRequirement(names.PRESENT_LABEL, "In", _TRUE))]
        if self.uses_nfd:
            terms.append((*candidate, SelectorRequirement(names.NFD_LABEL, "In", _TRUE)))
        if self.uses_nfd and self.accelerator_drivers:
            terms.append(
                (*candidate, SelectorRequirement(names.NFD_ACCELERATOR_LABEL, "In", _TRUE))
            )
        if self.spec.node_features.discovery != "NFD":
            uncovered = (
                [SelectorRequirement(NFD_KERNEL_LABEL, "DoesNotExist")] if self.uses_nfd else []
            )
            terms.append((*candidate, *uncovered))
        elif self.spec.startup_taint.enabled:
            terms.append(
                (*candidate, SelectorRequirement(names.DISCOVERY_PENDING_LABEL, "In", _TRUE))
            )
        return tuple(terms)

    def selects_node(self, labels: Mapping[str, str]) -> bool:
        if _matches_term(self._selector, labels):
            return True
        # The DaemonSet's affinity sees only current values, so this applies to managed nodes.
        is_managed = labels.get(names.PRESENT_LABEL) == "true"
        return is_managed and _matches_term(self._selector, self._get_unmodified_labels(labels))

    def runs_agent_on(self, labels: Mapping[str, str]) -> bool:
        return any(_matches_term(term, labels) for term in self.agent_affinity_terms)
