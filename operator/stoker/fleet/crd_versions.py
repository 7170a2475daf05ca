"""Compares a cluster's CRDs with this release's, and builds them for each migration stage."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Self

from stoker import __version__
from stoker.api import crds, names
from stoker.api.base import VERSION, Condition, Object
from stoker.api.policy import ClusterPolicyStatus
from stoker.api.versions import VERSIONS
from stoker.core.conditions import format_timestamp, truncate_message
from stoker.core.reasons import Diagnostic, Reason


@dataclass(frozen=True)
class CRDView:
    name: str
    generation: int
    resource_version: str
    revision: int
    served_versions: tuple[str, ...]
    storage_version: str
    stored_versions: tuple[str, ...]
    """The versions in which objects may still be stored."""
    webhook: Object | None
    """The conversion webhook's clientConfig: its address and CA bundle."""

    @classmethod
    def from_object(cls, crd: Object) -> Self:
        metadata, spec = crd["metadata"], crd["spec"]
        revision = metadata.get("annotations", {}).get(names.REVISION_ANNOTATION, "")
        return cls(
            metadata["name"],
            metadata["generation"],
            metadata["resourceVersion"],
            int(revision) if revision.isdecimal() else 0,
            tuple(version["name"] for version in spec["versions"] if version["served"]),
            next(version["name"] for version in spec["versions"] if version["storage"]),
            tuple(crd.get("status", {}).get("storedVersions") or ()),
            spec.get("conversion", {}).get("webhook", {}).get("clientConfig"),
        )

    @property
    def is_current(self) -> bool:
        return self.revision == crds.REVISION and VERSION in self.served_versions


def check_supported(crd: CRDView) -> str | None:
    """Return an error if `crd` is from a newer release, whose fields this one would drop."""
    if unknown := [version for version in crd.stored_versions if version not in VERSIONS]:
        evidence = f"has objects stored as {unknown[0]}"
    elif crd.revision > crds.REVISION:
        evidence = f"is at revision {crd.revision}"
    else:
        return None
    return (
        f"The CRD {crd.name} {evidence}, and Stoker {__version__} knows only "
        f"{VERSION} at revision {crds.REVISION}. The controller exits to avoid "
        "data loss, and GPU pods keep running. Install the newer release again. "
        "Its docs/versions.md describes rollbacks."
    )


class CRDMigrationStage(Enum):
    FINAL = auto()
    """As in crds/."""
    WEBHOOK_CHECK = auto()
    """Serves v1 but still stores v1alpha1, so that an unreachable webhook breaks nothing."""


def build_crd_for_stage(final_crd: Object, stage: CRDMigrationStage, webhook: Object) -> Object:
    current, alpha = final_crd["spec"]["versions"]
    conversion = final_crd["spec"]["conversion"]
    spec = {
        "conversion": conversion | {"webhook": conversion["webhook"] | {"clientConfig": webhook}}
    }
    if stage is CRDMigrationStage.WEBHOOK_CHECK:
        spec["versions"] = [current | {"storage": False}, alpha | {"storage": True}]
    return final_crd | {"spec": final_crd["spec"] | spec}


def describe_trim_command(views: list[CRDView]) -> Diagnostic:
    patch = f"""'{{"status":{{"storedVersions":["{VERSION}"]}}}}'"""
    crd_names = " ".join(view.name for view in views)
    command = f"kubectl patch crd {crd_names} --subresource=status --type=merge -p {patch}"
    return Diagnostic(Reason.StoredVersionsLeft).with_detail(f"Run `{command}`.")


def add_crd_condition(
    status: ClusterPolicyStatus,
    diagnostic: Diagnostic,
    previous: ClusterPolicyStatus,
    now: datetime,
) -> ClusterPolicyStatus:
    """Return `status` with the CRDsReady condition, which describes the installation."""
    is_ready = diagnostic.reason is Reason.CRDsCurrent
    old_condition = next(
        (condition for condition in previous.conditions if condition.type == names.CRDS_CONDITION),
        None,
    )
    unchanged = (
        old_condition if old_condition and (old_condition.status == "True") == is_ready else None
    )
    condition = Condition(
        type=names.CRDS_CONDITION,
        status="True" if is_ready else "False",
        reason=diagnostic.reason.name,
        message=truncate_message(diagnostic.message),
        last_transition_time=unchanged.last_transition_time if unchanged else format_timestamp(now),
        observed_generation=status.observed_generation if status.conditions else None,
    )
    others = [other for other in status.conditions if other.type != names.CRDS_CONDITION]
    return status.model_copy(update={"conditions": [*others, condition]})
