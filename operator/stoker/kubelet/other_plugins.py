"""Detects NVIDIA's kubelet plugins by their sockets, without calling them."""

import asyncio
from typing import NamedTuple

from stoker.api import names
from stoker.api.adoption import ComponentRole, ConflictingComponent
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet.device_plugin import PLUGIN_DIRECTORY, is_listening
from stoker.kubelet.pod_resources import list_kubelet_roots

_ROLES_BY_DRIVER = {
    names.DRA_DRIVER: ComponentRole.DRA_DRIVER,
    names.CHANNEL_DRIVER: ComponentRole.CHANNEL_DRIVER,
}


class OtherPlugin(NamedTuple):
    component: ConflictingComponent
    resource: str | None = None
    """The resource name, for a device plugin."""


async def find_other_plugins(host: HostFilesystem) -> list[OtherPlugin]:
    """Return the plugins that accept a connection. A killed plugin leaves its socket behind."""
    sockets = {
        f"{PLUGIN_DIRECTORY}/{name}": (ComponentRole.DEVICE_PLUGIN, _get_resource_name(name))
        for name in host.list_directory(PLUGIN_DIRECTORY, "nvidia*.sock")
    } | {
        f"{root}/plugins_registry/{name}": (role, None)
        for root in list_kubelet_roots(host)
        for name in host.list_directory(f"{root}/plugins_registry", "*.nvidia.com*.sock")
        for driver, role in _ROLES_BY_DRIVER.items()
        if name.startswith(driver)
    }
    results = await asyncio.gather(*(is_listening(host.resolve_path(path)) for path in sockets))
    return [
        OtherPlugin(ConflictingComponent(role=role.value, source=f"socket {path}"), resource)
        for (path, (role, resource)), is_live in zip(sockets.items(), results, strict=True)
        if is_live
    ]


def _get_resource_name(socket: str) -> str:
    """NVIDIA's plugin names each socket after its resource. GKE's has only the one resource."""
    name = socket.removesuffix(".sock").partition("nvidia-")[2]
    return f"nvidia.com/{name}" if name else names.GPU_RESOURCE
