"""The release script, with a real helm and registry, and stubs for docker and gh."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from stoker import __version__
from stoker_lab import project
from stoker_lab.cluster.client import Client
from stoker_lab.programs import DEFAULT_KUBERNETES, program
from tests.support.oci import run_registry

pytestmark = pytest.mark.downloads

TAG = f"v{__version__}"
DIGEST = "sha256:" + "ab" * 32
REPOSITORY = "registry.invalid/ada/stoker"
PACKAGE, CHART = "operator/stoker/__init__.py", "deploy/helm/stoker"


class Checkout:
    def __init__(self, directory):
        self.directory = directory
        self.client = Client(directory, DEFAULT_KUBERNETES)
        shutil.copytree(project.get_root() / "deploy", directory / "deploy")
        (directory / PACKAGE).parent.mkdir(parents=True)
        shutil.copy(project.get_root() / PACKAGE, directory / PACKAGE)
        for name in ("Dockerfile", ".python-version"):
            shutil.copy(project.get_root() / name, directory)
        (directory / "bin").mkdir()
        (directory / "bin/helm").symlink_to(program("helm"))
        self.write_stub("docker", "exit 1")
        self.write_stub("gh", "exit 1")

    def write_stub(self, name, body):
        path = self.directory / "bin" / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >>calls\n{body}\n')
        path.chmod(0o755)

    def set_docker_metadata(self, metadata):
        (self.directory / "metadata").write_text(json.dumps(metadata, indent=2))
        self.write_stub(
            "docker", 'echo built; until [ "$1" = --metadata-file ]; do shift; done; cp metadata $2'
        )

    @property
    def calls(self):
        path = self.directory / "calls"
        return path.read_text().splitlines() if path.exists() else []

    def edit_file(self, name, old, new):
        path = self.directory / name
        path.write_text(path.read_text().replace(old, new))

    def run_release(self, *args, status=0):
        result = subprocess.run(
            [self.directory / "deploy/release.sh", *args],
            cwd=self.directory,
            env=self.client.environment | {"PATH": f"{self.directory}/bin:{os.defpath}"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        return result


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_script_and_workflow_pass_linters():
    shellcheck, root = program("shellcheck"), project.get_root()
    workflow = root / ".github/workflows/release.yaml"
    for command in (
        [shellcheck, root / "deploy/release.sh"],
        [program("actionlint"), "-shellcheck", shellcheck, workflow],
    ):
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("name", "key", "before"),
    [
        (PACKAGE, "__version__", ' = "'),
        (f"{CHART}/Chart.yaml", "version", ": "),
        (f"{CHART}/Chart.yaml", "appVersion", ": "),
    ],
)
def test_version_mismatch_stops_build(checkout, name, key, before):
    checkout.run_release("check", TAG)
    checkout.edit_file(name, f"\n{key}{before}{__version__}", f"\n{key}{before}{__version__}1")

    for step in (["check", TAG], ["image", TAG, REPOSITORY]):
        assert f"{key} in {name} is {__version__}1" in checkout.run_release(*step, status=1).stderr
    assert not checkout.calls


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Unknown step"),
        (["chart", TAG, REPOSITORY], "number of arguments"),
        (["check", __version__], "not vX.Y.Z"),
        (["check", f"{TAG}-rc1"], "not vX.Y.Z"),
        (["image", TAG, f"{REPOSITORY}:latest"], "not a registry and a path"),
        (["manifests", TAG, REPOSITORY, ""], "not a sha256 digest"),
    ],
)
def test_invalid_arguments_are_rejected(checkout, args, message):
    assert message in checkout.run_release(*args, status=2).stderr


def test_image_step_prints_only_digest(checkout):
    checkout.set_docker_metadata(
        {"containerimage.config.digest": "sha256:" + "0" * 64, "containerimage.digest": DIGEST}
    )

    assert checkout.run_release("image", TAG, REPOSITORY.title()).stdout == f"{DIGEST}\n"
    assert f"linux/amd64,linux/arm64 --tag {REPOSITORY}:{__version__} " in checkout.calls[0]

    checkout.set_docker_metadata({})
    assert "no digest" in checkout.run_release("image", TAG, REPOSITORY, status=1).stderr


def test_chart_and_manifests_reference_released_image(checkout, tmp_path):
    with run_registry(tmp_path / "registry") as address:
        image = f"{address}/Ada/Stoker"
        checkout.run_release("chart", TAG, image, DIGEST, "--plain-http")
        chart = f"oci://{image.lower()}/charts/stoker:{__version__}"
        checkout.client.helm("pull", chart, "--plain-http", "--destination", tmp_path)
    manifests = checkout.run_release("manifests", TAG, image, DIGEST).stdout

    pulled = tmp_path / f"stoker-{__version__}.tgz"
    options = ["-n", "stoker", "--set", "createNamespace=true"]
    assert manifests == checkout.client.helm("template", "stoker", pulled, *options).stdout
    by_kind = {manifest["kind"]: manifest for manifest in yaml.safe_load_all(manifests) if manifest}
    assert "Namespace" in by_kind
    assert not {"CustomResourceDefinition", "Job"} & by_kind.keys()
    [controller] = by_kind["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert controller["image"] == f"{image.lower()}:{__version__}@{DIGEST}"
    assert {"name": "STOKER_IMAGE", "value": controller["image"]} in controller["env"]
    assert DIGEST not in (tmp_path / CHART / "values.yaml").read_text()


def test_values_without_digest_key_stop_release(checkout):
    checkout.edit_file(f"{CHART}/values.yaml", '  digest: ""\n', "")

    assert (
        "not found" in checkout.run_release("manifests", TAG, REPOSITORY, DIGEST, status=1).stderr
    )


@pytest.mark.parametrize(("exists", "verb"), [("true", "upload"), ("false", "create")])
def test_release_is_created_only_if_absent(checkout, exists, verb):
    checkout.write_stub("gh", f'[ "$2" != view ] || {exists}')
    checkout.run_release("attach", TAG, "stoker.yaml")

    assert checkout.calls[-1].startswith(f"gh release {verb} {TAG} stoker.yaml")


def test_image_with_another_python_fails_the_check(checkout):
    checkout.edit_file("Dockerfile", "/python:3.", "/python:2.")

    assert "BASE_IMAGE in the Dockerfile" in checkout.run_release("check", TAG, status=1).stderr
