"""Prometheus' text format, parsed."""

import re

_SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        self._samples = []
        for line in text.splitlines():
            if line and not line.startswith("#"):
                name, labels, value = _SAMPLE.fullmatch(line).groups()
                self._samples.append((name, dict(_LABEL.findall(labels or "")), float(value)))

    def series(self, name, **labels):
        """(labels, value) of each sample called `name` that has at least these labels."""
        wanted = {key: str(value) for key, value in labels.items()}
        return [
            (its_labels, value)
            for its_name, its_labels, value in self._samples
            if its_name == name and wanted.items() <= its_labels.items()
        ]

    def total(self, name, **labels):
        """The sum of those samples; 0 when there is none."""
        return sum(value for _, value in self.series(name, **labels))
