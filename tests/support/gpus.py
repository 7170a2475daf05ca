"""MIG geometries read from simulated GPUs, and the instance combinations that they allow."""

import asyncio
import pickle
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from hypothesis import strategies as st

from stoker.core import dra_devices
from stoker.core.hardware import Inventory
from stoker.core.mig_geometry import ComputeInstance, GPUInstance
from stoker.gpu import discovery
from stoker.gpu.mig import MIGClient
from stoker.gpu.worker_process import DriverLibraryDirectory
from stoker.process.timeouts import Timing
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support import factories

MIG_MODELS = ("a100", "h100", "b200")
COMPUTE_SLICES = 7


@run_on_machine(lambda arguments: arguments["machine"])
def _write_geometry(node, machine, file):
    host = redirect_host(file.parent)
    libraries = DriverLibraryDirectory(host, Path(tempfile.mkdtemp(dir=file.parent)))
    libraries.update_symlinks(discovery.read_hardware(host, ()).files.libraries)

    async def read_geometry():
        mig = MIGClient(host, libraries.environment, Timing())
        try:
            return await mig.read_geometry(node.gpus[0].uuid)
        finally:
            await mig.close()

    file.write_bytes(pickle.dumps(asyncio.run(read_geometry())))


@cache
def _get_empty_geometry(model):
    with tempfile.TemporaryDirectory() as directory:
        _write_geometry(machine=f"{model}:1", file=(file := Path(directory, "geometry")))
        return pickle.loads(file.read_bytes())


def make_geometry(model, *placements, enabled=False):
    """Return a geometry with one instance for each placement, a pair of profile and start."""
    instances = tuple(
        GPUInstance(profile, start, start, (ComputeInstance(f"MIG-{start}", 0, profile.slices, 1),))
        for profile, start in placements
    )
    mode = enabled or bool(placements)
    return replace(_get_empty_geometry(model), enabled=mode, pending=mode, instances=instances)


@cache
def _get_healthy_state():
    return factories.make_node_state(gpus=[factories.make_nvml_gpu(index) for index in range(8)])


def make_device(geometry=None, index=0, **changes):
    return replace(_get_healthy_state().health.devices[index], geometry=geometry, **changes)


def make_device_group(geometry=None, index=0, *, on_demand=False):
    gpu = make_device(geometry, index)
    return dra_devices.build_device_group(
        gpu, _get_healthy_state().health.hardware, Inventory(), dynamic_mig=on_demand
    )


def get_profile(model, name):
    return next(profile for profile in make_geometry(model).profiles if profile.name == name)


def list_placements(model):
    return [
        (profile, start) for profile in make_geometry(model).profiles for start in profile.starts
    ]


def can_coexist(placements):
    """Return whether one GPU can have all `placements`, by NVIDIA's MIG user guide."""
    memory = [start + offset for profile, start in placements for offset in range(profile.size)]
    profiles = [profile for profile, _ in placements]
    return (
        len(memory) == len(set(memory))
        and sum(profile.slices for profile in profiles) <= COMPUTE_SLICES
        and all(start in profile.starts for profile, start in placements)
        and all(profiles.count(profile) <= profile.most for profile in profiles)
    )


@cache
def list_instance_sets(model):
    """Return every set of instances that a GPU of `model` can have."""
    instance_sets = [()]
    for placement in list_placements(model):
        instance_sets += [
            (*placements, placement)
            for placements in instance_sets
            if can_coexist((*placements, placement))
        ]
    return instance_sets


def generate_instance_sets(model):
    return st.integers(0, len(list_instance_sets(model)) - 1).map(
        list_instance_sets(model).__getitem__
    )
