import json
import os
import stat
import tarfile
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.api.driver import Driver
from stoker.api.gpunode import GPU, GPUNodeSpec, GPUNodeStatus
from stoker.api.installer import InstallerSpec
from stoker.api.rollout import PoolStatus
from stoker.cli.bundle import archive, limits, redact, selection
from stoker.cli.common.errors import InputError
from stoker.cli.common.partial_results import DataUnavailableError
from stoker.cli.on_node import logs
from stoker.components.driver import builds
from stoker.components.driver import manifests as driver_manifests
from stoker.host.filesystem import HostFilesystem
from tests.support.rollout_simulation import make_platform

SECRET = "pl4nted0secret00"


@pytest.mark.parametrize(
    "line",
    [
        f"pulling https://robot:{SECRET}@registry.example/v2",
        f"proxy http://robot:p@{SECRET}@proxy.example:3128",
        f"cloning https://{SECRET}{SECRET}@git.example/repo",
        f"datastore postgres://:{SECRET}@db.example/k3s",
        f"Authorization: Basic {SECRET}",
        f'{{"Authorization":["Bearer {SECRET}"]}}',
        f"sent bearer {SECRET}",
        f"NGC_API_KEY={SECRET}",
        f"AWS_SECRET_ACCESS_KEY = {SECRET}",
        f"+ export DB_PASS={SECRET}",
        f"LICENSE_KEY={SECRET}",
        f"password: 'two words {SECRET}'",
        f"password=a,{SECRET}",
        f'{{"client_secret": "a \\" {SECRET}"}}',
        f'{{\\"token\\":\\"{SECRET}\\"}}',
        f'{{"auths":{{"nvcr.io":{{"auth":"{SECRET}"}}}}}}',
        f"k3s agent --token {SECRET} --debug",
        f'["agent","--agent-token","{SECRET}"]',
        f"curl -u robot:{SECRET} https://example.com",
        f"GET /driver.run?X-Amz-Signature={SECRET}&x=1",
        f"saw eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.{SECRET}",
        f"joining with K10{'0' * 64}::server:{SECRET}",
        f"joining with abcdef.{SECRET}",
        f"using nvapi-{SECRET}{SECRET}",
        f"-----BEGIN EC PRIVATE KEY-----\n{SECRET}\n-----END EC PRIVATE KEY-----",
    ],
)
def test_redact_text_removes_secret_and_keeps_other_lines(line):
    result = redact.redact_text(f"before\n{line}\nafter\n")

    assert SECRET not in result
    assert result.startswith("before\n")
    assert result.endswith("\nafter\n")


@pytest.mark.parametrize(
    "line",
    [
        "NVRM: Xid (PCI:0000:01:00): 79, pid=9962, name=python, GPU has fallen off the bus.",
        "GPU-0b1f6a52-7f0e-4c57-9d0a-3d2f4c1e8a77 at 0000:01:00.0, driver 580.95.05",
        "GET https://10.0.0.1:6443/api/v1/nodes?limit=250",
        "stoker.local/stoker@sha256:" + "ab12" * 16,
        'secret "registry" not found',
        "volume kube-api-access-x7k2p: mounted",
        "taint key=nvidia.com/gpu; CUDA check passed: 8",
    ],
)
def test_redact_text_keeps_diagnostic_lines(line):
    assert redact.redact_text(line) == line


@pytest.mark.parametrize(
    "fragment",
    ["a", "-", " ", "token", "://a:", "eyJ", "eyJaaaaaaaa.", "-----BEGIN PRIVATE KEY-----"],
)
def test_redact_text_finishes_on_very_long_line(fragment):
    log = fragment * (limits.MAX_LOG_BYTES // 8 // len(fragment))

    assert SECRET not in redact.redact_text(f"{log}\ntoken={SECRET}")


def test_redact_document_removes_secrets_and_keeps_structure():
    container = {
        "env": [
            {"name": "HARMLESS", "value": SECRET + "1"},
            {"name": "DB_PASSWORD", "value": SECRET + "2"},
            {"name": "FROM", "valueFrom": {"secretKeyRef": {"name": "registry", "key": "k"}}},
        ],
        "args": ["--password", SECRET, f"--token={SECRET}", "--verbose"],
        "readinessProbe": {"httpGet": {"httpHeaders": [{"name": "X-Auth", "value": SECRET}]}},
    }
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": SECRET,
        "example.com/spec": json.dumps({"env": [{"name": "A", "value": SECRET}]}),
        "example.com/api-token": SECRET,
        "example.com/owner": "ml",
    }
    pod = {
        "metadata": {"annotations": annotations, "managedFields": [{"manager": "kubectl"}]},
        "spec": {"initContainers": [container]},
        "status": {"message": f"cannot log in with {SECRET}2"},
    }

    result = redact.redact_document(pod, redact.find_secrets(pod))

    assert SECRET not in json.dumps(result)
    assert result["metadata"].keys() == {"annotations"}
    assert result["metadata"]["annotations"]["example.com/owner"] == "ml"
    (redacted,) = result["spec"]["initContainers"]
    assert [variable["name"] for variable in redacted["env"]] == ["HARMLESS", "DB_PASSWORD", "FROM"]
    assert redacted["env"][2] == container["env"][2]
    assert redacted["args"] == ["--password", "[redacted]", "--token=[redacted]", "--verbose"]


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=8),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from(["env", "name", "value", "token"]), inner)
        ),
        max_leaves=8,
    )
)
def test_redact_document_is_idempotent_for_any_json(item):
    once = redact.redact_document(item, redact.find_secrets(item))

    assert type(once) is type(item)
    assert redact.redact_document(once) == once


def test_archive_is_private_and_redacted(tmp_path):
    path, original_umask = tmp_path / "b.tar.gz", os.umask(0)
    try:
        with archive.create_archive(path, "top") as bundle:
            bundle.add_text("a.log", f"\xff token={SECRET}".encode("latin-1"))
            bundle.add_json("b.json", {"password": SECRET})
    finally:
        os.umask(original_umask)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with tarfile.open(path) as tar:
        assert tar.extractfile("top/a.log").read().endswith(b" token=[redacted]")
        assert json.load(tar.extractfile("top/b.json")) == {"password": "[redacted]"}


@pytest.mark.parametrize("name", ["there", "link", "absent/b.tar.gz"])
def test_archive_does_not_overwrite_or_follow_symlink(tmp_path, name):
    (tmp_path / "there").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "target")

    with pytest.raises(InputError, match=name), archive.create_archive(tmp_path / name, "top"):
        pass

    assert (tmp_path / "there").read_text() == "mine"
    assert {path.name for path in tmp_path.iterdir()} == {"there", "link"}


def test_archive_is_deleted_when_interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt), archive.create_archive(tmp_path / "b", "top"):
        raise KeyboardInterrupt

    assert not list(tmp_path.iterdir())


def test_size_limits_apply_to_files_but_not_index(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(limits, "MAX_TOTAL_BYTES", 15)

    with archive.create_archive(tmp_path / "b", "top") as bundle:
        with pytest.raises(DataUnavailableError, match="larger than"):
            bundle.add_text("large", b"x" * 11)
        bundle.add_text("first", b"x" * 10)
        with pytest.raises(DataUnavailableError, match="full"):
            bundle.add_text("second", b"x" * 10)
        bundle.add_index("index", ["x" * 20])

    with tarfile.open(tmp_path / "b") as tar:
        assert tar.getnames() == ["top/first", "top/index"]


def test_unhealthy_nodes_sort_first():
    def make_status(ready, degraded=None, schedulable=True):
        states = [("Ready", str(ready), "Any"), ("Degraded", str(bool(degraded)), degraded or "")]
        return GPUNodeStatus(
            conditions=[
                {
                    "type": kind,
                    "status": state,
                    "reason": reason,
                    "message": "",
                    "lastTransitionTime": "",
                }
                for kind, state, reason in states
            ],
            gpus=[GPU(pci_address="0000:01:00.0", schedulable=schedulable)],
        )

    nodes = {
        "a-healthy": make_status(True),
        "b-spark": make_status(True, "UnifiedMemory"),
        "c-no-nvml": make_status(True, "NVMLUnavailable"),
        "d-lost-one": make_status(True, "GPULost", schedulable=False),
        "e-failed": make_status(False),
    }

    assert selection.sort_unhealthy_first(nodes) == sorted(nodes, reverse=True)


def make_host(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return HostFilesystem(root)


@pytest.mark.parametrize(
    "path",
    ["var/log/kubelet.log", "var/log/k3s.log", "var/lib/rancher/rke2/agent/logs/kubelet.log"],
)
def test_long_log_is_truncated_to_complete_lines(tmp_path, path):
    line = "x" * 99 + "\n"
    host = make_host(tmp_path, {path: line * (limits.MAX_LOG_BYTES // 50) + "last\n"})

    log = logs.read_kubelet_log(host).decode()

    assert limits.MAX_LOG_BYTES - len(line) < len(log) <= limits.MAX_LOG_BYTES
    assert log.replace(line, "") == "last\n"


def test_missing_log_error_lists_searched_paths(tmp_path):
    with pytest.raises(logs.LogNotFoundError, match=r"/var/log/kubelet\.log.*journal"):
        logs.read_kubelet_log(HostFilesystem(tmp_path))
    with pytest.raises(logs.LogNotFoundError, match=r"/var/log/nvidia-installer\.log"):
        logs.read_installer_log(HostFilesystem(tmp_path))
    with pytest.raises(logs.LogNotFoundError, match="/dev/kmsg"):
        logs.read_kernel_log(HostFilesystem(tmp_path))


def test_kernel_log_contains_only_driver_lines(tmp_path):
    records = (
        "6,1,1000000,-;usb 1-1: new device\n SUBSYSTEM=usb\n"
        "4,2,2500000,-;NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n"
    )

    log = logs.read_kernel_log(make_host(tmp_path, {"dev/kmsg": records}))

    assert log == b"[    2.500000] NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus.\n"


def test_driver_env_is_redacted_in_every_object():
    driver_spec = Driver(env={"HARMLESS": SECRET})
    build = builds.resolve_build(
        builds.resolve_target(driver_spec, None), make_platform(), "default"
    )
    installation = SimpleNamespace(namespace="stoker", priority_class_name="")
    objects = [
        {"spec": {"pools": [{"driver": driver_spec.to_wire()}]}},
        PoolStatus(name="default", target=build.recipe, last_good=build.recipe).to_wire(),
        GPUNodeSpec(
            driver=driver_spec, installer=InstallerSpec(current=build, previous=build)
        ).to_wire(),
        driver_manifests.build_installer_daemon_set(build, driver_spec, {}, installation),
        driver_manifests.build_puller_daemon_set(build, driver_spec, {}, installation),
    ]

    for item in objects:
        result = json.dumps(redact.redact_document(item))
        assert SECRET in json.dumps(item)
        assert SECRET not in result
        assert "HARMLESS" in result


def test_registered_secret_is_redacted_from_later_files(tmp_path):
    with archive.create_archive(tmp_path / "bundle.tar.gz", "top") as bundle:
        bundle.register_secrets({"driver": {"env": {"PRO_TOKEN": SECRET}}})
        bundle.add_text("status.txt", f"Its log ends: attaching {SECRET}".encode())
        bundle.add_json("events.json", [{"message": f"Its log ends: attaching {SECRET}"}])

    with tarfile.open(tmp_path / "bundle.tar.gz") as tar:
        files = [tar.extractfile(entry).read().decode() for entry in tar]
    assert ["attaching [redacted]" in entry for entry in files] == [True, True]


def test_unscheduled_installer_pod_is_selected_by_affinity():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    pod = {
        "metadata": {"ownerReferences": [{"kind": "DaemonSet"}]},
        "spec": {"affinity": {"nodeAffinity": required}},
    }

    assert [selection.is_pod_selected(pod, [node]) for node in "ab"] == [True, False]
