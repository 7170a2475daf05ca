"""The files that Stoker creates on a host and removes, and the checkpoint that tracks them."""

import errno
import json
import os
from pathlib import Path

import pytest

from stoker.components.checkpoint import PATH, Checkpoint, CheckpointStore
from stoker.components.managed_files import ManagedFiles, ManagedSymlink
from stoker.core.hardware import GPUInfo, Inventory
from tests.support import factories

SPEC = "/var/run/cdi/stoker.dev-gpu.json"

# As the first release wrote it. Every later release must read it.
FORMAT_1 = """{"format": 1, "spec": {"fallback": {"mode": "Taint"}}, "made": {"/run/cdi": null},
"bootId": "b", "driverVersion": "580.95.05", "inventory": {"cuda_version": [13, 0], "gpus": [
{"address": "0000:00:00.0", "uuid": "GPU-0", "minor": 1, "name": "Tesla T4", "memory_mib": 15360,
"compute_capability": [7, 5], "mig_enabled": null, "fabric_ready": null, "clique": null,
"unanswered": {}}]}, "proofs": {"GPU-0": {"result": "passed", "detail": "", "integrated": false,
"memory_mib": 15000, "name": "Tesla T4", "compute_capability": [7, 5]}}}"""


def list_paths(host):
    return sorted(str(path.relative_to(host.root)) for path in host.root.rglob("*"))


def load_managed_files(host):
    store = CheckpointStore(host)
    return ManagedFiles(host, store), store


@pytest.fixture(autouse=True)
def standard_directories(host):
    for directory in ("run", "var/lib", "dev/char"):
        (host.root / directory).mkdir(parents=True)
    (host.root / "var/run").symlink_to("/run")


def test_erase_after_restart_removes_only_managed_paths(host, tmp_path):
    (host.root / "dev/char/195:0").symlink_to("../udevs-own")
    (tmp_path / "hook").write_text("program")
    before = list_paths(host)
    desired = {
        "/var/lib/stoker/hook": tmp_path / "hook",
        SPEC: b"{}",
        "/dev/char/195:0": ManagedSymlink("../nvidia0"),
        "/dev/char/195:1": ManagedSymlink("../nvidia1"),
    }

    load_managed_files(host)[0].sync_files(desired)
    assert (host.root / "run/cdi/stoker.dev-gpu.json").read_bytes() == b"{}"
    assert os.access(host.root / "var/lib/stoker/hook", os.X_OK)

    load_managed_files(host)[0].erase()
    assert list_paths(host) == before


def test_erase_keeps_symlink_that_has_a_new_target(host):
    load_managed_files(host)[0].sync_files({"/dev/char/510:0": ManagedSymlink("../nvidia-uvm")})
    link = host.root / "dev/char/510:0"
    link.unlink()
    link.symlink_to("../hidraw0")

    load_managed_files(host)[0].erase()

    assert str(link.readlink()) == "../hidraw0"


def test_erase_succeeds_after_failed_write_on_read_only_host(host, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    (host.root / "run/cdi").mkdir()
    managed_files, store = load_managed_files(host)
    for method_name in ("open", "unlink", "mkdir"):
        monkeypatch.setattr(Path, method_name, raise_read_only)
    with pytest.raises(OSError, match="Read-only"):
        managed_files.sync_files({SPEC: b"{}"})
    assert SPEC in store.state.managed_paths

    managed_files.erase()

    assert store.state.managed_paths == {}


def test_directory_with_unmanaged_files_is_kept(host):
    managed_files, _ = load_managed_files(host)
    managed_files.sync_files({SPEC: b"{}"})
    (host.root / "run/cdi/theirs.json").touch()

    managed_files.sync_files({})

    assert host.list_directory("/run/cdi") == ["theirs.json"]


def test_up_to_date_files_are_not_rewritten(host):
    load_managed_files(host)[0].sync_files({SPEC: b"{}"})
    inodes = [host.resolve_path(path).stat().st_ino for path in (SPEC, PATH)]

    managed_files, store = load_managed_files(host)
    managed_files.sync_files({SPEC: b"{}"})
    store.update()

    assert [host.resolve_path(path).stat().st_ino for path in (SPEC, PATH)] == inodes


def test_failed_write_keeps_old_spec_and_no_temporary_file(host, monkeypatch):
    managed_files, _ = load_managed_files(host)
    managed_files.sync_files({SPEC: b"old"})

    def raise_disk_full(_):
        assert [name for name in host.list_directory("/run/cdi") if name.endswith(".json")] == [
            "stoker.dev-gpu.json"
        ]
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        managed_files.sync_files({SPEC: b"new"})

    assert (host.read_text(SPEC), host.list_directory("/run/cdi")) == (
        "old",
        ["stoker.dev-gpu.json"],
    )


def test_format_1_checkpoint_loads_and_round_trips(host):
    host.resolve_path(PATH).parent.mkdir()
    host.resolve_path(PATH).write_text(FORMAT_1)

    store = CheckpointStore(host)
    t4 = GPUInfo("0000:00:00.0", "GPU-0", 1, "Tesla T4", 15360, (7, 5))
    assert store.state.inventory == Inventory((t4,), (13, 0))
    assert store.state.passed_checks == {"GPU-0": factories.PASSED_CHECK}
    assert (store.state.spec.fallback.mode, store.state.boot_id) == ("Taint", "b")

    store.update(boot_id="c")
    assert CheckpointStore(host).state == store.state


@pytest.mark.parametrize("text", ["", FORMAT_1[:100], "[]", '{"format": 99}', "[" * 5000, "\0" * 9])
def test_unreadable_checkpoint_loads_as_empty(host, text):
    host.resolve_path(PATH).parent.mkdir()
    host.resolve_path(PATH).write_text(text)

    assert CheckpointStore(host).state == Checkpoint()


@pytest.mark.parametrize("damage", [{"proofs": 7}, {"proofs": {"GPU-0": []}, "format": 99}])
def test_damaged_or_newer_checkpoint_drops_only_invalid_fields(host, damage):
    host.resolve_path(PATH).parent.mkdir()
    host.resolve_path(PATH).write_text(FORMAT_1)
    intact_state = CheckpointStore(host).state

    host.resolve_path(PATH).write_text(json.dumps(json.loads(FORMAT_1) | damage))

    assert intact_state.passed_checks
    assert CheckpointStore(host).state == intact_state.model_copy(update={"passed_checks": {}})
