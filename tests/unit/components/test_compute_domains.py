"""Clique slots, the IMEX daemon's files, the fabric state and a ComputeDomain's status."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.compute_domain import (
    CLIQUE_SLOT_COUNT,
    ComputeDomainSpec,
    ComputeDomainStatus,
    MemberStatus,
)
from stoker.cli.main import main
from stoker.components.compute_domains import clique_slots, fabric
from stoker.components.compute_domains import status as compute_domains_status
from stoker.core import imex
from stoker.core.devices import GPUDevice
from stoker.core.hardware import DriverFiles, GPUInfo
from stoker.core.imex import is_ip_address
from stoker.core.nvml_results import NvmlCallResult, NvmlFunction, NvmlOutcome
from tests.support.domains import make_domain
from tests.support.factories import NOW

NODES = st.sets(st.sampled_from([f"n{number}" for number in range(CLIQUE_SLOT_COUNT + 3)]))
HOSTS = "127.0.0.1\tlocalhost\n10.0.0.1\tstoker-imex-abcde\n"


def make_imex_spec(peers, domain="job"):
    daemon = imex.IMEXDaemonConfig(domain=domain, index=0, programs={}, libraries={})
    return imex.IMEXSpec(daemon=daemon, peers=peers)


def make_device(state=3, status=0, clique="rack.1"):
    ready = (state, status) == (3, 0)
    info = GPUInfo("0000:01:00.0", fabric_ready=ready, clique=clique)
    result = NvmlCallResult(NvmlOutcome.ANSWERED, {"state": state, "status": status})
    return GPUDevice(info, nvml_results={NvmlFunction.FABRIC: result})


@given(st.lists(st.tuples(NODES, NODES), max_size=8))
def test_slot_assignment_is_stable_unique_and_complete(rounds):
    slots = {}
    for nodes, unreported in rounds:
        before, slots = slots, clique_slots.assign_slots("rack", slots, nodes, unreported, {})

        assigned = [slot["node"] for slot in slots.values()]
        assert len(set(assigned)) == len(assigned)
        assert set(slots) <= set(range(CLIQUE_SLOT_COUNT))
        assert nodes <= set(assigned) or len(assigned) == CLIQUE_SLOT_COUNT
        assert set(assigned) <= nodes | unreported
        assert all(
            slots[index] == slot
            for index, slot in before.items()
            if slot["node"] in nodes | unreported
        )
        assert clique_slots.assign_slots("rack", slots, nodes, unreported, {}) == slots


def test_member_cannot_take_occupied_slot_or_join_other_clique():
    def make_status(clique):
        return MemberStatus(domain="job", clique=clique, index=0, address="10.0.0.9")

    members = {"b": make_status("rack"), "c": make_status("other")}

    assert clique_slots.assign_slots("rack", {0: {"node": "a"}}, {"a", "b", "c"}, (), members) == {
        0: {"node": "a"},
        1: {"node": "b", "domain": "job", "address": "10.0.0.9"},
        2: {"node": "c"},
    }


@given(
    st.dictionaries(st.integers(0, CLIQUE_SLOT_COUNT - 1), st.text() | st.ip_addresses().map(str))
)
def test_hosts_file_contains_only_addresses_and_is_reversible(peers):
    text = imex.render_hosts_file(HOSTS, make_imex_spec(peers), "10.0.0.1")

    added = [line.split("\t") for line in text.removeprefix(HOSTS).splitlines()]
    assert added[0] == ["10.0.0.1", imex.render_nodes_file("job").split()[0]]
    assert all(is_ip_address(address) for address, _ in added)
    assert imex.render_hosts_file(text, make_imex_spec(peers), "10.0.0.1") == text
    assert imex.render_hosts_file(text, None, "10.0.0.1") == HOSTS


def test_hosts_file_rejects_address_with_zone():
    assert "evil" not in imex.render_hosts_file(
        "", make_imex_spec({1: "fe80::1%x evil"}), "10.0.0.1"
    )


def test_domains_share_no_host_name():
    assert not set(imex.render_nodes_file("one").split()) & set(
        imex.render_nodes_file("other").split()
    )


@pytest.mark.parametrize(
    ("gpus", "cause"),
    [
        ([make_device(), make_device(state=2)], "is still in progress"),
        ([make_device(state=1)], "has not started"),
        ([make_device(status=23)], "failed with NVML error 23"),
        ([make_device(), make_device(clique="rack.2")], "different cliques: rack.1, rack.2"),
    ],
)
def test_fabric_error_names_cause(gpus, cause):
    assert cause in fabric.get_fabric(gpus).error.message


def test_node_without_fabric_has_no_error():
    assert fabric.get_fabric([GPUDevice(GPUInfo("0000:01:00.0")), make_device(clique=None)]) == (
        None,
        None,
    )


@pytest.mark.parametrize(
    ("version", "programs", "channels", "cause"),
    [
        ("570.148.08", 2, True, "570.158.01 or later"),
        ("580.95.05", 1, True, "no nvidia-imex-ctl"),
        ("580.95", 2, False, "NVreg_ImexChannelCount"),
    ],
)
def test_imex_support_check_names_missing_prerequisite(version, programs, channels, cause):
    present = dict.fromkeys((fabric.IMEX_DAEMON, fabric.IMEX_CONTROL)[:programs], "/usr/bin/x")

    assert (
        cause
        in fabric.check_imex_support(
            DriverFiles(version, {}, present), has_channels=channels
        ).message
    )


def build_status(statuses):
    spec = ComputeDomainSpec.model_validate(make_domain("job")["spec"])
    view = compute_domains_status.DomainView(
        "default", "job", "uid", 1, spec, ComputeDomainStatus()
    )
    return compute_domains_status.build_domain_status(
        view, compute_domains_status.group_members(statuses, bool)["uid"], None, NOW
    )


@pytest.mark.parametrize(("clique", "reason"), [("one", "DriversDiffer"), ("other", "DomainReady")])
def test_clique_with_different_drivers_is_not_ready(clique, reason):
    old = MemberStatus(domain="uid", clique="one", driver="580.95.05", ready=True)
    new = MemberStatus(domain="uid", clique=clique, driver="590.48.01", ready=True)

    assert build_status({"a": old, "b": new}).reason == reason


def test_large_domain_status_is_bounded_and_lists_unready_nodes_first():
    statuses = {
        f"tray-{index}": MemberStatus(
            domain="uid", clique=f"rack.{index // CLIQUE_SLOT_COUNT}", ready=index != 4999
        )
        for index in range(5000)
    }

    status = build_status(statuses)

    assert (status.status, status.reason, status.ready_nodes) == ("NotReady", "StartingIMEX", 4999)
    assert status.nodes[0].name == "tray-4999"
    assert len(json.dumps(status.to_wire())) < 10_000


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({}, "ComputeDomain job is valid"),
        ({"apiVersion": "resource.nvidia.com/v1beta1"}, "apiVersion: must be stoker.dev/v1"),
        ({"spec": {"numNode": 2}}, "spec.numNode: unknown field; did you mean numNodes?"),
        ({"spec": {}}, "spec.channel: is missing"),
    ],
)
def test_validate_command_checks_compute_domain(change, expected_message):
    result = CliRunner().invoke(main, ["validate", "-"], json.dumps(make_domain("job") | change))

    assert expected_message in result.output
    assert result.exit_code == (2 if change else 0)
