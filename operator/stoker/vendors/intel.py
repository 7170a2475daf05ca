"""Intel's GPUs, Gaudi and QAT, with the names and attributes of Intel's own DRA drivers."""

import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from stoker.vendors.base import (
    PCI_DEVICES,
    DeviceDescription,
    DeviceFamily,
    DriverBind,
    HostFiles,
    Ioctl,
    SysfsWrite,
    VendorPciFunction,
)

_PASSTHROUGH_DRIVERS = ("vfio-pci", "xe-vfio-pci", "pci-stub")
_MODELS_BY_SERIES = {
    "Iris Xe": {0x4626: "Alder Lake-P", 0xA7A0: "Raptor Lake-P"},
    "Intel Graphics": {0x7D67: "Arrow Lake-S"},
    "Arc A-Series": {
        0x56A0: "A770",
        0x56A1: "A750",
        0x56A2: "A580",
        0x56A5: "A380",
        0x56A6: "A310",
    },
    "Arc Pro A-Series": {0x56B0: "A30M", 0x56B1: "A40/A50", 0x56B2: "A60M", 0x56B3: "A60"},
    "Arc B-Series": {0xE20B: "B580", 0xE20C: "B570"}
    | dict.fromkeys(range(0xB080, 0xB088, 2), "B390")
    | dict.fromkeys(range(0xB081, 0xB088, 2), "B370"),
    "Arc Pro B-Series": {0xE211: "B60", 0xE212: "B50", 0xE222: "B65", 0xE223: "B70"},
    # Intel's sample claim selects Flex, although its driver reports Data Center Flex.
    "Flex": {0x56C0: "Flex 170", 0x56C1: "Flex 140"},
    "Data Center Max": {0x0BD6: "Max 1450"}
    | dict.fromkeys((0x0B69, 0x0BD0, 0x0BD5), "Max 1550")
    | dict.fromkeys((0x0BD9, 0x0BDA, 0x0BDB), "Max 1100"),
}
_GAUDI_MODELS = (
    dict.fromkeys((0x1000, 0x1001, 0x1010, 0x1011), "Gaudi")
    | {0x1020: "Gaudi2"}
    | dict.fromkeys((0x1030, 0x1060, 0x1061, 0x1062, 0x1063), "Gaudi3")
)
_HABANA_HOOK_DIRECTORIES = ("/usr/bin", "/usr/local/habana/bin")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_QAT_MODELS = {0x4940: "4xxx", 0x4942: "401xx", 0x4944: "402xx", 0x4946: "420xx"}
"""By the device ID of the physical function. The ID of its virtual functions is one higher."""

# From i915_drm.h and xe_drm.h.
_I915_QUERY, _I915_REGIONS = 0xC0106479, 4
_XE_QUERY, _XE_REGIONS = 0xC0286440, 1
_REGION = struct.Struct("=H6xQ72x")  # The memory class and size, in both drivers.
_DEVICE_MEMORY_CLASS = 1


class GPU(DeviceFamily):
    def describe_device(
        self, files: HostFiles, function: VendorPciFunction
    ) -> DeviceDescription | None:
        if function.driver in _PASSTHROUGH_DRIVERS or (function.parent and not function.driver):
            return None
        candidates = (
            (series_name, entry.get(function.device_id))
            for series_name, entry in _MODELS_BY_SERIES.items()
        )
        series, model = next((entry for entry in candidates if entry[1]), ("Unknown", None))
        drm_nodes = [
            f"/dev/dri/{name}"
            for pattern in ("renderD*", "card*")
            for name in files.list_directory(f"{function.path}/drm", pattern)
        ]
        by_path = f"/dev/dri/by-path/pci-{function.address}"
        return DeviceDescription(
            name=_format_device_name(function),
            model=_format_product_name(series, model)
            if model
            else f"Intel GPU {function.device_id:04x}",
            attributes={
                "model": model or "Unknown",
                "family": series,
                "driver": function.driver or "",
                "type": "vf" if function.parent else "gpu",
                "sriov": files.read_text(f"{function.path}/sriov_totalvfs") not in (None, "0"),
                "pciId": f"{function.device_id:#06x}",
                "pciAddress": function.address,
                "health": "Healthy",
                **_build_legacy_root_attribute(function),
            },
            unhealthy_attributes={"health": "Unhealthy"},
            capacity={"millicores": "1000"},
            nodes=drm_nodes,
            admin_nodes=list(_iter_management_nodes(files, function)),
            links=[f"{by_path}-card", f"{by_path}-render"],
            fault=self._detect_fault(files, function, drm_nodes),
            probe_nodes=drm_nodes,
        )

    def probe_memory_mib(self, kernel_driver: str, ioctl: Ioctl) -> int:
        """Return 0 for an integrated GPU, which has no device memory."""
        regions = _query_xe_regions(ioctl) if kernel_driver == "xe" else _query_i915_regions(ioctl)
        sizes = (
            size
            for memory_class, size in _REGION.iter_unpack(regions)
            if memory_class == _DEVICE_MEMORY_CLASS
        )
        return int(sum(sizes)) // 2**20

    def _detect_fault(
        self, files: HostFiles, function: VendorPciFunction, drm_nodes: Sequence[str]
    ) -> str | None:
        if files.list_directory(function.path, "survivability_mode"):
            return "The device is in survivability mode after a firmware failure. Reflash it."
        no_nodes = f"{function.driver} created no DRM device node. Check `dmesg` on the node."
        return self.check_kernel_driver(function) or (None if drm_nodes else no_nodes)


class Gaudi(DeviceFamily):
    def describe_device(
        self, files: HostFiles, function: VendorPciFunction
    ) -> DeviceDescription | None:
        if function.driver in _PASSTHROUGH_DRIVERS:
            return None
        index, model = _find_accel_index(files, function), _GAUDI_MODELS[function.device_id]
        status = _read_accel_attribute(files, function, "status") or "unknown"
        verbs = files.list_directory(f"{function.path}/infiniband_verbs", "uverbs*")
        fault = f"Its status is {status}. If this persists, reload habanalabs or reboot the node."
        return DeviceDescription(
            name=_format_device_name(function),
            model=f"Intel {model}",
            attributes={"model": model, "healthy": True, **_build_legacy_root_attribute(function)},
            unhealthy_attributes={"healthy": False},
            nodes=[
                *(f"/dev/accel/{name}{index}" for name in ("accel", "accel_controlD") if index),
                *(f"/dev/infiniband/{name}" for name in verbs),
            ],
            fault=self.check_kernel_driver(function)
            or (None if status.lower() == "operational" else fault),
        )

    def build_claim_edits(
        self, files: HostFiles, functions: Sequence[VendorPciFunction]
    ) -> dict[str, Any]:
        """The Habana hook, if installed, moves the devices' network ports into the container."""
        indexes = [_find_accel_index(files, entry) or "" for entry in functions]
        modules = [_read_accel_attribute(files, entry, "module_id") or "" for entry in functions]
        edits: dict[str, Any] = {
            "env": [
                f"HABANA_VISIBLE_DEVICES={','.join(indexes)}",
                f"HABANA_VISIBLE_MODULES={','.join(modules)}",
                f"HL_VISIBLE_DEVICES={','.join(f'/dev/accel/accel{entry}' for entry in indexes)}",
            ]
        }
        name, network_config = "habana-container-hook", "/etc/habanalabs/gaudinet.json"
        if hook_directory := next(
            (entry for entry in _HABANA_HOOK_DIRECTORIES if files.list_directory(entry, name)), None
        ):
            command = {"path": f"{hook_directory}/{name}", "args": [name, "createRuntime"]}
            path = f"PATH={_SYSTEM_PATH}:{hook_directory}"
            edits["hooks"] = [{"hookName": "createRuntime", **command, "env": [path]}]
        if files.read_text(network_config) is not None:
            mount = {
                "hostPath": network_config,
                "containerPath": network_config,
                "options": ["ro", "bind"],
            }
            edits["mounts"] = [mount]
        return edits


class QAT(DeviceFamily):
    """Pods get virtual functions through VFIO. A physical function is listed until it has those."""

    def describe_device(
        self, files: HostFiles, function: VendorPciFunction
    ) -> DeviceDescription | None:
        return (
            self._describe_virtual_function(files, function)
            if function.parent
            else self._describe_physical_function(files, function)
        )

    def _describe_physical_function(
        self, files: HostFiles, function: VendorPciFunction
    ) -> DeviceDescription | None:
        has_virtual_functions = files.read_text(f"{function.path}/sriov_numvfs") not in (None, "0")
        if has_virtual_functions or function.driver in _PASSTHROUGH_DRIVERS:
            return None
        vf_count = files.read_text(f"{function.path}/sriov_totalvfs")
        fault = self.check_kernel_driver(function) or _check_qat_state(files, function.path)
        if not (fault or (vf_count and _read_iommu_group(files, function))):
            fault = "It needs SR-IOV and an IOMMU. Turn on VT-d, and boot with intel_iommu=on."
        setup_action = SysfsWrite(f"{function.path}/sriov_numvfs", vf_count or "")
        return DeviceDescription(
            _format_qat_name("qatpf", function),
            _format_qat_model(function),
            fault=fault,
            setup_action=setup_action,
        )

    def _describe_virtual_function(
        self, files: HostFiles, function: VendorPciFunction
    ) -> DeviceDescription:
        parent, group = f"{PCI_DEVICES}/{function.parent}", _read_iommu_group(files, function)
        services = (files.read_text(f"{parent}/qat/cfg_services") or "").split(";")
        sorted_services = [
            service for service in ("sym", "asym", "dc", "dcc") if service in services
        ]
        no_group = "It is in no IOMMU group. Boot the node with intel_iommu=on."
        return DeviceDescription(
            name=_format_qat_name("qatvf", function),
            model=_format_qat_model(function),
            attributes={"services": ";".join(sorted_services)},
            nodes=[f"/dev/vfio/{group}", "/dev/vfio/vfio"],
            fault=_check_qat_state(files, parent) or (None if group else no_group),
            setup_action=None if function.driver == "vfio-pci" else DriverBind("vfio-pci"),
        )


FAMILIES = (
    GPU(
        driver="gpu.intel.com",
        extended_resource="intel.com/gpu",
        vendor=0x8086,
        classes=(0x0300, 0x0380),
        kernel_drivers=("i915", "xe"),
        nfd_label="intel.feature.node.kubernetes.io/gpu",
    ),
    Gaudi(
        driver="gaudi.intel.com",
        extended_resource="intel.com/gaudi",
        vendor=0x1DA3,
        device_ids=tuple(_GAUDI_MODELS),
        kernel_drivers=("habanalabs",),
        nfd_label="intel.feature.node.kubernetes.io/gaudi",
    ),
    QAT(
        driver="qat.intel.com",
        extended_resource="intel.com/qat",
        vendor=0x8086,
        classes=(0x0B40,),
        device_ids=tuple(device_id + offset for device_id in _QAT_MODELS for offset in (0, 1)),
        kernel_drivers=("4xxx", "420xx"),
        nfd_label="feature.node.kubernetes.io/qat",
    ),
)


def _format_device_name(function: VendorPciFunction) -> str:
    return f"{re.sub('[:.]', '-', function.address)}-{function.device_id:#06x}"


def _format_product_name(series: str, model: str) -> str:
    product_line = re.sub(" [A-Z]-Series", "", series) if "Arc" in series else ""
    return " ".join(filter(None, ("Intel", product_line, model)))


def _build_legacy_root_attribute(function: VendorPciFunction) -> dict[str, str]:
    return {"pciRoot": function.root.partition(":")[2]} if function.root else {}


def _iter_management_nodes(files: HostFiles, function: VendorPciFunction) -> Iterator[str]:
    for auxiliary in files.list_directory(function.path, "*.mei-gscfi.*"):
        yield from (
            f"/dev/{name}"
            for name in files.list_directory(f"{function.path}/{auxiliary}/mei", "mei*")
        )


def _query_xe_regions(ioctl: Ioctl) -> bytes:
    """The first ioctl returns the size of the result, and the second fills the buffer."""
    query = array("Q", [0, _XE_REGIONS, 0, 0, 0])
    ioctl(_XE_QUERY, query)
    buffer = array("B", bytes(query[1] >> 32))
    query[2] = buffer.buffer_info()[0]
    ioctl(_XE_QUERY, query)
    return _extract_regions(buffer.tobytes(), 8)


def _query_i915_regions(ioctl: Ioctl) -> bytes:
    item = array("Q", [_I915_REGIONS, 0, 0])
    query = array("Q", [1, item.buffer_info()[0]])
    ioctl(_I915_QUERY, query)
    (length,) = struct.unpack_from("=i", item, 8)
    if length < 0:  # A negative length is the item's errno.
        raise OSError(-length, "i915 rejected the memory region query")
    buffer = array("B", bytes(length))
    item[2] = buffer.buffer_info()[0]
    ioctl(_I915_QUERY, query)
    return _extract_regions(buffer.tobytes(), 16)


def _extract_regions(buffer: bytes, header_size: int) -> bytes:
    count = min(
        int.from_bytes(buffer[:4], "little"), max(len(buffer) - header_size, 0) // _REGION.size
    )
    return buffer[header_size : header_size + count * _REGION.size]


def _find_accel_index(files: HostFiles, function: VendorPciFunction) -> str | None:
    """Intel's out-of-tree driver does not list its devices under their PCI functions."""
    names = files.list_directory(f"{function.path}/accel", "accel[0-9]*") or [
        name
        for name in files.list_directory("/sys/class/accel", "accel[0-9]*")
        if files.read_text(f"/sys/class/accel/{name}/device/pci_addr") == function.address
    ]
    return names[0].removeprefix("accel") if names else None


def _read_accel_attribute(files: HostFiles, function: VendorPciFunction, name: str) -> str | None:
    return files.read_text(
        f"/sys/class/accel/accel{_find_accel_index(files, function)}/device/{name}"
    )


def _format_qat_model(function: VendorPciFunction) -> str:
    return f"Intel QAT {_QAT_MODELS[function.device_id & ~1]}"


def _format_qat_name(prefix: str, function: VendorPciFunction) -> str:
    return f"{prefix}-{re.sub('[:.]', '-', function.address)}"


def _check_qat_state(files: HostFiles, path: str) -> str | None:
    if (state := files.read_text(f"{path}/qat/state")) == "up":
        return None
    return f"The QAT device is {state or 'unknown'}. Write `up` to {path}/qat/state on the node."


def _read_iommu_group(files: HostFiles, function: VendorPciFunction) -> str | None:
    name = files.resolve_symlinks(f"{function.path}/iommu_group").rpartition("/")[2]
    return name if name.isdecimal() else None
