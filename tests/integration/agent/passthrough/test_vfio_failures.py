"""A failure to bind a GPU to vfio-pci is not retried just because the agent has restarted."""

import asyncio
import tempfile
from contextlib import nullcontext

from stoker.api.passthrough import Passthrough
from stoker.components.mig.agent.manager import GPUAccessLock
from stoker.components.passthrough.agent.component import PassthroughComponent
from stoker.components.passthrough.agent.vfio_binder import VfioBinder
from stoker.process.timeouts import Timing
from stoker_lab.hardware.redirected_host import redirect_host
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import make_context
from tests.support.waiting import async_wait_until

ADDRESS = "0000:03:00.0"


def create_component(host, boot_id="boot"):
    def ignore_change():
        pass

    context = make_context(host, boot_id, timing=Timing(initial_backoff=0.01))
    gpu_access = GPUAccessLock(asyncio.Lock(), ignore_change, nullcontext)
    binder = VfioBinder(host, context.device_state, gpu_access, context.timing, ignore_change)
    return PassthroughComponent(context, binder)


async def get_reason(component):
    settings = Passthrough(enabled=True, addresses=[ADDRESS])
    devices = (await component.observe(settings, uses_dra=False)).devices
    return next(device.blocker.reason.name for device in devices if device.address == ADDRESS)


@run_on_machine("m4000:2")
def test_bind_failure_survives_agent_restart_but_not_reboot(node):
    async def scenario(host):
        component = create_component(host)
        assert await get_reason(component) == "HandingOver"
        task = asyncio.create_task(component.run())
        component.request_rebind(ADDRESS, to_vfio=True)
        await async_wait_until(lambda: component.is_stopped)
        task.cancel()

        assert await get_reason(create_component(host)) == "PassthroughFailed"
        assert await get_reason(create_component(host, "next-boot")) == "HandingOver"

    node.set_fault("no-vfio")
    asyncio.run(scenario(redirect_host(tempfile.mkdtemp(dir=node.directory))))
