"""The protocol that every component of the node agent implements, and what they all share."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.checkpoint import CheckpointStore
from stoker.components.device_state import DeviceStateStore
from stoker.components.status import ComponentStatus
from stoker.host.filesystem import HostFilesystem
from stoker.kube.client import Client
from stoker.kubelet.container_resolver import ContainerResolver
from stoker.kubelet.other_plugins import OtherPlugin
from stoker.kubelet.pod_resources import PodResourcesClient
from stoker.process.timeouts import Timing


@dataclass(frozen=True)
class AgentContext:
    """The clients and stores that are available to every component."""

    node_name: str
    host: HostFilesystem
    client: Client
    timing: Timing
    checkpoint: CheckpointStore
    device_state: DeviceStateStore
    pod_resources: PodResourcesClient
    container_resolver: ContainerResolver
    request_reconcile: Callable[[], None]


class Component[Plan](Protocol):
    """One feature of the node agent. A subclass overrides only the methods that it needs.

    A component whose state affects other components also has an `observe` method. That takes the
    snapshots that it depends on as arguments, and returns its own immutable snapshot.
    """

    @property
    def is_stopped(self) -> bool:
        """Whether the component has nothing running that the node's cleanup must wait for."""
        return True

    async def run(self) -> None:
        """Do all slow work. Call `request_reconcile` when the component's state changes."""
        return

    def apply(self, plan: Plan) -> ComponentStatus:
        """Make `plan` the target of `run`, and return what to report. Must not block."""
        return ComponentStatus()

    def suspend(self, other_plugins: Sequence[OtherPlugin]) -> None:
        """Yield the node to another GPU stack. Called instead of `apply` in the phase Observing."""
        return


class LazyComponent[Instance: Component[Any], Plan](Component[Plan]):
    """A component that is imported and constructed only once the node needs it."""

    def __init__(
        self, create: Callable[[], Instance], is_needed: Callable[[GPUNodeSpec], bool]
    ) -> None:
        self._create = create
        self._is_needed = is_needed
        self._instance: Instance | None = None
        self._loaded = asyncio.Event()

    @property
    def instance(self) -> Instance | None:
        return self._instance

    @property
    def is_stopped(self) -> bool:
        return self._instance is None or self._instance.is_stopped

    def load_if_needed(self, spec: GPUNodeSpec) -> None:
        if self._instance is None and self._is_needed(spec):
            self._instance = self._create()
            self._loaded.set()

    async def run(self) -> None:
        await self._loaded.wait()
        assert self._instance is not None
        await self._instance.run()

    def apply(self, plan: Plan) -> ComponentStatus:
        return self._instance.apply(plan) if self._instance else ComponentStatus()

    def suspend(self, other_plugins: Sequence[OtherPlugin]) -> None:
        if self._instance:
            self._instance.suspend(other_plugins)
