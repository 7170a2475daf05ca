"""The node's side of installing a driver, in cases that the lab cannot reproduce."""

import fnmatch
import shutil
from unittest.mock import AsyncMock, Mock

import pytest

from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import InstallerSpec
from stoker.components.checkpoint import CheckpointStore
from stoker.components.driver import preflight
from stoker.components.driver.agent import installer_files
from stoker.components.driver.agent.component import DriverComponent
from stoker.components.driver.agent.unloader import DriverUnloader
from stoker.components.driver.preflight import InstallerState
from stoker.core.reasons import Reason
from stoker.gpu import processes
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import nvidia
from tests.support.rollout_simulation import make_build

UID = "0a1b2c3d-0000-4000-8000-0123456789ab"
CHANGE = InstallerSpec(step="Drain", current=make_build(), next=make_build({"version": "580.1.1"}))


@pytest.mark.parametrize(
    ("installer_state", "on_disk", "owner"),
    [
        (InstallerState(is_loaded=False), False, "Nobody"),
        (InstallerState(is_loaded=False), True, "Host"),
        (InstallerState(is_loaded=True), False, "Host"),  # Such as another operator's container.
        (
            InstallerState(is_loaded=True, permit="r"),
            True,
            "Host",
        ),  # Installed while Stoker's image could not be pulled.
        (InstallerState(is_loaded=True, permit="r", has_started=True), True, "Stoker"),
        (InstallerState(is_loaded=True, permit=""), False, "Stoker"),  # Left by a forced removal.
    ],
)
def test_driver_is_stokers_only_if_stoker_permitted_it(installer_state, on_disk, owner):
    assert installer_state.get_owner(installed_on_host=on_disk) == owner


def create_process(root, pid, command, *, state="S", pending=0, mounts=""):
    directory = root / "proc" / str(pid)
    (directory / "fd").mkdir(parents=True)
    (directory / "fd/3").symlink_to("/dev/nvidiactl")
    # The pending signals are the 31st field of proc_pid_stat(5).
    (directory / "stat").write_text(f"{pid} ({command}) {state} 1 {'0 ' * 26}{pending} 0 0")
    (directory / "cgroup").write_text(f"0::/kubepods/pod{UID}/c")
    (directory / "mountinfo").write_text(mounts)


def test_installer_daemon_is_recognized_and_unkillable_process_is_stuck(
    tmp_path,
):
    (tmp_path / f"var/log/pods/ml_train_{UID}").mkdir(parents=True)
    create_process(
        tmp_path, 7, "nvidia-persiste", mounts="1 / /run/nvidia rw\n2 / /host-etc/os-release ro"
    )
    create_process(tmp_path, 8, "python", state="D")
    create_process(tmp_path, 9, "python", state="D", pending=1 << 8)

    daemon, busy, stuck = processes.list_driver_processes(HostFilesystem(tmp_path))

    assert (daemon.installer, busy.installer) == (True, False)
    assert preflight.check_driver_in_use(CHANGE, {}, [busy]).reason.name == "GPUHeld"
    assert preflight.check_driver_in_use(CHANGE, {}, [busy, stuck]).message.startswith(
        "python (pid 9, pod ml/train) cannot be killed. Reboot"
    )


def test_pod_name_lookup_caches_no_pattern(tmp_path):
    (tmp_path / f"var/log/pods/ml_train_{UID}").mkdir(parents=True)
    create_process(tmp_path, 8, "python")
    processes.list_driver_processes(HostFilesystem(tmp_path))
    patterns = fnmatch._compile_pattern.cache_info().misses
    (tmp_path / "proc/8/cgroup").write_text(f"0::/kubepods/pod{UID.replace('0a', 'ff')}/c")

    (gpu_process,) = processes.list_driver_processes(HostFilesystem(tmp_path))

    assert (gpu_process.pod_uid[:2], gpu_process.pod_name) == ("ff", None)
    assert fnmatch._compile_pattern.cache_info().misses == patterns


def test_driver_counts_as_in_use_while_kubelet_is_unavailable():
    assert preflight.check_driver_in_use(CHANGE, {}, []) is None
    assert preflight.check_driver_in_use(CHANGE, None, [])


@pytest.mark.parametrize(("attempt", "expected"), [(None, None), ("1", Reason.WaitingForPods)])
async def test_only_rollout_waits_for_pod_whose_claim_survived_reboot(tmp_path, attempt, expected):
    (tmp_path / "proc").mkdir()
    host, installer = (
        HostFilesystem(tmp_path),
        CHANGE.model_copy(update={"attempt": attempt, "proved_gpus": 1}),
    )
    pod_resources = Mock(list_pods_by_gpu=AsyncMock(return_value={"GPU-0": ["ml/train"]}))

    usage = await DriverUnloader(host, CheckpointStore(host), pod_resources).check_usage(installer)

    assert (usage.blocker and usage.blocker.reason) is expected


def write_installer_files(root, ready_revision):
    for path, text in {
        "/sys/module/nvidia/version": "580.95.05",
        "/run/nvidia/nvidia-driver.pid": "7",
        "/proc/7/cmdline": "bash\0/usr/local/bin/nvidia-driver\0init",
        "/proc/1/mountinfo": "",
        f"{names.DRIVER_ROOT}/usr/file": "",
        names.DRIVER_READY_FILE: ready_revision,
    }.items():
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (root / path[1:]).write_text(text)


@pytest.mark.parametrize("removed_path", ["/proc/7", f"{names.DRIVER_ROOT}/usr"])
def test_ready_file_is_ignored_without_installer_process_or_root(tmp_path, removed_path):
    host, installer = HostFilesystem(tmp_path), InstallerSpec(current=make_build())
    write_installer_files(tmp_path, installer.current.revision)
    installer_files.write_permit(host, installer.current.revision)
    assert installer_files.read_installer_state(host).is_ready_for(installer)

    shutil.rmtree(host.resolve_path(removed_path))

    assert not installer_files.read_installer_state(host).is_ready_for(installer)


@pytest.mark.parametrize(
    ("ready_revision", "owner"), [(make_build().revision, "Stoker"), ("", "Host")]
)
async def test_deleted_permit_is_restored_only_for_stoker_installer(
    tmp_path, ready_revision, owner
):
    write_installer_files(tmp_path, ready_revision)
    spec = GPUNodeSpec(installer=InstallerSpec(current=make_build()))

    host_state = await DriverComponent(HostFilesystem(tmp_path)).observe(spec, {})

    assert host_state.platform.owner == owner


def test_host_toolkit_must_be_configured_with_driver_root(tmp_path):
    host, root = HostFilesystem(tmp_path), "/run/nvidia/driver"
    config = tmp_path / "etc/nvidia-container-runtime/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text(f'[nvidia-container-cli]\n#root = "{root}"\n')
    assert nvidia.check_driver_root_setting(host, "") is None
    assert "nvidia-ctk config" in nvidia.check_driver_root_setting(host, root)

    config.write_text(f'[nvidia-container-cli]\nroot = "{root}"\n')

    assert nvidia.check_driver_root_setting(host, root) is None
