"""The policy's settings for Prometheus. They are cluster-wide, so no GPUNode contains them."""

from typing import Annotated, Literal

from pydantic import Field

from stoker.api.alerts import ALERTS
from stoker.api.base import SpecModel
from stoker.api.validation import AlertLabels, LabelSelector, PageURL, Rule, ScrapeInterval

_Name = Annotated[str, Field(min_length=1, max_length=253)]
_Text = Annotated[str, Field(max_length=2048)]
_Action = Literal[
    "replace",
    "keep",
    "drop",
    "keepequal",
    "dropequal",
    "hashmod",
    "labelmap",
    "labeldrop",
    "labelkeep",
    "lowercase",
    "uppercase",
]
_ACTIONS_WITH_TARGET = ["replace", "keepequal", "dropequal", "hashmod", "lowercase", "uppercase"]
_LABEL_NAME_ACTIONS = ["labeldrop", "labelkeep"]
_ALERT_NAMES = [alert.name for alert in ALERTS]


class Relabeling(SpecModel):
    """A Prometheus relabeling rule, in the format of a ServiceMonitor."""

    action: _Action = "replace"
    """The relabeling action, as defined by Prometheus."""
    source_labels: Annotated[list[_Name], Field(max_length=16)] | None = None
    """The labels whose values are joined with separator and matched against regex."""
    separator: _Text | None = None
    """The string that joins the values of sourceLabels. Unset means a semicolon."""
    regex: _Text | None = None
    """The regular expression to match, in RE2 syntax. Unset means (.*)."""
    target_label: _Name | None = None
    """The label to which the result is written."""
    replacement: _Text | None = None
    """The value for targetLabel, which can reference groups of regex. Unset means $1."""
    modulus: int | None = Field(default=None, ge=1, le=2**31 - 1)
    """The modulus for the hashmod action."""


# The API server accepts these errors in a ServiceMonitor, which prometheus-operator then ignores.
Relabelings = Annotated[
    list[
        Annotated[
            Relabeling,
            Rule(
                f"has(self.targetLabel) || !(self.action in {_ACTIONS_WITH_TARGET})",
                lambda step: (
                    step.target_label is not None or step.action not in _ACTIONS_WITH_TARGET
                ),
                "this action needs a targetLabel",
            ),
            Rule(
                "has(self.modulus) || self.action != 'hashmod'",
                lambda step: step.modulus is not None or step.action != "hashmod",
                "hashmod needs a modulus",
            ),
            Rule(
                f"!(self.action in {_LABEL_NAME_ACTIONS} && "
                "(has(self.sourceLabels) || has(self.targetLabel) || "
                "has(self.separator) || has(self.replacement) || "
                "has(self.modulus)))",
                lambda step: (
                    step.action not in _LABEL_NAME_ACTIONS
                    or step.to_wire().keys() <= {"action", "regex"}
                ),
                "labeldrop and labelkeep take only a regex, which matches the labels' names",
            ),
        ]
    ],
    Field(max_length=32),
]

AlertName = Annotated[
    str,
    Field(max_length=64),
    Rule(
        f"self in {_ALERT_NAMES}",
        lambda name: name in _ALERT_NAMES,
        "must be an alert in docs/alerts.md, such as StokerGPUIdle",
    ),
]


class ServiceMonitor(SpecModel):
    """The ServiceMonitor through which Prometheus scrapes the agents and the controller."""

    enabled: bool = True
    """Create a ServiceMonitor named stoker, once its CRD exists."""
    labels: LabelSelector = Field(default_factory=dict)
    """Labels by which your Prometheus selects the ServiceMonitor, such as kube-prometheus-stack's
    release label.
    """
    interval: ScrapeInterval = "15s"
    """The scrape interval, from 1s to 120s."""
    exported_labels: bool = False
    """Copy the labels pod, namespace and container to exported_pod, exported_namespace and
    exported_container, for dashboards that were made for gpu-operator's ServiceMonitor.
    """
    relabelings: Relabelings = Field(default_factory=list)
    """Relabeling rules for each target, applied after Stoker's own.

    Each has action, sourceLabels, separator, regex, targetLabel, replacement and modulus, as in a
    ServiceMonitor.
    """
    metric_relabelings: Relabelings = Field(default_factory=list)
    """Relabeling rules for each series, in the same format as relabelings."""


class PrometheusRule(SpecModel):
    """The PrometheusRule that contains Stoker's alerts."""

    enabled: bool = True
    """Create a PrometheusRule named stoker, once its CRD exists."""
    labels: LabelSelector = Field(default_factory=dict)
    """Labels by which your Prometheus selects the PrometheusRule, such as kube-prometheus-stack's
    release label.
    """
    alert_labels: AlertLabels = Field(default_factory=dict)
    """Labels to add to every alert, for routing in Alertmanager."""
    disabled_alerts: list[AlertName] = Field(default_factory=list, max_length=32)
    """The names of alerts to omit, such as StokerGPUIdle."""
    runbook_url: PageURL = "docs/alerts.md"
    """The URL of a copy of Stoker's docs/alerts.md. Each alert links to its section there."""


class Prometheus(SpecModel):
    """The prometheus-operator objects, which exist while any node has monitoring enabled."""

    service_monitor: ServiceMonitor = ServiceMonitor()
    prometheus_rule: PrometheusRule = PrometheusRule()
