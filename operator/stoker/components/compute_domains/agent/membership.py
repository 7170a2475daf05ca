"""Publishes a node's membership of a ComputeDomain, and watches its peers.

Each agent writes its own small member object. The controller aggregates those of a rack into the
NVLinkClique that the agents watch. If the agents wrote the NVLinkClique directly, their writes
would conflict, and each would notify the whole rack.
"""

import asyncio
import time
from collections.abc import Callable

from stoker.api import names
from stoker.api.base import Object
from stoker.api.compute_domain import CLIQUE_SLOT_COUNT, MemberStatus
from stoker.components.compute_domains.clique_slots import MemberView, SlotAssignment
from stoker.core.claims import PrepareError
from stoker.core.reasons import Diagnostic, Reason
from stoker.kube.client import API_ERRORS, ApiError, Client, Query
from stoker.kube.informer import Informer, select_by_name
from stoker.kube.resources import CLIQUES, DOMAINS, MEMBERS
from stoker.kube.workqueue import WorkQueue
from stoker.process.worker import RestartingWorker

# A daemon that is ready within this time is not first reported as starting.
_STARTUP_GRACE_SECONDS = 5
_RETRY_INTERVAL_SECONDS = 5
_CACHED_READ_QUERY = {"resourceVersion": "0"}


class DomainMembership:
    def __init__(self, client: Client, node_name: str, on_change: Callable[[], None]) -> None:
        self._client = client
        self._node_name = node_name
        self._on_change = on_change
        self._queue = WorkQueue()
        self._member_informer = Informer(
            client,
            MEMBERS,
            MemberView.from_object,
            self._enqueue_node,
            select_by_name(node_name),
            optional=True,
        )
        self._clique_watcher = RestartingWorker(self._watch_clique)
        self._slots: SlotAssignment | None = None
        self._status: MemberStatus | None = None
        self._joined_at = 0.0
        self._write_error: Diagnostic | None = None

    @property
    def slot_index(self) -> int | None:
        return self._slots.get_index(self._node_name) if self._slots else None

    @property
    def error(self) -> Diagnostic | None:
        is_full = (
            self._slots and self.slot_index is None and len(self._slots.slots) == CLIQUE_SLOT_COUNT
        )
        return Diagnostic(Reason.CliqueFull) if is_full else self._write_error

    @property
    def is_published(self) -> bool:
        """Whether the NVLinkClique lists this node's daemon for its peers."""
        status = self._status
        return bool(status and status.address in self.get_peers(status.domain).values())

    def get_peers(self, domain: str) -> dict[int, str]:
        return self._slots.get_peers(domain) if self._slots else {}

    def set_clique(self, clique: str | None) -> None:
        if clique != self._clique_watcher.target:
            self._slots = None
            self._clique_watcher.set_target(clique)

    def set_member_status(self, status: MemberStatus | None) -> None:
        if status != self._status:
            if self._status is None:
                self._joined_at = time.monotonic()
            self._status = status
            self._queue.add(self._node_name)

    async def verify_domain(self, namespace: str, uid: str, name: str | None) -> None:
        """Raise PrepareError unless `namespace` has a ComputeDomain with `uid`.

        A claim can name any UID, so only its own namespace is searched.
        """
        resource, name_query = DOMAINS.in_namespace(namespace), select_by_name(name) if name else {}

        async def has_domain(query: Query) -> bool:
            domains = await self._client.list_metadata(resource, query)
            return any(
                metadata["uid"] == uid and "deletionTimestamp" not in metadata
                for metadata in domains
            )

        try:
            cached_query = {**name_query, **_CACHED_READ_QUERY}
            is_found = await has_domain(cached_query) or await has_domain(name_query)
        except API_ERRORS as error:
            detail = str(error) or "timeout"
            raise PrepareError(f"Its ComputeDomain cannot be read: {detail}.") from None
        if not is_found:
            raise PrepareError(
                f"The namespace {namespace} has no ComputeDomain with the claim's domainID. A pod "
                "can join only a domain of its own namespace, and none that has been deleted."
            )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._member_informer.run())
            group.create_task(self._queue.run(self._reconcile))
            group.create_task(self._clique_watcher.run())

    async def _watch_clique(self, clique: str) -> None:
        """Watch the NVLinkClique by name, which the API server indexes."""

        def on_clique_change(name: str, _: object, slots: SlotAssignment | None) -> None:
            if name == self._clique_watcher.target:
                self._slots = slots
                self._on_change()

        if clique:
            await Informer(
                self._client,
                CLIQUES,
                SlotAssignment.from_object,
                on_clique_change,
                select_by_name(clique),
                optional=True,
            ).run()

    def _enqueue_node(self, *_: object) -> None:
        self._queue.add(self._node_name)

    async def _reconcile(self, _: str) -> float | None:
        previous_error, self._write_error = self._write_error, None
        try:
            return await self._write_member() if self._member_informer.is_served else None
        except ApiError as error:
            if not error.is_permanent:
                raise
            detail = f"The API server rejected its {MEMBERS.kind}: {str(error).rstrip('.')}."
            self._write_error = Diagnostic(Reason.DomainsUnavailable, detail)
            return _RETRY_INTERVAL_SECONDS
        finally:
            if self._write_error != previous_error:
                self._on_change()

    async def _write_member(self) -> float | None:
        client, name = self._client, self._node_name
        live, status = self._member_informer.get(name), self._status
        if status is None:
            if live:
                await client.delete(MEMBERS, name, live.uid)
        elif live is None:
            grace_seconds = self._joined_at + _STARTUP_GRACE_SECONDS - time.monotonic()
            if grace_seconds > 0 and not (status.ready or status.failure):
                return grace_seconds
            type_meta = {"apiVersion": MEMBERS.api_version, "kind": MEMBERS.kind}
            body: Object = {"metadata": {"name": name, "labels": names.MANAGED}}
            self._member_informer.record_write(
                await client.create(MEMBERS, type_meta | body | {"spec": status.to_wire()})
            )
        elif live.status != status:
            patch: list[Object] = [{"op": "add", "path": "/spec", "value": status.to_wire()}]
            self._member_informer.record_write(await client.json_patch(MEMBERS, name, patch))
        return None
