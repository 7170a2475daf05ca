"""The controller's state for each operation of a node, stored in a GPUNode annotation."""

from collections.abc import Mapping

from pydantic import TypeAdapter, ValidationError

from stoker.api.base import Model
from stoker.api.installer import Wait
from stoker.core.views import GPUNodeView


class OperationState(Model):
    change: str
    """The digest of the change that the other fields refer to."""
    retry: str | None = None
    """The policy's stoker.dev/retry annotation when the state was created."""
    working_gpus: int = 0
    """How many GPUs worked when the permit was granted."""
    wait: Wait | None = None
    blocker: str | None = None
    """Why the node's drain cannot start, for its agent to report."""
    failure: str | None = None


_STATES = TypeAdapter(dict[str, OperationState])


def parse_states(gpu_node: GPUNodeView | None) -> dict[str, OperationState]:
    """Return the states by operation name. An invalid annotation counts as absent."""
    if gpu_node is None or gpu_node.disruption_state is None:
        return {}
    try:
        return _STATES.validate_json(gpu_node.disruption_state)
    except ValidationError:
        return {}


def serialize_states(states: Mapping[str, OperationState]) -> str | None:
    ordered = dict(sorted(states.items()))
    text = _STATES.dump_json(ordered, by_alias=True, exclude_defaults=True).decode()
    return text if states else None
