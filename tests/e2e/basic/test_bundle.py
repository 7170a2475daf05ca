"""The contents of a support bundle, and the redaction of secrets."""

import json
import stat
import subprocess
import sys
import tarfile

from tests.support.explain import create_read_only_user
from tests.support.waiting import wait_until

SECRET = "pl4nted0secret00"
INSTALLER = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "installer", "namespace": "stoker"},
    "spec": {
        "nodeName": "spark",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "volumes": [{"name": "state", "emptyDir": {}}],
        "containers": [
            {
                "name": "main",
                "image": "stoker.local/cuda-check",
                "command": [
                    *("sh", "-c"),
                    "[ -e /state/tried ] && echo second try && exec sleep 100000; : > /state/tried;"
                    "echo first try with $NGC_TOKEN at https://robot:$HIDDEN@nvcr.io; exit 1",
                ],
                "env": [
                    {"name": "NGC_TOKEN", "value": f"{SECRET}1"},
                    {"name": "PLAIN", "value": f"{SECRET}2"},
                    {"name": "HIDDEN", "valueFrom": {"secretKeyRef": {"name": "ngc", "key": "k"}}},
                ],
                "volumeMounts": [{"name": "state", "mountPath": "/state"}],
            }
        ],
    },
}
# The output identifies the host that ran the program, and its arguments.
JOURNALCTL = f'#!/bin/sh\nread node < /var/log/whose; echo "$node: $@"; echo k3s --token {SECRET}\n'


def read_archive(path):
    with tarfile.open(path) as tar:
        return {
            member.name.partition("/")[2]: tar.extractfile(member).read().decode() for member in tar
        }


def test_bundle_has_diagnostic_files_and_no_secret(cluster, tmp_path):
    path = tmp_path / "bundle.tar.gz"
    host_files = {
        "/var/log/nvidia-installer.log": f"fetching https://robot:{SECRET}@example.com/a.run\n",
        "/var/log/whose": "spark\n",
        "/usr/bin/journalctl": JOURNALCTL,
    }
    cluster.kubectl("create", "secret", "generic", "ngc", "-nstoker", f"--from-literal=k={SECRET}3")
    try:
        cluster.apply(INSTALLER)
        for file, text in host_files.items():
            cluster.lab.exec("spark", "install", "--backup=simple", "/dev/stdin", file, input=text)
        cluster.inject_fault("spark", "xid=13")
        wait_until(
            lambda: "second" in cluster.kubectl("logs", "-nstoker", "installer", check=False).stdout
        )

        result = cluster.run_stoker("bundle", "--node", "spark", "--node", "cpu", "-f", path)
    finally:
        cluster.kubectl("delete", "-nstoker", "pod/installer", "secret/ngc", "--ignore-not-found")
        restore_script = 'for file; do mv "$file~" "$file" || rm -f "$file"; done'
        cluster.lab.exec("spark", "sh", "-c", restore_script, "sh", *host_files)

    assert result.returncode == 0, result.stderr
    files = read_archive(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [name for name, text in files.items() if SECRET in text] == []
    assert "spark" in files["status.txt"]
    assert json.loads(files["cluster/gpunodes.json"])[0]["metadata"]["name"] == "spark"
    assert "UnifiedMemory" in files["events/gpunodes.json"]
    assert "holderIdentity" in files["workloads/leases.json"]
    assert "storedVersions" in files["cluster/crds/gpunodes.stoker.dev.json"]
    assert "NGC_TOKEN" in files["workloads/pods.json"]
    assert files["logs/installer/main.log"] == "second try\n"
    assert files["logs/installer/main.previous.log"] == (
        "first try with [redacted] at https://robot:[redacted]@nvcr.io\n"
    )
    agent = cluster.wait_for_stoker_pod("agent", "spark")["metadata"]["name"]
    assert [name for name in files if name.endswith("/agent.log")] == [f"logs/{agent}/agent.log"]
    assert any(name.endswith("/controller.log") for name in files)
    assert files["nodes/spark/kubelet.log"].startswith("spark: ")
    assert "--unit=k3s " in files["nodes/spark/kubelet.log"]
    assert "example.com/a.run" in files["nodes/spark/nvidia-installer.log"]
    assert "): 13, " in files["nodes/spark/kernel.log"]
    assert "NVIDIA GB10" in files["nodes/spark/doctor.json"]
    assert 'model="NVIDIA GB10"' in files["nodes/spark/metrics.txt"]
    assert [gap["what"] for gap in json.loads(files["contents.json"])["gaps"]] == ["nodes/cpu"]
    assert "nodes/cpu: no agent runs there" in result.stdout

    replay = [sys.executable, "-m", "stoker_lab", "sim", f"{path}:spark", "--", "nvidia-smi", "-L"]
    assert "GPU 0: NVIDIA GB10" in subprocess.check_output(replay, text=True)

    before = path.read_bytes()
    assert cluster.run_stoker("bundle", "-f", path).returncode == 2
    assert path.read_bytes() == before


def test_bundle_lists_forbidden_data_and_collects_the_rest(cluster, tmp_path):
    path, log_offset = tmp_path / "bundle.tar.gz", len(cluster.client.audit_log.read_text())
    readable = "nodes,pods,pods/log,deployments,gpunodes,clusterpolicies.stoker.dev"
    with create_read_only_user(cluster, tmp_path, readable) as as_reader:
        result = cluster.run_stoker("bundle", "-f", path, "-ojson", *as_reader)
        unknown = cluster.run_stoker("bundle", "-f", tmp_path / "other", "--node=sprak", *as_reader)

    report = json.loads(result.stdout)
    gaps = {gap["what"]: gap["why"] for gap in report["gaps"]}
    assert result.returncode == 0
    assert report["nodes"][0] == "spark"
    assert set(read_archive(path)) == {*report["files"], "contents.json"}
    assert {"status.txt", "cluster/nodes.json", "workloads/pods.json"} <= set(report["files"])
    assert "forbidden" in gaps["workloads/daemonsets.json"]
    assert "forbidden: exec" in gaps["nodes/hgx/hardware.json"]
    assert "pods/proxy" in gaps["nodes/hgx/metrics.txt"]
    requested_resources = {
        event.get("objectRef", {}).get("resource")
        for line in cluster.client.audit_log.read_text()[log_offset:].splitlines()[1:-1]
        if (event := json.loads(line))["user"]["username"].endswith(":reader")
    }
    assert "pods" in requested_resources
    assert not requested_resources & {"secrets", "configmaps"}
    assert (unknown.returncode, (tmp_path / "other").exists()) == (2, False)
