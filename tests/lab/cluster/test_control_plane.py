import json
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
import yaml

from stoker_lab.cluster import ControlPlane
from stoker_lab.cluster.waiting import wait_until
from stoker_lab.errors import LabError
from tests.lab.cluster.host import count_processes_using
from tests.support.cluster import KUBERNETES

pytestmark = pytest.mark.downloads


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), KUBERNETES) as plane:
        yield plane


def test_rbac_is_enforced_and_only_service_accounts_are_audited(plane):
    plane.kubectl("create", "serviceaccount", "reader")
    plane.kubectl("create", "role", "reader", "--verb=list", "--resource=configmaps")
    plane.kubectl(
        "create", "rolebinding", "reader", "--role=reader", "--serviceaccount=default:reader"
    )
    token = "--token=" + plane.kubectl("create", "token", "reader").stdout.strip()

    wait_until(lambda: plane.kubectl(token, "get", "cm", check=False).returncode == 0, "RBAC")
    with pytest.raises(LabError, match="secrets is forbidden"):
        plane.kubectl(token, "get", "secrets")

    wait_until(lambda: '"resource":"secrets"' in plane.audit_log.read_text(), "the audit event")
    events = [json.loads(line) for line in plane.audit_log.read_text().splitlines()]
    assert {event["user"]["username"] for event in events} == {
        "system:serviceaccount:default:reader"
    }
    assert {event["level"] for event in events} == {"Metadata"}


def test_helm_connects_to_cluster(plane):
    assert json.loads(plane.helm("list", "--output=json").stdout) == []


def test_servers_exit_when_parent_is_killed(tmp_path):
    script = (
        "import sys; from stoker_lab.cluster import ControlPlane\n"
        "with ControlPlane(sys.argv[1]): print('up', flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert parent.stdout.readline() == b"up\n"
        config = yaml.safe_load((tmp_path / "kubeconfig").read_text())
        server = urlsplit(config["clusters"][0]["cluster"]["server"])
        with socket.create_connection((server.hostname, server.port)):
            assert count_processes_using(tmp_path) == 3
        parent.kill()
    wait_until(lambda: count_processes_using(tmp_path) == 0, "etcd and the API server to end")
