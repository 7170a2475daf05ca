"""Admission policies that reject every setting that makes Stoker change a host node's GPUs.

These changes go through NVML or the driver's ioctls, which read-only mounts cannot block.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from stoker.api import names
from stoker.api.base import GROUP
from stoker_lab.cluster.client import Client
from stoker_lab.cluster.waiting import wait_until

_POLICY_PREFIX = "stoker-lab-host"
# For each setting: a CEL expression that is true if the settings object `s` leaves it off.
_SETTING_CHECKS = {
    "mig.layout": "s.?mig.?layout.orValue('') == ''",
    "dra.dynamicMIG": "!s.?dra.?dynamicMIG.orValue(false)",
    "sharing.strategy: MPS": "s.?sharing.?strategy.orValue('') != 'MPS'",
    "health.reset.enabled": "!s.?health.?reset.?enabled.orValue(false)",
    "passthrough.enabled": "!s.?passthrough.?enabled.orValue(false)",
    "computeDomains.enabled": "!s.?computeDomains.?enabled.orValue(false)",
}
# The same for an entry `c` of a DRA config list.
_CONFIG_CHECKS = {
    "sharing.strategy: MPS": "c.opaque.parameters.?sharing.?strategy.orValue('') != 'MPS'",
    "sharing.timeSlicingConfig.interval": (
        "c.opaque.parameters.?sharing.?timeSlicingConfig.?interval.orValue('Default') == 'Default'"
    ),
}
_CONFIG_LISTS = {
    "deviceclasses": "object.spec.?config",
    "resourceclaims": "object.spec.?devices.?config",
    "resourceclaimtemplates": "object.spec.?spec.?devices.?config",
}


def install_policies(client: Client, node_name: str) -> None:
    """Create the policies for the host node `node_name`, and wait until they are enforced."""
    manifest = {"apiVersion": "v1", "kind": "List", "items": _build_policies(node_name)}
    client.kubectl("create", "--validate=false", "--filename=-", input=json.dumps(manifest))
    metadata = {"name": node_name, "labels": {names.LAYOUT_LABEL: "all-disabled"}}
    node = json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": metadata})

    def is_last_policy_enforced() -> bool:
        dry_run = ("create", "--dry-run=server", "--validate=false", "--filename=-")
        return _POLICY_PREFIX in client.kubectl(*dry_run, input=node, check=False).stderr

    wait_until(is_last_policy_enforced, "the host node's admission policies")


def _build_policies(node_name: str) -> list[dict[str, Any]]:
    def build_policy(
        group: str, resources: Sequence[str], checks: Mapping[str, str], *, name: str | None = None
    ) -> list[dict[str, Any]]:
        rule = {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": resources,
            "resourceNames": [name] if name else [],
        }
        validations = [
            {
                "expression": expression,
                "message": f"{setting} is not allowed in this lab: it could change the real GPUs "
                f"or driver of the host node {node_name}. Use a lab with only simulated nodes.",
            }
            for setting, expression in checks.items()
        ]
        policy_name = f"{_POLICY_PREFIX}-{resources[0]}"
        specs = {
            "ValidatingAdmissionPolicy": {
                "failurePolicy": "Fail",
                "matchConstraints": {"resourceRules": [rule]},
                "validations": validations,
            },
            "ValidatingAdmissionPolicyBinding": {
                "policyName": policy_name,
                "validationActions": ["Deny"],
            },
        }
        common = {"apiVersion": "admissionregistration.k8s.io/v1"}
        return [
            common | {"kind": kind, "metadata": {"name": policy_name}, "spec": spec}
            for kind, spec in specs.items()
        ]

    sections = "([object.?spec.orValue({})] + object.?spec.?pools.orValue([]))"
    settings = {field: f"{sections}.all(s, {check})" for field, check in _SETTING_CHECKS.items()}
    installer = {"spec.installer": "!object.?spec.?installer.hasValue()"}
    policies = build_policy(GROUP, ["clusterpolicies"], settings)
    policies += build_policy(GROUP, ["gpunodes"], settings | installer, name=node_name)
    other_driver = f"c.?opaque.?driver.orValue('') != '{names.DRA_DRIVER}'"
    for resource, configs in _CONFIG_LISTS.items():
        checks = {
            field: f"{configs}.orValue([]).all(c, {other_driver} || {check})"
            for field, check in _CONFIG_CHECKS.items()
        }
        policies += build_policy("resource.k8s.io", [resource], checks)
    has_label = f"'{names.LAYOUT_LABEL}' in object.metadata.?labels.orValue({{}})"
    label = {f"the label {names.LAYOUT_LABEL}": f"!({has_label})"}
    return policies + build_policy("", ["nodes", "nodes/status"], label, name=node_name)
