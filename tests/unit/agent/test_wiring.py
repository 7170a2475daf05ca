"""The agent's optional components are loaded only on the nodes that use them."""

import asyncio
import subprocess
import sys

from stoker.api.gpunode import GPUNodeSpec
from stoker.components.base import Component, LazyComponent
from stoker.components.status import ComponentStatus

ENABLED = GPUNodeSpec.model_validate({"computeDomains": {"enabled": True}})
DISABLED = GPUNodeSpec.model_validate({"computeDomains": {"enabled": False}})


class RunningComponent(Component[str]):
    def __init__(self):
        self.has_run = False

    @property
    def is_stopped(self):
        return False

    async def run(self):
        self.has_run = True

    def apply(self, plan):
        return ComponentStatus(labels={"plan": plan})


def test_agent_imports_no_optional_component_at_startup():
    script = "import sys, stoker.agent.__main__; print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "stoker.components.dra.agent.component" in modules
    assert "stoker.components.compute_domains.agent" not in modules
    assert "stoker.components.accelerators.agent" not in modules


async def test_lazy_component_starts_once_needed_and_then_stays_loaded():
    component = LazyComponent(RunningComponent, lambda spec: spec.compute_domains.enabled)
    task = asyncio.create_task(component.run())
    component.load_if_needed(DISABLED)
    assert (component.is_stopped, component.apply("first")) == (True, ComponentStatus())

    component.load_if_needed(ENABLED)
    await task
    component.load_if_needed(DISABLED)

    assert (component.instance.has_run, component.is_stopped) == (True, False)
    assert component.apply("second").labels == {"plan": "second"}
