"""The node directories that the chart configures, and the resulting CDI spec directories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

_CDI_STATIC, _CDI_DYNAMIC = "/etc/cdi", "/var/run/cdi"
_ENVIRONMENT_VARIABLES = {
    "kubelet": "STOKER_KUBELET_ROOT",
    "cdi_static": "STOKER_CDI_STATIC",
    "cdi_dynamic": "STOKER_CDI_DYNAMIC",
}


@dataclass(frozen=True)
class NodePaths:
    """An empty path is auto-detected. Nodes can differ, so a set path may not apply to all."""

    kubelet: str = ""
    cdi_static: str = ""
    cdi_dynamic: str = ""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        return cls(
            **{field: environment.get(name, "") for field, name in _ENVIRONMENT_VARIABLES.items()}
        )

    @property
    def environment(self) -> dict[str, str]:
        return {
            name: path
            for field, name in _ENVIRONMENT_VARIABLES.items()
            if (path := getattr(self, field))
        }

    @property
    def has_cdi_directory(self) -> bool:
        return bool(self.cdi_static or self.cdi_dynamic)

    @property
    def cdi_directories(self) -> tuple[str, str]:
        return self.cdi_static or _CDI_STATIC, self.cdi_dynamic or _CDI_DYNAMIC

    def list_spec_directories(self, runtime_directories: Sequence[str]) -> list[str]:
        """Return every directory that could contain the CDI spec, in order of preference."""
        directories = (
            self.cdi_directories[1],
            self.cdi_static,
            _CDI_DYNAMIC,
            *reversed(runtime_directories),
        )
        return list(dict.fromkeys(filter(None, directories)))
