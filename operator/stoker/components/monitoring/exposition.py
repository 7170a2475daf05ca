"""The agent's response to a scrape, in Prometheus's text format.

prometheus-client's encoder appends _total to every counter name, which DCGM's names lack. It also
formats a GPU's labels again for each field, which would be most of a scrape's time.
"""

from collections.abc import Iterable
from functools import cache

from prometheus_client import Metric
from prometheus_client.utils import floatToGoString

from stoker.components.monitoring import dcgm_metrics, stoker_metrics
from stoker.components.monitoring.scrape_input import ScrapeInput


def render_scrape(scrape: ScrapeInput) -> bytes:
    return encode_metrics(
        (*dcgm_metrics.build_dcgm_metrics(scrape), *stoker_metrics.build_agent_metrics(scrape))
    )


def encode_metrics(metrics: Iterable[Metric]) -> bytes:
    lines, format_labels = [], cache(_format_labels)
    for metric in metrics:
        lines.append(f"# HELP {metric.name} {_escape_text(metric.documentation)}\n")
        lines.append(f"# TYPE {metric.name} {metric.type}\n")
        lines += [
            (f"{name}{{{format_labels(*labels.items())}}} {floatToGoString(value)}\n")  # type: ignore[no-untyped-call]
            for name, labels, value, *_ in metric.samples
        ]
    return "".join(lines).encode()


def _format_labels(*pairs: tuple[str, str]) -> str:
    quoted = ((name, _escape_text(value).replace('"', r"\"")) for name, value in sorted(pairs))
    return ",".join(f'{name}="{value}"' for name, value in quoted)


def _escape_text(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n")
