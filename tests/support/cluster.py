"""Synchronous access to a test cluster, with an admin's credentials."""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import urllib3
from tenacity import retry, retry_if_result, wait_fixed

from stoker.api.base import API_VERSION
from stoker.kube import resources
from stoker.kube.kubeconfig import load_connection
from stoker_lab.errors import LabError
from stoker_lab.kubernetes_releases import get_minor, resolve_version
from stoker_lab.programs import DEFAULT_KUBERNETES
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
KUBERNETES = resolve_version(os.environ.get("STOKER_TEST_KUBERNETES") or DEFAULT_KUBERNETES)
MINOR = get_minor(KUBERNETES)
WRITES = {"create", "update", "patch", "delete", "deletecollection"}
POD_NAME = "authentication.kubernetes.io/pod-name"
_CLUSTER_WIDE = {
    "node": resources.NODES,
    "gpunode": resources.GPU_NODES,
    "gpupolicy": resources.POLICIES,
    "deviceclass": resources.DEVICE_CLASSES,
    "resourceslice": resources.RESOURCE_SLICES,
    "computedomainmember": resources.MEMBERS,
    "nvlinkclique": resources.CLIQUES,
    "nodefeaturerule": resources.NODE_FEATURE_RULES,
}
_NAMESPACED = {
    "pod": resources.PODS,
    "event": resources.EVENTS,
    "computedomain": resources.DOMAINS,
    "resourceclaim": resources.RESOURCE_CLAIMS,
    "resourceclaimtemplate": resources.CLAIM_TEMPLATES,
    "service": resources.SERVICES,
    "lease": resources.LEASES,
    "servicemonitor": resources.SERVICE_MONITORS,
    "prometheusrule": resources.PROMETHEUS_RULES,
    "daemonset": resources.DAEMON_SETS,
    "pdb": resources.DISRUPTION_BUDGETS,
    "job": resources.Resource("batch/v1", "Job", "jobs"),
    "deployment": resources.Resource("apps/v1", "Deployment", "deployments"),
}


_KINDS = {
    (resource.api_version, resource.kind): kind
    for kind, resource in (_CLUSTER_WIDE | _NAMESPACED).items()
}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def _get_resource(kind, namespace):
    if isinstance(kind, resources.Resource):
        return kind
    return _CLUSTER_WIDE.get(kind) or _NAMESPACED[kind].in_namespace(namespace)


def _build_merge_patch(previous, current):
    """Return `current`, with a null for each key that only `previous` has."""
    if not (isinstance(previous, dict) and isinstance(current, dict)):
        return current
    merged = {key: _build_merge_patch(previous.get(key), value) for key, value in current.items()}
    return dict.fromkeys(previous) | merged


def make_policy(spec=None, name="default", version="v1"):
    return {
        "apiVersion": f"stoker.dev/{version}",
        "kind": "ClusterPolicy",
        "metadata": {"name": name},
        "spec": spec or {},
    }


def get_condition(item, condition_type):
    """Return the condition if it describes the object's current generation, or an empty dict."""
    for condition in (item or {}).get("status", {}).get("conditions", []):
        if (
            condition["type"] == condition_type
            and condition.get("observedGeneration") == item["metadata"]["generation"]
        ):
            return condition
    return {}


class Cluster:
    """Frequent requests bypass kubectl, which uses 0.1 s of CPU time for each."""

    def __init__(self, client):
        self.client = client
        self.kubectl = client.kubectl
        self._connection = load_connection(str(client.kubeconfig))
        # Connections are pooled, because a TLS handshake costs more than a poll.
        self._server = urllib3.connection_from_url(
            self._connection.server,
            ssl_context=self._connection.tls,
            maxsize=2,  # A PodStream has its own thread.
            retries=urllib3.Retry(2, respect_retry_after_header=False),
        )

    # The API server returns 429 for a resource briefly after its CRD is installed.
    @retry(retry=retry_if_result(lambda response: response.status == 429), wait=wait_fixed(0.2))
    def _send_request(self, method, path, body=None):
        headers = {"Authorization": self._connection.get_authorization() or ""}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        return self._server.request(method, path, headers=headers, json=body)

    def _read(self, path):
        response = self._send_request("GET", path)
        assert response.status in (200, 404), response.data
        return json.loads(response.data) if response.status == 200 else None

    def _send_write(self, method, path, body=None, **query):
        response = self._send_request(method, f"{path}?{urlencode(query)}", body)
        if response.status >= 300:
            raise LabError(f"{method} {path} returned {response.status}: {response.data.decode()}")

    def create(self, resource, manifest):
        self._send_write("POST", resource.get_path(), manifest, fieldValidation="Strict")

    def delete_all(self, kind, namespace="default", **options):
        """Delete every object of `kind`, with these DeleteOptions, and wait until they are gone."""
        uids = {item["metadata"]["uid"] for item in self.list_objects(kind, namespace)}
        if uids:
            self._send_write("DELETE", _get_resource(kind, namespace).get_path(), **options)
            wait_until(
                lambda: uids.isdisjoint(
                    resource["metadata"]["uid"] for resource in self.list_objects(kind, namespace)
                )
            )

    def read(self, resource, name=None):
        return self._read(resource.get_path(name))

    def read_log(self, pod):
        """Return the output of a pod's only container, which is empty until it has started."""
        response = self._send_request(
            "GET", resources.PODS.in_namespace("default").get_path(pod, "log")
        )
        return response.data.decode() if response.status == 200 else ""

    def get(self, kind, name, namespace="default"):
        return self._read(_get_resource(kind, namespace).get_path(name))

    def list_objects(self, kind, namespace="default", labels="", fields=""):
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return (self._read(f"{_get_resource(kind, namespace).get_path()}?{query}") or {}).get(
            "items", []
        )

    def list_names(self, kind):
        return {item["metadata"]["name"] for item in self.list_objects(kind)}

    def force_removal(self):
        self.kubectl("annotate", "gpupolicy", "--all", "stoker.dev/force-removal=true")

    def list_stoker_pods(self, component, node=None):
        labels = f"app.kubernetes.io/component={component}"
        return self.list_objects("pod", "stoker", labels, f"spec.nodeName={node}" if node else "")

    def get_leader_name(self):
        lease = self.get("lease", "stoker-controller", "stoker")
        return lease and lease["spec"].get("holderIdentity")

    def get_agent_daemon_set(self):
        return self.get("daemonset", "stoker-agent", "stoker")

    def apply(self, manifest, *options, check=True):
        """Do what `kubectl apply` does. With `options` or without `check`, return its result."""
        if check and not options and self._apply_directly(manifest):
            return None
        return self.kubectl("apply", "-f-", *options, input=json.dumps(manifest), check=check)

    def _apply_directly(self, manifest):
        """Send kubectl's request, unless that takes discovery or a strategic merge patch."""
        kind = _KINDS.get((manifest["apiVersion"], manifest["kind"]))
        if kind is None:
            return False
        metadata = manifest["metadata"]
        resource = _get_resource(kind, metadata.get("namespace", "default"))
        annotations = (metadata.get("annotations") or {}) | {_LAST_APPLIED: json.dumps(manifest)}
        body = manifest | {"metadata": metadata | {"annotations": annotations}}
        query = {"fieldManager": "kubectl-client-side-apply", "fieldValidation": "Strict"}
        if (live := self.read(resource, metadata["name"])) is None:
            self._send_write("POST", resource.get_path(), body, **query)
        elif resource.api_version == API_VERSION:
            previous = json.loads(live["metadata"].get("annotations", {}).get(_LAST_APPLIED, "{}"))
            patch = _build_merge_patch(previous, body)
            self._send_write("PATCH", resource.get_path(metadata["name"]), patch, **query)
        else:
            return False
        return True

    def patch(self, kind, name, patch, *, namespace="default", subresource=None):
        path = _get_resource(kind, namespace).get_path(name, subresource)
        self._send_write("PATCH", path, patch, fieldManager="kubectl-patch")

    def get_labels(self, node):
        return self.get("node", node)["metadata"].get("labels", {})

    def get_managed_keys(self, node):
        """Return the keys of the Node's labels, annotations, taints and conditions that could be
        Stoker's.
        """
        item = self.get("node", node)
        keys = [*item["metadata"].get("labels", {}), *item["metadata"].get("annotations", {})]
        keys += [taint["key"] for taint in item["spec"].get("taints", [])]
        keys += [condition["type"] for condition in item["status"].get("conditions", [])]
        return {key for key in keys if key.startswith(("stoker.dev/", "nvidia.com/", "GPU"))}

    def get_taint_keys(self, node):
        return {taint["key"] for taint in self.get("node", node)["spec"].get("taints", [])}

    def get_node_condition(self, node, kind="GPUHealthy"):
        conditions = self.get("node", node)["status"]["conditions"]
        return next((condition for condition in conditions if condition["type"] == kind), {})

    def get_allocatable(self, node):
        return int(self.get("node", node)["status"]["allocatable"].get("nvidia.com/gpu", 0))

    def wait_for_condition(self, kind, name, condition_type, status="True", reason=None):
        """Wait until the condition has `status` and `reason`, and return the object."""

        def check_condition():
            item = self.get(kind, name)
            actual = get_condition(item, condition_type)
            assert actual.get("status") == status, item and item["status"]
            assert reason in (None, actual["reason"]), actual
            return item

        return wait_until(check_condition)

    def wait_for_crds(self):
        """Wait until every CRD is established. `kubectl wait` fails on one without conditions."""
        wait = ("wait", "--for=condition=Established", "crd", "--all")
        wait_until(lambda: self.kubectl(*wait, check=False).returncode == 0)

    def list_events(self, name, reason):
        return self.list_objects("event", fields=f"involvedObject.name={name},reason={reason}")

    def run_stoker(self, *arguments):
        return subprocess.run(
            self.client.stoker_command(*arguments),
            env=self.client.environment,
            capture_output=True,
            text=True,
        )

    def list_requests(self):
        """Return the completed requests of Stoker's service accounts, from the audit log."""
        lines = self.client.audit_log.read_text().rpartition("\n")[0].splitlines()
        return [
            event
            for event in map(json.loads, lines)
            if "responseStatus" in event
            and event["user"]["username"].startswith("system:serviceaccount:stoker:")
        ]

    def list_writes(self):
        return [
            f"{resource['verb']} {resource['requestURI'].partition('?')[0]}"
            for resource in self._list_write_events()
        ]

    def list_writer_pods(self):
        """Return the name of the pod that sent each write."""
        return [resource["user"]["extra"][POD_NAME][0] for resource in self._list_write_events()]

    def _list_write_events(self):
        """Return the audit events of writes, except those of the Lease."""
        return [
            event
            for event in self.list_requests()
            if event["verb"] in WRITES and "/leases" not in event["requestURI"]
        ]
