"""An in-memory cache that keeps a small view of each object of one resource."""

import asyncio
from collections.abc import Callable, ItemsView, ValuesView

from stoker.api.base import Object
from stoker.kube.resources import Resource


def get_name_key(item: Object) -> str:
    return str(item["metadata"]["name"])


def get_namespaced_key(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{get_name_key(item)}"


class Store[View]:
    """The read side of a cache. A subclass fills it from lists and watch events.

    `view` converts an object, and one whose view is None is not kept. `on_change(key, old, new)`
    is called only when a view changes.

    An `optional` resource may have no CRD. The store is then empty and `is_served` is false.
    `on_change` is called with an empty key whenever `is_served` changes.
    """

    def __init__(
        self,
        resource: Resource,
        view: Callable[[Object], View | None],
        on_change: Callable[[str, View | None, View | None], None],
        *,
        optional: bool = False,
        key: Callable[[Object], str] = get_name_key,
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        self.is_served = False
        self._build_view = view
        self._get_key = key
        self._on_change = on_change
        self._is_optional = optional
        self._views: dict[str, View] = {}
        self._versions: dict[str, str] = {}
        self._pending_versions: dict[str, str] = {}
        """By key, the resourceVersion of a recorded write whose watch event has not arrived."""
        self._resource_version: str | None = None
        """The newest resourceVersion from a list or an event. None while a list is needed."""

    @property
    def is_crd_missing(self) -> bool:
        return self.synced.is_set() and not self.is_served

    def get(self, key: str) -> View | None:
        return self._views.get(key)

    def get_version(self, key: str) -> str:
        return self._versions[key]

    def items(self) -> ItemsView[str, View]:
        return self._views.items()

    def values(self) -> ValuesView[View]:
        return self._views.values()

    def record_write(self, result: Object) -> None:
        """Store the response to a write, so that no reconcile acts on the state before it."""
        version = result["metadata"]["resourceVersion"]
        if self._resource_version is not None and int(version) > int(self._resource_version):
            self._pending_versions[self._get_key(result)] = version
            self._store_object(result)

    def _finish_list(self, deleted_keys: set[str], *, is_served: bool) -> None:
        for key in deleted_keys:
            self._remove_object(key)
        if is_served != self.is_served:
            self.is_served = is_served
            if self._is_optional:
                self._on_change("", None, None)
        self.synced.set()

    def _apply_event(self, event_type: str, item: Object) -> None:
        key, version = self._get_key(item), item["metadata"]["resourceVersion"]
        if int(version) < int(self._pending_versions.get(key, 0)):
            return  # The store already has a newer write.
        self._pending_versions.pop(key, None)
        if event_type == "DELETED":
            self._remove_object(key)
        elif version != self._versions.get(key):  # Equal for the event of a recorded write.
            self._store_object(item)

    def _store_object(self, item: Object) -> None:
        key = self._get_key(item)
        old, new = self._views.get(key), self._build_view(item)
        if new is None:
            self._remove_object(key)
            return
        self._versions[key] = item["metadata"]["resourceVersion"]
        if new != old:
            self._views[key] = new
            self._on_change(key, old, new)

    def _remove_object(self, key: str) -> None:
        if key in self._views:
            del self._versions[key]
            self._on_change(key, self._views.pop(key), None)
