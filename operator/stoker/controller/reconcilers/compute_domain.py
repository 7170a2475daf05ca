"""Reconciles ComputeDomains: creates each one's ResourceClaimTemplate and writes its status.

One reconcile covers all domains and cliques and ends with a delay, so that changes on many nodes
cause one write. A domain has no finalizer: its IMEX daemons run until its pods end, and then each
agent cleans up.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from itertools import starmap
from typing import Self

from stoker.api import names
from stoker.api.base import ConditionType, Object
from stoker.components.compute_domains import status as compute_domains_status
from stoker.components.compute_domains.manifests import build_claim_template
from stoker.components.compute_domains.status import DomainMember, DomainView
from stoker.controller.cluster_cache import ClusterCache
from stoker.controller.kopf_operator.store import HandlerStore
from stoker.controller.metrics import instruments
from stoker.controller.reconcilers.nvlink_clique import CliqueReconciler, Write
from stoker.core.reasons import Diagnostic, Reason
from stoker.kube import events
from stoker.kube.client import API_ERRORS, ApiError, Client, select_by_labels
from stoker.kube.informer import Informer
from stoker.kube.resources import CLAIM_TEMPLATES, DOMAINS
from stoker.kube.store import get_namespaced_key

_QUEUE_KEY = "domains"
_BATCH_SECONDS, _MIN_INTERVAL_SECONDS, _RETRY_SECONDS = 0.5, 0.5, 10
_MAX_CONCURRENT_WRITES = 8
_MANAGED_SELECTOR = select_by_labels(names.MANAGED)


@dataclass(frozen=True, slots=True)
class _TemplateView:
    uid: str
    domain_uid: str

    @classmethod
    def from_object(cls, item: Object) -> Self | None:
        owners = item["metadata"].get("ownerReferences", ())
        uids = (owner["uid"] for owner in owners if owner["kind"] == DOMAINS.kind)
        return next((cls(item["metadata"]["uid"], uid) for uid in uids), None)


class ComputeDomainReconciler:
    def __init__(self, client: Client, cache: ClusterCache, on_change: Callable[[], None]) -> None:
        self._client = client
        self._cache = cache
        self._on_change = on_change
        self._queue = instruments.create_queue(_QUEUE_KEY)
        self._in_use = asyncio.Event()
        self._template_rejections: dict[str, tuple[float, Diagnostic]] = {}
        self.store = HandlerStore(
            DOMAINS,
            DomainView.from_object,
            self._on_domain,
            optional=True,
            key=get_namespaced_key,
        )
        """The ComputeDomains, which kopf's event handlers keep current."""
        self._cliques = CliqueReconciler(client, cache, self._on_clique)
        self._templates = Informer(
            client,
            CLAIM_TEMPLATES,
            _TemplateView.from_object,
            self.request_reconcile,
            _MANAGED_SELECTOR,
            optional=True,
            key=get_namespaced_key,
        )

    def request_reconcile(self, *_: object) -> None:
        if self._cache.effective_policy and self._cache.effective_policy.uses_domains:
            self._in_use.set()
        if self._in_use.is_set():
            self._queue.add_after(_QUEUE_KEY, _BATCH_SECONDS)

    def list_blockers(self) -> list[Diagnostic]:
        """Return the diagnostics that set the policy's Stalled condition."""
        is_enabled = self._cache.effective_policy and self._cache.effective_policy.uses_domains
        missing = [self.store.resource.crd_name] if self.store.is_crd_missing else []
        missing += self._cliques.list_missing_crds()
        detail = f"spec.computeDomains needs the CRD {' and '.join(missing)}."
        return [Diagnostic(Reason.CRDsMissing, detail)] if is_enabled and missing else []

    def get_removal_diagnostic(self) -> Diagnostic | None:
        """Return what the deletion of the policy still waits for, or None."""
        if self._cliques.has_objects:
            return Diagnostic(Reason.Removing, "Removing the NVLinkCliques.")
        return None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._cliques.run())
            await self._in_use.wait()
            group.create_task(self._templates.run())
            await self.store.synced.wait()
            await self._cliques.wait_until_synced()
            await self._templates.synced.wait()
            await self._queue.run(self._reconcile)

    def _on_domain(self, name: str, old: DomainView | None, new: DomainView | None) -> None:
        self._on_clique(name, old, new)
        if name and not (old and new):
            self._queue.add(_QUEUE_KEY)

    def _on_clique(self, name: str, _: object, new: object) -> None:
        if name:
            self._in_use.set()
            self.request_reconcile()
        if not new:
            self._on_change()

    async def _reconcile(self, _: str) -> float | None:
        """Write cliques before statuses: a domain is Ready once its nodes know their peers."""
        if not self._cache.is_policy_known:
            return _BATCH_SECONDS
        member_statuses = self._cliques.get_member_statuses()
        members_by_domain = compute_domains_status.group_members(
            member_statuses, self._is_node_ready
        )
        live_domains = {
            domain.uid: domain for domain in self.store.values() if not domain.is_deleting
        }
        self._template_rejections = {
            uid: rejection
            for uid, rejection in self._template_rejections.items()
            if uid in live_domains
        }
        orphans = (
            (key, template)
            for key, template in self._templates.items()
            if template.domain_uid not in live_domains
        )
        errors = await _run_writes(
            [*self._cliques.plan_writes(member_statuses), *starmap(self._delete_template, orphans)]
        )
        errors += await _run_writes(
            self._reconcile_domain(domain, members_by_domain.get(uid, []))
            for uid, domain in live_domains.items()
        )
        await asyncio.sleep(_MIN_INTERVAL_SECONDS)
        if errors:
            raise errors[0]
        return _RETRY_SECONDS if self._template_rejections else None

    def _is_node_ready(self, name: str) -> bool:
        return bool((node := self._cache.nodes.get(name)) and node.is_ready)

    async def _delete_template(self, key: str, template: _TemplateView) -> None:
        """Delete an orphaned template. The garbage collector can take minutes to do that."""
        namespace, _, name = key.partition("/")
        await self._client.delete(CLAIM_TEMPLATES.in_namespace(namespace), name, template.uid)

    async def _reconcile_domain(self, domain: DomainView, members: list[DomainMember]) -> None:
        blocker = await self._ensure_template(domain)
        status = compute_domains_status.build_domain_status(
            domain, members, blocker, datetime.now(UTC)
        )
        if status == domain.status:
            return
        resource, key = DOMAINS.in_namespace(domain.namespace), f"{domain.namespace}/{domain.name}"
        if self.store.get(key) != domain:
            return  # The change has already queued another reconcile.
        version = self.store.get_version(key)
        self.store.record_write(
            await self._client.set_status(resource, domain.name, status.to_wire(), version)
        )
        stalled = status.get_condition(ConditionType.STALLED)
        if stalled and stalled.status == "True" and status.reason != domain.status.reason:
            involved_object = resource, domain.name, domain.uid
            await events.record_event(
                self._client, *involved_object, stalled.reason, stalled.message, warning=True
            )

    async def _ensure_template(self, domain: DomainView) -> Diagnostic | None:
        """Create the domain's template, or return why not.

        No event reports the end of a rejection.
        """
        effective_policy, now = self._cache.effective_policy, asyncio.get_running_loop().time()
        if not (effective_policy and effective_policy.uses_domains):
            return Diagnostic(Reason.DomainsDisabled)
        if not self._templates.is_served:
            return Diagnostic(Reason.DomainsUnavailable, "ComputeDomains require Kubernetes 1.34.")
        name = domain.spec.channel.resource_claim_template.name
        template = self._templates.get(f"{domain.namespace}/{name}")
        if template and template.domain_uid == domain.uid:
            self._template_rejections.pop(domain.uid, None)
            return None
        if (rejection := self._template_rejections.get(domain.uid)) and now < rejection[0]:
            return rejection[1]
        try:
            resource = CLAIM_TEMPLATES.in_namespace(domain.namespace)
            self._templates.record_write(
                await self._client.create(resource, build_claim_template(domain))
            )
        except ApiError as error:
            if not (error.is_permanent or error.status == HTTPStatus.CONFLICT):
                raise
            conflict_message = f"The ResourceClaimTemplate {name} exists, and is not this domain's"
            message = str(error).rstrip(".") if error.is_permanent else conflict_message
            diagnostic = Diagnostic(Reason.TemplateRefused, f"{message}.")
            self._template_rejections[domain.uid] = now + _RETRY_SECONDS / 2, diagnostic
            return diagnostic
        self._template_rejections.pop(domain.uid, None)
        return None


async def _run_writes(writes: Iterable[Write]) -> list[Exception]:
    """Await `writes` concurrently and return the API errors. One failure blocks no other write."""
    pending = iter(writes)
    errors: list[Exception] = []

    async def run_worker() -> None:
        for write in pending:
            try:
                await write
            except API_ERRORS as error:
                errors.append(error)

    await asyncio.gather(*(run_worker() for _ in range(_MAX_CONCURRENT_WRITES)))
    return errors
