"""Observes an API version upgrade, and blocks it at each of its steps."""

import json

from stoker.api import versions
from stoker.kube.resources import CRDS, GPU_NODES, POLICIES
from tests.support.cluster import WRITES
from tests.support.waiting import wait_until

RESOURCES = (POLICIES, GPU_NODES)

_TO_V1 = "object.spec.versions.exists(v, v.name == 'v1' && v.storage)"
_CRD = "request.resource.resource == 'customresourcedefinitions'"
_STATUS = "request.?subResource.orValue('') == 'status'"
_REWRITE = "request.operation == 'UPDATE' && request.?subResource.orValue('') == ''"
_SPARK = "request.kind.kind == 'GPUNode' && request.name == 'spark'"
# In order, a CEL condition for the controller's write that begins each step.
STEPS = {
    "issuing a certificate": "request.resource.resource == 'secrets'",
    "adding v1": f"{_CRD} && request.name.startsWith('clusterpolicies')",
    "adding v1 to the second CRD": f"{_CRD} && !{_TO_V1}",
    "switching storage": f"{_CRD} && {_TO_V1} && request.name.startsWith('clusterpolicies')",
    "switching the second's storage": f"{_CRD} && {_TO_V1} && request.name.startsWith('gpunodes')",
    "rewriting the policy": f"request.resource.resource == 'clusterpolicies' && {_REWRITE}",
    "rewriting the last node": f"{_SPARK} && {_REWRITE}",
    "trimming": f"{_CRD} && {_STATUS}",
    "trimming the second": f"{_CRD} && {_STATUS} && request.name.startsWith('gpunodes')",
}


def block_migration(cluster, steps):
    """Make the API server reject the controller's writes for `steps`, naming the first match."""
    checks = [
        {"expression": f"!({STEPS[step]})", "message": f"blocked at {step}."} for step in steps
    ]
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
    rule["resources"] = ["secrets", "configmaps"]
    for kind in ("customresourcedefinitions", "clusterpolicies", "gpunodes"):
        rule["resources"] += [kind, f"{kind}/status"]
    probe = {"expression": "request.resource.resource != 'configmaps'"}
    user_condition = (
        "request.userInfo.username.endsWith(':stoker-controller') || request.name == 'probe'"
    )
    header = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "metadata": {"name": "block-migration"},
    }
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "who", "expression": user_condition}],
        "validations": [probe | {"message": f"{len(steps)} left"}, *checks],
    }
    binding = {"policyName": "block-migration", "validationActions": ["Deny"]}
    cluster.apply(header | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    cluster.apply(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    create = ("create", "configmap", "probe", "--dry-run=server")
    wait_until(lambda: f"{len(steps)} left" in cluster.kubectl(*create, check=False).stderr)


def get_stored_versions(cluster):
    crds = [cluster.read(CRDS, resource.crd_name) for resource in RESOURCES]
    assert all(crds), "a CRD is not installed yet"
    return [crd["status"]["storedVersions"] for crd in crds]


def list_stoker_objects(cluster, version):
    lists = [cluster.read(resource.with_version(version)) for resource in RESOURCES]
    assert all(lists), f"{version} is not served yet"
    return [item for listing in lists for item in listing["items"]]


def get_manager_versions(cluster, version="v1"):
    entries = (
        entry
        for item in list_stoker_objects(cluster, version)
        for entry in item["metadata"].get("managedFields", ())
    )
    return {entry["apiVersion"].partition("/")[2] for entry in entries}


def get_crds_reason(cluster, version="v1"):
    status = (cluster.read(POLICIES.with_version(version), "default") or {}).get("status", {})
    conditions = (
        condition for condition in status.get("conditions", ()) if condition["type"] == "CRDsReady"
    )
    return next(conditions, {}).get("reason")


def assert_both_versions_read_the_same(cluster):
    def assert_equal():
        current, alpha = (
            list_stoker_objects(cluster, "v1"),
            list_stoker_objects(cluster, "v1alpha1"),
        )
        assert [versions.convert_object(item, "v1") for item in alpha] == current
        return current

    wait_until(assert_equal)


def list_crd_writes(cluster):
    return [
        json.dumps(event["objectRef"])
        for event in cluster.list_requests()
        if event["verb"] in WRITES and "customresourcedefinitions" in event["requestURI"]
    ]
