"""Intel GPUs: their files, the ioctl that reports their memory, and their faults."""

import errno
import os
import sys
from pathlib import Path

import pytest

from stoker_lab.errors import InputError
from stoker_lab.sim import SimulatedHost, load_machine
from tests.lab.sim import drm
from tests.lab.sim.drm import get_memory_mib, query_i915, query_xe
from tests.lab.sim.libraries import assert_hangs_until_cleared
from tests.lab.sim.namespace_runner import enter_as_non_root, run_on_machine, run_process
from tests.lab.sim.sysfs import DEVICES, get_driver_name, get_errno, list_names, read_attribute

ARC, FLEX = DEVICES / "0000:18:00.0", DEVICES / "0000:29:00.0"
RENDER = "/dev/dri/renderD128"


@run_on_machine("arc:2")
def test_arc_has_drm_nodes_and_no_nvidia_files(host):
    assert (
        read_attribute(ARC / "vendor"),
        read_attribute(ARC / "device"),
        get_driver_name(ARC),
    ) == (
        "0x8086",
        "0xe20b",
        "xe",
    )
    assert ARC.resolve().parts[:4] == ("/", "sys", "devices", "pci0000:15")
    assert list_names(ARC / "drm") == ["card1", "renderD128"]
    assert list_names("/sys/class/drm") == ["card0", "card1", "card2", "renderD128", "renderD129"]
    assert get_driver_name(Path("/sys/class/drm/card0/device")) == "ast"
    assert Path("/sys/class/drm/renderD128/device").samefile(ARC)
    assert Path(f"/dev/dri/by-path/pci-{ARC.name}-render").readlink() == Path("../renderD128")
    assert Path("/sys/class/mei/mei1").resolve().is_relative_to(ARC.resolve())
    assert all(Path(node).is_char_device() for node in (RENDER, "/dev/mei1"))
    assert [*Path("/dev").glob("nvidia*"), *Path("/usr/bin").glob("nvidia*")] == []
    assert "nvidia" not in read_attribute("/proc/devices")
    assert "in use" in run_process("rmmod", "xe")[1]


@run_on_machine("arc")
def test_xe_reports_memory_and_rejects_invalid_query(host):
    assert get_memory_mib(query_xe, RENDER) == get_memory_mib(query_xe, "/dev/dri/card1") == 12216
    size = query_xe(RENDER)
    assert get_errno(query_xe, RENDER, size=size + 1) == errno.EINVAL
    assert get_errno(query_xe, RENDER, size=size, data=8) == errno.EFAULT
    assert get_errno(query_i915, RENDER) == get_errno(query_xe, "/dev/dri/card0") == errno.EINVAL
    assert get_errno(query_xe, "/dev/null") == errno.ENOTTY


@run_on_machine("flex:2")
def test_flex_divides_memory_among_vfs(host):
    assert (read_attribute(FLEX / "sriov_totalvfs"), read_attribute(FLEX / "sriov_numvfs")) == (
        "31",
        "2",
    )
    assert str((FLEX / "virtfn1").readlink()) == "../0000:29:00.2"
    assert str((FLEX / "virtfn1/physfn").readlink()) == "../0000:29:00.0"
    (render,) = (FLEX / "virtfn1/drm").glob("renderD*")
    assert get_memory_mib(query_i915, f"/dev/dri/{render.name}") == 6612
    assert run_process(sys.executable, drm.__file__, RENDER) == (0, "14248\n")
    assert query_i915(RENDER, size=8) == query_i915(RENDER, query=99) == -errno.EINVAL
    (FLEX / "sriov_numvfs").write_text("0")
    assert not Path("/dev/dri", render.name).exists()
    (FLEX / "sriov_numvfs").write_text("8")
    assert (FLEX / "virtfn7").resolve().name == "0000:29:01.0"
    assert get_memory_mib(query_i915, f"/dev/dri/{render.name}") == 1653


@run_on_machine("flex", enter=enter_as_non_root)
def test_ioctl_works_without_root(host):
    sizes = [get_memory_mib(query_i915, f"/dev/dri/renderD{minor}") for minor in (128, 129)]
    assert (sizes, read_attribute(FLEX / "sriov_numvfs")) == ([14248, 6612], "2")
    assert Path(RENDER).is_char_device()
    assert os.geteuid() != 0


@pytest.mark.parametrize(
    ("fault", "error", "driver", "mode"),
    [
        ("wedged", errno.ECANCELED, "xe", []),
        ("survivability-runtime", errno.ECANCELED, "xe", ["Survivability mode type: Runtime"]),
        ("survivability-boot", errno.ENOENT, "xe", ["Survivability mode type: Boot"]),
        ("gpu-lost", errno.ENODEV, "xe", []),
        ("driver-unbound", errno.ENOENT, None, []),
        ("gpu-removed", errno.ENOENT, None, []),
    ],
)
@run_on_machine("arc:2")
def test_fault_affects_one_gpu_until_cleared(host, fault, error, driver, mode):
    host.set_fault(fault, gpu=0)
    assert (get_errno(query_xe, RENDER), get_driver_name(ARC)) == (error, driver)
    assert [read_attribute(file) for file in ARC.glob("survivability_mode")] == mode
    assert ("as wedged" in read_attribute("/dev/kmsg")) == (error == errno.ECANCELED)
    if fault == "gpu-removed":
        assert ARC.name not in list_names(DEVICES)
    else:
        assert (set((ARC / "config").read_bytes()) == {0xFF}) == (fault == "gpu-lost")
    assert get_memory_mib(query_xe, "/dev/dri/renderD129") == 12216
    host.set_fault(fault, gpu=0, clear=True)
    assert get_memory_mib(query_xe, RENDER) == 12216


@run_on_machine("arc")
def test_ioctl_hangs_until_fault_is_cleared(host):
    assert_hangs_until_cleared(host, "drm-hang", lambda: query_xe(RENDER))


@pytest.mark.parametrize(
    ("machine", "fault", "gpu", "message"),
    [
        ("flex", "wedged", None, "on i915 has no fault 'wedged': use one of drm-hang"),
        ("gaudi", "xid=79", None, "use one of in-reset"),
        ("qat:2", "qat-down", 2, "takes 0 to 1"),
        ("qat", "no-iommu", 0, "omit --gpu"),
        ("h100", "wedged", None, "one of Intel's machines"),
    ],
)
def test_unsupported_intel_fault_is_rejected(tmp_path, machine, fault, gpu, message):
    host = SimulatedHost.create(load_machine(machine), tmp_path, name="test", bare=True)
    with pytest.raises(InputError, match=message):
        host.set_fault(fault, gpu=gpu)
