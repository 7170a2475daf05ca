"""Joins a sensor sample with the containers that own each GPU's processes."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stoker.api.monitoring import Monitoring
from stoker.components.monitoring import field_values
from stoker.components.monitoring.counters_file import CounterSelection
from stoker.components.monitoring.field_values import (
    RUNTIME_ERROR,
    FieldValues,
    ProcessSample,
    ReadError,
)
from stoker.components.monitoring.snapshot import (
    ContainerUsage,
    GPUAllocations,
    GPUReading,
    MetricsSnapshot,
)
from stoker.core import sensor_readings
from stoker.core.hardware import Container
from stoker.core.memory_guard import ContainerMemory, NodeMemory
from stoker.core.sensor_readings import SensorSample
from stoker.gpu import sysfs
from stoker.host.cgroups import Cgroup, find_cgroups
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.container_resolver import ContainerResolver, ResolvedContainer


@dataclass(frozen=True)
class CollectionOptions:
    """The inputs of one collection."""

    settings: Monitoring
    selection: CounterSelection
    addresses: Mapping[str | None, str]
    """Each GPU's PCI address, keyed by both its address and its UUID."""
    unified_memory_bytes: Mapping[str, int]
    """The size of system memory, by the PCI address of each GPU that shares it."""
    is_guard_enabled: bool


class UsageCollector:
    def __init__(
        self, host: HostFilesystem, container_resolver: ContainerResolver, own_pod_uid: str
    ) -> None:
        self.snapshot = MetricsSnapshot()
        self.error_counts: Counter[ReadError] = Counter()
        self._host = host
        self._container_resolver = container_resolver
        self._own_pod_uid = own_pod_uid
        self._cgroups: dict[str, Cgroup] = {}
        """By container id. Cached, because a lookup walks the cgroup hierarchy."""
        self._counted_sample: SensorSample | None = None
        self._indexes: dict[str, int] = {}
        self._idle_since: dict[tuple[str, Container], float] = {}

    async def collect(
        self, options: CollectionOptions, sample: SensorSample | None, allocations: GPUAllocations
    ) -> MetricsSnapshot:
        values_by_address = self._parse_sample(options, sample) if sample else {}
        containers_by_pid = await self._container_resolver.resolve_pids(
            {pid for gpu in values_by_address.values() for pid in gpu.processes or ()}
        )
        if not self._container_resolver.is_complete:
            self.error_counts[RUNTIME_ERROR] += 1
        guarded_gpus = [
            gpu
            for address, gpu in values_by_address.items()
            if options.is_guard_enabled and address in options.unified_memory_bytes
        ]
        memory = NodeMemory()
        if sample and any(gpu.processes is not None for gpu in guarded_gpus):
            memory = self._compute_node_memory(
                guarded_gpus, containers_by_pid, max(options.unified_memory_bytes.values()), sample
            )
        idle_seconds = self._update_idle_seconds(
            options, values_by_address, allocations.containers, containers_by_pid
        )
        self.snapshot = MetricsSnapshot(
            options.selection,
            {
                address: GPUReading(
                    gpu, self._compute_usage(gpu, containers_by_pid), idle_seconds.get(address, {})
                )
                for address, gpu in values_by_address.items()
            },
            memory,
            sample.ended_at if sample else 0,
            dict(self._indexes),
        )
        return self.snapshot

    def _parse_sample(
        self, options: CollectionOptions, sample: SensorSample
    ) -> dict[str, FieldValues]:
        """Return each GPU's field values by PCI address, and count a new sample's read errors."""
        values_by_address, errors = {}, list[ReadError]()
        available = (
            sysfs.read_available_memory_bytes(self._host) if options.unified_memory_bytes else None
        )
        for index, results in enumerate(sample.gpus):
            errors += field_values.iter_read_errors(results)
            identifiers = (
                sensor_readings.get_sensor_value(results, sensor)
                for sensor in (sensor_readings.ADDRESS, sensor_readings.UUID)
            )
            if address := next(
                filter(None, map(options.addresses.get, filter(None, identifiers))), None
            ):
                total = options.unified_memory_bytes.get(address)
                gpu = field_values.convert_readings(
                    results, options.selection, (total, available) if total else None
                )
                values_by_address[address], self._indexes[address] = gpu, index
                errors += gpu.errors
                gpu.errors.update(field_values.iter_read_errors(results))
        if sample is not self._counted_sample:
            self._counted_sample = sample
            self.error_counts.update(errors)
        return values_by_address

    def _update_idle_seconds(
        self,
        options: CollectionOptions,
        values_by_address: Mapping[str, FieldValues],
        containers_by_uuid: Mapping[str, Sequence[Container]],
        containers_by_pid: Mapping[int, ResolvedContainer | None],
    ) -> dict[str, dict[Container, float]]:
        """Return how long each container has been idle. Time without readings does not count."""
        now, previous = time.monotonic(), self._idle_since
        self._idle_since, idle_seconds = {}, dict[str, dict[Container, float]]()
        for uuid, containers in containers_by_uuid.items():
            address = options.addresses.get(uuid, "")
            if address in values_by_address and values_by_address[address].is_busy is not None:
                active = self._find_active_containers(
                    values_by_address[address], containers, containers_by_pid
                )
                for container in containers:
                    since = now if container in active else previous.get((uuid, container), now)
                    self._idle_since[uuid, container] = since
                    idle_seconds.setdefault(address, {})[container] = round(now - since)
        return idle_seconds

    def _find_active_containers(
        self,
        gpu: FieldValues,
        containers: Sequence[Container],
        containers_by_pid: Mapping[int, ResolvedContainer | None],
    ) -> Sequence[Container]:
        """Return all `containers` of a busy GPU, or the busy ones if usage can be attributed."""
        if not gpu.is_busy:
            return ()
        is_exclusive = len({(container.namespace, container.pod) for container in containers}) == 1
        if (
            is_exclusive
            or gpu.processes is None
            or not gpu.processes.keys() <= containers_by_pid.keys()
        ):
            return containers
        usage = self._compute_usage(gpu, containers_by_pid)
        return [
            container
            for container in containers
            if container in usage and usage[container].utilization != 0
        ]

    def _compute_usage(
        self, gpu: FieldValues, containers_by_pid: Mapping[int, ResolvedContainer | None]
    ) -> dict[Container | None, ContainerUsage]:
        """Return the usage of each container, excluding the agent's CUDA check.

        The key is the container's name, which a terminating pod and its replacement can share.
        """
        processes_by_container: dict[Container | None, list[ProcessSample]] = {}
        for pid, process in (gpu.processes or {}).items():
            if pid in containers_by_pid and not (
                (owner := containers_by_pid[pid]) and owner.pod_uid == self._own_pod_uid
            ):
                processes_by_container.setdefault(owner.container if owner else None, []).append(
                    process
                )
        return {
            container: ContainerUsage.from_processes(processes)
            for container, processes in processes_by_container.items()
        }

    def _compute_node_memory(
        self,
        gpus: Sequence[FieldValues],
        containers_by_pid: Mapping[int, ResolvedContainer | None],
        total_bytes: int,
        sample: SensorSample,
    ) -> NodeMemory:
        cuda_bytes, unattributed_bytes = Counter[ResolvedContainer](), 0
        for pid, process in (item for gpu in gpus for item in (gpu.processes or {}).items()):
            if pid not in containers_by_pid:
                unattributed_bytes += process.memory_bytes or 0
            elif (owner := containers_by_pid[pid]) and owner.pod_uid != self._own_pod_uid:
                cuda_bytes[owner] += process.memory_bytes or 0
        container_ids = {resolved.id for resolved in cuda_bytes}
        self._cgroups = {key: self._cgroups[key] for key in container_ids & self._cgroups.keys()}
        self._cgroups |= find_cgroups(self._host, container_ids - self._cgroups.keys())
        containers = [
            ContainerMemory(
                owner.container,
                owner.pod_uid,
                size,
                usage.working_set,
                usage.limit,
                usage.kernel,
                owner.id,
            )
            for owner, size in cuda_bytes.items()
            if owner.id in self._cgroups and (usage := self._cgroups[owner.id].read_memory())
        ]
        unattributed_bytes += cuda_bytes.total() - sum(container.cuda for container in containers)
        return NodeMemory(
            total_bytes, containers, unattributed_bytes, sample.ended_at - sample.duration_seconds
        )
