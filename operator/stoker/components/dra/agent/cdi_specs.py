"""The CDI spec files of ResourceClaims: one for each claim that needs container edits."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from stoker.api import names
from stoker.api.base import Object
from stoker.core.claims import NO_CDI, PrepareError
from stoker.core.hardware import RuntimeInfo
from stoker.host import cdi
from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.container_edits import CDI_VERSION
from stoker.host.filesystem import HostFilesystem

_SUFFIX = ".json"


class ContainerEdits(NamedTuple):
    """The content of a claim's CDI spec."""

    devices: Mapping[str, Object]
    """By device name. A device that adds nothing to the container is omitted."""
    common: Object | None = None


class ClaimSpecStore:
    """The files stoker.dev-`owner`-UID.json in the runtime's CDI directories."""

    def __init__(self, host: HostFilesystem, owner: str) -> None:
        self._host = host
        self._prefix = f"stoker.dev-{owner}-"
        self._directory: str | None = None
        self._search_directories: list[str] = []

    def configure(self, runtime: RuntimeInfo | None, directory: str | None) -> None:
        """Write to `directory`. While `runtime` is unknown, an earlier configuration stays."""
        if runtime or not self._search_directories:
            self._search_directories = cdi.list_spec_directories(self._host, runtime)
            self._directory = directory

    def require_cdi(self) -> None:
        """Raise PrepareError if the runtime reads no CDI directory."""
        if not self._directory:
            raise PrepareError(NO_CDI)

    def write(self, uid: str, edits: ContainerEdits) -> None:
        """Write the spec of claim `uid`, if it has devices. Raises PrepareError or OSError."""
        if not edits.devices:
            return
        self.require_cdi()
        devices = [{"name": name, "containerEdits": edit} for name, edit in edits.devices.items()]
        spec = {"cdiVersion": CDI_VERSION, "kind": names.CLAIM_CDI_KIND, "devices": devices}
        common = {"containerEdits": edits.common} if edits.common else {}
        path, text = self._get_path(self._directory, uid), json.dumps(spec | common, indent=2)
        if self._host.read_text(path) != text:
            target = self._host.resolve_path(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, text.encode(), 0o644)

    def needs_repair(self, uid: str) -> bool:
        """Return whether CDI is available and the spec of claim `uid` is missing or not JSON."""
        if not self._directory:
            return False
        try:
            json.loads(self._host.read_text(self._get_path(self._directory, uid)) or "")
        except ValueError:
            return True
        return False

    def delete_all_except(self, kept_uids: Collection[str]) -> None:
        """Delete the specs of all other claims, and their temporary files. Raises OSError."""
        for directory in self._search_directories:
            for name in self._host.list_directory(directory, f"*{self._prefix}*"):
                uid = name.partition(self._prefix)[2].partition(_SUFFIX)[0]
                if uid not in kept_uids:
                    remove_file(self._host.resolve_path(self._get_path(directory, uid)))

    def _get_path(self, directory: str | None, uid: str) -> str:
        return f"{directory}/{self._prefix}{uid}{_SUFFIX}"
