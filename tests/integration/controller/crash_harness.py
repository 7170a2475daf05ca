"""Runs the agent's workers that change GPUs, in a process that can be killed before any step.

They use a simulated machine and read claims from a real API server. The test acts as the kubelet.
"""

import asyncio
import multiprocessing
import os
import re
import signal
import sys
import tempfile
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import wraps
from itertools import count
from pathlib import Path

from stoker.cli.doctor.inspection import inspect_host
from stoker.components.device_state import DeviceStateStore
from stoker.components.dra.agent.gpu_claim_handler import GPUClaimHandler
from stoker.components.mig.agent.layout_applier import LayoutApplier
from stoker.components.mig.agent.manager import GPUAccessLock, MIGManager
from stoker.components.mps.agent.compute_mode import ComputeModeManager
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.core import dra_devices
from stoker.core.hardware import Inventory
from stoker.gpu.cuda import CudaClient
from stoker.gpu.mig import MIGClient
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.host import commands
from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import RESOURCE_CLAIMS
from stoker.kubelet.dra_service import ClaimReference
from stoker.mps.supervisor import MPSSupervisor
from stoker.process.signals import run_until_sigterm
from stoker.process.timeouts import Timing
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_process
from tests.support.agent import make_context
from tests.support.waiting import async_wait_until

TIMING = Timing(poll_interval=0.05, initial_backoff=0.05, claim_timeout=100)
_CDI_DIRECTORY = "/var/run/cdi"
_processes = multiprocessing.get_context("fork")


def make_sharing_config(kind="GpuConfig", **sharing):
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": kind, "sharing": sharing}
    opaque = {"driver": "gpu.nvidia.com", "parameters": parameters}
    return {"source": "FromClaim", "opaque": opaque}


class CrashHarness:
    def __init__(self, node, kubeconfig):
        self.node, self.boot_id = node, "boot-1"
        self.directory = Path(tempfile.mkdtemp(dir=node.directory))
        self.host = redirect_host(self.directory)
        self.host.resolve_path(_CDI_DIRECTORY).mkdir(parents=True)
        self.connection = load_connection(str(kubeconfig))
        self.inspection = asyncio.run(inspect_host(self.host))

    def create_claim(self, *devices, configs=()):
        """Create an allocated ResourceClaim. The requests for `devices` are r0, r1 and so on."""
        requests = [f"r{number}" for number in range(len(devices))]
        results = [
            {"request": request, "driver": "gpu.nvidia.com", "pool": "node", "device": device}
            for request, device in zip(requests, devices, strict=True)
        ]
        device_requests = [
            {"name": name, "exactly": {"deviceClassName": "any"}} for name in requests
        ]
        body = {
            "metadata": {"generateName": "gpu-"},
            "spec": {"devices": {"requests": device_requests}},
        }
        status = {"allocation": {"devices": {"results": results, "config": list(configs)}}}

        async def create():
            resource = RESOURCE_CLAIMS.in_namespace("default")
            async with Client(self.connection) as client:
                metadata = (await client.create(resource, body))["metadata"]
                await client.set_status(
                    resource, metadata["name"], status, metadata["resourceVersion"]
                )
            return ClaimReference("default", metadata["name"], metadata["uid"])

        return asyncio.run(create())

    def get_device_name(self, gpu, instance=""):
        """Return the name in the ResourceSlices. `instance` is its suffix, such as 3g40gb-9-4."""
        address = re.sub("[:.]", "-", self.inspection.devices[gpu].address.removesuffix(".0"))
        return f"gpu-{address}" + (instance and f"-mig-{instance}")

    def read_state(self):
        """Return all that a claim or a layout may change, read from the driver and the disk."""
        gpu_listings = run_process("nvidia-smi", "-L")[1].split("GPU ")[1:]
        return {
            "instances": [sorted(re.findall(r"MIG (\S+) +Device", text)) for text in gpu_listings],
            "capabilities": len([*Path("/proc/driver/nvidia/capabilities").glob("gpu*/mig/*")]),
            "mig": run_process("nvidia-smi", *_MIG_MODE_QUERY)[1].replace(",", "").split(),
            "modes": self.node.compute_modes,
            "timeslices": self.node.timeslices,
            "files": sorted(
                re.sub("-[-0-9a-f]{12,}", "", str(path.relative_to(self.directory)))
                for pattern in ("var/lib/stoker/*", "var/run/cdi/*", "run/stoker-mps/*")
                for path in self.directory.glob(pattern)
            ),
        }

    @contextmanager
    def run_mps_pod(self):
        def serve():
            with tempfile.TemporaryDirectory() as temp_directory:
                asyncio.run(run_until_sigterm(MPSSupervisor(self.host, Path(temp_directory)).run()))

        process = _processes.Process(target=serve)
        process.start()
        try:
            yield
        finally:
            process.terminate()
            process.join()

    def run_agent_process(self, work, setup=None, kill_at_step=None):
        """Run `setup` and `work` in a new process. Return whether it was killed during `work`."""
        receiver, sender = _processes.Pipe(duplex=False)

        def run_process_body():
            try:
                asyncio.run(self._work(work, setup, kill_at_step))
            except BaseException as error:
                sender.send(error)
                raise

        process = _processes.Process(target=run_process_body)
        process.start()
        process.join()
        if receiver.poll():
            raise receiver.recv()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode != 0

    async def _work(self, work, setup, kill_at_step):
        with tempfile.TemporaryDirectory(dir=self.node.directory) as temp_directory:
            async with Client(self.connection) as client:
                components = AgentComponents(self, client, Path(temp_directory))
                tasks = await components.start(self.inspection)
                if setup:
                    await setup(components)
                if kill_at_step is not None:
                    _kill_before_step(self.directory, kill_at_step)
                await work(components)
                assert not any(task.done() for task in tasks)


_MIG_MODE_QUERY = ("--query-gpu=mig.mode.current,mig.mode.pending", "--format=csv,noheader")


class AgentComponents:
    def __init__(self, harness, client, temp_directory):
        host, files, ignore = harness.host, harness.inspection.hardware.files, lambda *_: None
        libraries = DriverLibraryDirectory(host, temp_directory)
        libraries.update_symlinks(files.libraries)
        self.device_state = device_state = DeviceStateStore(host, harness.boot_id)
        clients = (
            MIGClient(host, libraries.environment, TIMING),
            CudaClient(libraries.environment, TIMING),
        )
        gpu_access = GPUAccessLock(asyncio.Lock(), ignore, nullcontext)
        self.mig_manager = MIGManager(host, *clients, device_state, gpu_access, TIMING, ignore)
        compute_mode = ComputeModeManager(host, device_state, TIMING)
        compute_mode.driver_files = files
        binder = VfioBinder(host, device_state, gpu_access, TIMING, ignore)
        context = make_context(host, client=client, device_state=device_state, timing=TIMING)
        self.claim_handler = GPUClaimHandler(
            context, self.mig_manager, compute_mode, binder, ignore
        )
        self.claim_handler.configure_cdi(None, _CDI_DIRECTORY)
        self.layout_applier = LayoutApplier(self.mig_manager, device_state, TIMING, ignore)

    async def start(self, inspection):
        tasks = [
            asyncio.create_task(worker.run())
            for worker in (self.mig_manager, self.claim_handler, self.layout_applier)
        ]
        self.mig_manager.set_target(
            [device.info for device in inspection.devices],
            needs_all_geometries=True,
            needs_attributes=False,
        )
        await async_wait_until(lambda: self.mig_manager.is_synced)
        geometries = self.mig_manager.geometries
        devices = (replace(gpu, geometry=geometries[gpu.info.uuid]) for gpu in inspection.devices)
        self.claim_handler.device_groups = [
            dra_devices.build_device_group(
                device, inspection.hardware, Inventory(), dynamic_mig=True
            )
            for device in devices
        ]
        return tasks

    async def wait_until_stable(self):
        """Trigger the workers as every reconcile does, with no call from the kubelet."""

        def is_stable():
            self.claim_handler.request_cleanup()
            self.layout_applier.resume()
            state = self.device_state.state
            needed = {gpu for claim in state.claims.values() for gpu in claim.placements}
            prepared = all(claim.stage == "Prepared" for claim in state.claims.values())
            return (
                prepared
                and needed >= set(state.dynamic_mig_gpus)
                and not self.layout_applier.changing_gpus
            )

        await async_wait_until(is_stable)


def _kill_before_step(directory, kill_at_step):
    """A step is a change of a file, a change of MIG, or a run of nvidia-smi."""
    steps = count()

    def count_step():
        if next(steps) == kill_at_step:
            children_files = Path("/proc/self/task").glob("*/children")
            for child in [int(pid) for path in children_files for pid in path.read_text().split()]:
                with suppress(OSError):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event in ("os.rename", "os.remove", "shutil.rmtree"):
            path = Path(arguments[0])
            if path.is_relative_to(directory) and "dev" not in path.relative_to(directory).parts:
                count_step()

    def count_calls(function):
        @wraps(function)
        def call(*arguments, **options):
            count_step()
            return function(*arguments, **options)

        return call

    sys.addaudithook(audit)
    MIGClient.apply_operation, commands.run_command = (
        count_calls(MIGClient.apply_operation),
        count_calls(commands.run_command),
    )
