"""Reconciles the Services, the ServiceMonitor and the PrometheusRule.

They have their own informers and queue. Another operator provides their kinds and admission
webhooks, and its outage must not delay the agents or a rollout.
"""

import asyncio
from collections.abc import Callable

from stoker.api import names
from stoker.api.base import Object
from stoker.components.monitoring import manifests as monitoring_manifests
from stoker.controller.metrics import instruments
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet.active_policy import PolicyView
from stoker.kube import events, resources
from stoker.kube.apply import apply_and_prune, is_prunable
from stoker.kube.client import ApiError, Client, select_by_labels
from stoker.kube.informer import Informer

_RESOURCES = (resources.SERVICES, resources.SERVICE_MONITORS, resources.PROMETHEUS_RULES)
_MANAGED_SELECTOR = select_by_labels(names.MANAGED)
_RETRY_SECONDS = 15


class PrometheusReconciler:
    def __init__(self, client: Client, namespace: str, on_change: Callable[[], None]) -> None:
        self._client = client
        self._namespace = namespace
        self._on_change = on_change
        self._queue = instruments.create_queue("monitors")
        self._informers = {
            resource.kind: self._create_informer(resource) for resource in _RESOURCES
        }
        self._policy: PolicyView | None = None
        self._desired: list[Object] | None = None
        """None until the policies have been read."""
        self._rejections: dict[str, Diagnostic | None] = dict.fromkeys(self._informers)

    @property
    def rejections(self) -> list[Diagnostic]:
        return [rejection for rejection in self._rejections.values() if rejection]

    def set_policy(
        self, policy: PolicyView | None, effective_policy: EffectivePolicy | None
    ) -> None:
        self._policy = policy
        desired = (
            monitoring_manifests.build_prometheus_objects(effective_policy, self._namespace)
            if effective_policy
            else []
        )
        if desired != self._desired:
            self._desired = desired
            for kind in self._informers:
                self._queue.add(kind)

    def get_removal_diagnostic(self) -> Diagnostic | None:
        """Return what the deletion of the policy still waits for, or None."""
        if not any(
            is_prunable(item) for informer in self._informers.values() for item in informer.values()
        ):
            return None
        details = [rejection.detail for rejection in self.rejections]
        return Diagnostic(Reason.Removing, " ".join(["Removing the monitoring objects.", *details]))

    async def run(self) -> None:
        watches = (informer.run() for informer in self._informers.values())
        await asyncio.gather(self._queue.run(self._reconcile, len(_RESOURCES)), *watches)

    def _create_informer(self, resource: resources.Resource) -> Informer[Object]:
        def on_change(*_: object) -> None:
            self._queue.add(resource.kind)
            self._on_change()

        namespaced_resource = resource.in_namespace(self._namespace)
        return Informer(
            self._client,
            namespaced_resource,
            lambda item: item,
            on_change,
            _MANAGED_SELECTOR,
            optional=True,
        )

    async def _reconcile(self, kind: str) -> float | None:
        rejection = await self._apply_objects(self._informers[kind])
        if rejection != self._rejections[kind]:
            self._rejections[kind] = rejection
            self._on_change()
            if rejection:
                await self._record_warning(rejection)
        return _RETRY_SECONDS if rejection else None

    async def _apply_objects(self, informer: Informer[Object]) -> Diagnostic | None:
        if self._desired is None or not informer.is_served:
            return None
        kind = informer.resource.kind
        desired = [manifest for manifest in self._desired if manifest["kind"] == kind]
        try:
            reverted = await apply_and_prune(self._client, informer, desired)
        except TimeoutError:
            return Diagnostic(Reason.MonitorRejected, f"{kind}: the request timed out.")
        except ApiError as error:
            if error.is_stale:
                raise
            return Diagnostic(Reason.MonitorRejected, f"{kind}: {str(error).rstrip('.')}.")
        for name in reverted:
            await self._record_warning(
                Diagnostic(Reason.EditReverted).with_subject(f"{kind} {name}")
            )
        return None

    async def _record_warning(self, diagnostic: Diagnostic) -> None:
        if policy := self._policy:
            involved_object = resources.POLICIES, policy.name, policy.uid
            reason, message = diagnostic.reason.name, diagnostic.message
            await events.record_event(self._client, *involved_object, reason, message, warning=True)
