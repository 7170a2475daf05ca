"""Properties of rebuilding lost state. Hypothesis is seeded, so each run has the same examples."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from stoker.agent.state_recovery import StateRecovery
from stoker.api import names
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus, GPUState
from stoker.components import checkpoint, device_state
from stoker.components.checkpoint import Checkpoint, CheckpointStore
from stoker.components.device_state import DeviceState, DeviceStateStore, LayoutChange, VfioBinding
from stoker.components.dra.agent.gpu_configurator import get_cdi_device_ids
from stoker.components.dra.claim_recovery import rebuild_prepared_claim
from stoker.components.state_backup import StateBackup, decode_backup, encode_backup
from stoker.core import node_overrides
from stoker.core.claims import resolve_claim
from stoker.core.gpu_state_machine import HealthHistory, Incident
from stoker.core.health_evaluation import AdminOverrides
from stoker.core.mps import ComputeSettings
from stoker.core.views import NodeView
from stoker.host.filesystem import HostFilesystem
from stoker.host.runtimes import journal
from stoker.host.runtimes.hunks import Hunk
from stoker.host.runtimes.staged_files import FileEdit
from stoker.kubelet.dra_checkpoint import read_prepared_claims
from stoker.kubelet.dra_service import ClaimReference, PreparedDeviceInfo
from tests.support import factories, gpus
from tests.support.agent import make_context
from tests.support.claims import (
    make_allocated_claim,
    make_mps_parameters,
    make_opaque_config,
    make_time_slicing_parameters,
    write_kubelet_checkpoint,
)

SEED = 14
CLAIM = ClaimReference("default", "claim", "claim")
UUIDS = {factories.make_pci_address(index): f"GPU-{index}" for index in range(3)}
QUARANTINED = HealthHistory(GPUState.KEPT_OUT, Incident("XidError", xid=79), faults=(1.0, 2.0))
# None deletes the file, and a number truncates it to that fraction of its size.
DAMAGES = st.none() | st.floats(0, 0.99)


@pytest.fixture
def host(tmp_path):
    return HostFilesystem(tmp_path)


def damage_file(path, damage):
    if damage is None:
        path.unlink()
    else:
        content = path.read_bytes()
        path.write_bytes(content[: int(len(content) * damage)])


def create_recovery(host):
    """With no API client: the tests that use this have no claim of Stoker's to read."""
    store = CheckpointStore(host)
    devices = DeviceStateStore(
        host, factories.BOOT_ID, lambda exists: store.update(has_device_state=exists)
    )
    context = make_context(host, checkpoint=store, device_state=devices)
    return StateRecovery(context), store, devices


@seed(SEED)
@given(st.data())
def test_claim_rebuilt_from_kubelet_checkpoint_equals_original(data):
    placements = data.draw(gpus.generate_instance_sets("h100"))
    static = gpus.make_device_group(gpus.make_geometry("h100", *placements, enabled=True), 1)
    dynamic = gpus.make_device_group(gpus.make_geometry("h100"), 2, on_demand=True)
    groups = [gpus.make_device_group(), static, dynamic]
    starts = {(profile.id, start) for profile, start in placements}
    items = [
        *groups[0].devices,
        *static.devices,
        *(device for device in dynamic.devices if device.placement in starts),
    ]
    devices = data.draw(
        st.lists(st.sampled_from([device.name for device in items]), min_size=1, unique=True)
    )
    sharing = st.sampled_from(
        [
            make_time_slicing_parameters("Long"),
            make_mps_parameters(),
            make_mps_parameters("MigDeviceConfig", multiUser=True),
        ]
    )
    claim = make_allocated_claim(
        *devices, configs=map(make_opaque_config, data.draw(st.lists(sharing, max_size=2)))
    )
    expected = resolve_claim(claim, "node", groups, {})
    response = [
        PreparedDeviceInfo(device.request, device.device, get_cdi_device_ids(CLAIM.uid, device))
        for device in expected.devices
    ]
    with tempfile.TemporaryDirectory() as directory:
        write_kubelet_checkpoint(host := HostFilesystem(Path(directory)), {CLAIM: response})
        (prepared,) = read_prepared_claims(host)

    rebuilt = rebuild_prepared_claim(prepared, claim, "node", UUIDS)
    deleted = rebuild_prepared_claim(prepared, None, "node", UUIDS)

    for actual, original in zip(rebuilt.devices, expected.devices, strict=True):
        assert actual.model_copy(update={"span": original.span}) == original
        assert actual.overlaps(original)
    assert rebuilt.created_placements == deleted.created_placements == expected.placements


@seed(SEED)
@given(st.dictionaries(st.sampled_from([checkpoint.PATH, device_state.PATH]), DAMAGES, min_size=1))
async def test_faults_modes_and_drivers_survive_any_damage_to_the_files(damages):
    with tempfile.TemporaryDirectory() as directory:
        recovery, store, devices = create_recovery(host := HostFilesystem(Path(directory)))
        store.update(spec=GPUNodeSpec(), dra=True, histories={"GPU-0": QUARANTINED})
        devices.update(
            dynamic_mig_gpus=("GPU-1",),
            compute_settings={"GPU-2": ComputeSettings(exclusive=True)},
            layout_change=LayoutChange(key="key", old={}, new={}, failure="NVML refused."),
            vfio_bindings={"0000:03:00.0": VfioBinding(drivers={"0000:03:00.1": "snd_hda_intel"})},
        )
        status = GPUNodeStatus(dra=True, state_backup=recovery.save_state(NodeView("node")))
        for path, damage in damages.items():
            damage_file(host.resolve_path(path), damage)

        recovery, _, _ = create_recovery(host)
        assert recovery.is_pending
        assert await recovery.rebuild_state(GPUNodeSpec(), status) is None

        _, rebuilt_store, rebuilt_devices = create_recovery(host)
        assert rebuilt_devices.state == devices.state
        assert rebuilt_store.state.histories == {"GPU-0": QUARANTINED}
        assert rebuilt_store.state.dra


def test_recovery_is_pending_when_a_stored_checkpoint_records_a_deleted_device_state(host):
    path = host.resolve_path(checkpoint.PATH)
    path.parent.mkdir(parents=True)
    path.write_text('{"format": 2, "spec": {}, "hasBookings": true}')

    recovery, store, _ = create_recovery(host)

    assert not store.is_incomplete
    assert recovery.is_pending


@seed(SEED)
@given(st.sampled_from([checkpoint.PATH, device_state.PATH]), DAMAGES)
def test_running_agent_rewrites_damaged_file(path, damage):
    with tempfile.TemporaryDirectory() as directory:
        recovery, store, devices = create_recovery(host := HostFilesystem(Path(directory)))
        store.update(spec=GPUNodeSpec())
        devices.set_dynamic_mig("GPU-0", is_dynamic=True)
        expected_text = host.read_text(path)
        damage_file(host.resolve_path(path), damage)

        recovery.save_state(NodeView("node"))

        assert host.read_text(path) == expected_text


@seed(SEED)
@given(st.sampled_from([journal.PATH, journal.BACKUP_PATH]), DAMAGES)
def test_runtime_edits_survive_damage_to_either_copy(path, damage):
    edits = (FileEdit("/etc/containerd/config.toml", "cdi", Hunk(("enable_cdi = true",))),)
    with tempfile.TemporaryDirectory() as directory:
        journal.EditJournal(host := HostFilesystem(Path(directory))).update(edits=edits)
        damage_file(host.resolve_path(path), damage)

        assert journal.EditJournal(host).state.edits == edits


@seed(SEED)
@given(st.lists(st.sampled_from(["withdraw", "restore", "unannotate", "relabel", "recreate"])))
def test_only_an_admin_revokes_a_withdrawal_or_a_layout(actions):
    node, saved = NodeView("node", uid="0"), node_overrides.SavedOverrides()
    is_withdrawn, expected_layout = False, None
    for index, action in enumerate(actions, start=1):
        if action == "recreate":
            node = NodeView("node", uid=str(index))
        elif action == "relabel":
            expected_layout = f"layout-{index}"
            node = replace(node, labels={names.LAYOUT_LABEL: expected_layout})
        elif action == "withdraw":
            node, is_withdrawn = replace(node, overrides=AdminOverrides({"GPU-0": "fan"})), True
        elif action == "restore":
            node, is_withdrawn = (
                replace(node, overrides=AdminOverrides({}, {"GPU-0": str(index)})),
                False,
            )
        elif node.overrides.withdraw:
            node, is_withdrawn = replace(node, overrides=AdminOverrides()), False

        assert ("GPU-0" in node_overrides.get_admin_overrides(saved, node).withdraw) == is_withdrawn
        assert node_overrides.get_layout_label(saved, node) == expected_layout
        saved = node_overrides.update_overrides(saved, node)


async def test_new_node_gets_no_file_and_no_claim_of_another_driver(host):
    cdi_devices = ["k8s.gpu.nvidia.com/device=gpu-0"]
    write_kubelet_checkpoint(host, {CLAIM: [PreparedDeviceInfo("gpu", "gpu-0", cdi_devices)]})
    recovery = StateRecovery(make_context(host))

    assert await recovery.rebuild_state(GPUNodeSpec(), GPUNodeStatus()) is None

    assert (recovery.is_pending, host.list_directory("/var/lib/stoker")) == (False, [])


async def test_recovery_stays_pending_while_the_kubelets_checkpoint_is_unreadable(host):
    write_kubelet_checkpoint(
        host, {CLAIM: [PreparedDeviceInfo("gpu", "gpu-0", ["stoker.dev/gpu=GPU-0"])]}
    )
    damage_file(host.resolve_path("/var/lib/kubelet/dra_manager_state"), 0.98)
    recovery, _, _ = create_recovery(host)
    status = GPUNodeStatus(dra=True, state_backup="{}")

    failure = await recovery.rebuild_state(GPUNodeSpec(), status)

    assert recovery.is_pending
    assert "dra_manager_state cannot be parsed" in failure.blockers[0].message
    assert (failure.uses_dra, failure.state_backup) == (True, "{}")


def test_backup_is_empty_when_healthy_and_stable_across_xids():
    def encode_history(history):
        return encode_backup(Checkpoint(histories={"GPU-0": history}), DeviceState(boot_id="boot"))

    first, second = (
        HealthHistory(GPUState.WITHDRAWN, Incident("XidError", noisy_at=time))
        for time in (5.0, 9.0)
    )

    assert encode_history(HealthHistory(GPUState.SERVING)) is None
    assert encode_history(first) == encode_history(second)
    assert decode_backup(encode_history(first)).get_checkpoint_fields(9.0) == {
        "histories": {"GPU-0": second}
    }


def test_backup_supplies_no_host_path_and_no_other_pci_device():
    binding = {"drivers": {"0000:03:00.1": "snd_hda_intel", "0000:05:00.0": "nvme"}}
    text = json.dumps(
        {
            "checkpoint": {"made": {"/etc/hosts": None}},
            "devices": {"loans": {"0000:03:00.0": binding}},
        }
    )

    backup = decode_backup(text)

    assert backup.get_checkpoint_fields(0) == {}
    assert backup.get_device_state().vfio_bindings["0000:03:00.0"].drivers == {
        "0000:03:00.1": "snd_hda_intel"
    }
    assert decode_backup("not JSON") == StateBackup()
