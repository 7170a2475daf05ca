"""Paths in sysfs, symlinks between them, and writable attributes."""

import os

from stoker_lab.sim.file_tree import Link, Tree
from stoker_lab.sim.machine import PciDevice

PCI_BUS = "/sys/bus/pci"
# A FUSE mount with a file for each writable attribute. Its name is the path below PCI_BUS, with
# SEPARATOR in place of slashes.
ATTRIBUTES_MOUNT, SEPARATOR = f"{PCI_BUS}/.attributes", "@"


def get_device_directory(device: PciDevice) -> str:
    return f"{device.parent or f'{PCI_BUS}/devices'}/{device.address}"


def render_link(path: str, target: str) -> Tree:
    """Return a relative symlink, which resolves wherever the node's root is mounted."""
    return {path: Link(os.path.relpath(target, path.rpartition("/")[0]))}


def render_live_attribute(path: str, name: str) -> Tree:
    return render_link(path, f"{ATTRIBUTES_MOUNT}/{name.replace('/', SEPARATOR)}")
