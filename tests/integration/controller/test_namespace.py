"""The Pod Security label on Stoker's namespace."""

import pytest

from stoker.controller.reconcilers.namespace import ENFORCE_LABEL
from stoker.kube.resources import NAMESPACES
from tests.support.cluster import MINOR, make_policy
from tests.support.waiting import wait_until


@pytest.fixture
def unlabelled_namespace(cluster):
    cluster.kubectl("label", "namespace", "stoker", f"{ENFORCE_LABEL}-")
    cluster.add_node("gpu")


def get_enforce_level(cluster):
    return cluster.read(NAMESPACES, "stoker")["metadata"]["labels"].get(ENFORCE_LABEL)


def test_label_is_added_and_removed_with_policy(cluster, unlabelled_namespace, controller):
    cluster.apply(make_policy())
    wait_until(lambda: get_enforce_level(cluster) == "privileged")

    cluster.kubectl("delete", "node", "gpu")
    cluster.kubectl("delete", "gpupolicy", "default", "--timeout=150s")

    assert get_enforce_level(cluster) is None


@pytest.mark.skipif(MINOR < 30, reason="it rejects the label with an admission policy")
def test_rejected_label_blocks_nothing_and_is_not_retried(
    cluster, unlabelled_namespace, controller
):
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-levels"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    rules = {"resourceRules": [rule | {"resources": ["namespaces"]}]}
    spec = {"matchConstraints": rules, "validations": [{"expression": "false"}]}
    binding = {"policyName": "no-levels", "validationActions": ["Deny"]}
    label = ("label", "namespace", "stoker", "a=b", "--dry-run=server")
    cluster.apply(head | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    cluster.apply(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    try:
        wait_until(lambda: cluster.kubectl(*label, check=False).returncode)

        cluster.apply(make_policy())

        cluster.make_node_ready("gpu")
        assert get_enforce_level(cluster) is None
        assert controller.log.read_text().count("namespace label rejected") == 1
    finally:
        kinds = "validatingadmissionpolicy,validatingadmissionpolicybinding"
        cluster.kubectl("delete", kinds, "no-levels")
        wait_until(lambda: cluster.kubectl(*label, check=False).returncode == 0)
