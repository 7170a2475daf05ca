"""ECC errors, remapped rows, NVLinks, and the driver's kernel log messages."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pynvml as nvml
import pytest

from stoker_lab.sim import load_machine, run_on
from tests.lab.sim.libraries import (
    get_handle,
    get_nvml_status,
    read_ecc_errors,
    read_recovery_action,
    register_xid_events,
)
from tests.lab.sim.namespace_runner import enter_as_lab_node, enter_as_non_root, run_on_machine


def get_link_states(device):
    states = []
    while not get_nvml_status(nvml.nvmlDeviceGetNvLinkState, device, len(states)):
        states.append(nvml.nvmlDeviceGetNvLinkState(device, len(states)))
    return states


def read_kernel_log():
    """Return the messages, after checking that the lines are records in sequence."""
    lines = Path("/dev/kmsg").read_text().splitlines()
    records = [re.fullmatch(r"4,(\d+),(\d+),-;(.*)", line) for line in lines]
    assert [int(record[1]) for record in records] == list(range(len(records)))
    assert sorted(records, key=lambda record: int(record[2])) == records
    return [record[3] for record in records]


@pytest.mark.parametrize(
    ("machine", "ecc", "remapping", "link_count"),
    [
        ("h100", True, True, 18),
        ("b200", True, True, 18),
        ("a100", True, True, 12),
        ("t4", True, False, 0),
        ("gb10", False, False, 0),
        ("rtx5090", False, False, 0),
    ],
)
@run_on_machine(lambda arguments: arguments["machine"])
def test_health_features_match_machine(host, machine, ecc, remapping, link_count):
    def get_expected_status(supported):
        return nvml.NVML_SUCCESS if supported else nvml.NVML_ERROR_NOT_SUPPORTED

    assert get_nvml_status(read_ecc_errors, get_handle()) == get_expected_status(ecc)
    assert get_nvml_status(nvml.nvmlDeviceGetRemappedRows, get_handle()) == get_expected_status(
        remapping
    )
    assert get_link_states(get_handle()) == [1] * link_count
    assert get_nvml_status(
        nvml.nvmlDeviceGetNvLinkState, get_handle(), link_count
    ) == get_expected_status(False)


@run_on_machine("h100:2")
def test_memory_and_link_faults_emit_no_event_or_log(host):
    def read_health(device):
        return (
            read_ecc_errors(device),
            nvml.nvmlDeviceGetRemappedRows(device),
            get_link_states(device).count(0),
        )

    events = register_xid_events(get_handle(1))
    faults = ("ecc-error", "ecc-error", "row-remap-pending", "row-remap-failed", "nvlink-down")
    for fault in faults:
        host.set_fault(fault, gpu=1)
    assert read_health(get_handle(0)) == (0, (0, 0, 0, 0), 0)
    assert read_health(get_handle(1)) == (2, (0, 1, 1, 1), 1)
    assert get_nvml_status(nvml.nvmlEventSetWait, events, 0) == nvml.NVML_ERROR_TIMEOUT
    assert read_kernel_log() == []
    host.set_fault("ecc-error")
    for fault in faults:
        host.set_fault(fault, gpu=1, clear=True)
    assert (read_ecc_errors(get_handle(0)), read_health(get_handle(1))) == (1, (0, (0, 0, 0, 0), 0))


@run_on_machine("h100:2", enter=enter_as_non_root)
def test_xids_are_logged_in_driver_format(host):
    assert Path("/dev/kmsg").is_file()
    host.set_fault("gpu-lost", gpu=1)
    host.set_fault("gpu-lost", clear=True)
    host.set_fault("xid=145", gpu=0)
    assert read_recovery_action(get_handle(0)) == 0
    host.set_fault("xid=149:fatal", gpu=0)
    assert read_recovery_action(get_handle(0)) == 1
    changed = "154, GPU recovery action changed from 0x0 (None) to"
    assert [message.partition(" (0x00000004")[0] for message in read_kernel_log()] == [
        "NVRM: Xid (PCI:0000:64:00): 79, GPU has fallen off the bus.",
        "NVRM: GPU 0000:64:00.0: GPU has fallen off the bus.",
        f"NVRM: Xid (PCI:0000:64:00): {changed} 0x2 (Node Reboot Required)",
        "NVRM: Xid (PCI:0000:53:00): 145, RLW_REMAP Nonfatal XC0 i0 Link 02",
        "NVRM: Xid (PCI:0000:53:00): 149, NETIR Fatal   XC0 i0 Link 02",
        f"NVRM: Xid (PCI:0000:53:00): {changed} 0x1 (GPU Reset Required)",
    ]


def test_run_on_logs_xids_of_initial_faults(capfd):
    script = "test -f /dev/kmsg && cat /dev/kmsg"
    assert run_on(load_machine("gb10"), ["sh", "-c", script], faults=["xid=13"]) == 0
    assert re.fullmatch(r"4,0,\d+,-;NVRM: Xid \(PCI:000f:01:00\): 13, .*\n", capfd.readouterr().out)


def boot_after_xid(host):
    host.set_fault("xid=48")
    enter_as_lab_node(host)


@pytest.mark.lab
@run_on_machine("t4", enter=boot_after_xid)
def test_node_boots_with_empty_kernel_log(host):
    assert (read_kernel_log(), read_recovery_action(get_handle())) == ([], 1)
    host.set_fault("xid=999")
    assert [message.split(", ")[0] for message in read_kernel_log()] == [
        "NVRM: Xid (PCI:0000:00:1e): 999"
    ]


@run_on_machine("h100:2")
def test_procfs_faults_hide_uuid_or_block_readers(host):
    first, second = (
        Path("/proc/driver/nvidia/gpus", gpu.pci_address, "information") for gpu in host.gpus
    )
    host.set_fault("procfs-no-uuid", gpu=0)
    host.set_fault("procfs-hang", gpu=1)
    assert "GPU UUID: \t GPU-????????-????-????-????-????????????\n" in first.read_text()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(second.read_text)
        finished = wait([future], timeout=0.2).done
        host.set_fault("procfs-hang", clear=True)
        assert not finished
        assert host.gpus[1].uuid in future.result()
    assert second.read_text() == future.result()
