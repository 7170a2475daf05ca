"""The manual's commands, run in order on the lab that the manual starts."""

import json

import pytest
import yaml

from stoker_lab.cluster.client import Client
from stoker_lab.programs import DEFAULT_KUBERNETES
from tests.e2e.docs.command_runner import DocsCommandRunner
from tests.e2e.docs.pages import get_code_blocks
from tests.support.waiting import wait_until

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    lab = Client(directory / "lab", DEFAULT_KUBERNETES)
    command_runner = DocsCommandRunner(
        directory, lab.environment | {"STOKER_LAB_DIR": str(lab.directory)}
    )
    try:
        command_runner.startup_output = command_runner.run_page(
            "docs/lab.md", only=r"stoker-lab (?!down|fault)"
        )
        yield command_runner
    finally:
        command_runner.run_page("docs/lab.md", only="down")


def get_object(runner, arguments):
    return json.loads(runner.run_command(f"kubectl get {arguments} -ojson"))


def test_getting_started_commands(runner):
    assert "NVIDIA-SMI" in runner.startup_output
    assert "ClusterPolicy default: Ready" in runner.run_page("README.md")
    output = runner.run_page("docs/spark.md")
    assert "UnifiedMemory" in output
    assert "NVIDIA-SMI" in output


def test_commands_without_a_cluster(runner):
    (runner.directory / "my_probe.py").write_text("print('probed')")
    assert "FabricNotReady" in runner.run_page("docs/doctor.md", fails="fabric-down")
    runner.run_command("stoker-lab sim gb10 -- stoker doctor --record hardware.json")
    assert "GB10" in runner.run_page("docs/replay.md")
    output = runner.run_page("docs/simulator.md")
    assert all(text in output for text in ("GB10", "probed", "Xid"))


def test_monitoring_and_diagnostic_commands(runner):
    (agent,) = get_object(runner, "pods -nstoker -lapp.kubernetes.io/component=agent " + _ON_HGX)[
        "items"
    ]
    uuid = get_object(runner, "gpunode hgx")["status"]["gpus"][0]["uuid"]
    runner.placeholders |= {"AGENT_POD": agent["metadata"]["name"], "GPU-UUID": uuid}
    (runner.directory / "mine.csv").write_text("DCGM_FI_DEV_GPU_UTIL, gauge, Utilisation\n")
    runner.run_command(
        "cp config/samples/default.yaml policy.yaml; kubectl create namespace monitoring"
    )
    runner.run_command(
        "sed 's/gpu-pod/train-b/; s/gpu: 1/gpu: 9/' config/gpu-pod.yaml | kubectl apply -f-"
    )

    assert "DCGM_FI_DEV_GPU_UTIL" in runner.run_page("docs/monitoring.md")
    assert "labeled" in runner.run_page("docs/alerts.md")
    output = runner.run_page("docs/troubleshooting.md", fails="pod/train-b")
    assert all(text in output for text in ("H100", "train-b: Pending", f"Restoring {uuid}"))
    assert "stoker-controller" in runner.run_page("docs/chart.md")
    assert "annotated" in runner.run_page("docs/upgrades.md")


def test_sharing_and_partitioning_commands(runner):
    def wait_for_allocatable(node, resource, count):
        wait_until(
            lambda: (
                get_object(runner, f"node {node}")["status"]["allocatable"].get(resource) == count
            ),
            1,
        )

    runner.run_page("docs/sharing.md")
    wait_for_allocatable("spark", "nvidia.com/gpu", "2")
    runner.run_command("kubectl delete deployments,pods --all --grace-period=1")
    runner.run_page("docs/mig.md")
    wait_for_allocatable("hgx", "nvidia.com/mig-3g.40gb", "1")
    assert "GPU 0: " in runner.run_page("docs/dra.md")
    assert "NAME" in runner.run_page("docs/domains.md")
    runner.run_command("kubectl delete -f config/claim-pod.yaml -f config/compute-domain.yaml")
    runner.placeholders["NODE"] = "spark"
    assert "labeled" in runner.run_page("docs/passthrough.md")
    runner.run_page("docs/lab.md", only="fault")


def test_alternative_installation_commands(runner):
    runner.run_command("stoker-lab fault hgx gpu-lost --gpu 3 --clear")
    image = get_object(runner, "deployment -nstoker stoker-controller")["spec"]["template"]["spec"]
    repository, _, tag = image["containers"][0]["image"].rpartition(":")
    runner.placeholders = {
        "REGISTRY/stoker": f"{repository},image.tag={tag}",
        "image.tag=local": f"image.tag={tag}",
        "MANIFESTS": "manifests.yaml",
    }

    assert "condition met" in runner.run_page("docs/versions.md")
    assert "upgraded" in runner.run_page("docs/airgap.md")
    assert "condition met" in runner.run_page("docs/minikube.md")
    runner.run_command("helm uninstall stoker -n stoker --wait")
    assert "ClusterPolicy default: Ready" in runner.run_page("docs/cloud.md")
    runner.run_command("helm uninstall stoker -n stoker --wait")

    runner.run_page("docs/gitops.md", only="helm template")
    runner.run_command("kubectl apply -f config/samples/default.yaml && stoker status")
    (kustomization,) = get_code_blocks("docs/gitops.md", "yaml")
    base = yaml.safe_load(kustomization) | {"resources": ["../deploy/manifests"]}
    (runner.directory / "mine").mkdir()
    (runner.directory / "mine/kustomization.yaml").write_text(json.dumps(base))
    assert "image: REGISTRY/stoker" in runner.run_command(
        "kubectl kustomize mine | tee manifests.yaml"
    )
    runner.run_page("docs/gitops.md", only="kubectl delete")
    assert "stoker.dev" not in runner.run_command("kubectl get crds,nodes --show-labels")


_ON_HGX = "--field-selector=spec.nodeName=hgx"
