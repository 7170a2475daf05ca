"""Creates and destroys the MIG instances of ResourceClaims."""

import asyncio
from collections import defaultdict

from stoker.components.device_state import DeviceStateStore
from stoker.components.mig.agent.manager import MIGManager
from stoker.core import mig_operations
from stoker.core.mig_geometry import MIGConfig, MIGGeometry, Placement
from stoker.gpu.mig import MIGError


class DynamicMIGAllocator:
    """Partitions GPUs for claims, and restores their MIG mode afterwards.

    The coroutines are idempotent, and raise MIGError or OSError.
    """

    def __init__(self, mig_manager: MIGManager, device_state: DeviceStateStore) -> None:
        self._mig_manager = mig_manager
        self._device_state = device_state
        self._gpu_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def get_geometry(self, gpu: str) -> MIGGeometry | None:
        return self._mig_manager.geometries.get(gpu)

    async def create_instances(self, uid: str, gpu: str, placements: list[Placement]) -> None:
        def select_config(geometry: MIGGeometry) -> MIGConfig:
            required_slices = frozenset[int]().union(*map(geometry.get_memory_slices, placements))
            if any(
                geometry.get_memory_slices(instance.placement) & required_slices
                for instance in geometry.instances
            ):
                raise MIGError(
                    f"A MIG instance that Stoker did not create occupies that placement of {gpu}."
                )
            if not geometry.enabled:
                self._device_state.set_dynamic_mig(gpu, is_dynamic=True)
            self._device_state.update_claim(
                uid, started_gpus=(*self._device_state.state.claims[uid].started_gpus, gpu)
            )
            return mig_operations.add_instances(geometry, placements)

        async with self._gpu_locks[gpu]:
            await self._mig_manager.reconfigure(gpu, select_config)

    async def destroy_instances(self, gpu: str, placements: list[Placement]) -> None:
        """Destroy the instances at `placements`. The driver rejects that while they are in use."""
        async with self._gpu_locks[gpu]:
            await self._mig_manager.reconfigure(
                gpu, lambda geometry: mig_operations.remove_instances(geometry, placements)
            )

    async def restore_mig_mode(self, gpu: str) -> None:
        """Disable MIG mode on `gpu` if it was enabled only for claims and none of them remains."""
        async with self._gpu_locks[gpu]:
            state, cached = self._device_state.state, self.get_geometry(gpu)
            is_claimed = any(gpu in claim.placements for claim in state.claims.values())
            if gpu not in state.dynamic_mig_gpus or is_claimed or not cached:
                return
            if cached.enabled and (cached.instances or cached.mode_error):
                return
            await self._mig_manager.reconfigure(
                gpu, lambda geometry: geometry.config if geometry.instances else MIGConfig()
            )
            if not self._mig_manager.geometries[gpu].enabled:
                self._device_state.set_dynamic_mig(gpu, is_dynamic=False)
