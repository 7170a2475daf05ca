"""The controller process: serves the webhook and probes, and runs the reconcilers as the leader."""

import asyncio
from dataclasses import dataclass

from stoker.api import names
from stoker.controller.crds.migrator import CRDMigrator
from stoker.controller.crds.watcher import CRDWatcher
from stoker.controller.leader_tasks import LeaderTasks
from stoker.controller.metrics import instruments
from stoker.controller.owner_reference import DeploymentOwner
from stoker.controller.webhook import server
from stoker.controller.webhook.certificate_rotation import CertificateRotator
from stoker.core.installation import InstallationSettings
from stoker.kube.client import Client
from stoker.kube.connection import Connection
from stoker.kube.leader_election import LeaderElector
from stoker.kube.lease_state import LeaseState
from stoker.process.http import serve_metrics, serve_probes


@dataclass(frozen=True)
class Ports:
    health: int
    metrics: int
    webhook: int


class Manager:
    """One replica. The reconcilers do not share `client`, so they cannot delay a Lease renewal."""

    def __init__(
        self,
        connection: Connection,
        client: Client,
        installation: InstallationSettings,
        lease_state: LeaseState,
    ) -> None:
        self._connection = connection
        self._installation = installation
        self._owner = DeploymentOwner(client, installation.namespace)
        self._crd_watcher = CRDWatcher(client, self._request_migration)
        self._certificate_rotator = CertificateRotator(
            client, installation, self._owner, self._request_migration
        )
        self._elector = LeaderElector(
            client,
            installation.namespace,
            names.CONTROLLER,
            lease_state,
            self._owner.get_owner_references,
        )
        self._migrator: CRDMigrator | None = None
        self._leader_tasks: LeaderTasks | None = None
        self._was_ready = False

    async def run(self, ports: Ports) -> None:
        """Run until cancelled or UnsupportedCRDVersionError is raised.

        API outages do not end it.
        """
        async with (
            serve_probes(ports.health, {"/healthz": lambda: True, "/readyz": self._is_ready}),
            serve_metrics(ports.metrics, self._render_metrics),
            server.serve_webhook(ports.webhook, self._certificate_rotator.tls),
            asyncio.TaskGroup() as group,
        ):
            group.create_task(self._crd_watcher.run())
            group.create_task(self._owner.run())
            await self._crd_watcher.wait_until_synced()
            await self._owner.wait_until_synced()
            group.create_task(self._certificate_rotator.run())
            await self._certificate_rotator.wait_for_first_attempt()
            await self._elector.run(self._run_as_leader)

    def _is_ready(self) -> bool:
        """Readiness routes webhook calls to this pod, so it must not depend on reading Stoker's
        kinds.
        """
        bundle = self._certificate_rotator.ca_bundle
        is_trusted = bundle is not None and self._crd_watcher.is_bundle_trusted(bundle)
        # Only a new leader restores a deleted CRD, and a rolling update stops the old leader only
        # after this replica is ready.
        is_successor = self._installation.crds.manage and self._elector.is_follower()
        has_crds = self._crd_watcher.has_all_crds or is_successor
        self._was_ready |= is_trusted and has_crds and self._elector.has_seen_lease()
        return self._was_ready

    def _render_metrics(self) -> bytes:
        fleet_metrics = self._leader_tasks.render_metrics() if self._leader_tasks else b""
        return instruments.render_metrics() + fleet_metrics

    def _request_migration(self) -> None:
        if self._migrator:
            self._migrator.request_reconcile()

    async def _run_as_leader(self) -> None:
        connection, fence = self._connection, self._elector.fence_write
        async with Client(connection, instruments.count_request, fence) as client:
            leader_tasks = LeaderTasks(
                connection, client, fence, self._installation, lambda: migrator.diagnostic
            )
            migrator: CRDMigrator = CRDMigrator(
                client,
                self._installation,
                lambda: self._certificate_rotator.ca_bundle,
                leader_tasks.request_reconcile,
            )
            self._migrator, self._leader_tasks = migrator, leader_tasks
            try:
                with instruments.track_leadership():
                    async with asyncio.TaskGroup() as group:
                        group.create_task(migrator.run())
                        await migrator.wait_until_usable()
                        await leader_tasks.run()
            finally:
                self._migrator = self._leader_tasks = None
