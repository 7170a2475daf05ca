"""A view of this machine in which the agent's writes go to a temporary directory."""

from dataclasses import dataclass
from pathlib import Path
from typing import override

from stoker.host.filesystem import HostFilesystem

# The kubelet's and the runtime's sockets are below these too, so the agent finds neither.
_REDIRECTED = ("/var", "/run", "/dev/char")


@dataclass(frozen=True)
class RedirectedHost(HostFilesystem):
    output_directory: Path
    excluded_prefixes: tuple[str, ...] = ()
    """Paths that start with one of these are the machine's own."""

    @override
    def resolve_path(self, path: str) -> Path:
        if path.startswith(_REDIRECTED) and not path.startswith(self.excluded_prefixes):
            return self.output_directory / path.lstrip("/")
        return super().resolve_path(path)

    @override
    def resolve_entry(self, path: str) -> Path:
        return self.resolve_path(path) if path in _REDIRECTED else super().resolve_entry(path)


def redirect_host(output_directory: Path | str, *excluded_prefixes: str) -> RedirectedHost:
    directory = Path(output_directory)
    (directory / "dev").mkdir()
    return RedirectedHost(Path("/"), directory, excluded_prefixes)
