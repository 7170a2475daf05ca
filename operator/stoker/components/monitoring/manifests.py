"""The objects for Prometheus: Services, a ServiceMonitor and a PrometheusRule."""

from collections.abc import Mapping

from stoker.api import names
from stoker.api.alerts import ALERTS
from stoker.api.base import Object
from stoker.api.prometheus import PrometheusRule, Relabeling, ServiceMonitor
from stoker.core.effective_policy import EffectivePolicy

PORT_NAME = "metrics"
COMPONENT_BY_JOB = {names.AGENT: "agent", names.CONTROLLER: "controller"}
"""The component behind each Service. prometheus-operator names a job after its Service."""

_NAME = "stoker"
_OPERATOR_API = "monitoring.coreos.com/v1"
_WORKLOAD_LABELS = ("namespace", "pod", "container")


def build_prometheus_objects(policy: EffectivePolicy, namespace: str) -> list[Object]:
    """Return every object that `policy` enables, whether or not the cluster has its CRD."""
    if not policy.uses_monitoring:
        return []
    monitor, rule = policy.spec.prometheus.service_monitor, policy.spec.prometheus.prometheus_rule
    objects = [
        _build_service(name, component, namespace) for name, component in COMPONENT_BY_JOB.items()
    ]
    if monitor.enabled:
        objects.append(_build_service_monitor(monitor, namespace))
    if rule.enabled:
        metadata = _build_metadata(_NAME, namespace, rule.labels)
        header = {"apiVersion": _OPERATOR_API, "kind": "PrometheusRule", "metadata": metadata}
        objects.append(header | {"spec": build_rule_groups(rule)})
    return objects


def build_component_selector(component: str) -> dict[str, str]:
    return names.APP | {names.COMPONENT_LABEL: component}


def build_target_relabelings(settings: ServiceMonitor) -> list[Relabeling]:
    return [
        # With honorLabels instead, the series of a free GPU would name the agent as its pod.
        Relabeling(action="labeldrop", regex="|".join((*_WORKLOAD_LABELS, "service", "endpoint"))),
        # A pod's address would start new series whenever the pod is replaced.
        Relabeling(source_labels=["__meta_kubernetes_pod_node_name"], target_label="instance"),
        # Two replicas of the controller may share a node.
        Relabeling(
            source_labels=[
                "__meta_kubernetes_pod_label_app_kubernetes_io_component",
                "__meta_kubernetes_pod_name",
            ],
            regex="controller;(.+)",
            target_label="instance",
        ),
        *settings.relabelings,
    ]


def build_rule_groups(settings: PrometheusRule) -> Object:
    """Return the spec of a PrometheusRule, which is also a complete rules file."""
    rules = [
        {
            "alert": alert.name,
            "expr": alert.expression,
            "for": alert.for_duration,
            "labels": settings.alert_labels | {"severity": alert.severity},
            "annotations": {
                "summary": alert.summary,
                "description": f"{alert.summary} {alert.remedy}",
                "runbook_url": f"{settings.runbook_url}#{alert.name.lower()}",
            },
        }
        for alert in ALERTS
        if alert.name not in settings.disabled_alerts
    ]
    return {"groups": [{"name": _NAME, "rules": rules}]}


def _build_service(name: str, component: str, namespace: str) -> Object:
    port = {
        "name": PORT_NAME,
        "port": names.METRICS_PORT,
        "targetPort": PORT_NAME,
        "protocol": "TCP",
    }
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _build_metadata(name, namespace, build_component_selector(component)),
        "spec": {
            # Headless, or every node's kube-proxy would keep a rule for every agent.
            "clusterIP": "None",
            # The metrics of an agent that is not ready are the most useful ones.
            "publishNotReadyAddresses": True,
            "selector": build_component_selector(component),
            "ports": [port],
        },
    }


def _build_service_monitor(settings: ServiceMonitor, namespace: str) -> Object:
    exported_relabelings = [
        Relabeling(source_labels=[label], target_label=f"exported_{label}")
        for label in (_WORKLOAD_LABELS if settings.exported_labels else ())
    ]
    endpoint = {
        "port": PORT_NAME,
        "interval": settings.interval,
        "relabelings": [relabeling.to_wire() for relabeling in build_target_relabelings(settings)],
        "metricRelabelings": [
            relabeling.to_wire()
            for relabeling in (*exported_relabelings, *settings.metric_relabelings)
        ],
    }
    return {
        "apiVersion": _OPERATOR_API,
        "kind": "ServiceMonitor",
        "metadata": _build_metadata(_NAME, namespace, settings.labels),
        "spec": {"selector": {"matchLabels": names.APP | names.MANAGED}, "endpoints": [endpoint]},
    }


def _build_metadata(name: str, namespace: str, labels: Mapping[str, str]) -> Object:
    return {
        "name": name,
        "namespace": namespace,
        "labels": {**names.APP, **labels, **names.MANAGED},
    }
