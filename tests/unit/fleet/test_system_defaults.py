"""The default driver on systems for which NVIDIA builds no image of DEFAULT_VERSION."""

import pytest

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.parse import parse_spec
from stoker.components.driver import builds, preflight
from stoker.core.effective_policy import EffectivePolicy
from tests.support.rollout_simulation import (
    M4000,
    OLD,
    RolloutSimulation,
    SimulatedNode,
    make_build,
    make_platform,
)

UBUNTU_26 = {"release": "26.04"}
USUAL_VERSION, UBUNTU_26_VERSION = builds.DEFAULT_VERSION, "595.112.13"


def make_simulation(*nodes):
    """Return a fleet that has settled under a policy with no spec.driver.version."""
    simulation = RolloutSimulation([])
    simulation.set_policy(None)
    simulation.nodes = {node.name: node for node in nodes}
    simulation.run_until_stable()
    return simulation


def test_ubuntu_26_pool_gets_branch_595():
    simulation = make_simulation(SimulatedNode("a", platform_fields=UBUNTU_26))

    assert simulation["a"].loaded.image == f"nvcr.io/nvidia/driver:{UBUNTU_26_VERSION}-ubuntu26.04"
    assert (simulation.pool.target.version, simulation.decision.is_complete) == (
        UBUNTU_26_VERSION,
        True,
    )
    assert preflight.check_install_preconditions(GPUNodeSpec(), make_platform(**UBUNTU_26)) is None


def test_each_os_keeps_its_default_through_rollout():
    nodes = [SimulatedNode(name, platform_fields=UBUNTU_26) for name in "ab"] + [SimulatedNode("c")]
    simulation = make_simulation(*nodes)
    expected = {"a": UBUNTU_26_VERSION, "b": UBUNTU_26_VERSION, "c": USUAL_VERSION}
    assert (simulation.versions, simulation.decision.is_complete) == (expected, True)

    driver = {"moduleParameters": {"nvidia": ["a=1"]}}
    simulation.policy = EffectivePolicy(
        parse_spec({"driver": driver, "rollout": {"canary": {"soakSeconds": 0}}})
    )
    simulation.run_until_stable()

    assert (simulation.versions, simulation.decision.is_complete) == (expected, True)
    assert [len(node.history) for node in nodes] == [2, 2, 2]


def test_node_rebooted_into_ubuntu_26_gets_driver():
    simulation = make_simulation(SimulatedNode("a"), SimulatedNode("b"))

    simulation["a"].platform_fields, simulation["a"].loaded = UBUNTU_26, None
    simulation.run_until_stable()

    assert simulation.versions == {"a": UBUNTU_26_VERSION, "b": USUAL_VERSION}


@pytest.mark.parametrize("driver", [{"version": USUAL_VERSION}, {"precompiled": True}])
def test_explicit_version_without_image_is_rejected_with_alternative(driver):
    diagnostic = make_build(driver, **UBUNTU_26)

    assert (diagnostic.reason.name, UBUNTU_26_VERSION in diagnostic.message) == (
        "NoDriverImage",
        True,
    )


def test_ubuntu_26_has_no_default_for_gpu_that_needs_branch_580():
    diagnostic = preflight.check_install_preconditions(
        GPUNodeSpec(), make_platform(**UBUNTU_26, pci_devices=[M4000])
    )

    assert diagnostic.reason.name == "RecipeUnsuitable"


@pytest.mark.parametrize(
    ("distribution", "release"),
    [("debian", "13"), ("ol", "9.4"), ("sles", "15.6"), ("flatcar", "4230"), ("ubuntu", "20.04")],
)
def test_discontinued_os_is_rejected_unless_image_can_exist(distribution, release):
    system = {"distribution": distribution, "release": release}

    assert make_build({"version": None}, **system).reason.name == "NoDriverImage"
    assert make_build({"version": OLD}, **system).image
    assert make_build({"version": None, "repository": "example.com/driver"}, **system).image
