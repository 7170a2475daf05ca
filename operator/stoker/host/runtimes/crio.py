"""CRI-O's config. CDI is always enabled, and drop-in files are merged key by key."""

from stoker.host.runtimes import toml_edit
from stoker.host.runtimes.base import HANDLER_NAME, NVIDIA_DEFAULT_PATTERN, RuntimeAdapter
from stoker.host.runtimes.hunks import MARKER_COMMENT
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles

_RUNTIME_KEYS = ("crio", "runtime")


class CRIO(RuntimeAdapter):
    name = "CRI-O"
    units = ("crio.service", "cri-o.service")
    shares_cgroup = False

    def __init__(self, process: RuntimeProcess) -> None:
        self._config_path = process.get_path_option("config", "c", default="/etc/crio/crio.conf")
        self._drop_in_directory = process.get_path_option(
            "config-dir", "d", default="/etc/crio/crio.conf.d"
        )
        self._default_runtime = process.get_option("default-runtime")
        self.check_command = (process.program, *process.arguments[1:], "config")

    def list_config_files(self, staged: StagedFiles) -> list[str]:
        drop_ins = (
            f"{self._drop_in_directory}/{name}"
            for name in staged.host.list_directory(self._drop_in_directory)
        )
        return list(filter(staged.host.find_file, (self._config_path, *drop_ins)))

    def enable_cdi(self, staged: StagedFiles) -> None:
        """Do nothing: CRI-O has no setting that disables CDI."""

    def add_handler(self, staged: StagedFiles, program: str) -> None:
        """Copy the default runtime's settings, because packages install conmon outside PATH."""
        default, runtimes = self.read_runtimes(staged)
        base_settings = dict(runtimes.get(default, {}))
        base_settings.pop("runtime_root", None)
        handler = base_settings | {"runtime_path": program, "runtime_type": "oci"}
        path, keys = (
            f"{self._drop_in_directory}/99-stoker.conf",
            (*_RUNTIME_KEYS, "runtimes", HANDLER_NAME),
        )
        staged.create_if_missing(path, program, f"{MARKER_COMMENT} It goes with the ClusterPolicy.")
        staged.read_toml(path)
        text = staged.read_text(path) or ""
        staged.stage_edit(
            path, program, toml_edit.add_table(text, keys, handler, NVIDIA_DEFAULT_PATTERN)
        )

    def read_runtimes(self, staged: StagedFiles) -> tuple[str, dict[str, toml_edit.Table]]:
        """Return the name of the default runtime, and each runtime's settings."""
        default = None
        runtimes: dict[str, toml_edit.Table] = {}
        for path in self.list_config_files(staged):
            settings = staged.read_toml(path)
            default = toml_edit.get_nested(settings, *_RUNTIME_KEYS, "default_runtime") or default
            if isinstance(
                declared := toml_edit.get_nested(settings, *_RUNTIME_KEYS, "runtimes"), dict
            ):
                runtimes |= {
                    name: table for name, table in declared.items() if isinstance(table, dict)
                }
        return str(
            self._default_runtime or default or ("crun" if "crun" in runtimes else "runc")
        ), runtimes
