"""Cases of the uninstall hook that the end-to-end tests do not cover."""

from datetime import UTC, datetime

import pytest

from stoker.api import names
from stoker.controller import uninstall
from stoker.core.conditions import format_timestamp
from stoker.core.installation import InstallationSettings
from stoker.kube.client import Client
from stoker.kube.kubeconfig import load_connection
from stoker.kube.resources import CRDS, POLICIES
from tests.support import v1alpha1_release
from tests.support.cluster import make_policy
from tests.support.waiting import wait_until

DEPLOYMENT = ("deployment", "stoker-controller", "-nstoker")


@pytest.fixture
def run_hook(cluster, monkeypatch):
    monkeypatch.setenv("POD_NAME", "hook")
    monkeypatch.setenv("STOKER_LEASE_SECONDS", "600")
    monkeypatch.setattr(uninstall, "_FORCED_REMOVAL_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(uninstall, "_POD_POLL_SECONDS", 0.5, raising=False)
    cluster.kubectl("delete", *DEPLOYMENT, "--ignore-not-found")

    async def run(*, by_helm=True):
        if by_helm:
            helm_annotation = "meta.helm.sh/release-name=stoker"
            cluster.kubectl("annotate", *DEPLOYMENT, helm_annotation, check=False)
        connection = load_connection(str(cluster.client.kubeconfig))
        installation = InstallationSettings(namespace="stoker", image="stoker")
        async with Client(connection) as client:
            return await uninstall.uninstall(connection, client, installation, timeout_seconds=1)

    return run


@pytest.fixture
def stuck_policy(cluster, run_hook, install_chart):
    """A policy whose agent will never confirm its removal."""
    install_chart()
    wait_until(lambda: cluster.apply(make_policy(), check=False).returncode == 0)
    cluster.add_node("gpu")
    cluster.make_node_ready("gpu")
    yield
    cluster.stop_agent("gpu")


@pytest.fixture
def preexisting_policy(cluster, run_hook, install_chart, old_checkout):
    """Create an earlier release's policy, and a controller that cannot migrate to v1."""
    cluster.kubectl("apply", "--server-side", "-f", old_checkout / "crds")
    cluster.wait_for_crds()
    cluster.apply(v1alpha1_release.POLICY)
    claim = {"metadata": {"finalizers": [names.FINALIZER]}}
    cluster.patch(POLICIES.with_version("v1alpha1"), "default", claim)
    created = get_v1alpha1_policy(cluster)["creationTimestamp"]
    wait_until(lambda: format_timestamp(datetime.now(UTC)) > created)
    install_chart("crds.manage=false").stop()


def get_replica_count(cluster):
    return cluster.get("deployment", "stoker-controller", "stoker")["spec"]["replicas"]


def get_v1alpha1_policy(cluster):
    return cluster.read(POLICIES.with_version("v1alpha1"), "default")["metadata"]


async def test_hook_does_nothing_when_applied_by_kubectl(cluster, run_hook, stuck_policy):
    await run_hook(by_helm=False)

    assert "deletionTimestamp" not in cluster.get("gpupolicy", "default")["metadata"]
    assert get_replica_count(cluster) > 0


async def test_hook_fails_on_gpu_pod_or_timeout_unless_forced(
    cluster, run_hook, stuck_policy, capsys
):
    cluster.add_gpu_pod("train", "gpu")
    try:
        assert await run_hook() is False
        assert "stoker/train" in capsys.readouterr().out
        assert "deletionTimestamp" not in cluster.get("gpupolicy", "default")["metadata"]
    finally:
        cluster.kubectl("delete", "pod", "train", "-nstoker", "--force")

    assert await run_hook() is False
    assert "helm uninstall again" in capsys.readouterr().out
    metadata = cluster.get("gpupolicy", "default")["metadata"]
    assert names.FORCE_ANNOTATION not in metadata["annotations"]
    assert (metadata["finalizers"], get_replica_count(cluster) > 0) == ([names.FINALIZER], True)

    cluster.force_removal()
    assert await run_hook() is True

    *waits, giving_up, last = capsys.readouterr().out.splitlines()
    assert all("to clean up" in line for line in waits), waits
    assert giving_up.startswith("Giving up on ClusterPolicy default")
    assert last.startswith("Deleted every ClusterPolicy and the CRDs")
    assert get_replica_count(cluster) == 0
    wait_until(lambda: cluster.read(CRDS)["items"] == [])
    assert cluster.get_agent_daemon_set() is None


async def test_hook_keeps_preexisting_policy_after_failed_install(
    cluster, run_hook, preexisting_policy
):
    await run_hook()
    cluster.kubectl("delete", *DEPLOYMENT)
    await run_hook()

    assert "deletionTimestamp" not in get_v1alpha1_policy(cluster)


async def test_hook_removes_v1alpha1_policy_after_failed_upgrade(
    cluster, run_hook, preexisting_policy
):
    cluster.kubectl("annotate", *DEPLOYMENT, "deployment.kubernetes.io/revision=2")
    force = f"{names.FORCE_ANNOTATION}=true"
    cluster.kubectl("annotate", "clusterpolicies.v1alpha1.stoker.dev", "default", force)

    await run_hook()

    wait_until(lambda: cluster.read(CRDS)["items"] == [])


def test_orphaned_replica_stops_setting_owner_reference(cluster, install_chart):
    def list_owner_kinds():
        lease = cluster.get("lease", "stoker-controller", "stoker")
        return [owner["kind"] for owner in lease["metadata"].get("ownerReferences", ())]

    def renewed_without_owner():
        cluster.patch("lease", "stoker-controller", owner_patch, namespace="stoker")
        version = renewed_at()
        wait_until(lambda: renewed_at() != version)
        return not list_owner_kinds()

    def renewed_at():
        return cluster.get("lease", "stoker-controller", "stoker")["spec"]["renewTime"]

    owner_patch = {"metadata": {"ownerReferences": None}}
    install_chart()
    wait_until(cluster.get_leader_name)
    assert not renewed_without_owner()
    assert list_owner_kinds() == ["Deployment"]

    cluster.kubectl("delete", "deployment", "stoker-controller", "-nstoker")

    wait_until(renewed_without_owner)
