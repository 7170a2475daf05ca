"""Converts an object's managedFields to a single API version.

For an entry in another version, the API server calls the conversion webhook on each write. If the
webhook is down, field ownership is lost, and once that version is removed, server-side apply fails.
Entries are converted instead of dropped, so that a manager can still remove a field by omitting it.
"""

from stoker.api.base import API_VERSION, GROUP, VERSION, Object
from stoker.api.versions import API_VERSIONS, convert_field_set


def convert_entries(item: Object, kind: str, version: str = VERSION) -> list[Object]:
    api_version = f"{GROUP}/{version}"
    entries: dict[object, Object] = {}
    for entry in item["metadata"].get("managedFields", ()):
        if API_VERSIONS.get(entry["apiVersion"], version) != version:
            fields = convert_field_set(entry.get("fieldsV1", {}), kind, version)
            entry = entry | {"apiVersion": api_version, "fieldsV1": fields}
        if duplicate := entries.get(_get_manager_key(entry)):
            fields = merge_field_sets(duplicate.get("fieldsV1", {}), entry.get("fieldsV1", {}))
            entry = max(duplicate, entry, key=_get_time) | {"fieldsV1": fields}
        entries[_get_manager_key(entry)] = entry
    return list(entries.values())


def convert_if_outdated(item: Object, kind: str) -> list[Object] | None:
    """Return the converted entries, or None if all are already in the current version."""
    entries = item["metadata"].get("managedFields", ())
    return (
        convert_entries(item, kind)
        if any(entry["apiVersion"] != API_VERSION for entry in entries)
        else None
    )


def convert_if_superseded(item: Object, kind: str) -> list[Object] | None:
    """Return the converted entries once every manager has also written in the current version.

    Converting earlier would cause one controller write for each write of an old agent.
    """
    entries = item["metadata"].get("managedFields", ())
    old = [entry for entry in entries if entry["apiVersion"] != API_VERSION]
    newest = {_get_manager_key(entry): _get_time(entry) for entry in entries if entry not in old}
    if old and all(
        newest.get(_get_manager_key(entry), "") >= _get_time(entry) > "" for entry in old
    ):
        return convert_entries(item, kind)
    return None


def merge_field_sets(left: Object, right: Object) -> Object:
    return {key: merge_field_sets(left.get(key, {}), right.get(key, {})) for key in left | right}


def _get_manager_key(entry: Object) -> object:
    return entry.get("manager"), entry["operation"], entry.get("subresource")


def _get_time(entry: Object) -> str:
    return entry.get("time") or ""
