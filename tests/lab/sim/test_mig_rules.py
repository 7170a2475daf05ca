"""The placement of MIG instances, and the MIG state that survives a driver unload."""

import random
from contextlib import suppress

import pytest

from stoker_lab.sim import load_machine, modules
from stoker_lab.sim.mig import WHOLE_GPU, MIGError, MIGState, ReturnCode
from stoker_lab.sim.mig_profiles import get_compute_profiles, get_gpu_profiles
from stoker_lab.sim.node import Node
from stoker_lab.sim.systems import DEFAULT_OS, System


def create_instances(profiles):
    gpu, mig = load_machine("a100").gpus[0], MIGState(enabled=True)
    for serial, profile in enumerate(profiles, 1):
        mig = mig.with_instance(gpu, None, profile, None, serial)
    return [(instance.id, instance.start) for instance in mig.instances]


def test_ids_and_placements_match_user_guide_examples():
    assert create_instances([19, 14, 5]) == [(13, 6), (5, 4), (1, 0)]
    assert create_instances([9, 19, 14, 19]) == [(2, 4), (7, 0), (4, 2), (8, 1)]
    assert [id for id, _ in create_instances([14, 19, 19, 19, 19, 19])] == [5, 13, 7, 8, 9, 10]
    assert [id for id, _ in create_instances([19, 19, 14])] == [13, 11, 3]
    with pytest.raises(MIGError) as error:
        create_instances([19, 19, 14, 9])
    assert error.value.code == ReturnCode.INSUFFICIENT_RESOURCES


@pytest.mark.parametrize("machine", ["a100", "h100", "b200"])
def test_instances_never_overlap(machine):
    gpu, mig, rng = load_machine(machine).gpus[0], MIGState(enabled=True), random.Random(machine)
    device, seen = gpu.pci_device, set()
    for serial in range(1, 3000):
        parent = rng.choice([None, *mig.list_children(WHOLE_GPU)])
        profiles = (
            get_compute_profiles(device, parent.profile) if parent else get_gpu_profiles(device)
        )
        with suppress(MIGError):
            if mig.instances and rng.random() < 0.5:
                mig = mig.without_instance(rng.choice(mig.instances))
            else:
                start = rng.choice([None, rng.randrange(9)])
                mig = mig.with_instance(gpu, parent, rng.choice(list(profiles)), start, serial)
        profiles_by_id = {
            instance.id: get_gpu_profiles(device)[instance.profile]
            for instance in mig.list_children(WHOLE_GPU)
        }
        capacity = {WHOLE_GPU: 8} | {id: profile.slices for id, profile in profiles_by_id.items()}
        occupied = [(i.parent, i.start + n) for i in mig.instances for n in range(i.size)]
        assert len(occupied) == len(set(occupied))
        assert all(index < capacity[parent] for parent, index in occupied)
        assert len({(instance.parent, instance.id) for instance in mig.instances}) == len(
            mig.instances
        )
        assert sum(profile.slices for profile in profiles_by_id.values()) <= 7
        seen |= {profile.id for profile in profiles_by_id.values()}
    assert seen == set(get_gpu_profiles(device))


@pytest.mark.parametrize(("machine", "stays"), [("a100", True), ("h100", False), ("b200", False)])
def test_only_ampere_mode_survives_driver_unload_and_instances_do_not(machine, stays):
    system = System.from_name(DEFAULT_OS, None)
    node = Node.from_machine(
        "test", load_machine(machine), bare=False, layout="ubuntu", system=system
    )
    gpu = node.machine.gpus[0]
    mig = MIGState(enabled=True, pending=True).with_instance(gpu, None, 9, None, 1)
    node = modules.boot_node(node).with_mig(gpu, mig)
    assert modules.without_module(node, "nvidia_uvm").get_mig_state(gpu) == mig
    for after in (modules.boot_node(node), modules.without_module(node, "nvidia")):
        assert after.get_mig_state(gpu) == MIGState(enabled=stays, pending=stays)
