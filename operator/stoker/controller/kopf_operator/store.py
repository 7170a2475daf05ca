"""The cache that kopf's event handlers write to."""

import structlog

from stoker.api.base import Object
from stoker.kube.store import Store

log = structlog.get_logger(__name__)


class HandlerStore[View](Store[View]):
    """A store without its own watch. Call all of its methods in the controller's event loop."""

    _list_version = 0

    def replace_objects(self, listing: Object) -> None:
        """Replace the content with a list response. kopf reports no deletion that it missed."""
        self._pending_versions.clear()
        self._resource_version = version = listing["metadata"]["resourceVersion"]
        self._list_version = int(version)
        for item in listing["items"]:
            self._store_object(item)
        listed_keys = set(map(self._get_key, listing["items"]))
        self._finish_list(self._views.keys() - listed_keys, is_served=True)

    def mark_unserved(self) -> None:
        self._resource_version = None
        self._finish_list(set(self._views), is_served=False)

    def handle_event(self, event_type: str, item: Object) -> None:
        """Apply a watch event, unless the store has a newer state.

        kopf orders events only for one UID, so an event can arrive after a newer list, or after
        that of a newer object with the same name.
        """
        version = int(item["metadata"]["resourceVersion"])
        stored_version = int(self._versions.get(self._get_key(item), 0))
        if self._resource_version is None or version <= self._list_version:
            return
        self._resource_version = str(max(version, int(self._resource_version)))
        if version >= stored_version:
            self._apply_event(event_type, item)

    def _store_object(self, item: Object) -> None:
        """Skip an object that cannot be parsed, so that it does not block the others."""
        try:
            super()._store_object(item)
        except ValueError as error:
            key, kind = self._get_key(item), self.resource.kind
            log.warning("invalid object ignored", kind=kind, key=key, error=str(error))
