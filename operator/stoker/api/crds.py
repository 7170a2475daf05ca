"""The CustomResourceDefinitions, generated from the models."""

import re
from functools import cache, partial
from typing import Any

from stoker.api import versions
from stoker.api.base import API_VERSION, GROUP, OVERRIDES_MARKER, VERSION, Model, Object
from stoker.api.compute_domain import Clique, ComputeDomainSpec, ComputeDomainStatus, MemberStatus
from stoker.api.gpunode import GPUNodeSpec, GPUNodeStatus
from stoker.api.names import REVISION_ANNOTATION, WEBHOOK, WEBHOOK_PORT
from stoker.api.policy import ClusterPolicySpec, ClusterPolicyStatus

REVISION = 6
"""Incremented whenever a schema changes, so that an older controller can detect it."""


def _build_column(name: str, column_type: str, path: str, *, wide: bool = False) -> Object:
    return {"name": name, "type": column_type, "jsonPath": path} | ({"priority": 1} if wide else {})


# Omitted from a status: it only copies validated values, and the API server limits CEL cost.
_VALIDATIONS_KEY = "x-kubernetes-validations"
_REGEX_RULE = re.compile(r"self\.matches\('(?P<pattern>[^'\\]+)'\)")
_READY_COLUMN = _build_column("Ready", "string", '.status.conditions[?(@.type=="Ready")].status')
_AGE_COLUMN = _build_column("Age", "date", ".metadata.creationTimestamp")
_REASON_COLUMNS = [
    _build_column("Reason", "string", ".status.reason"),
    _AGE_COLUMN,
    _build_column("Message", "string", ".status.message", wide=True),
]


def build_conversion(namespace: str = "stoker", port: int = WEBHOOK_PORT) -> Object:
    """Always required: without a webhook, the API server would silently prune the moved fields."""
    service = {"namespace": namespace, "name": WEBHOOK, "port": port, "path": "/convert"}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}
    return {"strategy": "Webhook", "webhook": webhook}


@cache
def build_cluster_policy_crd() -> Object:
    return _build_multi_version_crd(
        {"kind": "ClusterPolicy", "plural": "clusterpolicies", "shortNames": ["gpupolicy"]},
        "ClusterPolicy configures the cluster's GPU stack. If several exist, the oldest is active.",
        _build_model_schema(ClusterPolicySpec),
        ClusterPolicyStatus,
        # Otherwise kstatus reports a policy that no controller has observed as current.
        default_status={"observedGeneration": -1},
        columns=[
            _READY_COLUMN,
            _build_column("Nodes", "integer", ".status.nodes"),
            _build_column("Schedulable", "integer", ".status.readyNodes"),
            _build_column("Degraded", "integer", ".status.degradedNodes"),
            _build_column("GPUs", "integer", ".status.allocatable"),
            _build_column("Rollout", "string", ".status.rollout"),
            *_REASON_COLUMNS,
        ],
    )


@cache
def build_gpu_node_crd() -> Object:
    return _build_multi_version_crd(
        {"kind": "GPUNode", "plural": "gpunodes"},
        "GPUNode has the desired and observed GPU state of the Node with the same name.",
        _replace_rules_with_patterns(_build_model_schema(GPUNodeSpec, "default")),
        GPUNodeStatus,
        default_status={},
        # Spec and status have one writer each. Per-field managedFields would double a write's cost.
        extensions={"x-kubernetes-map-type": "atomic"},
        columns=[
            _build_column("Phase", "string", ".status.phase"),
            _READY_COLUMN,
            _build_column("GPUs", "integer", ".status.capacity"),
            _build_column("Allocatable", "integer", ".status.allocatable"),
            _build_column("Product", "string", ".status.product"),
            _build_column("Driver", "string", ".status.driver.version"),
            *_REASON_COLUMNS,
        ],
    )


@cache
def build_compute_domain_crd() -> Object:
    properties = {
        "spec": _build_model_schema(ComputeDomainSpec),
        "status": _build_model_schema(ComputeDomainStatus)
        | {"default": {"observedGeneration": -1}},
    }
    schema = _build_object_schema(
        "ComputeDomain lets the pods that claim its channel share GPU memory across nodes.",
        properties,
    )
    columns = [
        _READY_COLUMN,
        _build_column("Nodes", "integer", ".status.joinedNodes"),
        _build_column("Ready Nodes", "integer", ".status.readyNodes"),
        _build_column("Cliques", "integer", ".status.cliques"),
        *_REASON_COLUMNS,
    ]
    names = {"kind": "ComputeDomain", "plural": "computedomains"}
    return _build_crd(
        names, "Namespaced", [_build_version(schema | {"required": ["spec"]}, columns)]
    )


@cache
def build_nvlink_clique_crd() -> Object:
    schema = _build_object_schema(
        "NVLinkClique lists the nodes that are connected by NVLink, and the "
        "ComputeDomain of each. Its name is the value of their nvidia.com/gpu.clique "
        "label.",
        _build_model_schema(Clique)["properties"],
    )
    return _build_crd_without_status("NVLinkClique", schema, [])


@cache
def build_compute_domain_member_crd() -> Object:
    schema = _build_object_schema(
        "ComputeDomainMember exists while the Node with the same name is in a ComputeDomain.",
        {"spec": _build_model_schema(MemberStatus)},
    )
    columns = [
        _build_column("Domain", "string", ".spec.domain"),
        _build_column("Ready", "boolean", ".spec.ready"),
        _build_column("Index", "integer", ".spec.index"),
        _build_column("Address", "string", ".spec.address"),
        _build_column("Clique", "string", ".spec.clique", wide=True),
    ]
    return _build_crd_without_status(
        "ComputeDomainMember", schema | {"required": ["spec"]}, columns
    )


def build_all_crds() -> list[Object]:
    return [
        build_cluster_policy_crd(),
        build_gpu_node_crd(),
        build_compute_domain_crd(),
        build_nvlink_clique_crd(),
        build_compute_domain_member_crd(),
    ]


def get_schema(kind: str, version: str = VERSION) -> Object:
    builders = {
        "ClusterPolicy": build_cluster_policy_crd,
        "GPUNode": build_gpu_node_crd,
        "ComputeDomain": build_compute_domain_crd,
    }
    crd = builders[kind]()
    (entry,) = (candidate for candidate in crd["spec"]["versions"] if candidate["name"] == version)
    result: Object = entry["schema"]["openAPIV3Schema"]
    return result


def _build_multi_version_crd(
    names: Object,
    description: str,
    spec: Object,
    status: type[Model],
    *,
    default_status: Object,
    columns: list[Object],
    extensions: Object | None = None,
) -> Object:
    properties = {
        "spec": spec | {"default": {}} | (extensions or {}),
        "status": _build_model_schema(status, _VALIDATIONS_KEY)
        | {"default": default_status}
        | (extensions or {}),
    }
    schema = _build_object_schema(description, properties)
    version = _build_version(schema, columns)
    alpha = version | {
        "name": versions.ALPHA,
        "storage": False,
        "deprecated": True,
        "deprecationWarning": f"{GROUP}/{versions.ALPHA} {names['kind']} is deprecated; use "
        f"{API_VERSION}. `stoker convert FILE` rewrites a manifest.",
        "schema": {"openAPIV3Schema": versions.build_alpha_schema(schema, names["kind"])},
    }
    return _build_crd(names, "Cluster", [version, alpha], conversion=build_conversion())


def _build_crd_without_status(kind: str, schema: Object, columns: list[Object]) -> Object:
    version = _build_version(schema, [*columns, _AGE_COLUMN])
    del version["subresources"]
    return _build_crd({"kind": kind, "plural": f"{kind.lower()}s"}, "Cluster", [version])


def _build_object_schema(description: str, properties: Object) -> Object:
    common = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    return {"type": "object", "description": description, "properties": common | properties}


def _build_version(schema: Object, columns: list[Object]) -> Object:
    return {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }


def _build_crd(
    names: Object, scope: str, served_versions: list[Object], **extra_spec: Object
) -> Object:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{names['plural']}.{GROUP}",
            "annotations": {REVISION_ANNOTATION: str(REVISION)},
        },
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": names | {"singular": names["kind"].lower(), "categories": ["stoker"]},
            "versions": served_versions,
            **extra_spec,
        },
    }


def _build_model_schema(model: type[Model], *omitted_keys: str) -> Object:
    schema = model.model_json_schema()
    return _to_structural_schema(schema, schema.pop("$defs", {}), omitted_keys)


def _to_structural_schema(
    schema: Object, definitions: Object, omitted_keys: tuple[str, ...]
) -> Object:
    """Rewrite JSON Schema as a Kubernetes structural schema, without references or nulls."""
    result: dict[str, Any] = {key: value for key, value in schema.items() if value is not None}
    if choices := result.pop("anyOf", None):
        (non_null,) = (choice for choice in choices if choice.get("type") != "null")
        result = non_null | result
    if reference := result.pop("$ref", None):
        result = definitions[reference.rpartition("/")[2]] | result
        if "default" in result:
            result["default"] = {}  # The API server fills in the section's own defaults.
    for key in ("title", *omitted_keys):
        result.pop(key, None)
    if result.pop(OVERRIDES_MARKER, False):
        omitted_keys += ("default",)
    convert_child = partial(
        _to_structural_schema, definitions=definitions, omitted_keys=omitted_keys
    )
    if "description" in result:
        result["description"] = " ".join(result["description"].split())
    for key in ("items", "additionalProperties"):
        if key in result:
            result[key] = convert_child(result[key])
    if "properties" in result:
        fields = result["properties"].items()
        result["properties"] = {name: convert_child(field) for name, field in fields}
    return result


def _replace_rules_with_patterns(schema: Object) -> Object:
    """Return `schema` with a `pattern` for each field whose only CEL rule is a regex match.

    The API server compiles every CEL rule several times for each write of the CRD, and evaluates
    it for each write of an object. A rule's message matters only in objects that people write.
    """
    result = dict(schema)
    rules = schema.get(_VALIDATIONS_KEY, ())
    if len(rules) == 1 and (match := _REGEX_RULE.fullmatch(rules[0]["rule"])):
        del result[_VALIDATIONS_KEY]
        result["pattern"] = match["pattern"]
    for key in schema.keys() & {"items", "additionalProperties"}:
        result[key] = _replace_rules_with_patterns(schema[key])
    if properties := schema.get("properties"):
        result["properties"] = {
            name: _replace_rules_with_patterns(field) for name, field in properties.items()
        }
    return result
