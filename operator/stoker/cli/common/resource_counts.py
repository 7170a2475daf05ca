"""Counts of the devices that pods can request: whole GPUs, MIG instances and replicas."""

from collections import Counter
from collections.abc import Sequence

from stoker.api import names
from stoker.api.gpunode import GPU

_CLASS_BY_DEVICE_TYPE = {kind: name for name, kind in names.DEVICE_CLASSES.items()}
GPU_CLASS, MIG_CLASS = _CLASS_BY_DEVICE_TYPE["gpu"], _CLASS_BY_DEVICE_TYPE["mig"]


def is_partitioned(gpu: GPU) -> bool:
    return gpu.instances is not None


def count_devices(gpu: GPU) -> int:
    return (1 if gpu.instances is None else len(gpu.instances)) * (gpu.replicas or 1)


def count_by_resource(gpu: GPU, *, dra: bool) -> Counter[str]:
    """Count the devices of `gpu` by resource name, or by DeviceClass if `dra` is set.

    MIG instances have no resource name while their node starts, and are then not counted.
    """
    if dra:
        return +Counter({MIG_CLASS if is_partitioned(gpu) else GPU_CLASS: count_devices(gpu)})
    if gpu.instances is None:
        return Counter({gpu.resource or names.GPU_RESOURCE: count_devices(gpu)})
    return Counter(
        [instance.resource for instance in gpu.instances if instance.resource] * (gpu.replicas or 1)
    )


def get_device_noun(gpus: Sequence[GPU]) -> str:
    """Return the noun for one device of `gpus`, such as "GPU" or "MIG instance replica"."""
    partitioned = [is_partitioned(gpu) for gpu in gpus]
    noun = "GPU" if not any(partitioned) else "MIG instance" if all(partitioned) else "device"
    return noun + " replica" * any(gpu.replicas for gpu in gpus)
