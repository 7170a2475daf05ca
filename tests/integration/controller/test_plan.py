"""`stoker plan`, compared with the decisions of a running controller."""

import json
import tarfile

import pytest

from stoker.api.gpunode import Phase
from tests.integration.controller.fake_nodes import NFD_CRD
from tests.support.cluster import make_policy
from tests.support.explain import create_read_only_user, run_explain
from tests.support.rollout_simulation import NEW, OLD, make_platform
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("controller")

SECRET = "pl4nted0secret00"
WEB = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {
        "name": "web",
        "labels": {"app": "web"},
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Owner", "name": "web", "uid": "1", "controller": True}
        ],
    },
    "spec": {
        "nodeName": "a",
        "containers": [{"name": "c", "image": "c", "resources": {"limits": {"nvidia.com/gpu": 1}}}],
    },
}


@pytest.fixture
def run_plan(cluster, tmp_path):
    def run(manifest, *options, exit_code=0):
        (tmp_path / "policy.json").write_text(json.dumps(manifest))
        result = cluster.run_stoker("plan", "-f", tmp_path / "policy.json", "-ojson", *options)
        assert (result.returncode, result.stderr) == (exit_code, ""), result.stdout
        return json.loads(result.stdout)

    return run


@pytest.fixture
def protected_pod(cluster):
    cluster.apply(WEB)
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.patch("pod", "web", {"status": ready}, subresource="status")
    cluster.kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=1")
    yield
    cluster.kubectl("delete", "pod,pdb", "web", "--force")


def get_installer_spec(cluster, node):
    return cluster.get("gpunode", node)["spec"].get("installer", {})


def report_platform(cluster, node, owner):
    cluster.report_status(node)
    status = {"platform": make_platform(owner).to_wire()}
    cluster.patch("gpunode", node, {"status": status}, subresource="status")


def install_driver(cluster, node):
    cluster.start_agent(node)
    wait_until(lambda: cluster.get("gpunode", node))
    status = {"platform": make_platform().to_wire()}
    cluster.report_status(node, phase=Phase.INSTALLING_DRIVER, gpus=[])
    cluster.patch("gpunode", node, {"status": status}, subresource="status")
    wait_until(lambda: get_installer_spec(cluster, node))
    report_platform(cluster, node, "Stoker")
    wait_until(lambda: get_installer_spec(cluster, node).get("provedGPUs"))


@pytest.mark.usefixtures("protected_pod")
def test_controller_follows_plan(cluster, run_plan, tmp_path, tmp_path_factory):
    def make_versioned_policy(version):
        driver = {"version": version, "env": {"PRO_TOKEN": SECRET}}
        return make_policy({"driver": driver, "rollout": {"canary": {"soakSeconds": 0}}})

    for node in ("a", "b", "own"):
        cluster.add_node(node)
    assert run_plan(make_versioned_policy(OLD))["unknown"] == ["a", "b", "own"]
    cluster.apply(make_versioned_policy(OLD))
    for node in "ab":
        install_driver(cluster, node)
    cluster.start_agent("own")
    report_platform(cluster, "own", "Host")
    assert run_plan(make_versioned_policy(OLD))["pools"][0]["unchanged"] == ["a", "b"]

    readable = "nodes,pods,poddisruptionbudgets,gpunodes,clusterpolicies.stoker.dev"
    with create_read_only_user(cluster, tmp_path_factory.mktemp("reader"), readable) as as_reader:
        plan = run_plan(make_versioned_policy(NEW), *as_reader)

    (pool,) = plan["pools"]
    (canary,), ((second,),) = pool["canaries"], pool["waves"]
    assert (canary["node"], second["node"], plan["gaps"]) == ("b", "a", [])
    assert [(skipped["node"], skipped["reason"]) for skipped in pool["leftAlone"]] == [
        ("own", "PreInstalled")
    ]
    (web,) = second["pods"]
    assert (web["action"], "default/web allows no" in web["refusal"]) == ("Evict", True)

    cluster.apply(make_versioned_policy(NEW))
    assert (
        wait_until(lambda: get_installer_spec(cluster, "b").get("next"))["image"]
        == canary["after"]["image"]
    )
    assert "next" not in get_installer_spec(cluster, "a")
    assert (
        f"b: Still serving; queued for {canary['after']['image']}"
        in cluster.run_stoker("status").stdout
    )
    assert NEW in run_explain(cluster, "b", usable=False)["installer"]["change"]

    cluster.run_stoker("bundle", "-f", tmp_path / "bundle.tar.gz")
    with tarfile.open(tmp_path / "bundle.tar.gz") as tar:
        contents = b"".join(tar.extractfile(member).read() for member in tar).decode()
    assert ("PRO_TOKEN" in contents, SECRET in contents) == (True, False)


def test_plan_exits_1_on_stall_and_lists_missing_data(cluster, run_plan, tmp_path_factory):
    cluster.add_node("a")
    cluster.apply(make_policy())
    with_nfd = make_policy({"nodeFeatures": {"discovery": "NFD"}})

    stalls = [
        run_plan(manifest, exit_code=1)["stalls"]
        for manifest in (make_policy(name="second"), with_nfd)
    ]
    assert [stall["reason"] for (stall,) in stalls] == ["Superseded", "NFDNotFound"]

    cluster.apply(NFD_CRD)
    with create_read_only_user(
        cluster, tmp_path_factory.mktemp("reader"), "nodes,gpunodes,clusterpolicies.stoker.dev"
    ) as as_reader:
        plan = wait_until(lambda: run_plan(with_nfd, *as_reader))
    assert ["forbidden" in entry["why"] for entry in plan["gaps"]] == [True, True]
