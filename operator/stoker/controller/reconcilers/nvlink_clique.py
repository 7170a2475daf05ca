"""Maintains one NVLinkClique for each rack, from the clique IDs that its nodes report."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from stoker.api import names
from stoker.api.base import Object
from stoker.api.compute_domain import MemberStatus
from stoker.components.compute_domains import clique_slots
from stoker.components.compute_domains.clique_slots import MemberView, SlotAssignment, Slots
from stoker.controller.cluster_cache import ClusterCache
from stoker.kube.client import Client
from stoker.kube.informer import Informer
from stoker.kube.resources import CLIQUES, MEMBERS

Write = Coroutine[None, None, None]


class CliqueReconciler:
    def __init__(
        self, client: Client, cache: ClusterCache, on_change: Callable[[str, Any, Any], None]
    ) -> None:
        self._client = client
        self._cache = cache
        self._cliques = Informer(
            client, CLIQUES, SlotAssignment.from_object, on_change, optional=True
        )
        self._members = Informer(client, MEMBERS, MemberView.from_object, on_change, optional=True)

    @property
    def has_objects(self) -> bool:
        return bool(self._cliques.values() or self._members.values())

    async def run(self) -> None:
        await asyncio.gather(self._cliques.run(), self._members.run())

    async def wait_until_synced(self) -> None:
        await self._cliques.synced.wait()
        await self._members.synced.wait()

    def list_missing_crds(self) -> list[str]:
        informers = (self._cliques, self._members)
        return [informer.resource.crd_name for informer in informers if informer.is_crd_missing]

    def get_member_statuses(self) -> dict[str, MemberStatus]:
        return {
            node: member.status for node, member in self._members.items() if self._is_managed(node)
        }

    def plan_writes(self, member_statuses: dict[str, MemberStatus]) -> Iterator[Write]:
        """Yield the pending writes. A node keeps its slot while its agent cannot report a clique.

        That is the case while the agent starts or the driver is upgraded.
        """
        nodes_by_clique: dict[str, set[str]] = {name: set() for name, _ in self._cliques.items()}
        for node, gpu_node in self._cache.gpu_nodes.items():
            if gpu_node.status.clique and self._cliques.is_served and self._is_managed(node):
                nodes_by_clique.setdefault(gpu_node.status.clique, set()).add(node)
        for name, nodes in nodes_by_clique.items():
            current = self._cliques.get(name) or SlotAssignment()
            assigned_nodes = {slot["node"] for slot in current.slots.values()}
            unreported_nodes = set(filter(self._is_clique_unknown, assigned_nodes - nodes))
            clique_statuses = {
                node: member_statuses[node]
                for node in nodes | unreported_nodes
                if node in member_statuses
            }
            slots = clique_slots.assign_slots(
                name, current.slots, nodes, unreported_nodes, clique_statuses
            )
            if not slots:
                yield self._client.delete(CLIQUES, name, current.uid)
            elif slots != current.slots:
                yield self._write_slots(name, current, slots)
        for node, member in self._members.items():
            if node not in member_statuses:
                yield self._client.delete(MEMBERS, node, member.uid)

    def _is_managed(self, name: str) -> bool:
        """Return whether the node has a GPUNode, or has GPUs so that a deleted one is recreated."""
        managed_node = (node := self._cache.nodes.get(name)) and self._cache.build_managed_node(
            node
        )
        return bool(managed_node and (managed_node.gpu_node or managed_node.has_gpus))

    def _is_clique_unknown(self, name: str) -> bool:
        gpu_node = self._cache.gpu_nodes.get(name)
        has_reported = gpu_node and (gpu_node.status.clique or gpu_node.status.is_inspected)
        return self._is_managed(name) and not has_reported

    async def _write_slots(self, name: str, current: SlotAssignment, slots: Slots) -> None:
        if current.uid:
            operations: list[Object] = [{"op": "add", "path": "/seats", "value": slots}]
            self._cliques.record_write(await self._client.json_patch(CLIQUES, name, operations))
        else:
            type_metadata = {"apiVersion": CLIQUES.api_version, "kind": CLIQUES.kind}
            body: Object = {"metadata": {"name": name, "labels": names.MANAGED}, "seats": slots}
            self._cliques.record_write(await self._client.create(CLIQUES, type_metadata | body))
