"""The specification of a lab's nodes, and its validation."""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from stoker_lab.errors import InputError
from stoker_lab.sim.systems import DEFAULT_OS, System

MAX_NODES = 64
HOST_MACHINE = "host"
DEFAULT_LAYOUT = "ubuntu"
_NAME_PATTERN = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_DIRECTORY_PATTERN = re.compile(r"(/[-_.A-Za-z0-9]+)+")


class Runtime(enum.StrEnum):
    CONTAINERD = "containerd"
    """containerd 1.7 with CDI on."""
    K3S = "k3s"
    """containerd 1.7 with CDI off, at the paths that K3s uses."""
    CONTAINERD2 = "containerd2"
    """containerd 2, where CDI is on by default."""
    CONTAINERD_NO_CDI = "containerd-no-cdi"
    """containerd 1.7 with its default configuration, which has CDI off."""


@dataclass(frozen=True)
class NodeSpec:
    """One node of a lab.

    `machine` and `layout` configure the simulator, and a `bare` node has GPUs and no driver. The
    machine "host" is not simulated: the node has this machine's real GPUs and driver. `kernel`
    defaults to the standard kernel of `os`, and `mellanox` adds a NIC. A `late` node boots with the
    others, and does not join the cluster until `Lab.join`. `kubelet_root` is the kubelet's
    --root-dir, and `cdi_directories` are containerd's, the static one first.
    """

    name: str
    machine: str
    bare: bool = False
    runtime: Runtime | str = Runtime.CONTAINERD
    layout: str = DEFAULT_LAYOUT
    os: str = DEFAULT_OS
    kernel: str | None = None
    mellanox: bool = False
    late: bool = False
    kubelet_root: str | None = None
    cdi_directories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not _NAME_PATTERN.fullmatch(self.name):
            raise InputError(
                f"{self.name!r} is not a node name. Use 1 to 63 lower-case letters, digits and "
                "hyphens, with no hyphen first or last."
            )
        self.reject_simulator_options(
            {
                "--bare": self.bare,
                "--layout": self.layout != DEFAULT_LAYOUT,
                "--os": self.os != DEFAULT_OS,
                "--kernel": self.kernel is not None,
                "mellanox": self.mellanox,
            }
        )
        System.from_name(self.os, self.kernel)
        if self.runtime not in list(Runtime):
            raise InputError(
                f"there is no runtime {self.runtime!r}. Choose one of: {', '.join(Runtime)}."
            )
        for path in (self.kubelet_root, *self.cdi_directories):
            if path is not None and not _DIRECTORY_PATTERN.fullmatch(path):
                raise InputError(
                    f"{path!r} is not a directory for a node. Give an absolute path of letters, "
                    "digits, dots, hyphens and underscores."
                )

    @property
    def is_host(self) -> bool:
        return self.machine == HOST_MACHINE

    def reject_simulator_options(self, is_set: Mapping[str, bool]) -> None:
        if self.is_host and (options := [option for option in is_set if is_set[option]]):
            raise InputError(
                f"{', '.join(options)} cannot apply to {self.name}: a host node has this "
                "machine's real GPUs, driver, OS and kernel."
            )


def check_nodes(nodes: Sequence[NodeSpec]) -> None:
    if not 1 <= len(nodes) <= MAX_NODES:
        raise InputError(f"a lab has 1 to {MAX_NODES} nodes, not {len(nodes)}.")
    names = [node.name for node in nodes]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two nodes are named {name!r}. Give each its own name.")
    if len(host_names := [node.name for node in nodes if node.is_host]) > 1:
        raise InputError(
            f"a lab has at most one host node, not {len(host_names)} ({', '.join(host_names)}): "
            "they would advertise the same GPUs."
        )


def parse_nodes(
    nodes: Sequence[str],
    *,
    bare: bool,
    runtimes: Sequence[str],
    layouts: Sequence[str],
    systems: Sequence[str] = (),
    kernels: Sequence[str] = (),
) -> list[NodeSpec]:
    """Parse NODE=MACHINE arguments, and options that are VALUE for all nodes or NODE=VALUE."""
    specs = []
    for argument in nodes:
        name, _, machine = argument.partition("=")
        if not machine:
            raise InputError(
                f"{argument!r} is not NODE=MACHINE. For example: spark=gb10 hgx=h100:8"
            )
        specs.append(NodeSpec(name, machine, bare))
    names = [spec.name for spec in specs]
    runtime, layout = (
        _parse_node_option("--runtime", runtimes, names),
        _parse_node_option("--layout", layouts, names),
    )
    system, kernel = (
        _parse_node_option("--os", systems, names),
        _parse_node_option("--kernel", kernels, names),
    )
    for spec in specs:  # Also where the value is the default, which NodeSpec cannot detect.
        spec.reject_simulator_options(
            {"--layout": spec.name in layout, "--os": spec.name in system}
        )
    return [
        replace(
            spec,
            runtime=runtime.get(spec.name, spec.runtime),
            layout=layout.get(spec.name, spec.layout),
            os=system.get(spec.name, spec.os),
            kernel=kernel.get(spec.name),
        )
        for spec in specs
    ]


def _parse_node_option(option: str, values: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    defaults, overrides = {}, {}
    for text in values:
        name, separator, value = text.rpartition("=")
        if not separator:
            defaults = dict.fromkeys(names, value)
        elif name in names:
            overrides[name] = value
        else:
            raise InputError(f"{option} {text} names no node. The nodes are: {', '.join(names)}.")
    return defaults | overrides
