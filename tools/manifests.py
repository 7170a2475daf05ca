"""Render the chart as plain manifests. It needs Helm, so a test checks it, and not `make lint`."""

import subprocess

from stoker_lab.programs import program
from tools.generate import ROOT

FILE = ROOT / "deploy/manifests/stoker.yaml"


def render_manifests() -> str:
    command = [str(program("helm")), "template", "stoker", str(ROOT / "deploy/helm/stoker")]
    command += ["--namespace=stoker", "--kube-version=1.30", "--set=createNamespace=true"]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return "# Generated from the chart by `make generate`.\n" + rendered


if __name__ == "__main__":
    FILE.write_text(render_manifests())
