"""The `stoker-lab` command.

The rest of the lab is imported only when a command runs. This keeps `--help` fast, and on an
unsupported system the user gets an explanation instead of an ImportError.
"""

import os
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from stoker_lab.errors import InputError, LabError

if TYPE_CHECKING:
    from stoker_lab.cluster import Lab

INTERRUPTED_EXIT_CODE = 130
_PASS_THROUGH: dict[str, Any] = {"ignore_unknown_options": True, "allow_interspersed_args": False}
_LAB_EXTRA_MODULES = ("cryptography", "debian", "defusedxml", "rattler", "rich")


class _ErrorHandlingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up on SIGTERM too.
        try:
            return super().invoke(ctx)
        except LabError as error:
            click.echo(f"stoker-lab: {error}", err=True)
            ctx.exit(error.exit_code)
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in _LAB_EXTRA_MODULES:
                raise
            advice = (
                "Install Stoker with its extra, stoker[lab], as `make install` does in a clone."
            )
            click.echo(f"stoker-lab: {error}. {advice}", err=True)
            ctx.exit(LabError.exit_code)
        except KeyboardInterrupt:
            click.echo("stoker-lab: interrupted.", err=True)
            ctx.exit(INTERRUPTED_EXIT_CODE)


@click.group(cls=_ErrorHandlingGroup)
def main() -> None:
    """Real Kubernetes with simulated GPUs, on one Linux machine.

    Every command but `sim` needs root. STOKER_LAB_DIR chooses among several labs.
    """


@main.command()
@click.argument("nodes", metavar="NODE=MACHINE...", nargs=-1, required=True)
@click.option("--bare", is_flag=True, help="Start the nodes with no GPU driver.")
@click.option(
    "--runtime",
    metavar="[NODE=]RUNTIME",
    multiple=True,
    help="containerd (1.7, CDI on; the default), k3s (1.7, CDI off, K3s's paths) or containerd2.",
)
@click.option(
    "--layout",
    metavar="[NODE=]LAYOUT",
    multiple=True,
    help="The distribution whose paths the driver's files use. The default is ubuntu.",
)
@click.option(
    "--os",
    "systems",
    metavar="[NODE=]OS",
    multiple=True,
    help="ubuntu24.04 (the default), ubuntu22.04, rhel9, rhel9.4, rhel9.6 or buildroot.",
)
@click.option(
    "--kernel",
    "kernels",
    metavar="[NODE=]RELEASE",
    multiple=True,
    help="The kernel release that the node reports. The default depends on its OS.",
)
@click.option(
    "--kubernetes",
    metavar="VERSION|DIRECTORY",
    help="A release, such as 1.37 or 1.37.4, or a directory of its binaries. The default is 1.34.",
)
def up(
    nodes: Sequence[str],
    bare: bool,
    runtime: Sequence[str],
    layout: Sequence[str],
    systems: Sequence[str],
    kernels: Sequence[str],
    kubernetes: str | None,
) -> None:
    """Start a cluster, as in `up spark=gb10 hgx=h100:8 cpu=cpu`.

    MACHINE is gb10, gb200, b200, h100, a100, t4, rtx5090 or m4000 from NVIDIA, arc, flex, gaudi or
    qat from Intel, each with an optional count of devices, or cpu. It may also be the path of what
    `nvidia-smi -q -x` or `stoker doctor --record` wrote, or of a bundle, as BUNDLE.tar.gz[:NODE].

    The MACHINE host is not simulated: that node has this machine's real NVIDIA GPUs and driver.
    The lab never changes their settings.
    """
    _require_root()
    from stoker_lab.cluster import Lab
    from stoker_lab.cluster.nodes import parse_nodes
    from stoker_lab.programs import DEFAULT_KUBERNETES

    specs = parse_nodes(
        nodes, bare=bare, runtimes=runtime, layouts=layout, systems=systems, kernels=kernels
    )
    _detach_lab(Lab.up(specs, kubernetes=kubernetes or DEFAULT_KUBERNETES))
    for spec in specs:
        if spec.is_host:
            click.echo(
                f"{spec.name} has this machine's real GPUs. The lab never changes a GPU's settings "
                "or the driver, and rejects policies that would."
            )
    click.echo(f"Next, install Stoker: {_format_root_command('install')}")


@main.command(context_settings=_PASS_THROUGH)
@click.argument("helm_args", nargs=-1, type=click.UNPROCESSED)
def install(helm_args: Sequence[str]) -> None:
    """Build Stoker's image and install its chart, with no policy."""
    _open_lab().install(*helm_args)
    from stoker_lab import project

    policy = str(project.get_root() / "config/samples/default.yaml")
    click.echo(
        "Stoker is installed. For a policy: "
        f"{_format_root_command('kubectl', 'apply', '-f', policy)}"
    )


class _PassThroughCommand(click.Command):
    """Passes all arguments to another program, including `--` and `--help`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["args"] = args
        return []


@main.command(cls=_PassThroughCommand)
def kubectl(args: Sequence[str]) -> None:
    """Run kubectl against the lab."""
    lab = _open_lab()
    _exec_command(lab.command("kubectl", *args), lab.environment)


@main.command(cls=_PassThroughCommand)
def helm(args: Sequence[str]) -> None:
    """Run helm against the lab."""
    lab = _open_lab()
    _exec_command(lab.command("helm", *args), lab.environment)


@main.command(cls=_PassThroughCommand)
def stoker(args: Sequence[str]) -> None:
    """Run Stoker's own command against the lab."""
    lab = _open_lab()
    _exec_command(lab.stoker_command(*args), lab.environment)


@main.command("exec")
@click.argument("node")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def exec_(node: str, command: Sequence[str]) -> None:
    """Run a command on a node, as root."""
    _exec_command(_open_lab().exec_command(node, *command), {})


@main.command()
@click.argument("node")
@click.argument("fault")
@click.option("--gpu", type=int, metavar="N", help="The index of the affected device.")
@click.option("--clear", is_flag=True, help="Clear the fault.")
def fault(node: str, fault: str, gpu: int | None, clear: bool) -> None:
    """Inject a GPU or driver fault, as in `fault hgx xid=79 --gpu 3`.

    Other examples are clique=7 and imex-fails for gb200, wedged for arc, needs-reset for gaudi and
    qat-down for qat. The error for an unknown FAULT lists the valid ones.
    """
    _open_lab().fault(node, fault, gpu=gpu, clear=clear)


@main.command()
@click.argument("node")
def reboot(node: str) -> None:
    """Power-cycle a node, and wait until it is Ready again."""
    _open_lab().reboot(node)


@main.command("set")
@click.argument("node")
@click.argument("readings", metavar="READING=VALUE...", nargs=-1)
@click.option("--gpu", type=int, metavar="N", help="The index of the GPU. The default is all.")
@click.option("--reset", is_flag=True, help="First restore the idle readings.")
def set_(node: str, readings: Sequence[str], gpu: int | None, reset: bool) -> None:
    """Override a node's GPU sensor readings, as in `set hgx temperature_c=88 --gpu 3`."""
    if not (readings or reset):
        raise InputError("there is nothing to set: give READING=VALUE, or --reset")
    values, host = _parse_readings(readings), _open_lab().host(node)
    from stoker_lab.sim.readings import IDLE_READINGS

    host.apply_readings(IDLE_READINGS | values if reset else values, gpu)


@main.command("publish-driver")
@click.argument("name", metavar="VERSION|REFERENCE")
@click.option("--version", help="The driver version, if the tag does not contain it.")
@click.option("--os", help="The OS that it is for. A VERSION is by default published for each.")
@click.option("--kernel", metavar="RELEASE", help="Make it precompiled, for this kernel.")
@click.option(
    "--fails",
    metavar="HOW",
    help="build (it exits), hang (it never gets ready) or cuda (it loads, and CUDA is broken).",
)
@click.option("--on", metavar="NODE", help="Fail only on this node.")
@click.option("--private", is_flag=True, help="Its repository then needs a pull secret.")
def publish_driver(name: str, **options: Any) -> None:
    """Add a simulated driver image to the lab's registry."""
    click.echo("\n".join(_open_lab().publish_driver(name, **options)))


@main.command()
def down() -> None:
    """Stop the lab and delete its files, also after a crash."""
    _require_root()
    from stoker_lab.cluster import Lab

    click.echo("The lab is down." if Lab.remove() else "No lab is running.")


@main.command()
@click.argument("machine")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--fault", "faults", metavar="FAULT", multiple=True, help="May be repeated.")
@click.option("--set", "readings", metavar="READING=VALUE", multiple=True, help="May be repeated.")
def sim(
    machine: str, command: Sequence[str], faults: Sequence[str], readings: Sequence[str]
) -> None:
    """Run a command on simulated GPUs, with no cluster and no root.

    MACHINE is any that `up` takes, such as h100:8, gb200, arc, flex:2, gaudi:8 or qat.
    """
    _require_linux()
    from stoker_lab.sim import load_machine, run_on

    values = _parse_readings(readings)
    sys.exit(run_on(load_machine(machine), command, faults=faults, readings=values))


@main.command()
@click.option("--keep", is_flag=True, help="Leave the lab running afterwards.")
def demo(keep: bool) -> None:
    """Start three nodes, install Stoker, run CUDA pods and clean up."""
    _require_root()
    from stoker_lab.demo import run_demo

    run_demo(keep=_detach_lab if keep else None)


@main.command("hardware-archive")
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
def build_hardware_archive(output_directory: Path) -> None:
    """Build the archive that runs the hardware test on a machine with no network."""
    _require_linux()
    from stoker_lab.offline import hardware_archive

    _print_sizes([hardware_archive.build_archive(output_directory)])


@main.command("cluster-archive")
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
def build_cluster_archive(output_directory: Path) -> None:
    """Build the parts that let the hardware archive start a lab."""
    _require_root()
    from stoker_lab.offline import cluster_archive

    _print_sizes(cluster_archive.build_archive(output_directory))


@main.command("extract-cluster-archive")
def extract_cluster_archive() -> None:
    """Verify and extract the parts that are next to this hardware archive."""
    _require_linux()
    from stoker_lab import offline, prebuilt

    if prebuilt.get_archive_directory() is None:
        raise InputError("this command works only with the stoker-lab of a hardware archive.")
    if reason := offline.get_cluster_unavailable_reason():
        raise LabError(reason)
    click.echo("The cluster archive is extracted.")


def _print_sizes(paths: Sequence[Path]) -> None:
    for path in paths:
        click.echo(f"{path} ({path.stat().st_size / 2**20:.1f} MiB)")


@main.command("test-hardware")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="hardware-test.json",
    show_default=True,
    help="Where to write the recording.",
)
@click.option("--only", metavar="CHECK", multiple=True, help="Run this check. May be repeated.")
@click.option(
    "--search-path",
    "search_paths",
    metavar="DIRECTORY",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    multiple=True,
    help="Also look for the driver here, as spec.driver.searchPaths does. May be repeated.",
)
@click.option(
    "--rest-seconds",
    type=click.IntRange(1, 3600),
    help="How long to measure the idle agent. The default, 65, includes a routine CUDA check.",
)
def test_hardware(
    output: Path, only: Sequence[str], search_paths: Sequence[str], rest_seconds: int | None
) -> None:
    """Check Stoker against this machine's GPUs, or simulated ones if it has none.

    Changes no GPU setting. Exits 1 if a check fails.
    """
    _require_linux()
    from stoker_lab.hardware.runner import run_hardware_test

    sys.exit(run_hardware_test(output, only, search_paths, rest_seconds))


def _parse_readings(arguments: Sequence[str]) -> dict[str, object]:
    for argument in arguments:
        if "=" not in argument:
            raise InputError(
                f"{argument!r} has no value: write READING=VALUE, as in temperature_c=88"
            )
    return {name: value for name, _, value in (argument.partition("=") for argument in arguments)}


def _open_lab() -> Lab:
    _require_root()
    from stoker_lab.cluster import Lab

    return Lab.open()


def _detach_lab(lab: Lab) -> None:
    """Leave the lab running, give its kubeconfig to the sudo user, and print how to use it."""
    from stoker_lab.cluster.state import LabDirectory

    lab.detach()
    os.chown(lab.kubeconfig, int(os.environ.get("SUDO_UID", "0")), -1)
    if lab.directory != LabDirectory.resolve(None).path:
        os.environ["STOKER_LAB_DIR"] = str(lab.directory)
    click.echo("The lab is up. To reach it with your own kubectl and stoker:")
    click.echo(f"  export KUBECONFIG={shlex.quote(str(lab.kubeconfig))}")
    click.echo(f"To end it: {_format_root_command('down')}")


def _exec_command(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replace this process with `command`, which inherits the terminal and signals."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(command[0], list(command), environment)


def _require_linux() -> None:
    if sys.platform != "linux":
        raise LabError("the lab runs only on Linux. Use a Linux machine or virtual machine.")


def _require_root() -> None:
    _require_linux()
    if os.geteuid() != 0:
        raise LabError(
            "this needs root, for namespaces and cgroups. Run:\n  "
            f"{_format_root_command(*sys.argv[1:])}"
        )


def _format_root_command(*args: str) -> str:
    """Return a command line to paste, with the path and variables that sudo would drop."""
    script = Path(sys.argv[0])
    program = (
        [str(script.absolute())]
        if script.name == "stoker-lab"
        else [sys.executable, "-m", "stoker_lab"]
    )
    variables = [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("STOKER_LAB_")]
    sudo = ["sudo"] if os.geteuid() != 0 or "SUDO_UID" in os.environ else []
    return shlex.join([*sudo, *(["env"] if variables else []), *variables, *program, *args])
