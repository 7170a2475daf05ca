"""The detection of another GPU stack, in cases that the lab cannot reproduce."""

import asyncio
import tempfile

from stoker.api.adoption import ConflictingComponent
from stoker.api.gpunode import GPUNodeSpec
from stoker.components.adoption.agent.component import AdoptionComponent
from stoker.components.driver.agent.component import DriverComponent
from stoker.components.managed_files import ManagedFiles
from stoker.components.toolkit.agent.component import ToolkitComponent
from stoker.core.views import NodeView
from stoker.kubelet.cri import SANDBOX_READY, CRIClient, Sandbox
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import make_context

VFIO_MANAGER_POD = Sandbox(state=SANDBOX_READY, labels={"name": "nvidia-vfio-manager"})


def create_component(node, spec, *responses):
    """Return the component of a managed node. Its runtime gives `responses`, where None is down."""
    host, pending = redirect_host(tempfile.mkdtemp(dir=node.directory)), iter(responses)

    async def list_sandboxes():
        return next(pending)

    context = make_context(host)
    context.checkpoint.update(spec=spec)
    toolkit = ToolkitComponent(host, ManagedFiles(host, context.checkpoint), CRIClient(host, "uid"))
    return AdoptionComponent(context, list_sandboxes, DriverComponent(host), toolkit)


def observe_node(component, spec):
    return asyncio.run(component.observe(spec, NodeView("node")))


@run_on_machine("t4")
def test_conflict_persists_while_runtime_is_unavailable(node):
    spec = GPUNodeSpec(
        rivals=[ConflictingComponent(role="VMStack", source="DaemonSet theirs/vfio")]
    )
    component = create_component(node, spec, [VFIO_MANAGER_POD], None, [])

    assert [bool(observe_node(component, spec).unmanaged_node) for _ in range(3)] == [
        True,
        True,
        False,
    ]


@run_on_machine("arc")
def test_nvidia_plugin_is_no_conflict_on_node_without_nvidia_gpus(node):
    spec = GPUNodeSpec(
        rivals=[ConflictingComponent(role="DevicePlugin", source="DaemonSet theirs/plugin")]
    )
    component = create_component(node, spec, [])

    snapshot = observe_node(component, spec)

    assert (snapshot.unmanaged_node, snapshot.status.unmet_settings) == (None, ())
