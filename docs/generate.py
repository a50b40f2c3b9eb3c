"""Writes metrics.md from the metric catalogue."""

from pathlib import Path

from loadprint.core.metrics import metrics_of

PAGE = Path(__file__).with_name("metrics.md")
INTRODUCTION = """# Metrics

These are the columns of a run's sample files and DataFrames. `make docs` writes this page from the catalogue,
`loadprint/core/metrics.py`.

A **gauge** is the value at that moment, a **mean** covers the time since the previous sample, and a **counter** is a
running total. Reports show a counter as its rate, named with `_per_second` in place of `_total`. Ratios run from 0
to 1. A figure that could not be read is absent, never zero, and the report gives the reason.
"""


def page():
    lines = [INTRODUCTION]
    for source, title in (("gpu", "Each GPU"), ("job", "The job"), ("host", "The host")):
        lines += [f"## {title}", "", "| Metric | Kind | Shown as | Meaning |", "|---|---|---|---|"]
        lines += [f"| `{m.name}` | {m.kind} | {m.label} | {m.help} |" for m in metrics_of(source)]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
