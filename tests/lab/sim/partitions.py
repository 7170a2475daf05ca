"""MIG helpers: partition a GPU quickly, and read its instances through pynvml."""

import re
from ctypes import byref, c_uint

import pynvml as nvml

from stoker_lab.sim import build
from stoker_lab.sim.mig_changes import apply_mig_change
from tests.lab.sim.libraries import get_nvml_status

MIG_FUNCTIONS = {
    name
    for name in build.list_exported_functions()
    if re.match(r"nvml.*(Instance|MigDevice|SetMigMode|GetAttributes)", name)
}
PROFILE_1G, PROFILE_1G_MEDIA, PROFILE_1G_DOUBLE, PROFILE_2G, PROFILE_3G, PROFILE_4G, PROFILE_7G = (
    19,
    20,
    15,
    14,
    9,
    5,
    0,
)


def change_mig(host, name, *numbers, gpu=0):
    """Apply a change as the library does, without starting a Python process for it."""
    code, result = apply_mig_change(host.directory, name, gpu, *numbers)
    assert code == 0
    return result


def create_mig_layout(host, *instances, gpu=0):
    """Each of `instances` is a GPU instance's profile, then those of its compute instances."""
    change_mig(host, "mode", 1, gpu=gpu)
    for gpu_profile, *compute_profiles in instances:
        parent = change_mig(host, "create", 0, gpu_profile, gpu=gpu)
        for profile in compute_profiles:
            change_mig(host, "create", parent, profile, gpu=gpu)


def call_with_array(function, item_type, *arguments):
    items, count = (item_type * 8)(), c_uint()
    function(*arguments, items, byref(count))
    return items[: count.value]


def list_gpu_instances(device, profile):
    return call_with_array(
        nvml.nvmlDeviceGetGpuInstances, nvml.c_nvmlGpuInstance_t, device, profile
    )


def list_mig_devices(device):
    get = nvml.nvmlDeviceGetMigDeviceHandleByIndex
    indexes = range(nvml.nvmlDeviceGetMaxMigDeviceCount(device))
    return [get(device, index) for index in indexes if not get_nvml_status(get, device, index)]
