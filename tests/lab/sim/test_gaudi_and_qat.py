"""Gaudi and QuickAssist devices, and sysfs writes that block and can fail."""

from errno import EBUSY, EINVAL, EIO, ENODEV, ENOENT, ERANGE
from pathlib import Path

from tests.lab.sim.namespace_runner import run_on_machine, run_process
from tests.lab.sim.sysfs import (
    BUS,
    DEVICES,
    get_driver_name,
    list_names,
    read_attribute,
    write_attribute,
)

QAT = DEVICES / "0000:6b:00.0"
COUNT, STATE, SERVICES = QAT / "sriov_numvfs", QAT / "qat/state", QAT / "qat/cfg_services"
VFIO = BUS / "drivers/vfio-pci"


def list_vfs():
    return sorted(link.resolve() for link in QAT.glob("virtfn*"))


@run_on_machine("gaudi:8")
def test_each_gaudi_has_module_id_and_device_nodes(host):
    devices = sorted((BUS / "drivers/habanalabs").glob("0000:*"))
    assert sorted(int(read_attribute(device / "module_id")) for device in devices) == list(range(8))
    assert len(list_names("/dev/accel")) == 16
    for device in devices:
        (accel,), (verbs,) = (
            device.glob("accel/accel[0-9]*"),
            list_names(device / "infiniband_verbs"),
        )
        assert read_attribute(f"/sys/class/accel/{accel.name}/device/pci_addr") == device.name
        assert Path("/dev/accel", accel.name).is_char_device()
        assert Path("/dev/infiniband", verbs).is_char_device()


@run_on_machine("gaudi:2")
def test_gaudi_status_reflects_faults(host):
    first, second = DEVICES / "0000:19:00.0/status", DEVICES / "0000:1a:00.0/status"
    statuses = {"in-reset": "In reset", "needs-reset": "Needs reset", "disabled": "Disabled"}
    for fault, status in (statuses | {"gpu-lost": "Disabled"}).items():
        host.set_fault(fault, gpu=1)
        assert (read_attribute(first), read_attribute(second)) == ("Operational", status)
        host.set_fault(fault, clear=True)
    host.set_fault("driver-unbound", gpu=1)
    assert (second.exists(), list_names("/dev/accel")) == (False, ["accel1", "accel_controlD1"])


@run_on_machine("qat:2")
def test_qat_enables_all_vfs_or_none(host):
    assert (read_attribute(COUNT), read_attribute(QAT / "sriov_totalvfs"), list_vfs()) == (
        "0",
        "16",
        [],
    )
    assert [write_attribute(COUNT, value) for value in ("x", 17, 4, 16, 4)] == [
        EINVAL,
        ERANGE,
        0,
        0,
        EBUSY,
    ]
    assert len({(vf / "iommu_group").resolve() for vf in (QAT, *list_vfs())}) == 17
    assert {(read_attribute(vf / "device"), get_driver_name(vf)) for vf in list_vfs()} == {
        ("0x4941", None)
    }
    assert (write_attribute(COUNT, 0), list_vfs(), len(list_names(DEVICES))) == (0, [], 4)
    host.set_fault("no-iommu")
    assert write_attribute(COUNT, 16) == EINVAL


@run_on_machine("qat")
def test_vf_binds_to_vfio_and_unbinds(host):
    assert (write_attribute(COUNT, 16), run_process("modprobe", "vfio-pci")) == (0, (0, ""))
    first, second, *_ = list_vfs()
    assert (
        write_attribute(VFIO / "bind", first.name)
        == write_attribute(VFIO / "unbind", first.name)
        == ENODEV
    )
    for vf, bind_file in ((first, VFIO / "bind"), (second, BUS / "drivers_probe")):
        assert (
            write_attribute(vf / "driver_override", "vfio-pci")
            == write_attribute(bind_file, vf.name)
            == 0
        )
        assert Path("/dev/vfio", (vf / "iommu_group").resolve().name).is_char_device()
    assert write_attribute(VFIO / "bind", first.name) == EBUSY
    assert (write_attribute(first / "driver/unbind", first.name), get_driver_name(first)) == (
        0,
        None,
    )
    host.set_fault("vfio-refuses")
    assert write_attribute(VFIO / "bind", first.name) == EINVAL
    assert write_attribute(COUNT, 0) == write_attribute(COUNT, 16) == 0
    assert (get_driver_name(second), read_attribute(second / "driver_override")) == (None, "(null)")
    assert list_names("/dev/vfio") == ["vfio"]


@run_on_machine("qat:2")
def test_qat_services_change_only_while_down_and_down_removes_vfs(host):
    assert [read_attribute(file) for file in sorted(DEVICES.glob("*/qat/cfg_services"))] == [
        "sym;asym",
        "dc",
    ]
    assert (
        write_attribute(COUNT, 16),
        write_attribute(SERVICES, "dc"),
        write_attribute(STATE, "off"),
    ) == (0, EINVAL, EINVAL)
    assert (write_attribute(STATE, "down"), read_attribute(COUNT), list_vfs()) == (0, "0", [])
    assert [write_attribute(SERVICES, value) for value in ("dc;dc", "zip", "asym;dc")] == [
        EINVAL,
        EINVAL,
        0,
    ]
    assert (write_attribute(COUNT, 16), read_attribute(STATE), read_attribute(SERVICES)) == (
        0,
        "up",
        "asym;dc",
    )
    host.set_fault("qat-down", gpu=0)
    assert (
        read_attribute(STATE),
        list_vfs(),
        write_attribute(STATE, "up"),
        write_attribute(COUNT, 16),
    ) == ("down", [], EIO, EIO)
    host.set_fault("qat-down", clear=True)
    assert (read_attribute(STATE), list_vfs()) == ("up", [])
    assert write_attribute(QAT / "driver/unbind", QAT.name) == 0
    assert (STATE.exists(), write_attribute(COUNT, 16)) == (False, ENOENT)
    assert (write_attribute(BUS / "drivers/4xxx/bind", QAT.name), read_attribute(SERVICES)) == (
        0,
        "sym;asym",
    )
