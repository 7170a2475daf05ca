"""The example of docs/extending.md, applied to a copy of the source and run on simulated GPUs."""

import shutil
import sys
from pathlib import Path

import stoker
from tests.e2e.docs.pages import get_code_blocks
from tests.lab.sim.namespace_runner import run_on_machine, run_process
from tests.support.cluster import ROOT

PAGE = "docs/extending.md"
SCENARIO = """
import asyncio, sys
from stoker_lab.hardware.redirected_host import redirect_host
from tests.support.agent import run_agent
from tests.support.waiting import async_wait_until

async def run_scenario(host):
    async with run_agent(host, {"inventoryFile": {"enabled": True}}):
        print(await async_wait_until(lambda: host.read_text("/run/gpu-inventory")))
    async with run_agent(host, {}):
        await async_wait_until(lambda: not host.resolve_path("/run/gpu-inventory").exists())

asyncio.run(run_scenario(redirect_host(sys.argv[1])))
"""


def list_blocks(language):
    """Return each block's text by the path in its first line."""
    blocks = (block.partition("\n") for block in get_code_blocks(PAGE, language))
    return {comment.removeprefix("# "): text for comment, _, text in blocks}


def apply_recipe(package):
    for path, text in list_blocks("python").items():
        (package / path).parent.mkdir(parents=True, exist_ok=True)
        (package / path).with_name("__init__.py").touch()
        (package / path).write_text(text)
    for path, diff in list_blocks("diff").items():
        source = (package / path).read_text()
        for hunk in diff.split("\n\n"):
            lines = [f"{line[1:]}\n" for line in hunk.splitlines()]
            assert lines[0] in source, (path, lines[0])
            source = source.replace(lines[0], "".join(lines))
        (package / path).write_text(source)


def test_recipe_adds_at_most_five_lines_outside_its_package_and_the_api():
    diffs = [diff for path, diff in list_blocks("diff").items() if not path.startswith("api/")]
    added_lines = [line for diff in diffs for line in diff.splitlines() if line.startswith("+")]

    assert 0 < len(added_lines) <= 5


@run_on_machine("t4:2")
def test_recipe_component_follows_its_policy_section(node, tmp_path):
    apply_recipe(shutil.copytree(Path(stoker.__file__).parent, tmp_path / "stoker"))
    (host_directory := tmp_path / "host").mkdir()

    exit_code, output = run_process(
        sys.executable, "-c", SCENARIO, host_directory, PYTHONPATH=f"{tmp_path}:{ROOT}"
    )

    assert exit_code == 0, output
    assert output.split() == [gpu.pci_address for gpu in node.gpus]
