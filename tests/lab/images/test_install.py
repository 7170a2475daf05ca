"""deploy/install.sh against a real node in K3s's layout, with a real buildah, ctr and helm."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from stoker_lab import project
from stoker_lab.cluster import Lab, NodeSpec, Runtime, node_software
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.downloads.architecture import get_host_architecture
from stoker_lab.images import python
from stoker_lab.images.buildah import Buildah
from stoker_lab.programs import program
from tests.support.cluster import KUBERNETES

pytestmark = pytest.mark.lab

NODE = "spark"
# The kubelet's view: CRI's ListImages, where an Image has its tags in field 2 and `pinned` in 8.
LIST_PINNED = """
import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
def fields(message, number):
    return [f.data for f in UnknownFieldSet(Empty.FromString(message)) if f.field_number == number]
channel = grpc.insecure_channel("unix:/run/k3s/containerd/containerd.sock")
for image in fields(channel.unary_unary("/runtime.v1.ImageService/ListImages")(b""), 1):
    if fields(image, 8):
        print(*(tag.decode() for tag in fields(image, 2)))
"""


class Cluster:
    """A lab, with a checkout and tools in a directory that this machine and the node share."""

    def __init__(self, lab):
        self.lab = lab
        shared = lab.host(NODE).directory / "admin's files"
        self.checkout, self.bin = shared / "checkout", shared / "bin"
        for tree in ("deploy", "config", "operator/stoker"):
            shutil.copytree(project.get_root() / tree, self.checkout / tree)
        for file in ("Dockerfile", ".dockerignore"):
            shutil.copy(project.get_root() / file, self.checkout)
        self.bases = {
            "BASE_IMAGE": python.build_base_image(get_host_architecture()),
            "BUILD_IMAGE": python.build_builder_image(),
        }
        self._write_tools(Buildah(shared / "buildah"))
        self._write_k3s_kubeconfig()

    def _write_tools(self, buildah):
        for image in self.bases.values():
            buildah.load_image(image)
        requirements = (self.checkout / "deploy/image/requirements.txt").read_bytes()
        policy = f"--signature-policy={buildah.home}/policy.json"
        wheels = (
            f"--volume={python.download_wheels(requirements, get_host_architecture())}:/wheels:ro"
        )
        offline = shlex.join([policy, wheels, "--pull=never", "--dns=none"])
        tools = {
            "helm": f'exec {shlex.quote(str(program("helm")))} "$@"',
            "kubectl": f'exec {shlex.quote(str(program("kubectl")))} "$@"',
            "k3s": 'exec "$@"',
            "ssh": 'while [ "$1" != -- ]; do shift; done; shift 2\n'
            f'exec {shlex.join(self.lab.exec_command(NODE, "sh", "-c"))} "$*"',
            "buildah": f"""verb=$1; shift
                case $verb in
                    build) set -- {offline} "$@" ;;
                    push) set -- {shlex.quote(policy)} "$@" ;;
                esac
                exec {shlex.join(buildah.command)} "$verb" "$@" """,
        }
        self.bin.mkdir()
        for name, body in tools.items():
            (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
            (self.bin / name).chmod(0o755)

    def _write_k3s_kubeconfig(self):
        kubelets = yaml.safe_load(self.lab.exec(NODE, "cat", node_software.KUBECONFIG).stdout)
        admins = yaml.safe_load(self.lab.kubeconfig.read_text())
        admins["clusters"][0]["cluster"] = kubelets["clusters"][0]["cluster"]
        write = "mkdir -p /etc/rancher/k3s && cat >/etc/rancher/k3s/k3s.yaml"
        self.lab.exec(NODE, "sh", "-c", write, input=json.dumps(admins))

    def _build_command(self, *args):
        arguments = {name: image.reference for name, image in self.bases.items()}
        arguments |= {"TOOLKIT_IMAGE": "", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/wheels"}
        return [
            *("env", "-u", "CONTAINERD_ADDRESS", f"PATH={self.bin}:{os.defpath}:/usr/sbin"),
            *(self.checkout / "deploy/install.sh", "--builder=buildah"),
            *(f"--build-arg={name}={value}" for name, value in arguments.items()),
            *args,
        ]

    def install_on_node(self, *args):
        return self.lab.exec(NODE, *self._build_command(*args), check=False)

    def install_from_outside(self, *args):
        command = self._build_command(*args)
        return subprocess.run(command, env=self.lab.environment, capture_output=True, text=True)

    def get_field(self, resource, path):
        return self.lab.kubectl("get", "-n", "stoker", resource, f"-o=jsonpath={path}").stdout

    def get_controller_image(self):
        return self.get_field("deployment/stoker-controller", "{..containers[0].image}")

    def list_pinned_images(self):
        names = self.lab.exec(NODE, sys.executable, "-c", LIST_PINNED).stdout.split()
        return [name for name in names if name.startswith("stoker.local/stoker:")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    nodes = [NodeSpec(NODE, "gb10", runtime=Runtime.K3S)]
    with Lab.up(nodes, tmp_path_factory.mktemp("install") / "lab", KUBERNETES) as lab:
        yield Cluster(lab)


def assert_rejected(result, reason):
    assert result.returncode == 1
    assert reason in result.stderr
    assert "Building" not in result.stderr


def test_install_is_rejected_outside_cluster_nodes(cluster):
    assert_rejected(cluster.install_from_outside(), "this machine is no node of the cluster")


def test_invalid_helm_arguments_fail_before_build(cluster):
    assert_rejected(cluster.install_on_node("--", "--values=absent.yaml"), "absent.yaml")


def test_node_that_would_lack_image_is_reported(cluster):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "elsewhere"}}
    cluster.lab.kubectl("create", "-f", "-", input=json.dumps(node))
    try:
        assert_rejected(cluster.install_on_node(), "would not get the image: elsewhere.")
        assert cluster.install_on_node("--partial", "--check").returncode == 0
    finally:
        cluster.lab.kubectl("delete", "node", "elsewhere")


def test_script_installs_on_node_and_upgrades_over_ssh(cluster):
    result = cluster.install_on_node()
    assert result.returncode == 0, result.stdout + result.stderr
    labels = json.loads(cluster.get_field("namespace/stoker", "{.metadata.labels}"))
    assert labels["pod-security.kubernetes.io/enforce"] == "privileged"
    assert cluster.get_field("deployment/stoker-controller", "{.spec.replicas}") == "1"
    first = cluster.get_controller_image()
    wait_until(lambda: cluster.list_pinned_images() == [first], "the image to be pinned")
    cluster.lab.kubectl("apply", "-f", cluster.checkout / "config/samples/default.yaml")
    cluster.lab.kubectl("wait", "--for=condition=Ready", "gpupolicy/default", "--timeout=180s")

    (cluster.checkout / "operator/stoker/edit.py").write_text("print('edited')")
    model = cluster.checkout / "operator/stoker/api/crds.py"
    model.write_text(
        model.read_text().replace("GPUNode has the desired", "Edited: it has the desired")
    )
    result = cluster.install_from_outside("--ssh", f"admin@{NODE}")
    assert result.returncode == 0, result.stdout + result.stderr
    second = cluster.get_controller_image()
    assert second != first
    description = "{.spec.versions[0].schema.openAPIV3Schema.description}"
    wait_until(
        lambda: "Edited" in cluster.get_field("crd/gpunodes.stoker.dev", description), "the new CRD"
    )
    wait_until(lambda: cluster.list_pinned_images() == [second], "only the new image to be pinned")

    def is_edit_deployed():
        controller = ("-n", "stoker", "deployment/stoker-controller")
        edit = ("python3", "-m", "stoker.edit")
        return cluster.lab.kubectl("exec", *controller, "--", *edit, check=False).stdout

    wait_until(is_edit_deployed, "the controller to run the new image")
