"""A minimal parser for Prometheus's text format."""


def parse_series(text):
    """Return the values in `text`, keyed by the series name with its labels as written."""
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}
