"""The DRA driver compute-domain.nvidia.com: the node's one IMEX channel, and its IMEX daemon.

The prepared claim for the channel determines which domain the node is in. The IMEX pod's spec file
and the node's member status are both derived from that claim, so the agent can restart at any time.
"""

import asyncio
from collections.abc import Sequence

import structlog
from pydantic import ValidationError

from stoker.api import names
from stoker.api.adoption import ComponentRole
from stoker.api.base import Object
from stoker.api.compute_domain import ChannelConfig, MemberStatus
from stoker.api.errors import format_validation_error
from stoker.components.base import AgentContext, Component
from stoker.components.compute_domains import fabric
from stoker.components.compute_domains.agent.membership import DomainMembership
from stoker.components.compute_domains.fabric import Fabric
from stoker.components.compute_domains.plan import ComputeDomainPlan
from stoker.components.dra.agent.cdi_specs import ContainerEdits
from stoker.components.dra.agent.simple_driver import SimpleDRADriver
from stoker.components.status import ComponentStatus
from stoker.core.claims import PrepareError
from stoker.core.device_health import DeviceHealth
from stoker.core.dra_devices import DeviceGroup, SliceDevice
from stoker.core.hardware import DriverFiles
from stoker.core.imex import IMEX_CHANNELS, IMEXDaemonConfig, IMEXSpec
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.simple_claims import SimpleClaim, get_opaque_parameters
from stoker.host import imex_files
from stoker.host.container_edits import build_device_node
from stoker.kubelet.other_plugins import OtherPlugin
from stoker.process.waiting import poll_until
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)

_DEVICE_NAME = "channel-0"
# With only one device, the scheduler allows only one claim, and so one domain, on a node.
_DEVICE_GROUP = DeviceGroup(
    _DEVICE_NAME,
    "",
    (SliceDevice(_DEVICE_NAME, {"type": {"string": "channel"}, "id": {"int": 0}}, {}),),
)
_FAST_POLL_SECONDS = 0.1
_SLOW_POLL_SECONDS = 1


class ComputeDomainComponent(Component[ComputeDomainPlan]):
    def __init__(self, context: AgentContext) -> None:
        self._context = context
        self._driver = SimpleDRADriver(context, names.CHANNEL_DRIVER, self)
        self._imex_files = imex_files.IMEXFiles(context.host)
        self._worker = BackgroundWorker(self._sync_daemon, run_at_start=False)
        self._membership = DomainMembership(context.client, context.node_name, self._worker.trigger)
        self._first_sync_done = asyncio.Event()
        self._fabric = Fabric()
        self._fabric_error: Diagnostic | None = None
        self._driver_files: DriverFiles | None = None
        self._is_daemon_suspended = False
        self._clique: str | None = None
        self._member_status: MemberStatus | None = None
        self._reported_state: object = None

    @property
    def is_stopped(self) -> bool:
        return self._driver.is_stopped and self._imex_files.is_stopped

    @property
    def clique(self) -> str | None:
        """The node's NVLink clique, as of the last applied plan."""
        return self._clique

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._driver.run())
            group.create_task(self._worker.run())
            # Otherwise a restarted agent would first delete its predecessor's member status.
            await self._first_sync_done.wait()
            group.create_task(self._membership.run())

    def apply(self, plan: ComputeDomainPlan) -> ComponentStatus:
        self._driver_files = plan.health.hardware.files
        if self._driver_files:
            self._fabric = fabric.get_fabric(plan.health.devices)
        is_idle = self._context.pod_resources.last_allocations == {}
        self._is_daemon_suspended = plan.stops_daemon or (plan.stops_daemon_when_idle and is_idle)
        self._fabric_error = self._fabric.error if plan.fails_on_fabric_errors else None
        blocker = (plan.dra_blocker or self._check_imex_support()) if plan.is_enabled else None
        is_available, error = plan.is_enabled and not blocker, self._get_error()
        is_advertised = is_available and plan.may_advertise and not self._membership.error
        self._driver.advertise(
            [_DEVICE_GROUP] if is_advertised else [],
            node_uid=plan.node_uid,
            runtime=plan.toolkit.runtime,
            cdi_directory=plan.toolkit.cdi_directory,
            is_leaving=plan.is_removing,
        )
        health = DeviceHealth.from_diagnostic(self._fabric_error or error)
        self._driver.set_health({_DEVICE_NAME: health})

        claim = self._get_claim()
        if claim and "clique" in claim.parameters and not plan.is_removing:
            self._clique = self._get_claim_clique(claim)
        else:
            self._clique = self._fabric.clique if is_available else None
        self._membership.set_clique(self._clique)
        self._worker.trigger()
        needs_pod = bool(self._clique) or not self._imex_files.is_stopped
        fabric_error = self._fabric_error if plan.is_enabled else None
        return ComponentStatus(
            labels=frozendict({names.IMEX_LABEL: "true"} if needs_pod else {}),
            unmet_settings=tuple(filter(None, (blocker, fabric_error, error))),
            background_operations=tuple(filter(None, [self._driver.get_pending_diagnostic()])),
        )

    def suspend(self, other_plugins: Sequence[OtherPlugin]) -> None:
        if any(plugin.component.role == ComponentRole.CHANNEL_DRIVER for plugin in other_plugins):
            self._driver.suspend()

    async def build_parameters(self, resource: Object, claim: SimpleClaim) -> dict[str, str]:
        if any(pick.admin for pick in claim.devices):
            raise PrepareError(
                "An IMEX channel is for one domain, which adminAccess cannot ask for."
            )
        parameters = parse_channel_parameters(resource)
        name = resource["metadata"].get("annotations", {}).get(names.DOMAIN_ANNOTATION)
        await self._membership.verify_domain(claim.namespace, parameters["domain"], name)
        if self._fabric_error:
            raise PrepareError(self._fabric_error.message)
        clique = None if self._fabric.error else self._fabric.clique
        return parameters | ({"clique": clique} if clique else {})

    async def build_container_edits(self, claim: SimpleClaim) -> ContainerEdits:
        if "clique" not in claim.parameters:
            return ContainerEdits({})

        def is_daemon_ready() -> bool:
            status = self._member_status
            return bool(status and status.ready and status.domain == claim.parameters["domain"])

        def has_result() -> bool:
            has_failed = bool(self._fabric_error or self._get_error())
            return has_failed or (is_daemon_ready() and self._membership.is_published)

        await poll_until(has_result, self._context.timing.claim_timeout)
        if error := self._fabric_error or self._get_error():
            raise PrepareError(error.message)
        if not is_daemon_ready():
            raise PrepareError(Diagnostic(Reason.StartingIMEX).message)
        nodes = await asyncio.to_thread(
            imex_files.list_channel_nodes,
            self._context.host,
            include_all=claim.parameters["mode"] == "All",
        )
        device_nodes = [build_device_node(path, numbers) for path, numbers in nodes.items()]
        return ContainerEdits({_DEVICE_NAME: {"deviceNodes": device_nodes}})

    def _get_claim(self) -> SimpleClaim | None:
        return next(iter(self._driver.claims.values()), None)

    def _get_claim_clique(self, claim: SimpleClaim) -> str | None:
        """The current clique wins, because a rack can be repartitioned under a running pod."""
        return (
            (self._fabric.clique or claim.parameters["clique"])
            if "clique" in claim.parameters
            else None
        )

    def _check_imex_support(self) -> Diagnostic | None:
        if not (self._fabric.clique and self._driver_files):
            return None
        major = imex_files.get_device_major(self._context.host, IMEX_CHANNELS)
        return fabric.check_imex_support(self._driver_files, has_channels=major is not None)

    def _get_error(self) -> Diagnostic | None:
        failure = self._member_status and self._member_status.failure
        return Diagnostic(Reason.IMEXFailed, failure) if failure else self._membership.error

    async def _sync_daemon(self) -> float | None:
        """Return the delay until the next poll. Only the daemon's lock files show its state."""
        status = self._member_status = self._update_daemon()
        self._membership.set_member_status(status)
        self._first_sync_done.set()
        if (state := (self._get_error(), self._imex_files.is_stopped)) != self._reported_state:
            self._reported_state = state
            self._context.request_reconcile()
        if status is None:
            return None if self._imex_files.is_stopped else _FAST_POLL_SECONDS
        is_stable = status.ready or status.failure or self._is_daemon_suspended
        return _SLOW_POLL_SECONDS if is_stable else _FAST_POLL_SECONDS

    def _update_daemon(self) -> MemberStatus | None:
        claim = self._get_claim()
        domain = claim.parameters["domain"] if claim else None
        clique = self._get_claim_clique(claim) if claim else None
        try:
            if not (domain and clique):
                self._imex_files.stop_daemon()
                return MemberStatus(domain=domain, ready=True) if domain else None
            self._write_daemon_spec(domain)
            driver_version = self._driver_files and self._driver_files.version
            status = self._imex_files.read_member_status(domain, clique)
            return status.model_copy(update={"driver": driver_version})
        except OSError as error:
            detail = self._context.host.format_error(error)
            log.warning("IMEX daemon not synced", detail=detail)
            return MemberStatus(domain=domain, clique=clique, failure=detail) if domain else None

    def _write_daemon_spec(self, domain: str) -> None:
        """While the API server is unreachable, the last spec remains in effect."""
        current, files = self._imex_files.read_spec(), self._driver_files
        if self._is_daemon_suspended or (current and current.daemon.domain != domain):
            self._imex_files.stop_daemon()
        elif files and (index := self._membership.slot_index) is not None:
            required = (fabric.IMEX_DAEMON, fabric.IMEX_CONTROL)
            programs = {name: path for name, path in files.programs.items() if name in required}
            daemon = IMEXDaemonConfig(
                domain=domain, index=index, programs=programs, libraries=dict(files.libraries)
            )
            peers = self._membership.get_peers(domain)
            self._imex_files.write_spec(IMEXSpec(daemon=daemon, peers=peers))


def parse_channel_parameters(resource: Object) -> dict[str, str]:
    """Return the domain and allocation mode of a ResourceClaim. Raises PrepareError."""
    if not (configs := get_opaque_parameters(resource, names.CHANNEL_DRIVER)):
        raise PrepareError(
            "It names no ComputeDomain. Create one, and use its ResourceClaimTemplate."
        )
    try:
        config = ChannelConfig.model_validate(configs[-1])
    except ValidationError as error:
        path = "spec.devices.config[].opaque.parameters"
        messages = (format_validation_error(detail, path) for detail in error.errors())
        raise PrepareError("; ".join(messages) + ".") from None
    return {"domain": config.domain_id, "mode": config.allocation_mode}
