"""MIG through NVML, CUDA, nvidia-smi and the driver's files."""

import ctypes
import os
import signal
import subprocess
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.errors import InputError
from stoker_lab.sim import SimulatedHost
from stoker_lab.sim.library_functions import get_function_family
from stoker_lab.sim.mig_changes import apply_mig_change
from stoker_lab.sim.mounts import libc
from tests.lab.sim.libraries import (
    allocate_memory,
    call_with_output,
    create_context,
    cuda,
    get_cuda_status,
    get_handle,
    get_nvml_status,
    register_xid_events,
)
from tests.lab.sim.namespace_runner import enter_as_non_root, run_on_machine, run_process
from tests.lab.sim.partitions import (
    MIG_FUNCTIONS,
    PROFILE_1G,
    PROFILE_1G_DOUBLE,
    PROFILE_1G_MEDIA,
    PROFILE_2G,
    PROFILE_3G,
    PROFILE_4G,
    PROFILE_7G,
    call_with_array,
    change_mig,
    create_mig_layout,
    list_gpu_instances,
    list_mig_devices,
)

INVALID, UNSUPPORTED, DENIED, NOT_FOUND, RESET_REQUIRED, IN_USE, INSUFFICIENT_RESOURCES = (
    2,
    3,
    4,
    6,
    16,
    19,
    23,
)
NO_INSTANCE = 0xFFFFFFFF
MIB = 2**20
_PR_CAPBSET_DROP, _CAP_SYS_ADMIN = 24, 21


@contextmanager
def start_gpu_job(cuda_check, **environment):
    command = [cuda_check, "--allocate", "100"]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE) as process:
        try:
            assert any(line.startswith(b"holding") for line in process.stdout)
            yield process
        finally:
            process.kill()


def make_placement(start, size, placement_type=nvml.c_nvmlGpuInstancePlacement_t):
    return byref(placement_type(start, size))


def get_address(pointer):
    return ctypes.cast(pointer, ctypes.c_void_p).value


@run_on_machine("a100")
def test_ampere_mode_stays_pending_until_gpu_reset(host, cuda_check):
    device = get_handle()
    with start_gpu_job(cuda_check):
        assert nvml.nvmlDeviceSetMigMode(device, 1) == IN_USE
    assert nvml.nvmlDeviceGetMigMode(device) == [0, 1]
    host.set_fault("reset-fails")
    assert change_mig(host, "mode", 1) == IN_USE  # This process has the GPU open again.
    nvml.nvmlShutdown()
    assert change_mig(host, "mode", 1) == RESET_REQUIRED
    host.set_fault("reset-fails", clear=True)
    create_mig_layout(host, (PROFILE_7G, 4))
    assert "MIG 7g.40gb" in run_process("nvidia-smi", "-L")[1]
    assert run_process("nvidia-smi", "-r")[0] == 0
    assert (nvml.nvmlDeviceGetMigMode(get_handle()), list_mig_devices(get_handle())) == ([1, 1], [])


@run_on_machine("h100:2")
def test_hopper_mode_changes_immediately_or_fails(host):
    device = get_handle(1)
    assert get_nvml_status(nvml.nvmlDeviceSetMigMode, device, 2) == INVALID
    assert get_nvml_status(nvml.nvmlDeviceCreateGpuInstance, device, PROFILE_1G) == UNSUPPORTED
    assert get_nvml_status(nvml.nvmlDeviceGetGpuInstanceProfileInfo, device, 0) == UNSUPPORTED
    assert nvml.nvmlDeviceGetGpuInstanceProfileInfo(device, 0, version=1).id == PROFILE_1G
    assert apply_mig_change(host.directory, "mode", 1, 1)[0] == IN_USE  # By this process.
    assert nvml.nvmlDeviceGetMigMode(device) == [0, 0]
    host.set_fault("reset-fails")
    assert nvml.nvmlDeviceSetMigMode(device, 1) == 0
    query = ("nvidia-smi", "--query-gpu=mig.mode.pending,utilization.gpu", "--format=csv,noheader")
    assert run_process(*query) == (0, "Disabled, 0 %\nEnabled, [N/A]\n")


@run_on_machine("b200")
def test_profiles_are_enumerated_by_number(host):
    create_mig_layout(host, (PROFILE_1G_MEDIA,), (PROFILE_2G,))
    device, get = get_handle(), nvml.nvmlDeviceGetGpuInstanceProfileInfo
    codes = [get_nvml_status(get, device, number) for number in range(19)]
    assert (set(codes[:-1]), codes[-1]) == ({0, UNSUPPORTED}, INVALID)
    profiles = [get(device, number) for number, code in enumerate(codes) if not code]
    get_capacity = nvml.nvmlDeviceGetGpuInstanceRemainingCapacity
    assert {
        profile.name: (profile.instanceCount, get_capacity(device, profile.id))
        for profile in profiles
    } == {
        "MIG 1g.23gb": (7, 4),
        "MIG 1g.23gb+me": (1, 0),
        "MIG 1g.45gb": (4, 2),
        "MIG 2g.45gb": (3, 2),
        "MIG 3g.90gb": (2, 1),
        "MIG 4g.90gb": (1, 1),
        "MIG 7g.180gb": (1, 0),
    }
    assert nvml.nvmlDeviceGetGpuInstanceProfileInfoById(device, PROFILE_4G).sliceCount == 4
    kind = nvml.c_nvmlGpuInstancePlacement_t
    placements = call_with_array(
        nvml.nvmlDeviceGetGpuInstancePossiblePlacements, kind, device, PROFILE_1G_DOUBLE
    )
    assert [(placement.start, placement.size) for placement in placements] == [
        (0, 2),
        (2, 2),
        (4, 2),
        (6, 2),
    ]


@run_on_machine("h100")
def test_gpu_instances_are_created_and_destroyed(host):
    create_mig_layout(host)
    device, create_at = get_handle(), nvml.nvmlDeviceCreateGpuInstanceWithPlacement
    first = create_at(device, PROFILE_3G, make_placement(0, 4))
    info = nvml.nvmlGpuInstanceGetInfo(first)
    assert (info.id, info.profileId, info.placement.start, info.placement.size) == (
        1,
        PROFILE_3G,
        0,
        4,
    )
    assert get_address(info.device) == get_address(device)
    assert (
        get_nvml_status(create_at, device, PROFILE_2G, make_placement(2, 2))
        == INSUFFICIENT_RESOURCES
    )
    assert get_nvml_status(create_at, device, PROFILE_2G, make_placement(4, 3)) == INVALID
    assert list(map(get_address, list_gpu_instances(device, PROFILE_3G))) == [get_address(first)]
    nvml.nvmlGpuInstanceDestroy(nvml.nvmlDeviceGetGpuInstanceById(device, 1))
    assert get_nvml_status(nvml.nvmlDeviceGetGpuInstanceById, device, 1) == NOT_FOUND
    assert nvml.nvmlGpuInstanceGetInfo(nvml.nvmlDeviceCreateGpuInstance(device, PROFILE_4G)).id == 1
    assert get_nvml_status(nvml.nvmlGpuInstanceDestroy, first) == INVALID


@run_on_machine("a100")
def test_compute_instances_are_mig_devices_and_cannot_be_destroyed_in_use(host, cuda_check):
    create_mig_layout(host, (PROFILE_3G,))
    device = get_handle()
    (gpu_instance,) = list_gpu_instances(device, PROFILE_3G)
    profile = nvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(gpu_instance, 1, 0)
    assert (profile.name, profile.multiprocessorCount) == ("MIG 2c.3g.20gb", 28)
    kind = nvml.c_nvmlComputeInstancePlacement_t
    placements = call_with_array(
        nvml.nvmlGpuInstanceGetComputeInstancePossiblePlacements, kind, gpu_instance, 0
    )
    assert [placement.start for placement in placements] == [0, 1, 2]
    small = nvml.nvmlGpuInstanceCreateComputeInstanceWithPlacement(
        gpu_instance, 0, make_placement(2, 1, kind)
    )
    large = nvml.nvmlGpuInstanceCreateComputeInstance(gpu_instance, profile.id)
    info = nvml.nvmlComputeInstanceGetInfo(large)
    assert (info.id, info.placement.start, get_address(info.gpuInstance)) == (
        1,
        0,
        get_address(gpu_instance),
    )
    assert nvml.nvmlGpuInstanceGetComputeInstanceRemainingCapacity(gpu_instance, 0) == 0
    listed = call_with_array(
        nvml.nvmlGpuInstanceGetComputeInstances, nvml.c_nvmlComputeInstance_t, gpu_instance, 0
    )
    assert list(map(get_address, listed)) == [get_address(small)]

    idle, busy = list_mig_devices(device)
    uuid = nvml.nvmlDeviceGetUUID(busy)
    assert get_address(nvml.nvmlDeviceGetHandleByUUID(uuid)) == get_address(busy)
    assert get_address(nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(busy)) == get_address(
        device
    )
    assert [nvml.nvmlDeviceIsMigDeviceHandle(candidate).value for candidate in (device, busy)] == [
        0,
        1,
    ]
    assert nvml.nvmlDeviceGetName(busy) == "NVIDIA A100-SXM4-40GB MIG 2c.3g.20gb"
    assert (nvml.nvmlDeviceGetGpuInstanceId(busy), nvml.nvmlDeviceGetComputeInstanceId(busy)) == (
        2,
        1,
    )
    attributes = nvml.nvmlDeviceGetAttributes(busy)
    assert (attributes.gpuInstanceSliceCount, attributes.computeInstanceSliceCount) == (3, 2)
    with start_gpu_job(cuda_check, CUDA_VISIBLE_DEVICES=uuid) as process:
        (gpu_process,) = nvml.nvmlDeviceGetComputeRunningProcesses(device)
        assert (gpu_process.pid, gpu_process.gpuInstanceId, gpu_process.computeInstanceId) == (
            process.pid,
            2,
            1,
        )
        assert nvml.nvmlDeviceGetComputeRunningProcesses(idle) == []
        memory = nvml.nvmlDeviceGetMemoryInfo(idle)
        assert (memory.total // MIB, memory.used // MIB) == (19968, 400)
        assert get_nvml_status(nvml.nvmlComputeInstanceDestroy, large) == IN_USE
        nvml.nvmlComputeInstanceDestroy(small)
    assert (
        apply_mig_change(host.directory, "destroy", 0, 1)[0] == IN_USE
    )  # The GPU instance is not empty.
    assert get_address(nvml.nvmlGpuInstanceGetComputeInstanceById(gpu_instance, 1)) == get_address(
        large
    )
    change_mig(host, "destroy", 3)
    assert get_nvml_status(nvml.nvmlDeviceGetUUID, busy) == INVALID


@run_on_machine("h100:2")
def test_cuda_enumerates_one_compute_instance_per_gpu_instance(host):
    create_mig_layout(host, (PROFILE_3G, 0, 0), (PROFILE_1G, 0))
    create_context(0)
    assert call_with_output(cuda.cuDeviceGetCount, c_int) == 3
    sizes = [call_with_output(cuda.cuDeviceTotalMem_v2, c_size_t, n) // MIB for n in range(3)]
    assert sizes == [40448, 9984, 81559 - 480]
    allocate_memory(30_000 * MIB)
    create_context(1)
    allocate_memory(9000 * MIB)
    assert get_cuda_status(allocate_memory, 1000 * MIB) == "OUT_OF_MEMORY"


@run_on_machine("h100:2")
def test_process_sees_only_instances_with_accessible_capabilities(host, cuda_check):
    create_mig_layout(host, (PROFILE_3G, 2), (PROFILE_2G, 1), (PROFILE_1G, 0))
    uuids = [nvml.nvmlDeviceGetUUID(device) for device in list_mig_devices(get_handle())]
    minors = Path("/proc/driver/nvidia-caps/mig-minors").read_text()
    assert minors.startswith("config 1\nmonitor 2\ngpu0/gi0/access 3\ngpu0/gi0/ci0/access 4\n")
    assert minors.endswith("gpu31/gi14/ci7/access 4322\n")
    assert "gpu1/gi2/ci0/access 157\n" in minors  # GPU 0 has minor 1.
    access = Path("/proc/driver/nvidia/capabilities/gpu1/mig/gi2/ci0/access").read_text()
    assert access == "DeviceFileMinor: 157\nDeviceFileMode: 292\nDeviceFileModify: 1\n"
    assert " nvidia-caps\n" in Path("/proc/devices").read_text()

    def list_visible_uuids(*command):
        return [uuid for uuid in uuids if uuid[4:] in run_process(*command)[1]]

    libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(_CAP_SYS_ADMIN))
    assert list_visible_uuids(cuda_check) == uuids
    for minor in (157, 165):  # Of the first's compute instance, and the second's GPU instance.
        Path(f"/dev/nvidia-caps/nvidia-cap{minor}").unlink()
    assert (list_visible_uuids(cuda_check), list_visible_uuids("nvidia-smi", "-L")) == (
        uuids[2:],
        uuids,
    )
    Path("/dev/nvidia-caps/nvidia-cap2").unlink()
    listed = run_process("nvidia-smi", "-L", "-i", "0")[1].splitlines()
    assert listed[1:] == [f"  MIG 1g.10gb     Device  0: (UUID: {uuids[2]})"]


@run_on_machine("h100", enter=enter_as_non_root)
def test_mig_works_without_real_device_nodes(host):
    create_mig_layout(host, (PROFILE_1G, 0), (PROFILE_2G, 1))
    change_mig(host, "destroy", 2)
    assert not Path("/proc/driver/nvidia/capabilities/gpu0/mig/gi13/ci0").exists()
    cuda.cuInit(0)
    assert call_with_output(cuda.cuDeviceGetCount, c_int) == 1
    assert call_with_output(cuda.cuDeviceTotalMem_v2, c_size_t, 0) == 20096 * MIB


@run_on_machine("h100")
def test_xid_event_includes_instance_ids(host):
    create_mig_layout(host, (PROFILE_3G, 0, 0))
    events = register_xid_events(get_handle())
    expected = {":gi=2:ci=1": (2, 1), ":gi=2": (2, NO_INSTANCE), "": (NO_INSTANCE, NO_INSTANCE)}
    for suffix, ids in expected.items():
        host.set_fault(f"xid=43{suffix}", gpu=0)
        event = nvml.nvmlEventSetWait_v2(events, 0)
        assert (event.eventData, event.gpuInstanceId, event.computeInstanceId) == (43, *ids)
    for fault, gpu in (("xid=43:gi=1", 0), ("xid=43:gi=2:ci=2", 0), ("xid=43:gi=2", None)):
        with pytest.raises(InputError, match="MIG instance"):
            host.set_fault(fault, gpu=gpu)


@run_on_machine("h100")
def test_change_is_recovered_when_its_process_is_killed(host):
    create_mig_layout(host)
    if not (child := os.fork()):
        SimulatedHost._apply_change = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        change_mig(host, "create", 0, PROFILE_3G)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    change_mig(host, "create", 0, PROFILE_3G)
    assert len(list_gpu_instances(get_handle(), PROFILE_3G)) == 2
    assert Path("/proc/driver/nvidia/capabilities/gpu0/mig/gi2/access").exists()


@run_on_machine("h100")
def test_faults_apply_to_every_mig_function(host):
    create_mig_layout(host, (PROFILE_1G, 0))
    device, library = get_handle(), ctypes.CDLL("libnvidia-ml.so.1")
    (gpu_instance,), (mig_device,) = (
        list_gpu_instances(device, PROFILE_1G),
        list_mig_devices(device),
    )
    handles = {
        "nvmlGpuInstance": gpu_instance,
        "nvmlComputeInstance": nvml.nvmlGpuInstanceGetComputeInstanceById(gpu_instance, 0),
        "nvmlDeviceGetDeviceHandle": mig_device,
        "nvml": device,
    }
    with host.changing() as node_change:
        active = frozenset((f"denied={get_function_family(name)}", 0) for name in MIG_FUNCTIONS)
        node_change.node = node_change.node.but(faults=node_change.node.faults.but(active=active))
    for name in MIG_FUNCTIONS:
        subject = next(
            candidate for prefix, candidate in handles.items() if name.startswith(prefix)
        )
        assert getattr(library, name)(subject, c_uint(), None, None) == DENIED, name
