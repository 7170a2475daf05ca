"""ComputeDomains on a real API server: the controller, clique slots, and who may write them."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from stoker.api.compute_domain import CLIQUE_SLOT_COUNT, MemberStatus
from stoker.core.claims import PrepareError
from stoker.kube.client import ApiError, Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import CLIQUES, MEMBERS
from tests.support.cluster import MINOR, make_policy
from tests.support.domains import create_agent_client, make_domain, report_clique, run_membership
from tests.support.waiting import async_wait_until, wait_until

pytestmark = pytest.mark.skipif(MINOR < 34, reason="DRA requires Kubernetes 1.34")
ENABLED = make_policy({"computeDomains": {"enabled": True}})
CLASS = "compute-domain-default-channel.nvidia.com"


@pytest.fixture(autouse=True)
def _delete_domain_objects(cluster):
    yield
    kinds = "computedomains,computedomainmembers,nvlinkcliques,resourceclaimtemplates,deviceclasses"
    cluster.kubectl("delete", kinds, "--all", "-A")


@pytest.fixture
async def add_rack_nodes(cluster, controller):
    """Return a function that creates nodes, reports their clique, and returns their memberships."""
    connection = load_connection(str(cluster.client.kubeconfig))
    cluster.apply(ENABLED)
    async with Client(connection) as admin, AsyncExitStack() as stack:

        async def add_nodes(*names, clique="rack.1"):
            members = []
            for name in names:
                await asyncio.to_thread(cluster.add_node, name)
                await report_clique(admin, name, clique)
                members.append(
                    await stack.enter_async_context(run_membership(admin, connection, name))
                )
                members[-1].set_clique(clique)
            await async_wait_until(
                lambda: all(
                    membership.slot_index is not None or membership.error for membership in members
                )
            )
            return members

        add_nodes.admin, add_nodes.client_of = (
            admin,
            lambda node: create_agent_client(admin, connection, node),
        )
        yield add_nodes


def create_domain(cluster, *arguments, **options):
    cluster.apply(body := make_domain(*arguments, **options))
    return cluster.get("computedomain", *body["metadata"].values())["metadata"]["uid"]


def join_domain(membership, uid, number, clique="rack.1", **fields):
    fields = {"ready": True, "index": membership.slot_index, "address": f"10.0.0.{number}"} | fields
    membership.set_member_status(MemberStatus(domain=uid, clique=clique, **fields))


async def wait_for_domain_status(cluster, name, reason, status="False"):
    wait = ("computedomain", name, "Ready", status, reason)
    return (await asyncio.to_thread(cluster.wait_for_condition, *wait))["status"]


@pytest.mark.parametrize(
    ("spec", "expected_error"),
    [
        ({"channel": None}, "spec.channel: Required value"),
        ({"numNodes": -1}, "spec.numNodes"),
        ({"channel": {"resourceClaimTemplate": {"name": "My Job"}}}, "such as imex-channel-0"),
        (make_domain("x", mode="Some")["spec"], 'supported values: "Single", "All"'),
        ({"numNodes": 3}, "cannot be changed: create a new ComputeDomain"),
    ],
)
def test_invalid_domain_is_rejected(cluster, spec, expected_error):
    cluster.apply(good := make_domain("job", numNodes=2))

    assert expected_error in cluster.apply(good | {"spec": good["spec"] | spec}, check=False).stderr


def test_domain_is_stalled_until_enabled_and_then_gets_template(cluster, controller):
    uid = create_domain(cluster, "job", template="channel", mode="All")
    cluster.wait_for_condition("computedomain", "job", "Stalled", reason="DomainsDisabled")
    assert not cluster.list_objects("resourceclaimtemplate")

    cluster.apply(ENABLED)

    cluster.wait_for_condition("computedomain", "job", "Ready")
    devices = cluster.get("resourceclaimtemplate", "channel")["spec"]["spec"]["devices"]
    parameters = devices["config"][0]["opaque"]["parameters"]
    assert (parameters["domainID"], parameters["allocationMode"]) == (uid, "All")
    wait_until(
        lambda: cluster.get("deviceclass", devices["requests"][0]["exactly"]["deviceClassName"])
    )
    assert len(cluster.list_events("job", "DomainsDisabled")) == 1


def test_template_is_not_shared_and_is_deleted_with_its_domain(cluster, controller):
    def get_owner_name():
        template = cluster.get("resourceclaimtemplate", "shared")
        return template and template["metadata"]["ownerReferences"][0]["name"]

    cluster.apply(ENABLED)
    create_domain(cluster, "first", template="shared")
    cluster.wait_for_condition("computedomain", "first", "Ready")
    create_domain(cluster, "second", template="shared")

    refused = cluster.wait_for_condition(
        "computedomain", "second", "Stalled", reason="TemplateRefused"
    )
    assert "shared exists, and is not this domain's" in refused["status"]["message"]
    cluster.kubectl("delete", "resourceclaimtemplate", "shared")
    wait_until(get_owner_name)
    cluster.kubectl("delete", "computedomain", "first")
    wait_until(lambda: get_owner_name() == "second")
    cluster.kubectl("delete", "computedomain", "second")
    wait_until(lambda: not get_owner_name())


async def test_node_in_full_clique_gets_slot_of_deleted_node(cluster, add_rack_nodes):
    members = await add_rack_nodes(*(f"tray-{number}" for number in range(CLIQUE_SLOT_COUNT)))
    slots = [item.slot_index for item in members]

    (new,) = await add_rack_nodes("new")

    assert (sorted(slots), new.error.reason.name) == (list(range(CLIQUE_SLOT_COUNT)), "CliqueFull")
    cluster.kubectl("delete", "node", "tray-7")
    await async_wait_until(lambda: new.slot_index == slots[7] and not new.error)


async def test_nodes_see_only_peers_of_own_domain_and_keep_slots(cluster, add_rack_nodes):
    one, other = create_domain(cluster, "one", numNodes=3), create_domain(cluster, "other")
    a, b, c = await add_rack_nodes("a", "b", "c")
    (far,) = await add_rack_nodes("far", clique="rack.2")
    slot = b.slot_index

    join_domain(a, one, 1)
    join_domain(b, one, 2)
    join_domain(c, other, 3)

    await async_wait_until(
        lambda: a.get_peers(one) == {a.slot_index: "10.0.0.1", slot: "10.0.0.2"} == b.get_peers(one)
    )
    assert (
        "of 3 nodes" in (await wait_for_domain_status(cluster, "one", "WaitingForNodes"))["message"]
    )
    join_domain(far, one, 4, "rack.2")
    status = await wait_for_domain_status(cluster, "one", "DomainReady", "True")
    assert (status["status"], status["readyNodes"], status["cliques"]) == ("Ready", 3, 2)
    assert len(a.get_peers(one)) == 2

    b.set_member_status(None)
    await async_wait_until(lambda: slot not in a.get_peers(one))
    join_domain(b, one, 9, ready=False, failure="It exits.")
    status = await wait_for_domain_status(cluster, "one", "IMEXFailed")
    assert status["message"].startswith("b: It exits.")
    assert (status["nodes"][0]["name"], status["nodes"][0]["index"]) == ("b", slot)


async def test_slots_are_deleted_with_nodes_and_cliques_with_policy(cluster, add_rack_nodes):
    uid = create_domain(cluster, "job")
    a, b, _ = await add_rack_nodes("a", "b", "c")
    join_domain(b, uid, 2)
    await async_wait_until(lambda: a.get_peers(uid))

    down = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    cluster.patch("node", "b", down, subresource="status")
    await wait_for_domain_status(cluster, "job", "NodeNotReady")
    await report_clique(add_rack_nodes.admin, "c", None)
    cluster.kubectl("delete", "node", "b")
    await async_wait_until(lambda: len(cluster.get("nvlinkclique", "rack.1")["seats"]) == 1)

    b.set_member_status(None)
    await asyncio.to_thread(cluster.kubectl, "delete", "gpupolicy", "default")
    assert not cluster.list_objects("nvlinkclique") + cluster.list_objects("computedomainmember")
    assert not cluster.get("deviceclass", CLASS)


async def test_deleted_cliques_and_members_are_restored_with_same_indexes(cluster, add_rack_nodes):
    uid = create_domain(cluster, "job")
    (late,), (early,) = await add_rack_nodes("z"), await add_rack_nodes("a")
    join_domain(late, uid, 1)
    join_domain(early, uid, 2)
    await async_wait_until(lambda: late.is_published and early.is_published)
    before = cluster.get("nvlinkclique", "rack.1")["seats"]

    for kind in ("nvlinkcliques", "computedomainmembers"):
        cluster.kubectl("delete", kind, "--all", "--wait=false")

        await async_wait_until(lambda: len(cluster.list_objects("computedomainmember")) == 2)
        await async_wait_until(
            lambda: [item["seats"] for item in cluster.list_objects("nvlinkclique")] == [before]
        )
    assert [item["node"] for item in before.values()] == ["z", "a"]


async def test_claim_joins_only_existing_domain_in_own_namespace(cluster, add_rack_nodes):
    uid = create_domain(cluster, "job", namespace="kube-public")
    create_domain(cluster, "job")
    (node,) = await add_rack_nodes("a")

    for name in ("job", None):
        await node.verify_domain("kube-public", uid, name)
        with pytest.raises(PrepareError, match="default has no ComputeDomain with the claim's"):
            await node.verify_domain("default", uid, name)
    cluster.kubectl("delete", "computedomain", "job", "-nkube-public")
    wait_until(lambda: not cluster.get("resourceclaimtemplate", "job", "kube-public"))
    with pytest.raises(PrepareError, match="none that has been deleted"):
        await node.verify_domain("kube-public", uid, "job")


async def test_agent_may_write_only_own_member(cluster, add_rack_nodes):
    _, b = await add_rack_nodes("a", "b")
    join_domain(b, "uid", 2)
    await async_wait_until(lambda: b.is_published)
    other_member = cluster.get("computedomainmember", "b")

    async with await add_rack_nodes.client_of("a") as client:
        for request, message in (
            (client.annotate(MEMBERS, "b", {"mine": "yes"}), "a may write only"),
            (client.delete(MEMBERS, "b", other_member["metadata"]["uid"]), "a may write only"),
            (
                client.create(MEMBERS, other_member | {"metadata": {"name": "c"}}),
                "a may write only",
            ),
            (client.annotate(CLIQUES, "rack.1", {"mine": "yes"}), "cannot patch"),
        ):
            with pytest.raises(ApiError, match=message):
                await request
