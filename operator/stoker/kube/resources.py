"""The resources that Stoker reads or writes, and their API paths."""

from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import quote

from stoker.api.base import API_VERSION


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespace: str | None = None

    @property
    def crd_name(self) -> str:

        return f"{self.plural}.{self.api_version.partition('/')[0]}"

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    def with_version(self, version: str) -> Self:
        return replace(self, api_version=self.api_version.removesuffix(self.version) + version)

    def in_namespace(self, namespace: str) -> Self:
        return replace(self, namespace=namespace)

    def get_path(self, name: str | None = None, subresource: str | None = None) -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = ("namespaces", self.namespace) if self.namespace else ()
        rest = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join(("", root, self.api_version, *rest))


NODES = Resource("v1", "Node", "nodes")
NAMESPACES = Resource("v1", "Namespace", "namespaces")
PODS = Resource("v1", "Pod", "pods")
EVENTS = Resource("v1", "Event", "events")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
SECRETS = Resource("v1", "Secret", "secrets")
SERVICES = Resource("v1", "Service", "services")
DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets")
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")
DISRUPTION_BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
CRDS = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
NODE_FEATURE_RULES = Resource("nfd.k8s-sigs.io/v1alpha1", "NodeFeatureRule", "nodefeaturerules")
SERVICE_MONITORS = Resource("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors")
PROMETHEUS_RULES = Resource("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules")
DEVICE_CLASSES = Resource("resource.k8s.io/v1", "DeviceClass", "deviceclasses")
RESOURCE_CLAIMS = Resource("resource.k8s.io/v1", "ResourceClaim", "resourceclaims")
CLAIM_TEMPLATES = Resource("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates")
RESOURCE_SLICES = Resource("resource.k8s.io/v1", "ResourceSlice", "resourceslices")
POLICIES = Resource(API_VERSION, "ClusterPolicy", "clusterpolicies")
GPU_NODES = Resource(API_VERSION, "GPUNode", "gpunodes")
DOMAINS = Resource(API_VERSION, "ComputeDomain", "computedomains")
CLIQUES = Resource(API_VERSION, "NVLinkClique", "nvlinkcliques")
MEMBERS = Resource(API_VERSION, "ComputeDomainMember", "computedomainmembers")
