"""Takes a snapshot at every watch event and every poll, and checks the invariants on it."""

import asyncio
import re
import time
from collections import Counter
from contextlib import suppress
from functools import lru_cache

from stoker.kube.client import API_ERRORS, Client
from stoker.kube.informer import Informer
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import GPU_NODES, NODES, PODS, POLICIES, RESOURCE_SLICES
from stoker_lab.sim.node import Node
from tests.e2e.chaos.invariants import InvariantChecker
from tests.e2e.chaos.snapshot import Hardware, NodeSnapshot, Snapshot
from tests.support.cluster import MINOR

_PODS = PODS.in_namespace("default")
_POLL_INTERVAL_SECONDS = 0.1
_DEVICE_ID = re.compile(r"(?:GPU|MIG)-([-0-9a-f]{36})")


class InvariantMonitor:
    def __init__(self, lab):
        self.checker = InvariantChecker()
        self._lab = lab
        hosts = {node.name: lab.host(node.name) for node in lab.nodes}
        self._simulator_files = {
            name: host.directory / "node.json" for name, host in hosts.items() if host.gpus
        }
        self._pod_device_ids = {}

    async def run(self):
        resources = [GPU_NODES, _PODS, NODES, POLICIES, *[RESOURCE_SLICES] * (MINOR >= 34)]
        async with Client(load_connection(str(self._lab.kubeconfig))) as self._client:
            self._caches = {
                resource.plural: Informer(self._client, resource, dict, self._check_event)
                for resource in resources
            }
            await asyncio.gather(
                self._poll_snapshots(), *(item.run() for item in self._caches.values())
            )

    def _check_event(self, *_):
        self.checker.check_snapshot(self._take_snapshot(self._read_hardware()))

    async def _poll_snapshots(self):
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            with suppress(*API_ERRORS):
                snapshot = self._take_snapshot(hardware := self._read_hardware())
                self.checker.check_snapshot(snapshot)
                await self._confirm_gpu_nodes(snapshot, hardware)
                await self._read_pod_devices(snapshot)

    async def _confirm_gpu_nodes(self, snapshot, hardware):
        """The watch may lag behind the simulator, so read a contradicting GPUNode again."""
        for name, node in snapshot.nodes.items():
            if node.is_ready and node.hardware.driver_version is None:
                gpu_node = await self._client.get(GPU_NODES, name)
                is_current = gpu_node == node.gpu_node == self._caches["gpunodes"].get(name)
                if is_current and self._read_hardware() == hardware:
                    self.checker.check_snapshot(self._take_snapshot(hardware, name))

    async def _read_pod_devices(self, snapshot):
        for uid, pod in snapshot.list_running_pods().items():
            if not self._pod_device_ids.get(uid):
                chunks = self._client.stream_log(_PODS, pod["metadata"]["name"], {})
                log = b"".join([chunk async for chunk in chunks]).decode()
                self._pod_device_ids[uid] = frozenset(_DEVICE_ID.findall(log))

    def _read_hardware(self):
        files = self._simulator_files.items()
        return {name: _parse_hardware(path.read_text()) for name, path in files}

    def _list_objects(self, resource):
        cache = self._caches.get(resource.plural)
        return dict(cache.items()) if cache else {}

    def _take_snapshot(self, hardware, confirmed_node=None):
        dra_device_counts = Counter()
        for spec in (item["spec"] for item in self._list_objects(RESOURCE_SLICES).values()):
            if spec["driver"] == "gpu.nvidia.com":
                untainted = [item for item in spec.get("devices", ()) if not item.get("taints")]
                dra_device_counts[spec["nodeName"]] += len(untainted)
        gpu_nodes, policy = (
            self._list_objects(GPU_NODES),
            self._list_objects(POLICIES).get("default"),
        )
        nodes = {
            name: NodeSnapshot(
                hardware[name],
                node,
                gpu_nodes.get(name),
                dra_device_counts[name],
                is_gpu_node_confirmed=name == confirmed_node,
            )
            for name, node in self._list_objects(NODES).items()
            if name in hardware
        }
        return Snapshot(
            time.monotonic(),
            policy if policy and "deletionTimestamp" not in policy["metadata"] else None,
            nodes,
            {pod["metadata"]["uid"]: pod for pod in self._list_objects(_PODS).values()},
            self._pod_device_ids,
        )


@lru_cache(maxsize=16)
def _parse_hardware(text):
    return Hardware.from_simulator(Node.model_validate_json(text))
