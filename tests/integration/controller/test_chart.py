"""The chart's RBAC, value checks and rendered manifests."""

import json
import shutil

import pytest
import yaml

from tests.support.cluster import ROOT, make_policy
from tests.support.waiting import wait_until
from tools import manifests

ADMISSION = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}


@pytest.mark.parametrize(
    ("account", "request_"),
    [
        ("agent", "patch nodes --subresource=status"),
        ("agent", "patch gpunodes"),
        ("agent", "list gpupolicy"),
        ("agent", "list pods -nstoker"),
        ("agent", "get secrets -nstoker"),
        ("agent", "create events"),
        ("controller", "get secrets -nstoker"),
        ("controller", "list secrets/other -nstoker"),
        ("controller", "patch secrets/other -nstoker"),
        ("controller", "patch crd/others.example.com"),
        ("controller", "delete crd/gpunodes.stoker.dev"),
        ("controller", "delete gpupolicy"),
        ("controller", "patch namespaces/kube-system"),
        ("controller", "create pods -nstoker"),
        ("controller", "delete pods -ndefault"),
        ("controller", "delete nodes"),
        ("controller", "create gpupolicy"),
        ("controller", "list configmaps -ndefault"),
        ("controller", "patch daemonsets/stoker-agent -nkube-system"),
        ("controller", "patch services/other -nstoker"),
        ("controller", "list services -ndefault"),
        ("controller", "patch leases/other -nstoker"),
        ("controller", "create leases -nkube-system"),
    ],
)
def test_rbac_denies_unneeded_request(plane, account, request_):
    who = f"--as=system:serviceaccount:stoker:stoker-{account}"

    assert plane.kubectl("auth", "can-i", who, *request_.split(), check=False).stdout == "no\n"


def test_controller_meets_restricted_pod_security_level(cluster):
    template = cluster.get("deployment", "stoker-controller", "stoker")["spec"]["template"]
    strict = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"name": "strict", "labels": strict}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "strict"}}

    admitted = cluster.apply(pod | {"spec": template["spec"]}, "--dry-run=server", check=False)

    assert (admitted.returncode, admitted.stderr) == (0, "")


@pytest.mark.parametrize(
    "value",
    [
        "image.tga=1",
        "image.digest=1234",
        "logLevel=loud",
        "agent.resource.limits.cpu=1",
        "agent.serviceAccount.name=it's",
        "controller.leaseSeconds=1",
        "controller.replicas=two",
        "namespaceOverride=GPU",
        "paths.kubelet=var/lib/kubelet",
        "paths.cdi=/etc/cdi",
        "crds.managed=false",
        "webhook.port=9400",
        "webhook.certificates=certmanager",
        "uninstall.timeoutSeconds=0",
    ],
)
def test_unknown_or_mistyped_value_is_rejected(plane, value):
    result = plane.helm("template", ROOT / "deploy/helm/stoker", f"--set={value}", check=False)

    assert result.returncode == 1
    assert "schema" in result.stderr


def render_chart(plane, *options):
    text = plane.helm("template", ROOT / "deploy/helm/stoker", *options).stdout
    return [manifest for manifest in yaml.safe_load_all(text) if manifest]


def test_step_back_value_from_an_earlier_release_is_ignored(plane):
    assert render_chart(plane, "--set=crds.stepBack=false") == render_chart(plane)


def test_failed_uninstall_job_expires(plane):
    manifests = render_chart(plane, "--api-versions=batch/v1/Job")
    (job,) = (entry for entry in manifests if entry["kind"] == "Job")

    assert job["spec"]["ttlSecondsAfterFinished"] == 3600


@pytest.mark.parametrize(
    ("values", "fix"),
    [
        ("agent.serviceAccount.name=stoker-controller", "Give each its own"),
        ("policy.spec.driver.enabled=false", "unless policy.create is true"),
        ("webhook.issuerRef.name=ours", "unless webhook.certificates is CertManager"),
        ("crds.stepBack=true", "crds.stepBack has been removed"),
        ("uninstall=null", "use --reset-then-reuse-values"),
    ],
)
def test_conflicting_values_are_rejected(plane, values, fix):
    result = plane.helm("template", ROOT / "deploy/helm/stoker", f"--set={values}", check=False)

    assert (result.returncode, fix in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("option", "left_out"),
    [
        ("--set=controller.replicas=1", {"PodDisruptionBudget"}),
        ("--set=controller.disruptionBudget=false", {"PodDisruptionBudget"}),
        ("--set=agent.confineToNode=false", {"stoker-agent"}),
        ("--kube-version=1.29.4", {"stoker-agent", "stoker-claims"}),
        ("--kube-version=v1.30.3+k3s1", {"stoker-claims"}),
    ],
)
def test_option_omits_its_objects(plane, option, left_out):
    def get_name(item):
        return item["metadata"]["name"] if item["kind"] in ADMISSION else item["kind"]

    options = ([], [option])
    usual, chosen = (
        {*map(get_name, render_chart(plane, "--kube-version=1.34.0", *arguments))}
        for arguments in options
    )

    assert usual - chosen == left_out


@pytest.mark.parametrize("option", ["--set=agent.confineToNode=false", "--kube-version=1.29.4"])
def test_unconfined_agent_cannot_patch_nodes(plane, option):
    roles = (entry for entry in render_chart(plane, option) if entry["kind"] == "ClusterRole")
    (rules,) = (role["rules"] for role in roles if role["metadata"]["name"] == "stoker-agent")

    assert [rule["verbs"] for rule in rules if "nodes" in rule["resources"]] == [["list", "watch"]]


def test_digest_pins_controller_and_agent_images(plane):
    digest = "sha256:" + "5" * 64
    objects = render_chart(plane, f"--set=image.digest={digest},image.tag=new")

    (deployment,) = (entry for entry in objects if entry["kind"] == "Deployment")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    (agents,) = (entry["value"] for entry in container["env"] if entry["name"] == "STOKER_IMAGE")
    assert container["image"] == agents == f"stoker.local/stoker:new@{digest}"


def test_network_policies_allow_only_served_ports(cluster, controller):
    scraper = {"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}
    values = json.dumps({"enabled": True, "metricsFrom": [scraper]})
    port = controller.installation.webhook.port
    options = (f"--set-json=networkPolicy={values}", f"--set=webhook.port={port}")
    objects = render_chart(cluster.client, "-nstoker", *options)
    policies = {
        item["metadata"]["name"]: item for item in objects if item["kind"] == "NetworkPolicy"
    }
    cluster.apply(make_policy())
    pods = [
        wait_until(cluster.get_agent_daemon_set),
        cluster.get("deployment", "stoker-controller", "stoker"),
    ]

    for entry in policies.values():
        cluster.apply(entry, "--dry-run=server")
    for owner in pods:
        spec, pod = policies[owner["metadata"]["name"]]["spec"], owner["spec"]["template"]
        ports = {
            item["name"]: item["containerPort"] for item in pod["spec"]["containers"][0]["ports"]
        }
        expected = [{"ports": [{"port": ports["metrics"]}], "from": [scraper]}]
        expected += [{"ports": [{"port": ports[name]}]} for name in ports if name == "webhook"]
        assert spec["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
        assert spec["ingress"] == expected


def test_plain_manifests_match_chart():
    assert manifests.FILE.read_text() == manifests.render_manifests(), "run `make generate`"


def test_kustomize_sets_agent_image_and_controller_rejects_other_namespace(
    cluster, replica, tmp_path
):
    shutil.copytree(manifests.FILE.parent, tmp_path / "base")
    image = {"name": "stoker.local/stoker", "newName": "mirror.example/stoker", "newTag": "mine"}
    (tmp_path / "kustomization.yaml").write_text(
        json.dumps({"resources": ["base"], "images": [image]})
    )

    text = cluster.kubectl("kustomize", tmp_path).stdout

    assert "stoker.local" not in text
    assert text.count("mirror.example/stoker:mine") == 2
    moved = replica("moved", {"POD_NAMESPACE": "elsewhere"})
    assert moved.process.wait() == 1
    assert "helm template --namespace elsewhere" in moved.log.read_text()
