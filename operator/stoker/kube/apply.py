"""Keeps the objects of one kind equal to their manifests: applies, reverts manual edits, prunes."""

from collections.abc import Container, Sequence
from typing import Any

from stoker.api import names
from stoker.api.base import Object
from stoker.core.digest import compute_digest
from stoker.core.managed_fields import merge_field_sets
from stoker.kube.client import FIELD_MANAGER, Client
from stoker.kube.informer import Informer
from stoker.kube.resources import Resource

# `kubectl rollout restart` is a request, not an edit. Reverting it would restart everything twice.
_TOLERATED_MANAGERS = {"kubectl-rollout"}


async def apply_and_prune(
    client: Client, informer: Informer[Object], desired: Sequence[Object]
) -> list[str]:
    """Make the objects in `informer` match `desired`. Return the names of manually edited ones.

    Nothing is written if they already match, even after a restart of the controller.
    """
    reverted_names = []
    for body in desired:
        name = body["metadata"]["name"]
        digest_annotation = {names.DIGEST_ANNOTATION: compute_digest(body)}
        current = informer.get(name)
        has_same_digest = (
            current
            and digest_annotation.items() <= current["metadata"].get("annotations", {}).items()
        )
        has_missing_fields = current and _has_missing_fields(current, body)
        is_edited = current and (
            _list_edit_entries(current) or (has_same_digest and has_missing_fields)
        )
        if has_same_digest and not is_edited:
            continue
        annotated_body = body | {"metadata": body["metadata"] | {"annotations": digest_annotation}}
        if current and is_edited:
            informer.record_write(
                await revert_edits(client, informer.resource, current, annotated_body)
            )
            reverted_names.append(name)
        else:
            informer.record_write(await client.apply(informer.resource, annotated_body))

    await prune_objects(client, informer, keep={body["metadata"]["name"] for body in desired})
    return reverted_names


async def prune_objects(client: Client, informer: Informer[Object], keep: Container[str]) -> None:
    for name, current in list(informer.items()):
        if name not in keep and is_prunable(current):
            await client.delete(informer.resource, name, current["metadata"]["uid"])


async def revert_edits(client: Client, resource: Resource, current: Object, body: Object) -> Object:
    """Apply `body`, and remove the fields that other managers have added to the spec."""
    if _list_edit_entries(current):
        metadata = current["metadata"]
        takeover = {"metadata": {"managedFields": _merge_edit_entries(current, body["apiVersion"])}}
        await client.merge_patch(resource, metadata["name"], takeover, metadata["resourceVersion"])
    return await client.apply(resource, body)


def is_prunable(current: Object) -> bool:
    """Return whether Stoker is a field manager of `current` and it is not being deleted."""
    managers = {entry["manager"] for entry in current["metadata"].get("managedFields", ())}
    return FIELD_MANAGER in managers and "deletionTimestamp" not in current["metadata"]


def _list_edit_entries(current: Object) -> list[Object]:
    """Return the managedFields entries of other managers that own a part of the spec.

    A client that sets or changes a field becomes its manager, so no values need to be compared.
    """
    return [
        entry
        for entry in current["metadata"].get("managedFields", ())
        if "f:spec" in entry.get("fieldsV1", {})
        and entry["manager"] not in {FIELD_MANAGER, *_TOLERATED_MANAGERS}
    ]


def _has_missing_fields(current: Object, body: Object) -> bool:
    """Return whether `current` lacks a label or a spec field of `body`.

    Additional labels are allowed. Those of `body` are required, because selectors use them.
    """
    desired_labels, actual_labels = (item["metadata"].get("labels", {}) for item in (body, current))
    return not (
        desired_labels.items() <= actual_labels.items()
        and _contains_fields(current.get("spec"), body["spec"])
    )


def _contains_fields(current: Any, desired: Any) -> bool:
    """Return whether each field of `desired` is set. A removed field leaves no manager entry."""
    if isinstance(desired, dict):
        return isinstance(current, dict) and all(
            _contains_fields(current.get(key), value) for key, value in desired.items() if value
        )
    if isinstance(desired, list):
        # Items are matched by content, because a mutating webhook may have prepended its own.
        return (
            isinstance(current, list)
            and len(current) >= len(desired)
            and all(
                any(_contains_fields(item, desired_item) for item in current)
                for desired_item in desired
            )
        )
    return current is not None


def _merge_edit_entries(current: Object, api_version: str) -> list[Object]:
    """Return managedFields in which Stoker owns the edited fields.

    Server-side apply removes an omitted field only if the applying manager owns it.
    """
    edit_entries, entries = _list_edit_entries(current), current["metadata"]["managedFields"]
    own_entry = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": api_version}
    fields: Object = {}
    other_entries = []
    for entry in entries:
        if entry in edit_entries:
            fields = merge_field_sets(fields, {"f:spec": entry["fieldsV1"]["f:spec"]})
        elif entry["manager"] == FIELD_MANAGER:
            fields = merge_field_sets(fields, entry["fieldsV1"])
        else:
            other_entries.append(entry)
    return [*other_entries, own_entry | {"fieldsType": "FieldsV1", "fieldsV1": fields}]
