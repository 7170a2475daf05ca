"""ComputeDomain, which users write, and the two kinds through which its nodes discover peers."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from stoker.api.base import Model, Object, SpecModel, Status
from stoker.api.validation import TemplateName

CLIQUE_SLOT_COUNT = 18
"""The number of nodes in one NVL72 rack."""
MAX_LISTED_NODES = 4 * CLIQUE_SLOT_COUNT
MAX_FAILURE_LENGTH = 400

AllocationMode = Literal["Single", "All"]
Readiness = Literal["Ready", "NotReady"]
# Otherwise managedFields would double the size of each watch event.
_ATOMIC: Object = {"x-kubernetes-map-type": "atomic"}


class ClaimTemplate(SpecModel):
    """The ResourceClaimTemplate that Stoker creates in the domain's namespace."""

    name: TemplateName
    """The template's name, which pods reference in resourceClaimTemplateName."""


class Channel(SpecModel):
    """The IMEX channel that the domain's pods claim."""

    resource_claim_template: ClaimTemplate
    allocation_mode: AllocationMode = "Single"
    """Single gives a pod IMEX channel 0. All gives it every channel that the driver has."""


class ComputeDomainSpec(SpecModel):
    """The domain's settings, which are the same as in NVIDIA's ComputeDomain.

    They are immutable.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": "self == oldSelf",
                    "message": ("cannot be changed: create a new ComputeDomain"),
                }
            ]
        }
    )

    num_nodes: int = Field(default=0, ge=0, le=2**31 - 1)
    """The number of ready nodes that the Ready condition requires. Pods do not wait for it."""
    channel: Channel


class DomainNode(Model):
    """A node on which a pod of the domain is scheduled."""

    name: str
    """The node's name."""
    ip_address: str | None = None
    """The IP address of the node's IMEX daemon."""
    clique_id: str | None = Field(default=None, alias="cliqueID")
    """The node's NVLink clique.

    Unset if the node has no multi-node NVLink, in which case it needs no daemon and has no channel.
    """
    index: int | None = None
    """The node's index in the clique."""
    status: Readiness
    """Whether the node's IMEX daemon is ready: Ready or NotReady."""


class ComputeDomainStatus(Status):
    """The observed state of the domain."""

    status: Readiness = "NotReady"
    """Ready or NotReady.

    It mirrors the Ready condition, for compatibility with NVIDIA's ComputeDomain.
    """
    joined_nodes: int | None = None
    """The number of nodes that have a pod of the domain."""
    ready_nodes: int | None = None
    """The number of joined nodes whose IMEX daemon is ready, or that need no daemon."""
    cliques: int | None = None
    """The number of NVLink cliques that the joined nodes are in.

    GPUs share memory only within a clique.
    """
    nodes: list[DomainNode] | None = None
    """Up to 72 of the joined nodes, with those that are not ready first.

    The ComputeDomainMember objects list all of them.
    """


class MemberStatus(Model):
    """The node's membership in a ComputeDomain. The node's agent writes it."""

    domain: Annotated[str, Field(max_length=36)]
    """The UID of the ComputeDomain."""
    clique: Annotated[str, Field(max_length=63)] | None = None
    """The node's NVLink clique. Unset if the node has no multi-node NVLink."""
    index: Annotated[int, Field(ge=0, le=CLIQUE_SLOT_COUNT - 1)] | None = None
    """The index in the clique with which the node's IMEX daemon runs."""
    address: Annotated[str, Field(max_length=45)] | None = None
    """The IP address of the IMEX daemon."""
    driver: Annotated[str, Field(max_length=32)] | None = None
    """The version of the driver that provides the IMEX daemon."""
    ready: bool = False
    """True if the IMEX daemon is ready, or the node needs none."""
    failure: Annotated[str, Field(max_length=MAX_FAILURE_LENGTH)] | None = None
    """Why the IMEX daemon failed to start."""


class CliqueSlot(Model):
    """A node's slot in its clique, which it keeps from one ComputeDomain to the next."""

    node: str
    """The node's name."""
    domain: str | None = None
    """The UID of the ComputeDomain for which the node runs an IMEX daemon."""
    address: str | None = None
    """The IP address of the node's IMEX daemon."""


class Clique(Model):
    seats: dict[str, CliqueSlot] = Field(
        default_factory=dict, max_length=CLIQUE_SLOT_COUNT, json_schema_extra=_ATOMIC
    )
    """The clique's slots, keyed by index from 0 to 17."""


class ChannelConfig(SpecModel):
    """The opaque config of a claim on a channel."""

    model_config = ConfigDict(extra="forbid", validate_by_name=False)

    api_version: Literal["resource.nvidia.com/v1beta1"]
    kind: Literal["ComputeDomainChannelConfig"]
    domain_id: str = Field(alias="domainID")
    allocation_mode: AllocationMode = "Single"
