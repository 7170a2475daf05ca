"""Extract the manual's code blocks and commands, and list the commands that a lab cannot run."""

import re

from tests.support.cluster import ROOT

PAGES = [
    "README.md",
    *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").glob("*.md")),
]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^.*<<END\n(?s:.*?)^END$|^\S(?:.*\\\n)*.*", re.MULTILINE)

SKIP_REASONS = {
    r"make (demo|test)\b": "it is this suite, and tests/packaging runs the demo",
    r"up gpu=host": "it needs a GPU; tests/lab/cluster runs a host node on the simulator",
    r"hardware-a": "tests/packaging builds and runs the archive",
    r"^(make deploy|deploy/install\.sh)": "tests/lab/images runs it on a lab node",
    r"^(curl|docker|minikube|pip|sudo snap)\b": "it needs the internet",
    r"^sudo stoker doctor": "it needs a GPU; the same runs under `stoker-lab sim`",
    r"argocd": "it needs Argo CD; tests/packaging runs the script",
    r"nvidia-cuda-mps-control|^cuda-check": "tests/lab/sim runs it on a simulated node",
    r"up theirs=": "it starts a second lab; tests/e2e replays a bundle",
}


def get_code_blocks(page, *languages):
    blocks = _BLOCK.findall((ROOT / page).read_text())
    return [text for language, text in blocks if language in languages]


def get_runnable_commands(page):
    """Return the commands of `page` in order, except those that match SKIP_REASONS."""
    return [command for command in get_all_commands(page) if not get_skip_reason(command)]


def get_all_commands(page):
    commands = []
    for language, text in _BLOCK.findall((ROOT / page).read_text()):
        if language == "sh":
            commands += _COMMAND.findall(text)
        elif language == "console":
            commands += re.findall(r"^\$ (.*)", text, re.MULTILINE)
    return commands


def get_skip_reason(command):
    return next(
        (reason for pattern, reason in SKIP_REASONS.items() if re.search(pattern, command)), None
    )
