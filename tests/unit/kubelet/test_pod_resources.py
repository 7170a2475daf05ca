"""Detecting finished pods from the runtime's sandboxes."""

import pytest

from stoker.kubelet.cri import NAMESPACE_LABEL, POD_LABEL, Sandbox
from stoker.kubelet.pod_resources import find_finished_pods


def make_sandbox(name, created_at, *, is_running=False):
    labels = {NAMESPACE_LABEL: "ml", POD_LABEL: name}
    return Sandbox(state=0 if is_running else 1, created_at=created_at, labels=labels)


AGENT = make_sandbox("agent", 10, is_running=True)


@pytest.mark.parametrize(
    ("sandboxes", "allocated_at", "is_finished"),
    [
        pytest.param([AGENT, make_sandbox("job", 30)], 20, True, id="finished"),
        pytest.param(
            [AGENT, make_sandbox("job", 30)], 0, True, id="finished under an earlier agent"
        ),
        pytest.param([AGENT, make_sandbox("job", 30, is_running=True)], 20, False, id="running"),
        pytest.param([AGENT], 20, False, id="just admitted"),
        pytest.param([AGENT, make_sandbox("job", 5)], 0, False, id="from before the boot"),
        pytest.param([AGENT, make_sandbox("job", 15)], 20, False, id="an earlier pod of that name"),
        pytest.param([make_sandbox("job", 30)], 20, False, id="nothing runs"),
        pytest.param(
            [AGENT, make_sandbox("job", 30), make_sandbox("job", 40, is_running=True)],
            20,
            False,
            id="remade",
        ),
    ],
)
def test_pod_is_finished_only_if_no_sandbox_can_start(sandboxes, allocated_at, is_finished):
    assert find_finished_pods(sandboxes, allocated_at) == (
        {("ml", "job")} if is_finished else set()
    )
