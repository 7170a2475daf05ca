"""The DeviceClasses, with the names that the vendors' DRA drivers use."""

from stoker.api import names
from stoker.api.base import Object
from stoker.vendors import load_families


def build_gpu_device_classes() -> list[Object]:
    """Return the DeviceClasses of the gpu.nvidia.com driver."""
    return [
        _build_device_class(name, names.DRA_DRIVER, device_type)
        for name, device_type in names.DEVICE_CLASSES.items()
    ]


def build_channel_device_class() -> Object:
    return _build_device_class(names.CHANNEL_CLASS, names.CHANNEL_DRIVER, "channel")


def build_accelerator_device_class(driver: str) -> Object:
    return _build_device_class(driver, driver)


def get_extended_resource(class_name: str) -> str | None:
    """Return the class's `extendedResourceName`, which the controller sets in a separate step."""
    if class_name == names.DRA_DRIVER:
        return names.GPU_RESOURCE
    family = load_families().get(class_name)
    return family.extended_resource if family else None


def _build_device_class(name: str, driver: str, device_type: str | None = None) -> Object:
    expression = f"device.driver == '{driver}'"
    if device_type:
        expression += f" && device.attributes['{driver}'].type == '{device_type}'"
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceClass",
        "metadata": {"name": name, "labels": names.MANAGED},
        "spec": {"selectors": [{"cel": {"expression": expression}}]},
    }
