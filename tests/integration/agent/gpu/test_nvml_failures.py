"""Every failure mode of every NVML function that the agent calls."""

import asyncio
import re
from pathlib import Path

import pytest

from stoker.core.nvml_results import OPTIONAL_FUNCTIONS, NvmlFunction, NvmlOutcome
from stoker.gpu.workers import nvml as nvml_worker
from tests.lab.sim.namespace_runner import run_on_machine
from tests.support.agent import run_agent

pytestmark = pytest.mark.slow

FAULTS = {
    NvmlOutcome.NOT_SUPPORTED: "unsupported",
    NvmlOutcome.MISSING_SYMBOL: "missing",
    NvmlOutcome.NO_PERMISSION: "denied",
    NvmlOutcome.NONSENSE: "nonsense",
    NvmlOutcome.ERROR: "error",
    NvmlOutcome.HANG: "hang",
    NvmlOutcome.CRASH: "crash",
}
CALLED_ONCE = (NvmlFunction.INIT, NvmlFunction.EVENT_SET, NvmlFunction.REGISTER)
# A handle is opaque, so an invalid one is detected only by the calls that receive it.
OPAQUE = (NvmlFunction.HANDLE, NvmlFunction.EVENT_SET)


def test_faults_cover_every_function_and_outcome():
    called = re.findall(
        r"\bnvml(?:Init|System|Device|EventSet)[A-Za-z]*", Path(nvml_worker.__file__).read_text()
    )

    assert set(called) - {"nvmlInit"} == set(NvmlFunction)
    assert set(FAULTS) == set(NvmlOutcome) - {NvmlOutcome.ANSWERED}


@pytest.mark.parametrize(
    "query",
    [
        pytest.param(query, id=query.value, marks=[pytest.mark.long] if index % 3 else [])
        for index, query in enumerate(NvmlFunction)
    ],
)
@run_on_machine("h100:2")
def test_agent_keeps_gpus_advertised_when_nvml_call_fails(node, query):
    for outcome in FAULTS:
        asyncio.run(assert_recovers_from_fault(node, query, outcome))


async def assert_recovers_from_fault(node, query, outcome):
    """Inject the fault before the agent starts, clear it, and inject it again while it runs."""
    fault, all_uuids = f"{FAULTS[outcome]}={query}", {gpu.uuid for gpu in node.gpus}
    is_expected = query in OPTIONAL_FUNCTIONS and outcome in (
        NvmlOutcome.NOT_SUPPORTED,
        NvmlOutcome.MISSING_SYMBOL,
    )

    def is_fault_reported(result):
        recorded = [gpu.nvml or {} for gpu in result.status.gpus]
        is_indirect = outcome is NvmlOutcome.NONSENSE and query in OPAQUE
        return (
            result.advertised == all_uuids
            and all(result and (is_indirect or result.get(query) == outcome) for result in recorded)
            and result.degraded.status == str(not is_expected)
        )

    def has_recovered(result):
        return result.degraded.status == "False" and not any(gpu.nvml for gpu in result.status.gpus)

    node.set_fault(fault)
    async with run_agent() as agent:
        first = await agent.wait_for_result(is_fault_reported)
        node.set_fault(fault, clear=True)
        # A missing symbol or an invalid handle persists for the lifetime of the worker.
        is_permanent = outcome is NvmlOutcome.MISSING_SYMBOL or (outcome, query) == (
            "Nonsense",
            NvmlFunction.EVENT_SET,
        )
        if not is_permanent:
            await agent.wait_for_result(has_recovered)
        if not is_permanent and query not in CALLED_ONCE:
            node.set_fault(fault)
            await agent.wait_for_result(is_fault_reported)
            node.set_fault(fault, clear=True)

    advertised_sets = [result.advertised for result in agent.results]
    assert all(
        advertised == all_uuids
        for advertised in advertised_sets[advertised_sets.index(all_uuids) :]
    ), fault
    assert [(gpu.name, gpu.device_node) for gpu in first.status.gpus] == [
        (gpu.name, f"/dev/nvidia{gpu.minor}") for gpu in node.gpus
    ]
    assert all(80_000 < gpu.memory_mib < 82_000 for gpu in first.status.gpus)
