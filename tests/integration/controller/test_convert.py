"""`stoker convert` against an API server, which must accept the policies that it prints."""

import json

import pytest
import yaml

from stoker.cli.convert.nvidia.cluster_reader import RESOURCES
from tests.integration.controller.fake_nodes import _build_crd
from tests.support.explain import create_read_only_user
from tests.support.nvidia import FLEET, INVALID_SAMPLE, ConvertOutput, dump_yaml, run_stoker
from tests.support.waiting import wait_until

POLICIES, _, DRIVERS = RESOURCES
NAMESPACE = "gpu-operator"


def apply_dry_run(cluster, manifest):
    options = ("--dry-run=server", "--validate=strict", "-ojson")
    return json.loads(cluster.kubectl("apply", "-f-", *options, input=manifest).stdout)["spec"]


@pytest.fixture
def nvidia_installation(cluster):
    """An installation of a release that has no GPUCluster."""
    for resource in (POLICIES, DRIVERS):
        cluster.apply(_build_crd(resource, "Cluster"))
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    for item in FLEET:
        wait_until(lambda item=item: _apply_manifest(cluster, item))
    yield
    cluster.kubectl("delete", "crd", POLICIES.crd_name, DRIVERS.crd_name)
    cluster.kubectl("delete", "configmap", "--all", "-n", NAMESPACE)


def _apply_manifest(cluster, item):
    result = cluster.apply(item, "-n", NAMESPACE, check=False)
    assert result.returncode == 0, result.stderr
    return True


def test_api_server_accepts_policies_from_real_files(cluster, shared_data):
    files = {path.name: path for path in (shared_data / "nvidia-policies").iterdir()}
    del files[INVALID_SAMPLE]
    together = ("helm-values.yaml", "configmap-time-slicing-multi.yaml", "mig-parted-config.yaml")
    for names in (*([name] for name in files), together):
        result = run_stoker("convert", *(files[name] for name in names))

        assert result.exit_code == 0, result.stderr
        assert apply_dry_run(cluster, result.stdout)


def test_kubectl_parses_ambiguous_scalars_as_strings(cluster):
    spec = apply_dry_run(cluster, run_stoker("convert", "-", data=dump_yaml(FLEET)).stdout)

    assert spec["driver"]["version"] == "580.10"
    assert spec["prometheus"]["serviceMonitor"]["labels"] == {"release": "y", "shard": "1e3"}
    assert spec["pools"] == ConvertOutput(*FLEET).spec["pools"]


def test_from_cluster_fails_without_nvidia_operator(cluster):
    result = cluster.run_stoker("convert", "--from-cluster")

    assert (result.returncode, result.stdout) == (2, "")
    assert "the cluster has no ClusterPolicy" in result.stderr


@pytest.mark.usefixtures("nvidia_installation")
def test_from_cluster_matches_conversion_of_files(cluster, tmp_path):
    expected = ConvertOutput(*FLEET).report["policy"]
    kinds = f"{POLICIES.crd_name},{DRIVERS.crd_name},configmaps"

    without_namespace = cluster.run_stoker("convert", "--from-cluster")
    with_namespace = cluster.run_stoker("convert", "--from-cluster", "-n", NAMESPACE)
    cluster.patch(POLICIES, "theirs", {"status": {"namespace": NAMESPACE}})
    with create_read_only_user(cluster, tmp_path, kinds) as options:
        from_status = cluster.run_stoker("convert", "--from-cluster", *options)
    dump = cluster.kubectl("get", kinds, "-n", NAMESPACE, "-oyaml", "--show-managed-fields").stdout
    dumped = run_stoker("convert", "-", data=dump)

    assert (
        without_namespace.returncode,
        "Name it with --namespace" in without_namespace.stderr,
    ) == (2, True)
    for result in (with_namespace, from_status, dumped):
        assert yaml.safe_load(result.stdout) == expected, result.stderr
        assert result.stderr.endswith(" 0 unsupported.\n")


@pytest.mark.usefixtures("nvidia_installation")
def test_from_cluster_reports_missing_or_forbidden_config_map(cluster, tmp_path):
    arguments = ("convert", "--from-cluster", "-n", NAMESPACE)
    cluster.kubectl("delete", "configmap", "plugin", "-n", NAMESPACE)

    missing = cluster.run_stoker(*arguments)
    with create_read_only_user(
        cluster, tmp_path, f"{POLICIES.crd_name},{DRIVERS.crd_name}"
    ) as options:
        forbidden = cluster.run_stoker(*arguments, *options)

    assert (missing.returncode, "The ConfigMap plugin was not given" in missing.stderr) == (0, True)
    assert (forbidden.returncode, forbidden.stdout) == (1, "")
    assert "configmaps" in forbidden.stderr
