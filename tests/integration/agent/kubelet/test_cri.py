"""Parsing CRI responses. The lab tests cover a real containerd."""

import json

import grpc
import pytest

from stoker.host.filesystem import HostFilesystem
from stoker.kubelet import cri_pb2 as cri
from stoker.kubelet.cri import SERVICE, SOCKETS, CRIClient, parse_runtime_info

DIRECTORIES = ["/etc/cdi", "/var/run/cdi"]


@pytest.mark.parametrize(
    ("name", "config", "has_cdi"),
    [
        ("containerd", {"enableCDI": True, "cdiSpecDirs": DIRECTORIES}, True),
        ("containerd", {"enableCDI": None, "cdiSpecDirs": DIRECTORIES}, True),
        ("containerd", {"enableCDI": False, "cdiSpecDirs": DIRECTORIES}, False),
        ("containerd", {}, False),
        ("containerd", [], False),
        ("docker", {"sandboxImage": "pause"}, False),
        ("cri-o", {}, True),
    ],
)
def test_cdi_is_enabled_only_when_config_confirms_it(name, config, has_cdi):
    assert (
        bool(parse_runtime_info(name, "1", {"config": json.dumps(config)}).cdi_directories)
        is has_cdi
    )


@pytest.mark.parametrize(
    ("default", "is_nvidia"), [("runc", False), ("nvidia", True), ("gpu", True)]
)
def test_default_nvidia_runtime_is_detected_under_any_name(default, is_nvidia):
    nvidia_runtime = {"options": {"BinaryName": "/usr/bin/nvidia-container-runtime"}}
    runtimes = {"runc": {"options": None}, "nvidia": nvidia_runtime, "gpu": nvidia_runtime}
    config = {"containerd": {"defaultRuntimeName": default, "runtimes": runtimes}}

    assert (
        parse_runtime_info("containerd", "1", {"config": json.dumps(config)}).default_is_nvidia
        is is_nvidia
    )


@pytest.mark.parametrize(
    ("name", "handler", "expected_count"),
    [("containerd", "nvidia", 1), ("containerd", "", 0), ("cri-o", "", None), ("docker", "", None)],
)
async def test_only_containerd_reports_pods_on_nvidias_runtime(
    tmp_path_factory, name, handler, expected_count
):
    """CRI-O leaves runtime_handler empty for every pod: see its server/sandbox_list.go."""
    replies = {
        "Version": cri.VersionResponse(runtime_name=name),
        "Status": cri.StatusResponse(),
        "ListPodSandbox": cri.ListPodSandboxResponse(items=[{"runtime_handler": handler}]),
    }

    def make_handler(reply):
        async def send_reply(*_):
            return reply.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(send_reply)

    methods = {method: make_handler(reply) for method, reply in replies.items()}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE[1:], methods)])
    host = HostFilesystem(tmp_path_factory.mktemp("r"))
    socket = host.resolve_path(SOCKETS[-1])
    socket.parent.mkdir(parents=True)
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    try:
        client = CRIClient(host, "pod")
        assert (await client.get_runtime_info()).name == name
        assert await client.count_nvidia_runtime_pods() == expected_count
    finally:
        await server.stop(None)
