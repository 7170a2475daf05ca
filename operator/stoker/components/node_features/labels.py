"""Computes the node labels of GPU Feature Discovery, with the same values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from stoker.api import names
from stoker.core.devices import GPUDevice
from stoker.core.hardware import HardwareSnapshot, Inventory
from stoker.core.mig_geometry import ComputeInstance, GPUInstance, format_profile_label
from stoker.core.sharing import ReplicaConfig

_SHARED_SUFFIX = "-SHARED"
_MODES = {0x0300: "graphics", 0x0302: "compute"}
_FAMILIES = {3: "kepler", 5: "maxwell", 6: "pascal", 9: "hopper", 13: "rubin"}
_ENGINES = {
    "copyEngines": "copy",
    "decoders": "decoder",
    "encoders": "encoder",
    "jpegEngines": "jpeg",
    "ofaEngines": "ofa",
}
_FAMILIES |= dict.fromkeys((10, 11, 12), "blackwell")


def format_label_value(text: str) -> str:
    """Return `text` as a valid label value: "NVIDIA H100 80GB HBM3" is NVIDIA-H100-80GB-HBM3."""
    words = re.sub(r"[^-A-Za-z0-9_. ]", "", text).split()
    return "-".join(words).strip("-_.")[:63].rstrip("-_.")


def get_family_name(major: int, minor: int) -> str:
    if major == 7:
        return "volta" if minor < 5 else "turing"
    if major == 8:
        return "ampere" if minor < 9 else "ada-lovelace"
    return _FAMILIES.get(major, "undefined")


def select_main_model(devices: Sequence[GPUDevice]) -> list[GPUDevice]:
    """Return the `devices` of the most common model, which is the one that the labels describe."""
    models = Counter(device.name for device in devices if device.name)
    most_common = max(models, key=models.__getitem__, default=None)
    return [device for device in devices if device.name == most_common]


def build_feature_labels(
    hardware: HardwareSnapshot,
    inventory: Inventory,
    devices: Sequence[GPUDevice],
    configs: Mapping[str, ReplicaConfig],
    mig_strategy: str | None = None,
) -> dict[str, str]:
    is_mig_capable = any(item.info.mig_enabled is not None for item in devices)
    features = {
        "gpu.present": "true",
        "gpu.machine": hardware.machine or "unknown",
        **_build_driver_features(hardware.module_version, inventory.cuda_version),
        **_build_gpu_features(hardware, devices),
        **_build_sharing_features(select_main_model(devices), configs),
        **_build_mig_features(devices, configs),
        "mig.strategy": mig_strategy if is_mig_capable else None,
        **({"mps.capable": "true"} if any(item.mps for item in configs.values()) else {}),
    }
    return {
        f"nvidia.com/{name}": format_label_value(str(value))
        for name, value in features.items()
        if value is not None
    }


def _build_driver_features(version: str | None, cuda: tuple[int, int] | None) -> dict[str, object]:
    features: dict[str, object] = {}
    if version:
        major, minor, revision, *_ = [*version.split("."), "", ""]
        features |= {
            "cuda.driver-version.full": version,
            "cuda.driver-version.major": major,
            "cuda.driver-version.minor": minor,
            "cuda.driver-version.revision": revision,
            "cuda.driver.major": major,
            "cuda.driver.minor": minor,
            "cuda.driver.rev": revision,
        }
    if cuda:
        features |= {
            "cuda.runtime-version.full": f"{cuda[0]}.{cuda[1]}",
            "cuda.runtime-version.major": cuda[0],
            "cuda.runtime-version.minor": cuda[1],
            "cuda.runtime.major": cuda[0],
            "cuda.runtime.minor": cuda[1],
        }
    return features


def _build_sharing_features(
    devices: Sequence[GPUDevice], configs: Mapping[str, ReplicaConfig]
) -> dict[str, object]:
    device_configs = (configs.get(item.info.uuid or "", ReplicaConfig()) for item in devices)
    if not (config := next((item for item in device_configs if item.is_shared), None)):
        return {}
    return {
        f"gpu.{name}": value
        for name, value in _build_replica_features(devices[0].name, config).items()
    }


def _build_replica_features(
    product: str | None, config: ReplicaConfig, suffix: str = ""
) -> dict[str, object]:
    strategy = "mps" if config.mps else "time-slicing" if config.is_shared else "none"
    # Without a renamed resource, only the product label distinguishes shared GPUs.
    suffix += _SHARED_SUFFIX * (
        config.is_shared and not config.resource.endswith(names.SHARED_SUFFIX)
    )
    return {
        "replicas": config.replicas,
        "sharing-strategy": strategy,
        "product": product and format_label_value(product)[: 63 - len(suffix)] + suffix,
    }


def _build_mig_features(
    devices: Sequence[GPUDevice], configs: Mapping[str, ReplicaConfig]
) -> dict[str, object]:
    """Labels are prefixed by resource name, so with strategy single they replace the GPU's."""
    features: dict[str, object] = {}
    counts = Counter[str]()
    for device in devices:
        for instance, compute_instance in (
            device.geometry.iter_compute_instances() if device.geometry else ()
        ):
            if config := configs.get(compute_instance.uuid):
                prefix = config.resource.partition("/")[2].removesuffix(names.SHARED_SUFFIX)
                counts[prefix] += 1
                suffix = f"-MIG-{format_profile_label(instance.get_profile_name(compute_instance))}"
                instance_features = _build_replica_features(
                    device.name, config, suffix
                ) | _build_instance_features(instance, compute_instance)
                features |= {f"{prefix}.{name}": value for name, value in instance_features.items()}
    return features | {f"{prefix}.count": count for prefix, count in counts.items()}


def _build_instance_features(
    instance: GPUInstance, compute_instance: ComputeInstance
) -> dict[str, object]:
    profile = instance.profile
    return {
        "memory": profile.memory_mib,
        "multiprocessors": compute_instance.multiprocessors,
        "slices.gi": profile.slices,
        "slices.ci": compute_instance.slices,
        **{f"engines.{label}": profile.engines.get(name) for name, label in _ENGINES.items()},
    }


def _build_gpu_features(
    hardware: HardwareSnapshot, devices: Sequence[GPUDevice]
) -> dict[str, object]:
    model = select_main_model(devices)
    identified = [device.info for device in devices if device.info.uuid]
    if not identified:
        return {}
    modes = {_MODES.get(gpu.pci_class, "unknown") for gpu in hardware.pci}
    cliques = {gpu.clique for gpu in identified if gpu.clique}
    sizes = [memory[0] for device in model if (memory := device.get_memory(hardware))]
    features: dict[str, object] = {
        "gpu.product": model[0].name,
        "gpu.count": len(model),
        "gpu.memory": min(sizes, default=None),
        "gpu.replicas": 1,
        "gpu.sharing-strategy": "none",
        "gpu.mode": modes.pop() if len(modes) == 1 else "unknown",
        "gpu.clique": cliques.pop() if len(cliques) == 1 else None,
        "mig.capable": str(any(gpu.mig_enabled is not None for gpu in identified)).lower(),
        "mps.capable": "false",
    }
    if capability := model[0].info.compute_capability:
        features |= {
            "gpu.family": get_family_name(*capability),
            "gpu.compute.major": capability[0],
            "gpu.compute.minor": capability[1],
        }
    return features
