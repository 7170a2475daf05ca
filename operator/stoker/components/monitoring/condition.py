"""The MonitoringReady condition of a node on which monitoring is enabled."""

from stoker.components.monitoring.scrape_input import ScrapeInput
from stoker.core.conditions import (
    ConditionState,
    make_false_condition,
    make_true_condition,
    make_unknown_condition,
)
from stoker.core.reasons import Diagnostic, Reason
from stoker.core.text import format_list

_MAX_LISTED_NAMES = 12


def evaluate_monitoring_condition(scrape: ScrapeInput) -> ConditionState:
    if scrape.failure:
        consequence = "GPU readings are omitted. The stoker_* metrics are still exported."
        return make_false_condition(
            Diagnostic(Reason.MetricsUnavailable, scrape.failure).with_detail(consequence)
        )
    if not scrape.snapshot.readings:
        return make_unknown_condition(Diagnostic(Reason.NotReached))
    diagnostic = Diagnostic(Reason.ServingMetrics)
    if unsupported := scrape.snapshot.selection.unsupported:
        field_list = format_list(
            [f"{name} ({reason})" for name, reason in unsupported.items()], _MAX_LISTED_NAMES
        )
        diagnostic = Diagnostic(
            Reason.FieldsUnsupported, f"Unsupported fields in the counters file: {field_list}."
        )
    if failing := _list_failing_sources(scrape):
        detail = f"Failed to read metrics from {format_list(failing, _MAX_LISTED_NAMES)}."
        diagnostic = Diagnostic(Reason.MetricsPartial, detail).with_detail(diagnostic.detail)
    if missing_fields := scrape.unsupported_fields:
        diagnostic = diagnostic.with_detail(
            f"No GPU on the node supports {format_list(missing_fields, _MAX_LISTED_NAMES)}."
        )
    return make_true_condition(diagnostic)


def _list_failing_sources(scrape: ScrapeInput) -> list[str]:
    readings = scrape.snapshot.readings
    unread = [
        device
        for device in scrape.health.devices
        if device.address not in readings and not device.fault
    ]
    sources = {error.source for entry in readings.values() for error in entry.values.errors}
    return [*(f"GPU {entry.address}" for entry in unread), *sorted(sources)]
