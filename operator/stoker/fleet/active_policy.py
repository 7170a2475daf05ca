"""Selects the active ClusterPolicy and its last valid spec."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from stoker.api import names
from stoker.api.base import Object
from stoker.api.errors import InvalidSpec
from stoker.api.parse import parse_spec
from stoker.api.policy import ClusterPolicySpec, ClusterPolicyStatus
from stoker.core import managed_fields


@dataclass(frozen=True)
class PolicyView:
    name: str
    uid: str
    generation: int
    resource_version: str
    created_at: str
    is_deleting: bool
    finalizers: tuple[str, ...]
    spec: Object
    status: ClusterPolicyStatus
    retry: str | None = None
    force_removal: bool = False
    converted_managed_fields: list[Object] | None = None
    """The managedFields to write, or None if they need no conversion."""

    @classmethod
    def from_object(cls, policy: Object) -> Self:
        metadata = policy["metadata"]
        annotations = metadata.get("annotations", {})
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            resource_version=metadata["resourceVersion"],
            created_at=metadata["creationTimestamp"],
            is_deleting="deletionTimestamp" in metadata,
            finalizers=tuple(metadata.get("finalizers", ())),
            spec=policy.get("spec", {}),
            status=ClusterPolicyStatus.from_object(policy),
            retry=annotations.get(names.RETRY_ANNOTATION),
            force_removal=annotations.get(names.FORCE_ANNOTATION) == "true",
            converted_managed_fields=managed_fields.convert_if_outdated(policy, "ClusterPolicy"),
        )

    @property
    def has_finalizer(self) -> bool:
        """Whether it has been active, and so has objects to clean up."""
        return names.FINALIZER in self.finalizers


def is_removal_forced(policies: Sequence[PolicyView]) -> bool:
    """Return whether the active policy or, with none, a deleted one has the force annotation."""
    if active := select_active_policy(policies):
        return active.force_removal
    return any(policy.force_removal for policy in policies if policy.has_finalizer)


class ActiveSpec(NamedTuple):
    spec: ClusterPolicySpec
    encoded: str
    """The value for status.activeSpec."""
    error: InvalidSpec | None = None
    """Why the policy's own spec is not the active one."""


def resolve_spec(policy: PolicyView, others: Iterable[PolicyView] = ()) -> ActiveSpec:
    """Return the spec of `policy` or, if that is invalid, the last valid one.

    A policy that has just become active inherits the last valid spec from its predecessor in
    `others`. Raises InvalidSpec if there is no valid spec.
    """
    try:
        encoded = json.dumps(policy.spec, sort_keys=True, separators=(",", ":"))
        return ActiveSpec(parse_spec(policy.spec), encoded)
    except InvalidSpec as error:
        for candidate in (policy, *(other for other in others if other.has_finalizer)):
            if stored := candidate.status.active_spec:
                with suppress(InvalidSpec, ValueError):
                    return ActiveSpec(parse_spec(json.loads(stored)), stored, error)
        raise


def select_active_policy(policies: Iterable[PolicyView]) -> PolicyView | None:
    """Return the oldest policy.

    Creation times are whole seconds, so a tie goes to the active one.
    """
    return min(
        (policy for policy in policies if not policy.is_deleting),
        key=lambda policy: (
            policy.created_at,
            not policy.has_finalizer,
            int(policy.resource_version),
        ),
        default=None,
    )
