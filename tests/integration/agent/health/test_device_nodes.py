"""Host repairs and GPU reset steps that the simulator does not model."""

import stat

import pytest

from stoker.components.device_state import DeviceStateStore
from stoker.core.hardware import DriverFiles, GPUProcess, HardwareSnapshot
from stoker.gpu import device_nodes as gpu_device_nodes
from stoker.gpu import reset, sysfs
from stoker.host import commands
from stoker.host.commands import HostCommandError
from stoker.host.filesystem import HostFilesystem

DEVICES = "Character devices:\n120 nvidia-frontend\n121 nvidia-uvm\n\nBlock devices:\n9 nvidia\n"
PERSISTENCED = GPUProcess(1, "nvidia-persiste")


def write_file(host, path, text):
    host.resolve_path(path).parent.mkdir(parents=True, exist_ok=True)
    host.resolve_path(path).write_text(text)


@pytest.mark.lab
def test_device_nodes_get_numbers_owner_and_mode_from_driver(host):
    write_file(host, "/proc/devices", DEVICES)
    write_file(host, "/proc/driver/nvidia/params", "DeviceFileGID: 44\nDeviceFileMode: 432\n")
    write_file(host, "/dev/null", "")
    stale = HardwareSnapshot(device_nodes={"/dev/nvidia-uvm": "99:0", "/dev/nvidia0": "120:0"})

    for path, number in gpu_device_nodes.find_missing_nodes(host, stale, {0, 3}).items():
        gpu_device_nodes.create_node(host, path, number)

    assert sysfs.read_device_nodes(host) == {
        "/dev/nvidiactl": "120:255",
        "/dev/nvidia3": "120:3",
        "/dev/nvidia-uvm": "121:0",
        "/dev/nvidia-uvm-tools": "121:1",
    }
    status = host.resolve_path("/dev/nvidia3").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, 44)


def test_device_nodes_are_not_created_if_modify_device_files_is_off(host):
    write_file(host, "/proc/driver/nvidia/params", "ModifyDeviceFiles: 0\n")

    with pytest.raises(PermissionError, match="ModifyDeviceFiles"):
        gpu_device_nodes.create_node(host, "/dev/nvidiactl", 0)


async def test_persistence_mode_is_restored_after_failed_reset(tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text(
        '#!/bin/sh\necho "$*" >> "$0.log"\n[ "$1" = -pm ] || { echo In use.; exit 3; }\n'
    )
    program.chmod(0o755)

    with pytest.raises(
        HostCommandError, match=r"^`nvidia-smi --gpu-reset -i GPU-0` fails: In use\.$"
    ):
        await reset.reset_gpu(
            HostFilesystem(tmp_path.parents[-1]),
            DriverFiles("", {}, {"nvidia-smi": str(program)}),
            DeviceStateStore(HostFilesystem(tmp_path), "boot"),
            "GPU-0",
            [PERSISTENCED],
        )

    assert program.with_suffix(".log").read_text().splitlines() == [
        *("-pm 0 -i GPU-0", "--gpu-reset -i GPU-0", "-pm 1 -i GPU-0")
    ]


def test_pod_process_named_like_persistenced_blocks_reset():
    pod_process = GPUProcess(2, PERSISTENCED.command, pod_uid="uid")

    assert reset.filter_reset_blockers([PERSISTENCED, pod_process]) == [pod_process]


async def test_hanging_command_times_out(tmp_path):
    with pytest.raises(HostCommandError, match="`sleep 1000` hangs"):
        await commands.run_command(
            HostFilesystem(tmp_path.parents[-1]), "/bin/sleep", "1000", timeout_seconds=0.1
        )
