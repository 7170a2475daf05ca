"""The agent's side of transaction.sh: staging a change, and reporting the runtime's state."""

import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stoker.host.atomic_write import remove_file, write_atomically
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import systemd
from stoker.host.runtimes.staged_files import StagedFiles

DONE = "done"
UNIT = "stoker-runtime-change.service"
_RECOVERY_UNIT = "stoker-runtime-recovery.service"
_SCRIPT = Path(__file__).with_name("transaction.sh")


@dataclass(frozen=True)
class Restart:
    unit: str | None
    """The systemd unit to restart, or None if the runtime restarts itself."""
    check_command: Sequence[str] = ()
    timeout_seconds: int = 60
    """How long the runtime may take to respond after systemd has started it."""


@dataclass(frozen=True)
class Transaction:
    host: HostFilesystem
    directory: str = "/var/lib/stoker/runtime-change"
    unit_directory: str = "/etc/systemd/system"

    @property
    def is_open(self) -> bool:
        return self._get_path("settings").exists()

    @property
    def has_started(self) -> bool:
        return self._get_path("backed-up").exists()

    @property
    def command(self) -> tuple[str, str]:
        return "/bin/sh", f"{self.directory}/{_SCRIPT.name}"

    @property
    def outcome(self) -> str | None:
        """DONE or an error message, or None while the script is running."""
        return self.host.read_text(f"{self.directory}/outcome")

    def stage(self, staged: StagedFiles, restart: Restart | None) -> None:
        self.close()
        try:
            self._get_path("").mkdir(mode=0o700, parents=True)  # Configs can hold passwords.
            for index, (path, new_text) in enumerate(staged.changes.items()):
                parts = {
                    "path": self.host.resolve_symlinks(path),
                    "before": staged.original_texts[path],
                }
                self._get_path(f"files/{index:03}").mkdir(parents=True)
                for name, text in (parts | {"after": new_text}).items():
                    if text is not None:
                        self._write_file(f"files/{index:03}/{name}", text)
            self._write_file(_SCRIPT.name, _SCRIPT.read_text())
            self._write_file("settings", self._render_settings(staged, restart))
            if restart:
                self._install_recovery_unit(restart)
        except OSError:
            self.close()
            raise

    async def launch(self) -> None:
        """Start the script. If repeated, it reverts a partial change and leaves a finished one."""
        if not await systemd.is_running(self.host, UNIT):
            description = "Stoker changes the container runtime's config"
            await systemd.start_transient_unit(self.host, UNIT, description, *self.command)

    def is_awaiting_result(self, runtime_started_ns: int) -> bool:
        """Only a runtime that started after the files were written can confirm them."""
        try:
            restart_ns = self._get_path("restarting").stat().st_mtime_ns
        except FileNotFoundError:
            return False
        return runtime_started_ns > restart_ns and not self._get_path("verdict").exists()

    def report_result(self, error: str | None) -> None:
        self._write_file("verdict", error or "ok")

    def close(self) -> None:
        for path in self._recovery_unit_paths:
            remove_file(self.host.resolve_entry(path))
        remove_file(self._get_path("settings"))
        with suppress(FileNotFoundError):
            shutil.rmtree(self._get_path(""))

    @property
    def _recovery_unit_paths(self) -> tuple[str, str]:
        return (
            f"{self.unit_directory}/{_RECOVERY_UNIT}",
            f"{self.unit_directory}/multi-user.target.wants/{_RECOVERY_UNIT}",
        )

    def _install_recovery_unit(self, restart: Restart) -> None:
        """Install a unit that reverts the change at the next boot, which a transient unit cannot
        do.

        It needs no daemon-reload, which can revoke running containers' access to their GPUs.
        """
        unit, link = map(self.host.resolve_entry, self._recovery_unit_paths)
        text = (
            "[Unit]\nDescription=Stoker undoes an unfinished change of the container runtime\n"
            f"RequiresMountsFor={self.directory}\nBefore={restart.unit or ''}\n\n"
            f"[Service]\nType=oneshot\nExecStart={' '.join(self.command)} boot\n"
        )
        write_atomically(unit, text.encode(), 0o644)
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(f"../{_RECOVERY_UNIT}")

    def _render_settings(self, staged: StagedFiles, restart: Restart | None) -> str:
        options = restart or Restart(None)
        # containerd runs without a config file, but its check fails if the file is missing.
        removed = {path for path, text in staged.changes.items() if text is None}
        check = (
            options.check_command
            if options.check_command and removed.isdisjoint(options.check_command)
            else ["true"]
        )
        return (
            f"restart={'yes' if restart else 'no'}\n"
            f"unit={shlex.quote(options.unit or '')}\n"
            f"timeout_seconds={options.timeout_seconds}\n"
            f"check_config() {{ timeout 60 {shlex.join(check)}; }}\n"
            f"remove_recovery_unit() {{ rm -f {shlex.join(self._recovery_unit_paths)}; }}\n"
        )

    def _get_path(self, name: str) -> Path:
        return self.host.resolve_path(f"{self.directory}/{name}")

    def _write_file(self, name: str, text: str) -> None:
        write_atomically(self._get_path(name), text.encode(errors="surrogateescape"), 0o600)
