"""The health of DRA devices, and the gRPC service that streams it to the kubelet."""

from dataclasses import replace

import grpc
import pytest

from stoker.api.gpunode import Phase
from stoker.components.dra.device_health import get_gpu_health
from stoker.components.dra.plan import DRASnapshot
from stoker.core.device_health import DeviceHealth
from stoker.core.reasons import Diagnostic, Reason
from stoker.kubelet import dra_health
from stoker.node.plan import build_device_groups
from tests.support import factories, gpus

SERVICES = ["v1.DRAResourceHealth", "v1alpha1.DRAResourceHealth"]


@pytest.mark.parametrize("phase", [Phase.READY, Phase.DRAINING])
def test_health_follows_each_gpus_faults_and_not_the_nodes_phase(phase):
    devices = [
        gpus.make_device(),
        gpus.make_device(index=1, fault=Diagnostic(Reason.GPULost)),
        gpus.make_device(index=2, check=None),
    ]
    state = factories.replace_devices(factories.make_node_state(), devices)

    health = get_gpu_health(state.health.devices, (), build_device_groups(state, phase))

    assert {name: (item.healthy, item.message.split(":")[0]) for name, item in health.items()} == {
        "gpu-0000-00-00": (True, ""),
        "gpu-0000-01-00": (False, "GPULost"),
        "gpu-0000-02-00": (None, "Validating"),
    }


def test_every_mig_device_has_the_health_of_its_parent_gpu():
    device = gpus.make_device(gpus.make_geometry("h100"), fault=Diagnostic(Reason.XidError))
    state = replace(
        factories.replace_devices(factories.make_node_state(), [device]),
        dra=DRASnapshot(dynamic_mig_gpus=frozenset([device.address])),
    )

    health = get_gpu_health(state.health.devices, (), build_device_groups(state, Phase.READY))

    assert any("-mig-" in name for name in health)
    assert {item.healthy for item in health.values()} == {False}


def encode_response(status, message=b""):
    """Encode a response for n/gpu with the field numbers of the kubelet's dra-health/api.proto."""
    device = b"\x0a\x08" + b"\x0a\x01n\x12\x03gpu" + b"\x10%c" % status + b"\x18\x07"
    device += b"\x2a%c%s" % (len(message), message) if message else b""
    return b"\x0a%c%s" % (len(device), device)


@pytest.fixture
async def health_server(tmp_path, monkeypatch):
    """Return a service that has one healthy device, and a function that opens a stream to it."""
    monkeypatch.setattr(dra_health, "time", type("Clock", (), {"time": lambda: 7}))
    service, address = dra_health.DRAHealthService("n"), f"unix:{tmp_path}/s"
    service.set_health({"gpu": DeviceHealth(True)})
    server = grpc.aio.server(handlers=service.create_handlers())
    server.add_insecure_port(address)
    await server.start()
    async with grpc.aio.insecure_channel(address) as channel:
        yield service, lambda name: channel.unary_stream(f"/{name}/NodeWatchResources")(b"")
    await server.stop(None)


async def test_both_versions_stream_each_change_until_they_are_closed(health_server, monkeypatch):
    monkeypatch.setattr(dra_health, "_RESEND_INTERVAL_SECONDS", None)
    service, connect = health_server
    streams = [connect(name) for name in SERVICES]
    assert [await item.read() for item in streams] == [encode_response(1)] * 2

    service.set_health({"gpu": DeviceHealth(False, "Xid 79")})
    assert [await item.read() for item in streams] == [encode_response(2, b"Xid 79")] * 2

    service.close_streams()
    assert [await item.read() for item in streams] == [grpc.aio.EOF] * 2


async def test_unchanged_health_is_resent_before_the_kubelets_timeout(health_server, monkeypatch):
    assert dra_health._RESEND_INTERVAL_SECONDS <= 30 / 2
    monkeypatch.setattr(dra_health, "_RESEND_INTERVAL_SECONDS", 0.001)
    stream = health_server[1](SERVICES[0])

    assert [await stream.read() for _ in range(3)] == [encode_response(1)] * 3
