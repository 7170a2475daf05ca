"""Polls each GPU's containers in its own task, so that a slow kubelet delays no sensor read."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from stoker.api.monitoring import Monitoring
from stoker.components.monitoring.field_values import KUBELET_ERROR, RUNTIME_ERROR, ReadError
from stoker.components.monitoring.snapshot import GPUAllocations
from stoker.core.hardware import Container
from stoker.kubelet.container_resolver import ContainerResolver, RuntimeUnavailableError
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker.process.worker import BackgroundWorker

_KUBELET_TIMEOUT_SECONDS = 30


class AllocationPoller:
    def __init__(
        self, pod_resources: PodResourcesClient, container_resolver: ContainerResolver
    ) -> None:
        self.allocations = GPUAllocations({}, {})
        self.error_counts: Counter[ReadError] = Counter()
        self._pod_resources = pod_resources
        self._container_resolver = container_resolver
        self._settings = Monitoring(enabled=False)
        self._listed_at = 0.0
        self._worker = BackgroundWorker(self._poll_allocations)

    def configure(self, settings: Monitoring) -> None:
        if settings != self._settings:
            self._settings = settings
            self._worker.trigger()

    async def run(self) -> None:
        await self._worker.run()

    async def _poll_allocations(self) -> float | None:
        settings = self._settings
        containers = await self._list_containers() if settings.enabled else {}
        needs_labels = settings.pod_labels and containers
        labels = await self._list_pod_labels(containers) if needs_labels else {}
        self.allocations = GPUAllocations(containers, labels)
        return settings.interval_seconds if settings.enabled else None

    async def _list_containers(self) -> Mapping[str, Sequence[Container]]:
        """Reuse the last result while the kubelet restarts, or every series would change twice."""
        if (containers_by_gpu := await self._pod_resources.list_containers_by_gpu()) is not None:
            self._listed_at = time.monotonic()
            return containers_by_gpu
        self.error_counts[KUBELET_ERROR] += 1
        is_recent = time.monotonic() - self._listed_at < _KUBELET_TIMEOUT_SECONDS
        return self.allocations.containers if is_recent else {}

    async def _list_pod_labels(
        self, containers_by_gpu: Mapping[str, Sequence[Container]]
    ) -> Mapping[tuple[str, str], Mapping[str, str]]:
        labels = self.allocations.pod_labels
        try:
            labels = {**labels, **await self._container_resolver.list_pod_labels()}
        except RuntimeUnavailableError:
            self.error_counts[RUNTIME_ERROR] += 1
        pods = {
            (container.namespace, container.pod)
            for containers in containers_by_gpu.values()
            for container in containers
        }
        return {pod: labels[pod] for pod in pods if pod in labels}
