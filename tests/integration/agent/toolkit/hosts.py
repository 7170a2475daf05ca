"""A fake host of a few files, to which planned config changes are applied directly."""

from pathlib import Path

from stoker.api.toolkit import Toolkit
from stoker.core.hardware import RuntimeInfo
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes.detect import create_adapter
from stoker.host.runtimes.plan import plan_config_change
from stoker.host.runtimes.process import RuntimeProcess
from stoker.host.runtimes.staged_files import StagedFiles

PROGRAM = "/usr/bin/nvidia-container-runtime"
CRI = '[plugins."io.containerd.grpc.v1.cri"]'


class FakeHost:
    def __init__(
        self, root, files, command="/usr/bin/containerd", socket="/run/containerd.sock", exe=None
    ):
        self.host, self.socket, self.edits = HostFilesystem(Path(root)), socket, []
        self.process = RuntimeProcess(tuple(command.split()), exe or command.split()[0])
        self.write_files({PROGRAM: "", **files})
        self.original_files = self.read_files()

    def write_files(self, files):
        for path, text in files.items():
            target = self.host.resolve_path(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                target.unlink()
            else:
                target.write_bytes(text.encode())

    def read_files(self):
        paths = filter(Path.is_file, self.host.root.rglob("*"))
        return {
            f"/{path.relative_to(self.host.root)}": path.read_bytes().decode() for path in paths
        }

    def read_changed_files(self):
        return {
            path: text
            for path, text in self.read_files().items()
            if text != self.original_files.get(path)
        }

    def configure(self, version="1.7.24", name="containerd", cdi=False, nvidia="None"):
        runtime = RuntimeInfo(name, version, ("/etc/cdi",) if cdi else ())
        self.adapter = create_adapter(self.host, runtime, self.socket, self.process)
        staged = StagedFiles(self.host, self.edits)
        config_plan = plan_config_change(
            Toolkit(nvidia_runtime=nvidia), runtime, self.adapter, staged
        )
        self.write_files(staged.changes)
        self.edits = staged.edits
        return config_plan

    def revert_edits(self):
        staged = StagedFiles(self.host, self.edits)
        staged.revert_edits(lambda _: True)
        self.write_files(staged.changes)
        return self.read_files()
