"""containerd's config: which file determines each setting, and the edits to make in it."""

import posixpath
import re
from collections.abc import Callable, Sequence

from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import toml_edit
from stoker.host.runtimes.base import (
    CDI_PURPOSE,
    HANDLER_NAME,
    NVIDIA_DEFAULT_PATTERN,
    RuntimeAdapter,
)
from stoker.host.runtimes.hunks import MARKER_COMMENT, Hunk
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles, UnsafeEditError

CRI_TABLES = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
_RUNC_SETTINGS = {"runtime_type": "io.containerd.runc.v2"}
SPEC_DIRECTORIES_KEY = "cdi_spec_dirs"
_MAX_FILES = 256

HunkFinder = Callable[[str], tuple[str, list[Hunk]] | None]


def get_containerd_config_path(process: RuntimeProcess) -> str:
    return process.get_path_option("config", "c", default="/etc/containerd/config.toml")


class Containerd(RuntimeAdapter):
    name = "containerd"
    units: Sequence[str] = ("containerd.service",)

    def __init__(self, process: RuntimeProcess, version: str) -> None:
        self.config_path = self.get_config_path(process)
        self.version = version
        self.release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        # K3s has a multi-call binary, which dispatches on the name that it is called by.
        program = posixpath.join(posixpath.dirname(process.program), "containerd")
        self.check_command = (program, "--config", self.config_path, "config", "dump")

    def get_config_path(self, process: RuntimeProcess) -> str:
        return get_containerd_config_path(process)

    def list_config_files(self, staged: StagedFiles) -> list[str]:
        return self.list_loaded_files(staged)

    def enable_cdi(self, staged: StagedFiles) -> None:
        if self.release < (1, 7):
            raise UnsafeEditError(
                f"containerd {self.version} has no CDI support, which requires 1.7."
            )
        path, cri = self._locate_setting(staged, CDI_PURPOSE, "enable_cdi")
        if toml_edit.get_nested(staged.read_toml(path), *cri, "enable_cdi") is not True:
            self._stage_edit(
                staged,
                path,
                CDI_PURPOSE,
                lambda text: toml_edit.set_true(text, (*cri, "enable_cdi")),
            )

    def set_cdi_directories(
        self, staged: StagedFiles, purpose: str, directories: Sequence[str]
    ) -> None:
        path, cri = self._locate_setting(staged, purpose, SPEC_DIRECTORIES_KEY)
        keys = (*cri, SPEC_DIRECTORIES_KEY)
        configured = toml_edit.get_nested(staged.read_toml(path), *keys)
        if not (
            isinstance(configured, list)
            and all(directory in configured for directory in directories)
        ):
            self._stage_edit(
                staged, path, purpose, lambda text: toml_edit.set_list(text, keys, directories)
            )

    def add_handler(self, staged: StagedFiles, program: str) -> None:
        """Copy the default runtime's settings, because SystemdCgroup must be equal in both."""
        default_name = self._get_setting(staged, "containerd", "default_runtime_name") or "runc"
        default = self._get_setting(staged, "containerd", "runtimes", str(default_name))
        base_settings = _RUNC_SETTINGS | (default if isinstance(default, dict) else {})
        options = base_settings.get("options", {})
        if base_settings["runtime_type"] != _RUNC_SETTINGS["runtime_type"] or not isinstance(
            options, dict
        ):
            raise UnsafeEditError(
                f"The default runtime, {default_name}, is not a runc-type runtime."
            )
        path, cri = self._locate_setting(staged, program, "containerd", "runtimes")
        runtimes = (*cri, "containerd", "runtimes")
        if self.release < (2,) and not self._get_setting(staged, "containerd", "runtimes"):
            # Declaring any runtime drops the built-in one.
            self._add_table(
                staged, path, program, (*runtimes, "runc"), _RUNC_SETTINGS, r"^[^#\n]*\.runtimes\b"
            )
        if self._get_setting(staged, "containerd", "runtimes", HANDLER_NAME) is None:
            handler = base_settings | {"options": options | {"BinaryName": program}}
            self._add_table(
                staged, path, program, (*runtimes, HANDLER_NAME), handler, NVIDIA_DEFAULT_PATTERN
            )

    def list_loaded_files(self, staged: StagedFiles) -> list[str]:
        """Return the config and its imports in containerd's order: breadth first, each once."""
        paths = [self.config_path]
        for path in paths:
            imports = staged.read_toml(path).get("imports")
            for pattern in map(str, imports if isinstance(imports, list) else ()):
                absolute = posixpath.normpath(posixpath.join(posixpath.dirname(path), pattern))
                paths += [
                    match for match in _expand_glob(staged.host, absolute) if match not in paths
                ]
            if len(paths) > _MAX_FILES:
                raise UnsafeEditError(f"{self.config_path} imports more than {_MAX_FILES} files.")
        return paths

    def get_template_path(self, staged: StagedFiles) -> str | None:
        """Return the template from which the main config is rendered at each start, if any."""
        return None

    def _list_cri_tables(self, staged: StagedFiles) -> list[tuple[str, toml_edit.Keys]]:
        """Return the effective CRI tables. Before containerd 2, each replaces the previous one."""
        tables: list[tuple[str, toml_edit.Keys]] = [
            (path, cri)
            for path in self.list_loaded_files(staged)
            if toml_edit.get_nested(
                staged.read_toml(path), *(cri := self._get_cri_keys(staged, path))
            )
            is not None
        ]
        return tables if self.release >= (2,) else tables[-1:]

    def _get_cri_keys(self, staged: StagedFiles, path: str) -> toml_edit.Keys:
        """containerd 2 uses each file's own `version`; 1.7 uses the last one for all files."""
        files = [path] if self.release >= (2,) else self.list_loaded_files(staged)
        versions = (staged.read_toml(candidate).get("version") for candidate in reversed(files))
        version = next(
            (candidate for candidate in versions if isinstance(candidate, int) and candidate > 0),
            None,
        )
        if version is None and self.release >= (2,):
            plugins = staged.read_toml(path).get("plugins")
            used_versions = [
                config_version
                for config_version, name in CRI_TABLES.items()
                if toml_edit.get_nested(plugins, name) is not None
            ]
            version = max(used_versions, default=None)
        return "plugins", CRI_TABLES[min(version or 1, 3)]

    def _list_tables_with_setting(
        self, staged: StagedFiles, keys: toml_edit.Keys
    ) -> list[tuple[str, toml_edit.Keys]]:
        return [
            (path, cri)
            for path, cri in self._list_cri_tables(staged)
            if toml_edit.get_nested(staged.read_toml(path), *cri, *keys) is not None
        ]

    def _get_setting(self, staged: StagedFiles, *keys: str) -> object:
        value = None
        for path, cri in self._list_tables_with_setting(staged, keys):
            value = _deep_merge(value, toml_edit.get_nested(staged.read_toml(path), *cri, *keys))
        return value

    def _locate_setting(
        self, staged: StagedFiles, purpose: str, *keys: str
    ) -> tuple[str, toml_edit.Keys]:
        """Return the file and CRI table that take precedence for `keys`, creating the config if
        needed.
        """
        if tables := self._list_tables_with_setting(staged, keys) or self._list_cri_tables(staged):
            return tables[-1]
        staged.create_if_missing(
            self.config_path,
            purpose,
            MARKER_COMMENT,
            f"version = {3 if self.release >= (2,) else 2}",
        )
        return self.config_path, self._get_cri_keys(staged, self.config_path)

    def _add_table(
        self,
        staged: StagedFiles,
        path: str,
        purpose: str,
        keys: toml_edit.Keys,
        table: toml_edit.Table,
        needed_by: str,
    ) -> None:
        self._stage_edit(
            staged, path, purpose, lambda text: toml_edit.add_table(text, keys, table, needed_by)
        )

    def _stage_edit(
        self, staged: StagedFiles, path: str, purpose: str, find_hunks: HunkFinder
    ) -> None:
        """Edit both a rendered file and its template, so that containerd can validate it first."""
        result = find_hunks(staged.read_text(path) or "")
        staged.stage_edit(path, purpose, result)
        if result and path == self.config_path and (template := self.get_template_path(staged)):
            staged.apply_hunks(template, purpose, result[1])


def _expand_glob(host: HostFilesystem, pattern: str) -> list[str]:
    if "*" not in pattern:
        return [pattern]
    paths = [""]
    for part in pattern.split("/")[1:]:
        paths = [
            f"{parent}/{name}"
            for parent in paths
            for name in host.list_directory(parent or "/", part)
        ]
    return paths


def _deep_merge(base: object, override: object) -> object:
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {key: _deep_merge(base.get(key), value) for key, value in override.items()}
    return override
