"""Parsing of an agent's metrics."""

import csv

from prometheus_client.parser import text_string_to_metric_families

MIB = 2**20


class Scrape:
    def __init__(self, text):
        self.text = text.decode() if isinstance(text, bytes) else text
        types = (line.split() for line in self.text.split("\n") if line.startswith("# TYPE "))
        self.types = {words[2]: words[3] for words in types}
        # Without the comments, as the parser would add _total to the names of counters.
        lines = "\n".join(line for line in self.text.split("\n") if not line.startswith("#"))
        self.samples = [
            sample for family in text_string_to_metric_families(lines) for sample in family.samples
        ]

    def list_series(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def get_value(self, name, **labels):
        """Return the value of the only matching series, or None if there is none."""
        samples = self.list_series(name, **labels)
        assert len(samples) <= 1, samples
        return samples[0].value if samples else None

    def get_label_values(self, name, label, **labels):
        return {sample.labels.get(label) for sample in self.list_series(name, **labels)}

    @property
    def dcgm_names(self):
        return {name for name in self.types if name.startswith("DCGM_")}


def read_default_counters(shared_data, *, commented=False):
    """Return the type of each field in dcgm-exporter's default counters file."""
    lines = (shared_data / "metrics/default-counters.csv").read_text().splitlines()
    rows = csv.reader(line.lstrip("# ") if commented else line for line in lines)
    return {row[0].strip(): row[1].strip() for row in rows if row and row[0].startswith("DCGM_FI")}
