"""Builders for allocated ResourceClaims and NVIDIA's opaque device configs."""

import json
import zlib

DRIVER = "gpu.nvidia.com"


def make_parameters(kind="GpuConfig", **fields):
    return {"apiVersion": "resource.nvidia.com/v1beta1", "kind": kind, **fields}


def make_time_slicing_parameters(interval, kind="GpuConfig"):
    sharing = {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": interval}}
    return make_parameters(kind, sharing=sharing)


def make_mps_parameters(kind="GpuConfig", **limits):
    return make_parameters(kind, sharing={"strategy": "MPS", "mpsConfig": limits})


def make_opaque_config(content, *requests, source="FromClaim", driver=DRIVER):
    opaque = {"driver": driver, "parameters": content}
    return {"source": source, "requests": list(requests), "opaque": opaque}


def make_allocated_claim(*devices, configs=(), uid="claim", **result):
    """Return a claim that has `devices` allocated, for requests named r0, r1 and so on."""
    results = [
        {"request": f"r{index}", "driver": DRIVER, "pool": "node", "device": device, **result}
        for index, device in enumerate(devices)
    ]
    return {
        "metadata": {"namespace": "default", "name": uid, "uid": uid},
        "status": {"allocation": {"devices": {"results": results, "config": list(configs)}}},
    }


def write_kubelet_checkpoint(host, responses, driver=DRIVER):
    """Store `responses`, the prepared devices by claim, as pkg/kubelet/cm/dra/state does."""
    claim_states = [
        {
            "ClaimUID": claim.uid,
            "ClaimName": claim.name,
            "Namespace": claim.namespace,
            "PodUIDs": {"pod": {}},
            "DriverState": {
                driver: {"Devices": [_encode_device(device) for device in devices] or None}
            },
        }
        for claim, devices in responses.items()
    ]
    kind = {"kind": "DRACheckpoint", "apiVersion": "checkpoint.dra.kubelet.k8s.io/v1"}
    data = json.dumps(kind | {"ClaimInfoStateList": claim_states or None})
    path = host.resolve_path("/var/lib/kubelet/dra_manager_state")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"Data": data, "Checksum": zlib.crc32(data.encode())}))


def _encode_device(device):
    return {
        "PoolName": "node",
        "DeviceName": device.device,
        "ShareID": None,
        "RequestNames": [device.request],
        "CDIDeviceIDs": list(device.cdi_devices) or None,
    }
