"""Preparing a node on which nouveau has the GPU, on the simulated kernel."""

import asyncio

from stoker.api import names
from stoker.api.driver import Driver
from stoker.api.gpunode import GPUNodeSpec
from stoker.api.installer import InstallerSpec
from stoker.components.driver import builds
from stoker.components.driver.agent.component import DriverComponent
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine


def prepare_installer(node, directory):
    """Return the blocker, and whether the installer is permitted to start."""
    host = redirect_host(directory)
    host.resolve_path(names.DRIVER_RUN).mkdir(parents=True, exist_ok=True)

    async def prepare():
        # The os-release is the test machine's, for which NVIDIA may have no image.
        spec = GPUNodeSpec(driver=Driver(repository="example.com/driver"))
        component = DriverComponent(host)
        host_state = await component.observe(spec, {})
        build = builds.resolve_build(
            builds.resolve_target(spec.driver, None), host_state.platform, ""
        )
        spec = spec.model_copy(update={"installer": InstallerSpec(current=build)})
        return await component.prepare_installer(host_state, spec)

    node.set_fault("nouveau")
    return asyncio.run(prepare()), bool(host.read_text(names.DRIVER_PERMIT_FILE))


@run_on_machine("t4", bare=True)
def test_unused_nouveau_is_unloaded_before_install(node, tmp_path):
    assert prepare_installer(node, tmp_path) == (None, True)
    assert "nouveau" not in node.modules


@run_on_machine("t4", bare=True)
def test_nouveau_with_console_is_reported(node, tmp_path):
    node.set_fault("console")

    blocker, permitted = prepare_installer(node, tmp_path)

    assert (blocker.reason.name, permitted) == ("NouveauBound", False)
    assert "Module nouveau is in use" in blocker.message
    assert "nouveau" in node.modules
