"""Installation and removal, with and without Helm, on a node with custom paths."""

import json
from contextlib import contextmanager
from itertools import chain

import pytest

from stoker_lab import images
from stoker_lab.cluster import Lab, NodeSpec, registry
from tests.support import oci
from tests.support.cluster import KUBERNETES, ROOT
from tests.support.lab import LabCluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab

CHART = ROOT / "deploy/helm/stoker"
NODE, NAMESPACE = "odd", "accelerators"
PATHS = {
    "kubelet": "/var/data/kubelet",
    "cdiStatic": "/opt/cdi/static",
    "cdiDynamic": "/run/odd-cdi",
}
# Kubernetes expires Events, and manages the other objects itself.
KUBERNETES_OBJECTS = ("event", "node/", "componentstatus", "endpoints/kubernetes", "ipaddress")
# The kubelet may create these after its Node is Ready.
KUBELET_OBJECTS = (f"lease.coordination.k8s.io/{NODE}", f"csinode.storage.k8s.io/{NODE}")
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directories = (PATHS["cdiStatic"], PATHS["cdiDynamic"])
    node = NodeSpec(NODE, "t4:2", kubelet_root=PATHS["kubelet"], cdi_directories=directories)
    directory = tmp_path_factory.mktemp("installing")
    with Lab.up([node], directory, KUBERNETES, images.operator_image, node_status_seconds=2) as lab:
        yield LabCluster(lab)


def list_resources(cluster):
    """Return every object in the cluster, and Stoker's metadata and files on the node."""
    kinds = cluster.kubectl("api-resources", "--verbs=list", "-oname").stdout.split()
    listing = cluster.kubectl("get", ",".join(kinds), "-A", "-oname", check=False).stdout.split()
    directories = ("/var/lib/stoker", "/var/lib/kubelet/device-plugins", *PATHS.values())
    find = ("find", *directories, "-maxdepth", "1", "-name", "*stoker*")
    files = cluster.lab.exec(NODE, *find, check=False).stdout.split()
    objects = sorted(
        name for name in listing if not name.startswith(KUBERNETES_OBJECTS + KUBELET_OBJECTS)
    )
    return objects, cluster.get_managed_keys(NODE), files


def wait_for_baseline(cluster):
    """Return the resources, once Kubernetes has created each namespace's default objects."""

    def get_initialized_resources():
        resources = objects, _, _ = list_resources(cluster)
        namespaces = sum(name.startswith("namespace/") for name in objects)
        default_objects = ("serviceaccount/default", "configmap/kube-root-ca.crt")
        return all(objects.count(name) == namespaces for name in default_objects) and resources

    return wait_until(get_initialized_resources)


def assert_no_resource_remains(cluster, before):
    cluster.delete_all("pod")

    def check_resources():
        current = list_resources(cluster)
        assert current == before, f"these differ: {set(chain(*current)) ^ set(chain(*before))}"
        return True

    wait_until(check_resources, interval=1)


@contextmanager
def block_garbage_collection(cluster):
    """Keep a deleted Deployment's pods running, as when the garbage collector lags."""
    (replicas,) = cluster.kubectl("get", "replicasets", "-n", NAMESPACE, "-oname").stdout.split()

    def set_finalizers(*finalizers):
        patch = json.dumps({"metadata": {"finalizers": finalizers}})
        cluster.kubectl("patch", replicas, "-n", NAMESPACE, "--type=merge", "-p", patch)

    set_finalizers("example.com/hold")
    yield
    set_finalizers()


def get_local_image_options():
    return [f"--set-string=image.tag={images.operator_image().tag},image.pullPolicy=Never"]


def test_helm_uninstall_cleans_up_with_no_controller(cluster):
    before = wait_for_baseline(cluster)
    options = [
        "--set=policy.create=true,controller.replicas=1",
        f"--set-json=paths={json.dumps(PATHS)}",
    ]
    cluster.lab.helm(
        "install", "stoker", CHART, "-ndefault", "--wait", *options, *get_local_image_options()
    )
    cluster.kubectl("scale", "deployment/stoker-controller", "--replicas=0")
    wait_until(
        lambda: not cluster.list_objects("pod", labels="app.kubernetes.io/component=controller")
    )

    cluster.lab.helm("uninstall", "stoker", "-ndefault")

    assert_no_resource_remains(cluster, before)


@pytest.mark.long
def test_helm_uninstall_fails_under_a_gpu_pod_and_can_be_rolled_back_or_repeated(cluster):
    helm, before = cluster.lab.helm, wait_for_baseline(cluster)
    options = [
        "--set=policy.create=true,controller.replicas=1,uninstall.timeoutSeconds=1",
        f"--set-json=paths={json.dumps(PATHS)}",
    ]
    helm("install", "stoker", CHART, "-ndefault", "--wait", *options, *get_local_image_options())
    job = cluster.start_job(NODE)
    upgrade = ("upgrade", "stoker", CHART, "-ndefault", "--reuse-values")

    def assert_uninstall_is_blocked():
        result = helm("uninstall", "stoker", "-ndefault", check=False)
        assert result.returncode != 0
        assert f"in use by 1 pod: default/{job}" in result.stdout + result.stderr
        history = json.loads(helm("history", "stoker", "-ndefault", "-ojson").stdout)
        assert history[-1]["status"] == "uninstalling"
        return history[-1]["revision"]

    revision = assert_uninstall_is_blocked()

    assert "deletionTimestamp" not in cluster.get("gpupolicy", "default")["metadata"]
    assert cluster.get_allocatable(NODE) == 2
    assert len(cluster.list_objects("pod", labels="app.kubernetes.io/component=uninstall")) == 1
    assert "has no deployed releases" in helm(*upgrade, check=False).stderr

    helm("rollback", "stoker", str(revision), "-ndefault")
    helm(*upgrade)
    cluster.assert_job_running(job)

    assert_uninstall_is_blocked()
    cluster.force_removal()
    helm("uninstall", "stoker", "-ndefault")

    assert cluster.get("pod", job)["status"]["phase"] == "Running"
    assert_no_resource_remains(cluster, before)


def test_install_and_uninstall_with_helm_template_and_kubectl(cluster):
    before = wait_for_baseline(cluster)
    options = [
        "--set=createNamespace=true,policy.create=true",
        f"--set-json=paths={json.dumps(PATHS)}",
    ]
    options += [f"--kube-version={cluster.lab.kubernetes}", *get_local_image_options()]
    manifests = cluster.lab.helm("template", "stoker", CHART, "-nplain", *options).stdout
    apply = ("apply", "--server-side", "-f-")

    # As Argo CD and Flux do, until the controller has installed the CRDs.
    wait_until(
        lambda: cluster.kubectl(*apply, input=manifests, check=False).returncode == 0, interval=1
    )

    cluster.wait_for_condition("gpupolicy", "default", "Ready")
    assert cluster.run_pod(NODE)[0] == "Succeeded"
    assert "helm.sh/hook" not in manifests
    cluster.kubectl("diff", "--server-side", "-f-", input=manifests)

    cluster.kubectl("delete", "gpupolicy", "--all", "--timeout=150s")
    cluster.kubectl("delete", "--ignore-not-found", "--timeout=150s", "-f-", input=manifests)
    cluster.kubectl("delete", "-f", ROOT / "crds")
    assert_no_resource_remains(cluster, before)


# This test must be the last. Once a kubelet of 1.35 or later has pulled an image ID with
# credentials, pods without them cannot use it under any name (KubeletEnsureSecretPulledImages).
def test_helm_install_from_registry_with_custom_names(cluster, tmp_path):
    lab = cluster.lab
    reference = "mirror.example/gpu/operator:renamed"
    digest = lab.publish_image(images.operator_image(), reference, private=True)
    login = (f"--docker-username={registry.USER}", f"--docker-password={registry.PASSWORD}")
    cluster.kubectl("create", "namespace", NAMESPACE)
    cluster.kubectl("create", "namespace", "releases")
    cluster.kubectl(
        "create",
        "secret",
        "docker-registry",
        "key",
        "-n",
        NAMESPACE,
        "--docker-server=mirror.example",
        *login,
    )
    cluster.kubectl("create", "serviceaccount", "custom-agent", "-n", NAMESPACE)
    cluster.kubectl("create", "priorityclass", "vital", "--value=1000")
    before = wait_for_baseline(cluster)
    values = {
        "namespaceOverride": NAMESPACE,
        "image": {"repository": "mirror.example/gpu/operator", "tag": "renamed", "digest": digest},
        "imagePullSecrets": [{"name": "key"}],
        "controller": {
            "serviceAccount": {"name": "custom-controller"},
            "priorityClassName": "vital",
        },
        "agent": {
            "serviceAccount": {"name": "custom-agent", "create": False},
            "priorityClassName": "vital",
        },
        "paths": PATHS,
        "webhook": {"port": 9443},
        "networkPolicy": {"enabled": True},
        "policy": {
            "create": True,
            "name": "custom",
            "spec": {"monitoring": {"intervalSeconds": 1}},
        },
    }

    with oci.run_registry(tmp_path) as address:
        chart = oci.publish_chart(lab, address, tmp_path)
        lab.helm(
            "install",
            "gpus",
            chart,
            "--plain-http",
            "-nreleases",
            "--wait",
            "-f-",
            input=json.dumps(values),
        )

    assert cluster.get("gpupolicy", "custom")["status"]["allocatable"] == 2
    job, _ = cluster.start_cuda_pod(NODE)
    (agent,) = cluster.list_objects("pod", NAMESPACE, "app.kubernetes.io/component=agent")
    wait_until(lambda: f'pod="{job}"' in lab.get(f"http://{agent['status']['podIP']}:9400/metrics"))
    assert f"{PATHS['cdiDynamic']}/stoker.dev-gpu.json" in list_resources(cluster)[2]
    assert agent["spec"]["containers"][0]["image"] == f"{reference}@{digest}"
    assert "custom" in cluster.kubectl("get", "clusterpolicies.v1alpha1.stoker.dev").stdout
    assert (
        f"{POD_SECURITY_LABEL}=privileged"
        in cluster.kubectl("get", "ns", NAMESPACE, "--show-labels").stdout
    )
    cluster.kubectl("delete", "pod", job)

    with block_garbage_collection(cluster):
        lab.helm("uninstall", "gpus", "-nreleases")
        controllers = "-lapp.kubernetes.io/component=controller"
        assert not cluster.kubectl("get", "pods", "-n", NAMESPACE, controllers, "-oname").stdout

    assert_no_resource_remains(cluster, before)
    assert POD_SECURITY_LABEL not in cluster.kubectl("get", "ns", NAMESPACE, "--show-labels").stdout
