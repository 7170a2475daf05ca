"""Preserves an admin's overrides on a Node object when that object is deleted and recreated."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stoker.api import names
from stoker.core.health_evaluation import AdminOverrides
from stoker.core.views import NodeView


@dataclass(frozen=True)
class SavedOverrides:
    """Both maps have withdrawal reasons by GPU UUID, and the layout under its label's key."""

    node_uid: str = ""
    current: Mapping[str, str] = field(default_factory=dict)
    """Set on the Node object with `node_uid`."""
    inherited: Mapping[str, str] = field(default_factory=dict)
    """Set on an earlier Node object, and not replaced or revoked since."""


def update_overrides(saved: SavedOverrides, node: NodeView) -> SavedOverrides:
    """Return `saved` as of `node`. A `node` with no uid is unknown, and changes nothing."""
    if not node.uid:
        return saved
    current = dict(node.overrides.withdraw)
    if layout := node.labels.get(names.LAYOUT_LABEL):
        current[names.LAYOUT_LABEL] = layout
    previous = {**saved.inherited, **(saved.current if saved.node_uid != node.uid else {})}
    replaced_keys = {*current, *node.overrides.restore}
    inherited = {key: value for key, value in previous.items() if key not in replaced_keys}
    return SavedOverrides(node.uid, current, inherited)


def get_admin_overrides(saved: SavedOverrides, node: NodeView) -> AdminOverrides:
    """Return the overrides on `node`, with the withdrawals that it inherits."""
    inherited = dict(update_overrides(saved, node).inherited)
    inherited.pop(names.LAYOUT_LABEL, None)
    return AdminOverrides(inherited | dict(node.overrides.withdraw), node.overrides.restore)


def get_layout_label(saved: SavedOverrides, node: NodeView) -> str | None:
    """Return the layout label of `node`, or the one that it inherits."""
    inherited = update_overrides(saved, node).inherited
    return inherited.get(names.LAYOUT_LABEL) or node.labels.get(names.LAYOUT_LABEL)
