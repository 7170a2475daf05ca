"""The worker that reads and changes MIG configuration through NVML, for one batch of operations."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pynvml

from stoker.gpu.workers import nvml as nvml_worker

_ENGINES = {
    "multiprocessors": "multiprocessorCount",
    "copyEngines": "copyEngineCount",
    "decoders": "decoderCount",
    "encoders": "encoderCount",
    "jpegEngines": "jpegCount",
    "ofaEngines": "ofaCount",
}
_MAX_ITEM_COUNT = 64


def _iter_supported(query: Callable[[int], Any], count: int) -> Iterator[tuple[int, Any]]:
    for index in range(count):
        try:
            yield index, query(index)
        except pynvml.NVMLError as error:
            if error.value not in nvml_worker.UNSUPPORTED_CODES:
                raise


def _call_list_function(
    function: Callable[..., object], item_type: Any, *arguments: object
) -> list[Any]:
    items, count = (item_type * _MAX_ITEM_COUNT)(), ctypes.c_uint(_MAX_ITEM_COUNT)
    function(*arguments, items, ctypes.byref(count))
    return list(items[: count.value])


def _list_compute_profiles(instance: Any) -> list[Any]:
    shared = pynvml.NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED
    supported = _iter_supported(
        lambda index: pynvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(
            instance, index, shared, 1
        ),
        pynvml.NVML_COMPUTE_INSTANCE_PROFILE_COUNT,
    )
    return [info for _, info in supported]


def _describe_profile(gpu: Any, number: int, info: Any) -> dict[str, Any]:
    list_placements = pynvml.nvmlDeviceGetGpuInstancePossiblePlacements
    placements = _call_list_function(
        list_placements, pynvml.c_nvmlGpuInstancePlacement_t, gpu, info.id
    )
    return {
        "number": number,
        "id": info.id,
        "slices": info.sliceCount,
        "most": info.instanceCount,
        "size": max((placement.size for placement in placements), default=0),
        "starts": [placement.start for placement in placements],
        "memory_mib": info.memorySizeMB,
        "engines": {name: getattr(info, member) for name, member in _ENGINES.items()},
    }


def _iter_compute_instances(gpu: Any) -> Iterator[dict[str, Any]]:
    for index in range(min(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu), _MAX_ITEM_COUNT)):
        with suppress(pynvml.NVMLError_NotFound):
            device = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
            attributes = pynvml.nvmlDeviceGetAttributes(device)
            yield {
                "instance": pynvml.nvmlDeviceGetGpuInstanceId(device),
                "id": pynvml.nvmlDeviceGetComputeInstanceId(device),
                "uuid": pynvml.nvmlDeviceGetUUID(device),
                "slices": attributes.computeInstanceSliceCount,
                "multiprocessors": attributes.multiprocessorCount,
            }


def _describe_geometry(gpu: Any) -> dict[str, Any]:
    """Version 1 of the profile query also works while MIG mode is disabled."""
    enabled, pending = pynvml.nvmlDeviceGetMigMode(gpu)
    supported = _iter_supported(
        lambda number: pynvml.nvmlDeviceGetGpuInstanceProfileInfo(gpu, number, 1),
        pynvml.NVML_GPU_INSTANCE_PROFILE_COUNT,
    )
    profiles = [_describe_profile(gpu, number, info) for number, info in supported]
    instances = [
        pynvml.nvmlGpuInstanceGetInfo(handle)
        for profile in (profiles if enabled else ())
        for handle in _call_list_function(
            pynvml.nvmlDeviceGetGpuInstances, pynvml.c_nvmlGpuInstance_t, gpu, profile["id"]
        )
    ]
    return {
        "enabled": bool(enabled),
        "pending": bool(pending),
        "minor": pynvml.nvmlDeviceGetMinorNumber(gpu),
        "memory_mib": pynvml.nvmlDeviceGetMemoryInfo(gpu).total // 2**20,
        "profiles": profiles,
        "instances": [
            [instance.profileId, instance.placement.start, instance.id] for instance in instances
        ],
        "parts": list(_iter_compute_instances(gpu)) if enabled else [],
    }


def _read_attributes(gpu: Any) -> dict[str, int]:
    attributes = {}
    for name in ("Brand", "Architecture", "AddressingMode"):
        with suppress(pynvml.NVMLError):
            attributes[name] = getattr(pynvml, f"nvmlDeviceGet{name}")(gpu)
    return attributes


def _set_mode(gpu: Any, mode: int) -> bool:
    """Return False if `mode` stays pending because the platform cannot reset the GPU."""
    activation = pynvml.nvmlDeviceSetMigMode(gpu, mode)
    if activation not in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_RESET_REQUIRED):
        raise pynvml.NVMLError(activation)
    return bool(activation == pynvml.NVML_SUCCESS)


def _create_gpu_instance(gpu: Any, profile: int, start: int, size: int) -> None:
    placement = pynvml.c_nvmlGpuInstancePlacement_t(start, size)
    pynvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, profile, ctypes.byref(placement))


def _create_compute_instance(gpu: Any, instance_id: int, slices: int) -> None:
    """Use the largest profile: of two with equal slices, one may leave multiprocessors unused."""
    instance = pynvml.nvmlDeviceGetGpuInstanceById(gpu, instance_id)
    candidates = [
        profile for profile in _list_compute_profiles(instance) if profile.sliceCount == slices
    ]
    if not candidates:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
    best = max(candidates, key=lambda profile: profile.multiprocessorCount)
    pynvml.nvmlGpuInstanceCreateComputeInstance(instance, best.id)


def _destroy_compute_instance(gpu: Any, instance_id: int, compute_instance_id: int) -> None:
    instance = pynvml.nvmlDeviceGetGpuInstanceById(gpu, instance_id)
    compute_instance = pynvml.nvmlGpuInstanceGetComputeInstanceById(instance, compute_instance_id)
    pynvml.nvmlComputeInstanceDestroy(compute_instance)


def _destroy_gpu_instance(gpu: Any, instance_id: int) -> None:
    pynvml.nvmlGpuInstanceDestroy(pynvml.nvmlDeviceGetGpuInstanceById(gpu, instance_id))


_HANDLERS: dict[str, Callable[..., object]] = {
    "describe": _describe_geometry,
    "traits": _read_attributes,
    "set_mode": _set_mode,
    "create_instance": _create_gpu_instance,
    "create_part": _create_compute_instance,
    "destroy_part": _destroy_compute_instance,
    "destroy_instance": _destroy_gpu_instance,
}


def _dispatch_call(function: str, *arguments: Any) -> object:
    if function not in _HANDLERS:
        return nvml_worker.call_function(function, *arguments)
    uuid, *remaining = arguments
    return _HANDLERS[function](pynvml.nvmlDeviceGetHandleByUUID(uuid), *remaining)


if __name__ == "__main__":
    nvml_worker.serve_requests(_dispatch_call)
