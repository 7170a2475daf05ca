"""Upgrades the CRDs, and migrates their stored objects to this release's API version.

The CRDs themselves record the progress, so each reconcile starts at the first step and skips the
completed ones.
"""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from datetime import UTC, datetime

import structlog

from stoker.api import crds, names
from stoker.api.base import VERSION, Object
from stoker.controller.crds import storage_migration
from stoker.controller.metrics import instruments
from stoker.core.installation import InstallationSettings
from stoker.core.reasons import Diagnostic, Reason
from stoker.fleet import crd_versions
from stoker.fleet.active_policy import PolicyView
from stoker.fleet.crd_versions import CRDMigrationStage, CRDView
from stoker.kube.client import ApiError, Client
from stoker.kube.resources import CLIQUES, CRDS, DOMAINS, GPU_NODES, MEMBERS, POLICIES, Resource

log = structlog.get_logger(__name__)

_MULTI_VERSION_CRDS = {POLICIES: crds.build_cluster_policy_crd, GPU_NODES: crds.build_gpu_node_crd}
_SINGLE_VERSION_CRDS = {
    DOMAINS: crds.build_compute_domain_crd,
    CLIQUES: crds.build_nvlink_clique_crd,
    MEMBERS: crds.build_compute_domain_member_crd,
}
"""These have only v1, and only ComputeDomains need them."""
_RETRY_SECONDS = {Reason.WebhookUnavailable: 2, Reason.MigrationRefused: 5}
_RECHECK_SECONDS = 30


class CRDMigrator:
    """Lives for one term of leadership."""

    def __init__(
        self,
        client: Client,
        installation: InstallationSettings,
        get_ca_bundle: Callable[[], str | None],
        on_change: Callable[[], None],
    ) -> None:
        self.diagnostic = Diagnostic(Reason.Migrating)
        self._usable = asyncio.Event()
        """Set when v1 can be read and written.

        From then on PolicyReconciler reports `diagnostic`.
        """
        self._client = client
        self._installation = installation
        self._get_ca_bundle = get_ca_bundle
        self._on_change = on_change
        self._queue = instruments.create_queue("crds")
        self._crd_views: dict[Resource, CRDView] = {}
        self._rewritten: set[tuple[str, int]] = set()
        self._has_single_version_crds = False

    def request_reconcile(self) -> None:
        self._queue.add("crds")

    async def run(self) -> None:
        self.request_reconcile()
        await self._queue.run(self._reconcile)

    async def wait_until_usable(self) -> None:
        await self._usable.wait()

    async def _reconcile(self, _: str) -> float | None:
        try:
            diagnostic = await self._upgrade_crds()
        except ApiError as error:
            if error.is_stale:
                raise
            is_webhook_error = "conversion webhook" in str(error)
            reason = Reason.WebhookUnavailable if is_webhook_error else Reason.MigrationRefused
            diagnostic = Diagnostic(reason).with_detail(f"{str(error).rstrip('.')}.")
        await self._report_progress(diagnostic)
        if diagnostic.reason is Reason.CRDsCurrent:
            return None
        return _RETRY_SECONDS.get(diagnostic.reason, _RECHECK_SECONDS)

    async def _upgrade_crds(self) -> Diagnostic:
        crds_by_resource = {
            resource: await self._read_crd(resource) for resource in _MULTI_VERSION_CRDS
        }
        for resource, crd in crds_by_resource.items():
            await self._install_crd(resource, crd)
        if missing := [
            resource.crd_name for resource in _MULTI_VERSION_CRDS if resource not in self._crd_views
        ]:
            return Diagnostic(Reason.CRDsMissing).with_detail(f"Missing: {', '.join(missing)}.")
        if not self._are_crds_current:
            return Diagnostic(Reason.CRDsOutdated)
        if unmigrated := [
            resource
            for resource, view in self._crd_views.items()
            if view.stored_versions != (VERSION,)
        ]:
            if webhook_error := await self._check_webhook(unmigrated):
                return webhook_error
            if manual_step := await self._migrate_storage(unmigrated):
                return manual_step
        if self._installation.crds.manage and not self._has_single_version_crds:
            await self._install_single_version_crds()
        if self._get_ca_bundle() is None:
            detail = f"The Secret {names.WEBHOOK} has no certificate yet, so only {VERSION} works."
            return Diagnostic(Reason.WebhookUnavailable, detail)
        return Diagnostic(Reason.CRDsCurrent)

    async def _install_crd(self, resource: Resource, crd: Object | None) -> None:
        """Create or update the CRD. One that an admin deletes during this term is not recreated."""
        view = self._crd_views.get(resource)
        if not self._installation.crds.manage:
            if (
                view
                and view.webhook
                and view.webhook != (desired := self._build_client_config(view))
            ):
                conversion = {"webhook": {"clientConfig": {"url": None, **desired}}}
                await self._patch_crd(resource, {"spec": {"conversion": conversion}})
        elif view or not self._usable.is_set():
            stores_alpha = view and view.storage_version != VERSION
            await self._write_crd(
                resource,
                crd,
                CRDMigrationStage.WEBHOOK_CHECK if stores_alpha else CRDMigrationStage.FINAL,
            )

    async def _install_single_version_crds(self) -> None:
        for resource, build_crd in _SINGLE_VERSION_CRDS.items():
            if (crd := await self._client.get(CRDS, resource.crd_name)) is None:
                await self._client.apply(CRDS, build_crd())
            elif (view := CRDView.from_object(crd)).revision < crds.REVISION:
                await self._client.merge_patch(CRDS, view.name, build_crd(), view.resource_version)
        self._has_single_version_crds = True

    async def _check_webhook(self, resources: list[Resource]) -> Diagnostic | None:
        try:
            for resource in resources:
                async with aclosing(self._client.iter_pages(resource)) as pages:
                    await anext(pages)
        except (ApiError, TimeoutError) as error:
            if isinstance(error, ApiError) and error.is_stale:
                raise
            message = str(error).rstrip(".") or "The request timed out"
            return Diagnostic(Reason.WebhookUnavailable).with_detail(f"{message}.")
        if not self._usable.is_set():
            self._usable.set()
            await self._report_progress(Diagnostic(Reason.Migrating))
        return None

    async def _migrate_storage(self, resources: list[Resource]) -> Diagnostic | None:
        """Migrate the stored objects. Return the step that the admin must take, if there is one."""
        if self._installation.crds.manage:
            for resource in resources:
                await self._write_crd(
                    resource, await self._read_crd(resource), CRDMigrationStage.FINAL
                )
        if any(self._crd_views[resource].storage_version != VERSION for resource in resources):
            return Diagnostic(Reason.CRDsOutdated, f"The CRDs do not store {VERSION}.")
        await self._rewrite_objects(resources)
        if not self._installation.crds.manage:
            return crd_versions.describe_trim_command(
                [self._crd_views[resource] for resource in resources]
            )
        await self._trim_stored_versions(resources)
        return None

    async def _rewrite_objects(self, resources: list[Resource]) -> None:
        pending = {
            resource: (resource.kind, self._crd_views[resource].generation)
            for resource in resources
        }
        if pending := {
            resource: generation_key
            for resource, generation_key in pending.items()
            if generation_key not in self._rewritten
        }:
            await storage_migration.wait_for_storage_version(self._client, list(pending))
        for resource, generation_key in pending.items():
            await storage_migration.rewrite_objects(self._client, resource)
            self._rewritten.add(generation_key)

    async def _trim_stored_versions(self, resources: list[Resource]) -> None:
        """Set status.storedVersions.

        Fails with 409 if the CRD has changed since before the rewrite.
        """
        for resource in resources:
            view, status = self._crd_views[resource], {"storedVersions": [VERSION]}
            patch = {"status": status}
            await self._client.merge_patch(CRDS, view.name, patch, view.resource_version, "status")

    async def _read_crd(self, resource: Resource) -> Object | None:
        crd = await self._client.get(CRDS, resource.crd_name)
        self._crd_views.pop(resource, None)
        if crd:
            self._crd_views[resource] = view = CRDView.from_object(crd)
            if crd_versions.check_supported(view):
                await asyncio.Event().wait()  # CRDWatcher sees it too, and ends the process.
        return crd

    async def _write_crd(
        self, resource: Resource, crd: Object | None, stage: CRDMigrationStage
    ) -> None:
        view = self._crd_views.get(resource)
        desired = crd_versions.build_crd_for_stage(
            _MULTI_VERSION_CRDS[resource](), stage, self._build_client_config(view)
        )
        if crd is None or view is None:
            self._crd_views[resource] = CRDView.from_object(await self._client.apply(CRDS, desired))
        elif view.revision != crds.REVISION or any(
            crd["spec"].get(part) != desired["spec"][part] for part in ("versions", "conversion")
        ):
            await self._patch_crd(resource, desired)

    async def _patch_crd(self, resource: Resource, patch: Object) -> None:
        """Send a merge patch.

        An apply would take every field from the tool that deploys the CRDs.
        """
        view = self._crd_views[resource]
        result = await self._client.merge_patch(CRDS, view.name, patch, view.resource_version)
        self._crd_views[resource] = CRDView.from_object(result)

    def _build_client_config(self, view: CRDView | None) -> Object:
        installation = self._installation
        conversion = crds.build_conversion(installation.namespace, installation.webhook.port)
        client_config: Object = conversion["webhook"]["clientConfig"]
        bundle = self._get_ca_bundle() or (view and view.webhook and view.webhook.get("caBundle"))
        return client_config | ({"caBundle": bundle} if bundle else {})

    @property
    def _are_crds_current(self) -> bool:
        return len(self._crd_views) == len(_MULTI_VERSION_CRDS) and all(
            view.is_current for view in self._crd_views.values()
        )

    async def _report_progress(self, diagnostic: Diagnostic) -> None:
        if diagnostic != self.diagnostic:
            self.diagnostic = diagnostic
            log.info(diagnostic.message, reason=diagnostic.reason.name)
            self._on_change()
        is_migrated = all(view.stored_versions == (VERSION,) for view in self._crd_views.values())
        if self._are_crds_current and is_migrated:
            self._usable.set()
        if not self._usable.is_set() and POLICIES in self._crd_views:
            await self._set_policy_statuses(
                POLICIES.with_version(self._crd_views[POLICIES].storage_version)
            )

    async def _set_policy_statuses(self, stored_resource: Resource) -> None:
        """Write the CRDsReady condition in the storage version, which needs no webhook."""
        for policy in map(PolicyView.from_object, await self._client.list_objects(stored_resource)):
            status = crd_versions.add_crd_condition(
                policy.status, self.diagnostic, policy.status, datetime.now(UTC)
            )
            condition = status.conditions[-1]
            status = status.model_copy(
                update={"reason": condition.reason, "message": condition.message}
            )
            if status != policy.status:
                version = policy.resource_version
                await self._client.set_status(
                    stored_resource, policy.name, status.to_wire(), version
                )
