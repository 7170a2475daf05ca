"""The limits of each MPS client."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.gpunode import GPUNodeSpec
from stoker.api.sharing import MAX_MPS_CLIENTS
from stoker.components.device_plugin.plan import get_sharing_constraints
from stoker.core import sharing
from stoker.core.hardware import DiscoverySource, GPUInfo, Inventory
from stoker.core.mps import MPSLimits
from stoker.core.sharing import DeviceReplica, ReplicaConfig
from tests.support import factories, gpus

SYSTEM_MIB = 122548
GB10 = {
    "gpus": [factories.make_nvml_gpu(0, name="NVIDIA GB10", memory=factories.UNSUPPORTED_CALL)],
    "fallback_inventories": {
        DiscoverySource.CUDA: Inventory(
            (GPUInfo(factories.make_pci_address(0), memory_mib=15000, integrated=True),)
        )
    },
}


def make_state(replicas, hardware_fields=None, reserve=4096, **limits):
    spec = {
        "sharing": {"strategy": "MPS", "replicas": replicas, "mps": limits},
        "monitoring": {"memoryGuard": {"reserveMiB": reserve}},
    }
    return factories.make_node_state(spec=GPUNodeSpec.model_validate(spec), **hardware_fields or {})


def get_limits(state):
    constraints = get_sharing_constraints(state.spec, state.health, ())
    configs = sharing.compute_replica_configs(state.spec.sharing, state.health.devices, constraints)
    return {config.mps for config in configs.values()}


def test_gb10_clients_share_system_memory_minus_reserve():
    assert get_limits(make_state(4, GB10, reserve=8192)) == {
        MPSLimits(25, (SYSTEM_MIB - 8192) // 4)
    }


def test_gb10_clients_keep_half_of_memory_when_reserve_is_too_large():
    assert get_limits(make_state(4, GB10, reserve=65536)) == {MPSLimits(25, SYSTEM_MIB // 8)}


@given(st.integers(2, MAX_MPS_CLIENTS), st.booleans())
def test_default_limits_never_exceed_device_total(replicas, unified):
    ((threads, memory, _),) = get_limits(make_state(replicas, GB10 if unified else None))

    total_mib = SYSTEM_MIB - 4096 if unified else 15360
    assert 100 - replicas < threads * replicas <= 100
    assert total_mib - replicas < memory * replicas <= total_mib


def test_explicit_limits_override_defaults():
    state = make_state(4, GB10, threadPercent=60, memoryMiB=1000, multiUser=True)

    assert get_limits(state) == {MPSLimits(60, 1000, multi_user=True)}


def test_mig_instance_clients_share_instance_memory():
    half = gpus.get_profile("h100", "3g.40gb")
    state = factories.replace_devices(
        make_state(2), [gpus.make_device(gpus.make_geometry("h100", (half, 4)))]
    )

    assert get_limits(state) == {MPSLimits(50, half.memory_mib // 2)}


@pytest.mark.parametrize("after", [MPSLimits(50, 2000), MPSLimits(25, 1000), None], ids=str)
def test_new_limits_wait_for_pods_with_old_limits(after):
    before = ReplicaConfig(replicas=2, mps=MPSLimits(50, 1000))
    allocations = {DeviceReplica(before.resource, before.list_device_ids("GPU-0")[0]): ["a/pod"]}

    assert sharing.compute_replicas("GPU-0", before, allocations).blocking_pods == ()
    assert sharing.compute_replicas(
        "GPU-0", before._replace(mps=after), allocations
    ).blocking_pods == ("a/pod",)


@pytest.mark.parametrize(("limit", "reported"), [(15360, False), (15361, True)])
def test_memory_limit_above_gpu_size_is_reported(limit, reported):
    node = make_state(2, memoryMiB=limit)

    unmet = sharing.find_unmet_sharing(
        node.spec.sharing, node.health.devices, get_sharing_constraints(node.spec, node.health, ())
    )

    assert ["mps.memoryMiB" in diagnostic.message for diagnostic in unmet] == [True] * reported
