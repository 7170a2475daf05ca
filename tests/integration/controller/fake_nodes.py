"""Writes what kubelets and agents would write, for a controller that runs without them."""

from dataclasses import replace
from datetime import UTC, datetime

from stoker.api.gpunode import Phase
from stoker.api.names import GPU_RESOURCE
from stoker.core.views import GPUNodeView
from stoker.kube.resources import CRDS, NODE_FEATURE_RULES, PROMETHEUS_RULES, SERVICE_MONITORS
from stoker.node.status import build_node_status
from tests.support import factories
from tests.support.cluster import Cluster
from tests.support.waiting import wait_until


def _build_crd(resource, scope):
    """Return a schemaless CRD for another project's kind."""
    group, version = resource.api_version.split("/")
    open_schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{resource.plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [served | {"schema": {"openAPIV3Schema": open_schema}}],
        },
    }


NFD_CRD = _build_crd(NODE_FEATURE_RULES, "Cluster")
PROMETHEUS_CRDS = [
    _build_crd(resource, "Namespaced") for resource in (SERVICE_MONITORS, PROMETHEUS_RULES)
]


class FakeNodes(Cluster):
    def add_node(self, name, labels=None, taints=()):
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux", **(labels or {})}},
            "spec": {"taints": list(taints)},
            "status": {
                "nodeInfo": {"bootID": factories.BOOT_ID},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        self.apply(node)

    def add_gpu_pod(self, name, node):
        """The pod is in the namespace stoker, so that `delete_test_objects` deletes it."""
        container = {"name": "main", "image": "none", "resources": {"limits": {GPU_RESOURCE: 1}}}
        spec = {"nodeName": node, "serviceAccountName": "stoker-agent", "containers": [container]}
        metadata = {"name": name, "namespace": "stoker"}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def start_agent(self, node):
        template = wait_until(self.get_agent_daemon_set)["spec"]["template"]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": template["metadata"] | {"name": f"agent-{node}", "namespace": "stoker"},
            "spec": template["spec"] | {"nodeName": node},
        }
        self.apply(pod)
        self.set_agent_state(node, {"running": {"startedAt": factories.AGENT_INFO.started_at}})

    def set_agent_state(self, node, state):
        container = {"name": "agent", "image": "stoker:typo", "imageID": "", "state": state}
        status = {"containerStatuses": [container | {"ready": False, "restartCount": 0}]}
        self.patch(
            "pod", f"agent-{node}", {"status": status}, namespace="stoker", subresource="status"
        )

    def stop_agent(self, node):
        self.kubectl("delete", "pod", f"agent-{node}", "-nstoker", "--force")

    def report_status(self, node, phase=Phase.READY, resets=None, **hardware):
        gpu_node = GPUNodeView.from_object(wait_until(lambda: self.get("gpunode", node)))
        pod = self.get("pod", f"agent-{node}", "stoker")
        reporter = factories.AGENT_INFO.model_copy(update={"pod_uid": pod["metadata"]["uid"]})
        node_state = factories.make_node_state(phase, gpu_node.spec, **hardware)
        node_state = replace(node_state, health=replace(node_state.health, resets=resets or {}))
        status = build_node_status(phase, node_state, gpu_node, reporter, datetime.now(UTC))
        self.patch("gpunode", node, {"status": status.to_wire()}, subresource="status")

    def make_node_ready(self, node, **hardware):
        self.start_agent(node)
        self.report_status(node, **hardware)
        self.wait_for_condition("gpupolicy", "default", "Ready")

    def delete_test_objects(self):
        for name in self.list_names("gpupolicy"):
            self.patch("gpupolicy", name, {"metadata": {"finalizers": None}})
        for kind in ("gpupolicy", "gpunode", "node", "daemonset", "pod", "service", "lease"):
            self.delete_all(kind, "stoker", gracePeriodSeconds=0)
        self.delete_all("event")
        names = [crd["metadata"]["name"] for crd in (NFD_CRD, *PROMETHEUS_CRDS)]
        if installed := [name for name in names if self.read(CRDS, name)]:
            self.kubectl("delete", "crd", *installed)
