"""Fake nodes: the writes of kubelets, the DaemonSet controller and agents."""

import asyncio
import hashlib
import random
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, Phase
from stoker.api.parse import parse_spec
from stoker.components.status import ComponentStatus
from stoker.core.conditions import format_timestamp
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.views import GPUNodeView
from stoker.fleet import agent_manifest
from stoker.kube.client import ApiError
from stoker.kube.informer import Informer
from stoker.kube.resources import GPU_NODES, NODES, PODS
from stoker.node.status import build_node_status
from tests.support import factories

GPUS = 8
_WRITERS = 8
_HEARTBEAT_SECONDS = 300  # The kubelet's nodeStatusReportFrequency.
_PODS = PODS.in_namespace("stoker")
_CONDITIONS = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False"}
_FEATURES = [f"feature.node.kubernetes.io/cpu-cpuid.FLAG{number}" for number in range(60)]


def _make_image(number):
    name = f"registry.example.com/team-{number % 7}/service-{number}"
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"names": [f"{name}@sha256:{digest}", f"{name}:v1.{number}.0"], "sizeBytes": 10**8}


def make_node(name):
    """With the 50 images that a kubelet lists, and labels as a cloud and NFD leave them."""
    now = format_timestamp(datetime.now(UTC))
    times = {"lastHeartbeatTime": now, "lastTransitionTime": now}
    labels = dict.fromkeys(_FEATURES, "true") | {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": "gpu.48xlarge",
        "topology.kubernetes.io/zone": f"zone-{len(name) % 3}",
    }
    resources = {"cpu": "192", "memory": "2Ti", "pods": "110", "ephemeral-storage": "7Ti"}
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": f"cloud:///{name}"},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "addresses": [{"type": "Hostname", "address": name}],
            "conditions": [
                {"type": kind, "status": status, "reason": f"Kubelet{kind}", **times}
                for kind, status in (_CONDITIONS | {"Ready": "True"}).items()
            ],
            "nodeInfo": {"bootID": factories.BOOT_ID, "kubeletVersion": "v1.34.3"},
            "images": [_make_image(number) for number in range(50)],
        },
    }


async def run_for_each(work, items):
    pending = iter(items)

    async def write():
        for item in pending:
            await work(item)

    await asyncio.gather(*(write() for _ in range(_WRITERS)))


def _make_status(phase):
    state = factories.make_node_state(
        gpus=[factories.make_nvml_gpu(index) for index in range(GPUS)]
    )
    if phase is Phase.DEGRADED:
        degradations = (Diagnostic(Reason.NVMLUnavailable),)
        state = state.with_status(ComponentStatus(degradations=degradations))
    if phase is Phase.ADVERTISING:
        state = replace(state, blockers=(Diagnostic(Reason.WaitingForLabels),))
    record = GPUNodeView("", 1, GPUNodeSpec(), GPUNodeStatus())
    return build_node_status(
        phase, state, record, factories.AGENT_INFO, datetime.now(UTC)
    ).to_wire()


class FakeNodes:
    """Statuses come from the agent's code: eight healthy GPUs, with distinct UUIDs and times."""

    def __init__(self, client, names):
        self.names = names
        self._client = client
        self._statuses = {
            phase: _make_status(phase) for phase in (Phase.ADVERTISING, Phase.READY, Phase.DEGRADED)
        }
        self._start_time = datetime.now(UTC)
        self._pods = {}
        self._pending_nodes = asyncio.Queue()

    async def add_nodes(self, installation):
        """Each with its agent's pod, which is Kubernetes' to make and neither side's to time."""
        agents = agent_manifest.build_agent_daemon_set(
            EffectivePolicy(parse_spec({})), installation
        )
        template = agents["spec"]["template"]

        async def add(name):
            await self._client.create(NODES, make_node(name))
            metadata = template["metadata"] | {"name": f"agent-{name}"}
            pod = {"metadata": metadata, "spec": template["spec"] | {"nodeName": name}}
            self._pods[name] = (await self._client.create(_PODS, pod))["metadata"]["uid"]

        await run_for_each(add, self.names)

    async def run(self):
        def on_gpu_node_event(name, old, _):
            if old is None:
                self._pending_nodes.put_nowait(name)

        informer = Informer(self._client, GPU_NODES, lambda _: True, on_gpu_node_event)
        await asyncio.gather(informer.run(), self._send_heartbeats(), self._start_agents())

    async def report(self, name, phase):
        status = self._statuses[phase]
        gpus = [
            gpu | {"uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, name + gpu['uuid'])}"}
            for gpu in status["gpus"]
        ]
        since = format_timestamp(self._start_time - timedelta(seconds=int(name.rpartition("-")[2])))
        conditions = [
            condition | {"lastTransitionTime": since} for condition in status["conditions"]
        ]
        status = status | {
            "gpus": gpus,
            "conditions": conditions,
            "agent": status["agent"] | {"podUID": self._pods[name]},
        }
        steps = [{"op": "add", "path": "/status", "value": status}]
        await self._client.json_patch(GPU_NODES, name, steps, "status")

    async def advertise(self, name):
        """The kubelet counts the GPUs, and the agent sees that and its labels."""
        path = "/status/allocatable/nvidia.com~1gpu"
        await self._client.json_patch(
            NODES, name, [{"op": "add", "path": path, "value": GPUS}], "status"
        )
        await self.report(name, Phase.READY)

    async def _start_agents(self):
        async def start():
            while name := await self._pending_nodes.get():
                await self.report(name, Phase.ADVERTISING)

        await asyncio.gather(*(start() for _ in range(_WRITERS)))

    async def _send_heartbeats(self):
        generator = random.Random(0)
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS / len(self.names))
            beat = {"op": "add", "path": "/status/conditions/0/lastHeartbeatTime"}
            steps = [beat | {"value": format_timestamp(datetime.now(UTC))}]
            try:
                await self._client.json_patch(NODES, generator.choice(self.names), steps, "status")
            except ApiError as error:
                if not error.is_stale:
                    raise
