"""The limit on concurrent GPU resets."""

import pytest

from stoker.api.gpunode import Phase, ResetStage
from stoker.core.resets import ResetProgress
from tests.support import factories
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

NODES = [f"gpu-{n}" for n in range(4)]
UNHEALTHY = {
    "phase": Phase.DEGRADED,
    "gpus": [factories.make_nvml_gpu(0), factories.make_nvml_gpu(1, recovery_action=1)],
}
PENDING_RESETS = {"GPU-1": ResetProgress(ResetStage.WAITING_FOR_TURN, "")}

pytestmark = pytest.mark.usefixtures("controller")


def list_permitted_nodes(cluster):
    return {
        gpu_node["metadata"]["name"]
        for gpu_node in cluster.list_objects("gpunode")
        if "stoker.dev/reset-allowed" in gpu_node["metadata"].get("annotations", {})
    }


def test_reset_permits_respect_limit_and_stopped_agent_keeps_its_permit(cluster, controller):
    cluster.apply(
        make_policy(
            {
                "health": {"reset": {"enabled": True}},
                "disruption": {"maxGPUResets": "50%"},
                "rollout": {"maxUnavailable": 3},
            }
        )
    )
    for node in NODES:
        cluster.add_node(node)
        cluster.start_agent(node)
        cluster.report_status(node, **UNHEALTHY)
    controller.stop()
    for node in NODES:
        cluster.report_status(node, resets=PENDING_RESETS, **UNHEALTHY)
    controller.start()

    def assert_two_permits():
        permitted_nodes = list_permitted_nodes(cluster)
        assert len(permitted_nodes) == 2
        return sorted(permitted_nodes)

    stopped_node, finished_node = wait_until(assert_two_permits)
    cluster.stop_agent(stopped_node)
    wait_until(lambda: cluster.get("gpunode", stopped_node)["status"]["phase"] == "Unknown")
    assert list_permitted_nodes(cluster) == {stopped_node, finished_node}

    cluster.report_status(finished_node)
    (third,) = wait_until(lambda: list_permitted_nodes(cluster) - {stopped_node, finished_node})
    assert list_permitted_nodes(cluster) == {stopped_node, third}

    cluster.kubectl("delete", "node", stopped_node)
    wait_until(lambda: list_permitted_nodes(cluster) == set(NODES) - {stopped_node, finished_node})
    cluster.apply(make_policy())
    wait_until(lambda: not list_permitted_nodes(cluster))
