"""Run buildah in isolation from the host's container storage and configuration."""

import json
import os
import resource
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from stoker_lab.downloads import debian
from stoker_lab.downloads.cache import get_cache_directory
from stoker_lab.errors import LabError
from stoker_lab.images.image import Image
from stoker_lab.programs import program

# buildah writes under /var/lib and /run regardless of its options, so it gets empty ones in a new
# mount namespace. The cache is bind-mounted back, since it may be under either.
_ISOLATION_SCRIPT = """
cache=$1; shift
exec 9<"$cache"
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs tmpfs /run
mkdir -p "$cache"
mount --no-canonicalize --rbind /proc/self/fd/9 "$cache"
exec "$@" 9<&-
"""
_CONFIG_FILES = {
    "registries.conf": "",
    "storage.conf": '[storage]\ndriver_priority = ["overlay", "vfs"]\n',
    "policy.json": '{"default": [{"type": "insecureAcceptAnything"}]}',
}


class Buildah:
    """Runs buildah with its storage and configuration in `home`."""

    def __init__(self, home: Path) -> None:
        if os.geteuid() != 0:
            raise LabError("building the operator's image needs root. Run this again with sudo.")
        self.home = home
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        for name, text in _CONFIG_FILES.items():
            (home / name).write_text(text)
        # buildah does not start without netavark, although a chroot build never runs it.
        helpers = debian.unpack_packages("netavark") / "usr/lib/podman"
        (home / "containers.conf").write_text(
            f"[engine]\nhelper_binaries_dir = [{json.dumps(str(helpers), ensure_ascii=False)}]\n"
            f"[containers]\ndefault_ulimits = {json.dumps(_get_current_ulimits())}\n"
            '[network]\nnetwork_config_dir = "/run/networks"\n'
        )

    @property
    def command(self) -> list[str]:
        environment = {
            "BUILDAH_ISOLATION": "chroot",
            "CONTAINERS_CONF": self.home / "containers.conf",
            "CONTAINERS_REGISTRIES_CONF": self.home / "registries.conf",
            "CONTAINERS_STORAGE_CONF": self.home / "storage.conf",
            "TMPDIR": self.home / "tmp",
        }
        return [
            *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
            *("sh", "-ec", _ISOLATION_SCRIPT, "sh", str(get_cache_directory())),
            *("env", *(f"{name}={value}" for name, value in environment.items())),
            *(str(program("buildah")), f"--root={self.home}/storage", "--runroot=/run/storage"),
        ]

    def run(self, subcommand: str, *arguments: str) -> str:
        if subcommand in ("build", "from", "pull", "push"):
            arguments = (f"--signature-policy={self.home}/policy.json", *arguments)
        result = subprocess.run(
            [*self.command, subcommand, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            output_tail = (result.stdout + result.stderr).splitlines()[-25:]
            raise LabError("\n  ".join([f"buildah {subcommand} failed:", *output_tail]))
        return result.stdout

    def load_image(self, image: Image) -> None:
        self.run("pull", "--quiet", f"docker-archive:{image.archive}")

    def save_image(self, image: Image) -> None:
        self.run(
            "push", "--quiet", image.reference, f"docker-archive:{image.archive}:{image.reference}"
        )

    def build_image(self, files: Mapping[str, bytes], *options: str) -> None:
        """Build from a context that contains exactly `files`."""
        with TemporaryDirectory(dir=self.home / "tmp") as context:
            for name, content in files.items():
                Path(context, name).parent.mkdir(parents=True, exist_ok=True)
                Path(context, name).write_bytes(content)
            self.run("build", *options, context)


def _get_current_ulimits() -> list[str]:
    """buildah would raise these limits, which root in a container may not do."""
    limits = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    return ["{}={}:{}".format(name, *resource.getrlimit(limit)) for name, limit in limits.items()]
