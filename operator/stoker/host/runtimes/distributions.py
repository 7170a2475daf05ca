"""Kubernetes distributions that bundle containerd and render its config at each start."""

import posixpath
import re
from collections.abc import Sequence

from stoker.host.runtimes import toml_edit
from stoker.host.runtimes.base import CDI_PURPOSE
from stoker.host.runtimes.containerd import CRI_TABLES, SPEC_DIRECTORIES_KEY, Containerd
from stoker.host.runtimes.hunks import MARKER_COMMENT
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError

_BASE_TEMPLATE_LINE = '{{ template "base" . }}'
_INCLUDES_BASE = re.compile(r'\{\{-?\s*template\s+"base"')
_PROGRAM_IN_DATA_DIRECTORY = re.compile(r"(.*)/data/[^/]+/bin/[^/]+")


class K3s(Containerd):
    name = "K3s"
    units: Sequence[str] = ("k3s.service", "k3s-agent.service")
    disruption = "restarts the kubelet and, on a server, the control plane"
    searches_path = True

    def get_config_path(self, process: RuntimeProcess) -> str:
        """K3s erases containerd's flags from its title, but runs it from DATA/data/HASH/bin.

        containerd's default path must never apply: on a K3s node that file is Docker's.
        """
        if process.get_option("config", "c"):
            return super().get_config_path(process)
        if match := _PROGRAM_IN_DATA_DIRECTORY.fullmatch(process.program):
            return f"{match[1]}/agent/etc/containerd/config.toml"
        raise UnsafeEditError(
            f"The data directory of {self.name} cannot be derived from {process.program}. "
            "Change containerd's config yourself."
        )

    def enable_cdi(self, staged: StagedFiles) -> None:
        v3_template, v2_template = self._get_template_paths()
        has_no_template = (
            staged.read_text(v3_template) is None and staged.read_text(v2_template) is None
        )
        path, cri = self._locate_setting(staged, CDI_PURPOSE, "enable_cdi")
        if not (has_no_template and self.release == (1, 7) and path == self.config_path):
            super().enable_cdi(staged)
            return
        # The base template declares the CRI table, and a second declaration stops K3s. containerd
        # 1.7 accepts a dotted key above that declaration. containerd 2 does not, but a K3s that
        # bundles it prefers the v3 template, which must therefore exist before any upgrade.
        comment = (
            f"{MARKER_COMMENT} With containerd 2, this file is read in place of config.toml.tmpl."
        )
        staged.create_if_missing(v3_template, CDI_PURPOSE, comment, _BASE_TEMPLATE_LINE)
        staged.create_if_missing(v2_template, CDI_PURPOSE, _BASE_TEMPLATE_LINE)
        for target in (v2_template, self.config_path):
            staged.apply_hunks(
                target, CDI_PURPOSE, [toml_edit.build_top_level_hunk((*cri, "enable_cdi"), True)]
            )

    def set_cdi_directories(
        self, staged: StagedFiles, purpose: str, directories: Sequence[str]
    ) -> None:
        """A config with a dotted key above its table is invalid TOML, so it is edited as text."""
        _, v2_template = self._get_template_paths()
        rendered = staged.read_text(self.config_path) or ""
        for cri in (("plugins", name) for name in CRI_TABLES.values()):
            if toml_edit.build_top_level_hunk((*cri, "enable_cdi"), True).is_applied(rendered):
                if SPEC_DIRECTORIES_KEY not in rendered + (staged.read_text(v2_template) or ""):
                    setting = toml_edit.build_top_level_hunk(
                        (*cri, SPEC_DIRECTORIES_KEY), directories
                    )
                    for target in (v2_template, self.config_path):
                        staged.apply_hunks(target, purpose, [setting])
                return
        super().set_cdi_directories(staged, purpose, directories)

    def add_handler(self, staged: StagedFiles, program: str) -> None:
        """Do nothing: K3s declares the handler on restart, so a table would be a duplicate."""

    def list_config_files(self, staged: StagedFiles) -> list[str]:
        return [*self._get_template_paths(), *self.list_loaded_files(staged)]

    def get_template_path(self, staged: StagedFiles) -> str:
        v3_template, v2_template = self._get_template_paths()
        path = (
            v3_template
            if self.release >= (2,) and staged.read_text(v3_template) is not None
            else v2_template
        )
        text = staged.read_text(path)
        if text is None or _INCLUDES_BASE.search(text):
            raise UnsafeEditError(
                f"{path} builds on the base template, whose CRI table cannot be declared again. "
                f"A {self.name} with containerd 2 has CDI on."
            )
        return path

    def _get_template_paths(self) -> tuple[str, str]:
        directory = posixpath.dirname(self.config_path)
        return f"{directory}/config-v3.toml.tmpl", f"{directory}/config.toml.tmpl"


class RKE2(K3s):
    name = "RKE2"
    units = ("rke2-server.service", "rke2-agent.service")


class MicroK8s(Containerd):
    name = "MicroK8s"
    units = ("snap.microk8s.daemon-containerd.service",)

    def __init__(self, process: RuntimeProcess, version: str) -> None:
        super().__init__(process, version)
        # A snap refresh copies the files to a new revision, so edits are recorded under `current`.
        self.config_path = re.sub(r"^(/var/snap/microk8s)/x?\d+/", r"\1/current/", self.config_path)

    def list_config_files(self, staged: StagedFiles) -> list[str]:
        return [self.get_template_path(staged), *self.list_loaded_files(staged)]

    def get_template_path(self, staged: StagedFiles) -> str:
        return f"{posixpath.dirname(self.config_path)}/containerd-template.toml"


class K0s(Containerd):
    """k0s with a config that the admin manages. k0s reads it only at startup."""

    name = "k0s"
    units = ("k0sworker.service", "k0scontroller.service")
    disruption: str | None = "restarts the kubelet and, on a controller, the control plane"


class ManagedK0s(K0s):
    """k0s with its default config: it merges drop-ins, and restarts containerd when one changes."""

    MARKER = "# k0s_managed=true"
    disruption = None
    restarts_itself = True

    def __init__(self, process: RuntimeProcess, version: str) -> None:
        super().__init__(process, version)
        self._drop_in_path = f"{posixpath.dirname(self.config_path)}/containerd.d/zz-stoker.toml"
        self.check_command = (
            self.check_command[0],
            "--config",
            self._drop_in_path,
            "config",
            "dump",
        )

    def _locate_setting(
        self, staged: StagedFiles, purpose: str, *keys: str
    ) -> tuple[str, toml_edit.Keys]:
        version = 3 if staged.read_toml(self.config_path).get("version", 2) != 2 else 2
        staged.create_if_missing(
            self._drop_in_path, purpose, MARKER_COMMENT, f"version = {version}"
        )
        return self._drop_in_path, ("plugins", CRI_TABLES[version])
