"""Serves metrics and runs the memory guard. A reconcile never waits for either."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import structlog

from stoker.api.base import ConditionType
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.monitoring import Counters
from stoker.components.base import AgentContext, Component
from stoker.components.health.snapshot import HealthSnapshot
from stoker.components.monitoring.agent.allocation_poller import AllocationPoller
from stoker.components.monitoring.agent.counters_watcher import CountersWatcher
from stoker.components.monitoring.agent.memory_monitor import MemoryPressureMonitor
from stoker.components.monitoring.agent.sensor_poller import SensorPoller
from stoker.components.monitoring.agent.usage_collector import CollectionOptions, UsageCollector
from stoker.components.monitoring.condition import evaluate_monitoring_condition
from stoker.components.monitoring.exposition import render_scrape
from stoker.components.monitoring.plan import MonitoringSnapshot, NodeReport
from stoker.components.monitoring.scrape_input import ScrapeInput
from stoker.components.status import ComponentStatus
from stoker.core.conditions import (
    ConditionState,
    make_false_condition,
    make_true_condition,
    make_unknown_condition,
)
from stoker.core.memory_guard import NodeMemory, check_reserve
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.sensor_readings import AGENT_METRIC_SENSORS, MEMORY_GUARD_SENSORS
from stoker.core.xids import XidCounter
from stoker.process.worker import BackgroundWorker

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class MonitoringRequest:
    """What monitoring needs from the rest of the reconcile."""

    spec: GPUNodeSpec
    health: HealthSnapshot
    is_observe_only: bool
    is_non_nvidia: bool
    is_passthrough_only: bool


class MonitoringComponent(Component[NodeReport]):
    def __init__(
        self,
        context: AgentContext,
        *,
        sensor_poller: SensorPoller,
        usage_collector: UsageCollector,
        allocation_poller: AllocationPoller,
        memory_monitor: MemoryPressureMonitor,
        counters_watcher: CountersWatcher,
        xid_counter: XidCounter,
    ) -> None:
        self._node_name = context.node_name
        self._request_reconcile = context.request_reconcile
        self._sensor_poller = sensor_poller
        self._usage_collector = usage_collector
        self._allocation_poller = allocation_poller
        self._memory_monitor = memory_monitor
        self._counters_watcher = counters_watcher
        self._xid_counter = xid_counter
        self._request: MonitoringRequest | None = None
        self._report = NodeReport()
        self._options: CollectionOptions | None = None
        self._worker = BackgroundWorker(self._collect_usage)
        sensor_poller.on_sample = self._worker.trigger

    async def run(self) -> None:
        workers = (self._memory_monitor, self._counters_watcher, self._allocation_poller)
        await asyncio.gather(
            *(self._restart_on_error(worker.run) for worker in (*workers, self._worker))
        )

    def observe(self, request: MonitoringRequest) -> MonitoringSnapshot:
        """Configure the workers for `request`. Call `apply` before yielding to the event loop."""
        self._request = request
        unmet_settings: list[Diagnostic | None] = []
        try:
            unmet_settings.append(self._configure_workers(request))
            if request.is_observe_only:
                return MonitoringSnapshot()
            if request.is_passthrough_only:
                condition = make_unknown_condition(Diagnostic(Reason.DriverNotNeeded))
            else:
                condition = self._evaluate_condition(request)
        except Exception as error:
            log.error("monitoring failed", exc_info=error)
            condition = make_false_condition(Diagnostic(Reason.MetricsUnavailable))
        if request.spec.monitoring.enabled:
            unmet_settings.append(self._counters_watcher.fault)
        return MonitoringSnapshot(
            over_limit_pods=self._memory_monitor.over_limit_pods,
            memory_evictions=self._memory_monitor.list_evictions(),
            memory_pressure=self._memory_monitor.warning,
            status=ComponentStatus(
                conditions=frozendict({ConditionType.MONITORING: condition}),
                unmet_settings=tuple(filter(None, unmet_settings)),
            ),
        )

    def apply(self, plan: NodeReport) -> ComponentStatus:
        self._report = plan
        return ComponentStatus()

    def render_metrics(self) -> bytes:
        """Return an empty page while metrics are disabled, so the scrape target stays up."""
        if not (self._request and self._request.spec.monitoring.enabled):
            return b""
        return render_scrape(self._build_scrape_input(self._request))

    @property
    def _sample_timeout_seconds(self) -> float:
        """How long to wait for a sample. Without one, old readings still have to expire."""
        return self._options.settings.interval_seconds + 1 if self._options else 1

    async def _restart_on_error(self, run: Callable[[], Awaitable[None]]) -> None:
        """An error in monitoring must not stop the agent."""
        while True:
            try:
                await run()
            except Exception as error:
                log.error("monitoring failed", exc_info=error)
            await asyncio.sleep(self._sample_timeout_seconds)

    def _configure_workers(self, request: MonitoringRequest) -> Diagnostic | None:
        """Return why the memory guard's settings cannot be used on this node."""
        settings, health = request.spec.monitoring, request.health
        self._counters_watcher.configure(settings.counters if settings.enabled else Counters())
        self._allocation_poller.configure(settings)
        unified_bytes = {
            device.address: memory[0] * 2**20
            for device in health.devices
            if (memory := device.get_memory(health.hardware)) and memory[1] == "System"
        }
        guard, error = settings.memory_guard, None
        if is_guarded := bool(unified_bytes) and guard.action != "Ignore":
            error = check_reserve(guard, max(unified_bytes.values()))
            is_guarded = not error
        addresses = {
            name: device.address
            for device in health.devices
            for name in (device.address, device.info.uuid)
        }
        selection = self._counters_watcher.selection
        options = CollectionOptions(settings, selection, addresses, unified_bytes, is_guarded)
        if options != self._options:
            self._options = options
            self._memory_monitor.configure(guard if is_guarded else None)
            sensors = list(MEMORY_GUARD_SENSORS) if is_guarded else []
            if settings.enabled:
                sensors = [*AGENT_METRIC_SENSORS, *selection.sensors.values()]
            self._sensor_poller.configure(tuple(dict.fromkeys(sensors)), settings.interval_seconds)
            self._worker.trigger()
        return error

    async def _collect_usage(self) -> float:
        if self._options and self._request:
            poller = self._sensor_poller
            snapshot = await self._usage_collector.collect(
                self._options,
                None if poller.is_stale else poller.latest_sample,
                self._allocation_poller.allocations,
            )
            self._memory_monitor.evaluate_sample(snapshot.node_memory)
            request, reported = self._request, self._report.conditions.get(ConditionType.MONITORING)
            if not request.is_observe_only and self._evaluate_condition(request) != reported:
                self._request_reconcile()
        return self._sample_timeout_seconds

    def _evaluate_condition(self, request: MonitoringRequest) -> ConditionState:
        if not request.spec.monitoring.enabled:
            return make_false_condition(Diagnostic(Reason.Disabled))
        if request.is_non_nvidia:
            detail = (
                "The agent serves its own metrics on port 9400, and none of these accelerators."
            )
            return make_true_condition(Diagnostic(Reason.ServingMetrics, detail))
        return self._counters_watcher.error_condition or evaluate_monitoring_condition(
            self._build_scrape_input(request)
        )

    def _build_scrape_input(self, request: MonitoringRequest) -> ScrapeInput:
        poller, snapshot = self._sensor_poller, self._usage_collector.snapshot
        sample, nvml = poller.latest_sample, request.health.hardware.nvml
        if sample is None or time.monotonic() - snapshot.read_at > poller.max_age_seconds:
            snapshot = replace(snapshot, readings={}, node_memory=NodeMemory())
        failure = "NVML hangs." if poller.is_stale else sample.failure if sample else ""
        if not (sample or failure) and nvml:
            failure = nvml.failure
        return ScrapeInput(
            node_name=self._node_name,
            spec=request.spec,
            health=request.health,
            report=self._report,
            snapshot=snapshot,
            allocations=self._allocation_poller.allocations,
            failure=failure,
            reading_seconds=sample.duration_seconds if sample else None,
            error_counts=self._usage_collector.error_counts + self._allocation_poller.error_counts,
            xids=self._xid_counter,
            available_memory_bytes=self._memory_monitor.available_bytes,
        )
