"""The chart's paths, from the agent's pod to the node's files."""

from contextlib import AsyncExitStack
from dataclasses import replace

import grpc
import pytest

from stoker.api import names
from stoker.api.base import ConditionType
from stoker.api.policy import ClusterPolicySpec
from stoker.components import checkpoint
from stoker.components.managed_files import ManagedFiles
from stoker.components.toolkit.agent.component import ToolkitComponent
from stoker.core.cuda_check import GPUUsage
from stoker.core.effective_policy import EffectivePolicy
from stoker.core.hardware import RuntimeInfo
from stoker.core.installation import InstallationSettings
from stoker.core.node_paths import NodePaths
from stoker.fleet.agent_manifest import build_agent_daemon_set
from stoker.host.container_edits import SPEC_NAME
from stoker.host.filesystem import HostFilesystem
from stoker.kubelet import podresources_pb2 as api
from stoker.kubelet.cri import CRIClient, parse_runtime_info
from stoker.kubelet.pod_resources import fetch_pods_by_gpu
from tests.support.factories import make_node_state
from tests.support.hook import make_hook_script

DEFAULT_DIRECTORIES, CUSTOM_DIRECTORIES = ("/etc/cdi", "/var/run/cdi"), ("/opt/cdi", "/run/odd")


def get_agent_environment(**paths):
    installation = InstallationSettings(namespace="stoker", image="stoker", paths=paths)
    pod = build_agent_daemon_set(EffectivePolicy(ClusterPolicySpec()), installation)["spec"][
        "template"
    ]["spec"]
    return {item["name"]: item.get("value") for item in pod["containers"][0]["env"]}


def test_agent_environment_has_only_configured_paths():
    full_environment = get_agent_environment(kubelet="/k", cdiStatic="/s", cdiDynamic="/d")

    assert NodePaths.from_environment(full_environment) == NodePaths("/k", "/s", "/d")
    assert (
        len(full_environment) - 3
        == len(get_agent_environment(kubelet="/k")) - 1
        == len(get_agent_environment())
    )


def test_crio_is_assumed_to_read_chart_directories():
    runtime = parse_runtime_info("cri-o", "1", {}, NodePaths(cdi_dynamic="/run/odd"))

    assert runtime.cdi_directories == ("/etc/cdi", "/run/odd")


async def start_kubelet(stack, host, root, pod_count=1):
    """Its one GPU is named after its root."""

    async def list_pods(*_):
        devices = [{"resource_name": names.GPU_RESOURCE, "device_ids": [root]}]
        pods = [{"containers": [{"devices": devices}]}] * pod_count
        return api.ListPodResourcesResponse(pods=pods).SerializeToString()

    methods = {"List": grpc.unary_unary_rpc_method_handler(list_pods)}
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)]
    )
    socket = host.resolve_path(f"{root}/pod-resources/kubelet.sock")
    socket.parent.mkdir(parents=True)
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    stack.push_async_callback(server.stop, None)


async def test_chart_kubelet_root_is_tried_first(tmp_path_factory):
    host = HostFilesystem(tmp_path_factory.mktemp("k"), paths=NodePaths(kubelet="/data"))

    async with AsyncExitStack() as stack:
        await start_kubelet(stack, host, "/var/lib/kubelet")
        assert list(await fetch_pods_by_gpu(host)) == ["/var/lib/kubelet"]
        await start_kubelet(stack, host, "/data")
        assert list(await fetch_pods_by_gpu(host)) == ["/data"]


async def test_kubelet_with_no_pods_counts_as_unavailable(tmp_path_factory):
    host = HostFilesystem(tmp_path_factory.mktemp("k"))

    async with AsyncExitStack() as stack:
        await start_kubelet(stack, host, "/var/lib/kubelet", pod_count=0)
        assert await fetch_pods_by_gpu(host) is None


def test_message_names_kubelet_path_only_when_kubelet_is_unavailable():
    assert ["paths.kubelet" in str(GPUUsage(pods=pods)) for pods in (None, ())] == [True, False]


class ToolkitHarness:
    def __init__(self, host, runtime_directories, static="", dynamic=""):
        self.host = host = replace(host, paths=NodePaths("", static, dynamic))
        self.managed_files = ManagedFiles(host, checkpoint.CheckpointStore(host))
        client = CRIClient(host, "pod")

        async def get_runtime_info():
            return RuntimeInfo("containerd", "2.1", runtime_directories)

        client.get_runtime_info = get_runtime_info
        self.toolkit = ToolkitComponent(host, self.managed_files, client)

    async def configure(self):
        """Return the ToolkitReady condition."""
        state = make_node_state()
        snapshot = await self.toolkit.configure(state.spec, state.health)
        return snapshot.status.conditions[ConditionType.TOOLKIT]

    async def clean_up(self):
        await self.toolkit.restore_runtime()
        self.managed_files.erase()


def list_spec_directories(host):
    return [f"/{path.parent.relative_to(host.root)}" for path in host.root.rglob(SPEC_NAME)]


@pytest.fixture
def host(host):
    for directory in ("run", "var/lib", "opt", "dev"):
        (host.root / directory).mkdir(parents=True)
    (host.root / "var/run").symlink_to("../run")
    return host


@pytest.mark.parametrize(
    ("runtime_directories", "chart_directories", "expected_directory", "unread_settings"),
    [
        (DEFAULT_DIRECTORIES, (), "/run/cdi", []),
        (CUSTOM_DIRECTORIES, (), "/run/odd", []),
        (CUSTOM_DIRECTORIES[::-1], CUSTOM_DIRECTORIES, "/run/odd", []),
        (DEFAULT_DIRECTORIES, ("", "/run/cdi"), "/run/cdi", []),
        (("/opt/cdi", "/var/run/cdi"), CUSTOM_DIRECTORIES, "/opt/cdi", ["cdiDynamic"]),
        (DEFAULT_DIRECTORIES, CUSTOM_DIRECTORIES, "/run/cdi", ["cdiStatic", "cdiDynamic"]),
        (("/snap/cdi",), ("", "/run/odd"), "/snap/cdi", ["cdiDynamic"]),
        ((), CUSTOM_DIRECTORIES, "/run/odd", []),
    ],
)
async def test_spec_is_written_where_runtime_reads_it(
    host, runtime_directories, chart_directories, expected_directory, unread_settings
):
    message = (
        await ToolkitHarness(host, runtime_directories, *chart_directories).configure()
    ).message

    assert list_spec_directories(host) == [expected_directory]
    assert [
        item for item in ("cdiStatic", "cdiDynamic") if f"paths.{item}" in message
    ] == unread_settings


@pytest.mark.parametrize(
    ("version", "expected"),
    [("1.17.7", "CVE-2025-23267"), ("1.20.0", "race condition"), (None, "unknown version")],
)
async def test_status_explains_rejected_host_hook(host, version, expected):
    hook = host.resolve_path("/usr/bin/nvidia-cdi-hook")
    hook.parent.mkdir(parents=True)
    hook.write_text(make_hook_script(version))

    condition = await ToolkitHarness(host, DEFAULT_DIRECTORIES).configure()

    assert condition.reason == "CDIWithoutHook"
    assert "/usr/bin/nvidia-cdi-hook is not used" in condition.message
    assert expected in condition.message
    assert "hooks" not in host.read_text(f"/run/cdi/{SPEC_NAME}")


async def test_spec_moves_with_setting_and_is_removed_at_cleanup(host):
    before = set(host.root.rglob("*"))

    for dynamic in ("/var/run/cdi", "/run/cdi", "/opt/deep/cdi", "/var/run/odd", "/run/odd"):
        harness = ToolkitHarness(host, (dynamic,), dynamic=dynamic)
        await harness.configure()
        assert list_spec_directories(host) == [host.resolve_symlinks(dynamic)]
    await harness.clean_up()

    assert set(host.root.rglob("*")) == before


@pytest.mark.parametrize("is_removing", [False, True])
async def test_lost_checkpoint_leaves_no_spec_in_another_directory(host, is_removing):
    runtime_directories = ("/opt/cdi", "/run/odd", "/run/later")
    await ToolkitHarness(host, runtime_directories, dynamic="/run/later").configure()
    host.resolve_path(checkpoint.PATH).unlink()

    harness = ToolkitHarness(host, runtime_directories, *CUSTOM_DIRECTORIES)
    await (harness.clean_up() if is_removing else harness.configure())

    assert list_spec_directories(host) == ([] if is_removing else ["/run/odd"])
