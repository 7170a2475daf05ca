"""The driver's capabilities: files in /proc that name the device node that grants each one."""

from functools import cache

from stoker_lab.sim.file_tree import Device, Link, Tree
from stoker_lab.sim.mig import WHOLE_GPU
from stoker_lab.sim.node import Node

_CONFIG_MINOR, _MONITOR_MINOR, _FIRST_INSTANCE_MINOR = 1, 2, 3
_MAX_GPUS, _MAX_GPU_INSTANCES, _MAX_COMPUTE_INSTANCES = 32, 15, 8
_IMEX_MANAGEMENT_MINOR = 4323  # Follows MIG's. Its node is not created automatically.


def render_capability_files(node: Node) -> Tree:
    tree: Tree = {}
    minors = {"fabric-imex-mgmt": _IMEX_MANAGEMENT_MINOR} if node.has_imex else {}
    if node.machine.has_mig:
        tree["/proc/driver/nvidia-caps/mig-minors"] = _render_minor_table()
        minors |= _get_mig_minors(node)
    for name, minor in minors.items():
        tree[f"/proc/driver/nvidia/capabilities/{name}"] = (
            f"DeviceFileMinor: {minor}\nDeviceFileMode: "
            f"{_get_file_mode(minor)}\nDeviceFileModify: 1\n"
        )
    return tree


def render_capability_nodes(node: Node) -> Tree:
    if not any(node.get_mig_state(gpu).enabled for gpu in node.machine.gpus):
        return {}
    return {
        f"/dev/nvidia-caps/nvidia-cap{minor}": (
            Link("../null")
            if node.stand_in_devices
            else Device(node.caps_major, minor, _get_file_mode(minor))
        )
        for minor in _get_mig_minors(node).values()
    }


def _get_mig_minors(node: Node) -> dict[str, int]:
    minors = {"mig/config": _CONFIG_MINOR, "mig/monitor": _MONITOR_MINOR}
    for gpu in node.machine.gpus:
        mig, directory = node.get_mig_state(gpu), f"gpu{gpu.minor}/mig"
        for gpu_instance in mig.list_children(WHOLE_GPU):
            minors[f"{directory}/gi{gpu_instance.id}/access"] = base = _get_instance_minor(
                gpu.minor, gpu_instance.id
            )
            for compute_instance in mig.list_children(gpu_instance.id):
                minors[f"{directory}/gi{gpu_instance.id}/ci{compute_instance.id}/access"] = (
                    base + 1 + compute_instance.id
                )
    return minors


def _get_instance_minor(gpu_minor: int, gpu_instance: int) -> int:
    """Return a GPU instance's minor. Its compute instances follow it, as in native/mig.c."""
    return _FIRST_INSTANCE_MINOR + (gpu_minor * _MAX_GPU_INSTANCES + gpu_instance) * (
        1 + _MAX_COMPUTE_INSTANCES
    )


def _get_file_mode(minor: int) -> int:
    return 0o400 if minor in (_CONFIG_MINOR, _IMEX_MANAGEMENT_MINOR) else 0o444


@cache
def _render_minor_table() -> str:
    names = ["config", "monitor"]
    for gpu in range(_MAX_GPUS):
        for instance in range(_MAX_GPU_INSTANCES):
            names.append(f"gpu{gpu}/gi{instance}/access")
            names += (f"gpu{gpu}/gi{instance}/ci{n}/access" for n in range(_MAX_COMPUTE_INSTANCES))
    return "".join(f"{name} {minor}\n" for minor, name in enumerate(names, _CONFIG_MINOR))
