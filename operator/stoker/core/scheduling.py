"""The scheduler's rules for node selectors, node affinity and taints."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence

from stoker.api.base import Object
from stoker.core.views import NodeView, get_required_terms

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_COMPARISONS = {"Gt": operator.gt, "Lt": operator.lt}


def find_missing_labels(selector: Mapping[str, str], labels: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in selector.items() if labels.get(key) != value]


def matches_selector(selector: Object, labels: Mapping[str, str]) -> bool:
    return not find_missing_labels(selector.get("matchLabels", {}), labels) and all(
        _matches_requirement(requirement, labels)
        for requirement in selector.get("matchExpressions", ())
    )


def find_unmet_affinity(spec: Object, node: NodeView) -> list[str]:
    """Return the unmet requirements of each required term, or nothing if `node` matches a term."""
    unmet = [_describe_unmet_term(term, node) for term in get_required_terms(spec)]
    return unmet if all(unmet) else []


def _describe_unmet_term(term: Object, node: NodeView) -> str:
    checks = [
        *((requirement, node.labels) for requirement in term.get("matchExpressions", ())),
        *(
            (requirement, {"metadata.name": node.name})
            for requirement in term.get("matchFields", ())
        ),
    ]
    if not checks:
        return "an empty term, which no node meets"
    return " and ".join(
        format_requirement(requirement)
        for requirement, values in checks
        if not _matches_requirement(requirement, values)
    )


def _matches_requirement(requirement: Object, labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement["key"])
    return matches_value(value, requirement["operator"], requirement.get("values", ()))


def matches_value(value: str | None, operator_name: str, values: Sequence[str]) -> bool:
    """Evaluate one requirement for a label's `value`, which is None if the label is absent."""
    match operator_name:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case comparison:
            numbers = [int(text) for text in (value or "", *values) if _INTEGER.fullmatch(text)]
            return len(numbers) == 2 and bool(_COMPARISONS[comparison](*numbers))


def format_requirement(requirement: Object) -> str:
    values = f" ({', '.join(requirement['values'])})" if requirement.get("values") else ""
    return f"{requirement['key']} {requirement['operator']}{values}"


def find_untolerated_taints(spec: Object, taints: Iterable[Object]) -> list[Object]:
    return [
        taint
        for taint in taints
        if taint["effect"] != "PreferNoSchedule"
        and not any(
            _tolerates_taint(toleration, taint) for toleration in spec.get("tolerations", ())
        )
    ]


def _tolerates_taint(toleration: Object, taint: Object) -> bool:
    any_value = toleration.get("operator") == "Exists"
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (any_value or toleration.get("value", "") == taint.get("value", ""))
    )
