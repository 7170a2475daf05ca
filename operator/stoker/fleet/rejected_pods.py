"""Identifies the failed pods that a node's reboot leaves behind.

A starting kubelet admits its pods again before any device plugin has registered, and fails those
that request a device. A ReplicaSet replaces such a pod but never deletes it. StatefulSets and
DaemonSets delete their own, and a Job's failed pods are its history.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from stoker.api import names
from stoker.api.base import Object

_OWNER_KINDS = ("ReplicaSet", "ReplicationController")
_TEMPLATE_HASH_LABEL = "pod-template-hash"
# From devicesToAllocate in the kubelet's pkg/kubelet/cm/devicemanager/manager.go.
_NO_PLUGIN_MESSAGE = re.compile(
    r"cannot allocate (?:unhealthy devices|unregistered device) ([^\s,]+)"
)


@dataclass(frozen=True, slots=True)
class RejectedPod:
    namespace: str
    name: str
    uid: str
    node: str
    owner_uid: str
    created_at: str
    sibling_labels: Mapping[str, str]
    """Labels that every pod of the same owner has."""

    @classmethod
    def parse(cls, pod: Object) -> Self | None:
        """Return None unless `pod` is a replica that was rejected for lack of a healthy GPU."""
        metadata, status = pod["metadata"], pod.get("status", {})
        owner = _get_controller(metadata)
        match = _NO_PLUGIN_MESSAGE.search(status.get("message", ""))
        if not (
            status.get("reason") == "UnexpectedAdmissionError"
            and match
            and names.is_gpu_resource(match[1])
            and owner.get("kind") in _OWNER_KINDS
            and "deletionTimestamp" not in metadata
        ):
            return None
        template_hash = metadata.get("labels", {}).get(_TEMPLATE_HASH_LABEL)
        return cls(
            metadata["namespace"],
            metadata["name"],
            metadata["uid"],
            pod["spec"].get("nodeName", ""),
            owner["uid"],
            metadata["creationTimestamp"],
            {_TEMPLATE_HASH_LABEL: template_hash} if template_hash else {},
        )

    def is_replaced_by(self, metadata: Object) -> bool:
        """Whether the unfinished pod with this `metadata` has the same owner and is no older."""
        same_owner = _get_controller(metadata).get("uid") == self.owner_uid
        return same_owner and bool(metadata["creationTimestamp"] >= self.created_at)


def _get_controller(metadata: Object) -> Object:
    owners = metadata.get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), {})
