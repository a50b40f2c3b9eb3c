"""The whole report on one run or many: its findings, then its sections, then how the figures came about."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from loadprint.analysis.cache import profile_of
from loadprint.analysis.characters import fed
from loadprint.analysis.findings import Finding, findings
from loadprint.analysis.lending import found_by, state_of
from loadprint.analysis.schema import Profile
from loadprint.analysis.study import FEW_RUNS, Study
from loadprint.core.store import Stored
from loadprint.core.units import duration, energy, percent, size
from loadprint.report import prediction, ranks, sections, summary
from loadprint.report.comparison import times
from loadprint.report.render import Block, Chart, Facts, Heading, Text, Title
from loadprint.report.sections import Section

MOST_TIMELINES = 12
MOST_IN_FULL = 3
"""The HTML report only lists its runs if there are more."""
_POINTS = 150_000  # in all the timelines of one report, which makes 1.6 MB
_MOST_POINTS = 2000
_MOST_RANKS = 3

Tile = tuple[str, str, str]
"""A label, a figure and a remark."""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    tiles: list[Tile]
    findings: list[Finding]
    sections: list[Section]


def _protection(run: Profile) -> list[Tile]:
    if not (members := run["redundancy"]):
        return []
    return [("Redundancy", state_of(members), found_by(members))]


def tiles_of(run: Profile) -> list[Tile]:
    def tile(label: str, key: str, shown: Callable[[Any], str], remark: str = "") -> list[Tile]:
        value = dict(run)[key]
        return [] if value is None else [(label, shown(value), "estimated" if key in run["estimated"] else remark)]

    startup = run["startup_seconds"]
    return [
        *tile("Bottleneck", "bottleneck", str),
        *_protection(run),
        *tile("Runtime", "runtime_seconds", duration, f"{duration(startup)} of it start-up" if startup else ""),
        *tile("GPU utilization", "gpu_utilization_ratio", percent, "whole run"),
        *tile("GPU memory", "peak_gpu_memory_bytes", size, "peak"),
        *tile("CPU cores", "cpu_cores", "{:.1f}".format, "busy, on average"),
        *tile("GPU energy", "energy_joules", energy),
    ]


def tiles(study: Study) -> list[Tile]:
    if len(study.profiles) == 1:
        return tiles_of(study.profiles[0])
    found: list[Tile] = []
    trends = study.comparison["trends"]
    for trend in trends[:4]:
        name, over = prediction.short(trend["gpu"]), f"against {prediction.short(trend['baseline'])}"
        ratios = {"speed": trend["geometric_mean_speedup"]}
        if len(trends) == 1:
            ratios |= {what: r for what, r in (("energy", trend["energy_ratio"]), ("cost", trend["cost_ratio"])) if r}
        found += [(f"{name}: {what}", f"{times(r)}\N{MULTIPLICATION SIGN}", over) for what, r in ratios.items()]
    if ratios_known := [ratio for row in fed(study.characters) if (ratio := row["gpu_cpu_ratio"])]:
        found.append(("GPUs per socket", f"{min(ratios_known):.1f}", "at the fewest"))
    if peaks := [row["peak_gpu_memory_bytes"] for row in study.characters if row["peak_gpu_memory_bytes"]]:
        found.append(("GPU memory", size(max(peaks)), "largest peak"))
    return found[:5]


def _timelines(study: Study, stored: Callable[[str], Stored]) -> Section:
    every = [run for run in study.profiles if run["has_timeline"] and run["resources"]]
    # The latest run of each workload, and the user's own before examples.
    latest = {run["workload"]: run for run in sorted(every, key=lambda run: not run["example"])}
    chosen = every if len(every) <= MOST_TIMELINES else list(latest.values())[-MOST_TIMELINES:]
    brief = len(chosen) > FEW_RUNS

    # A job's samples are its ranks'. Those that stand out say most.
    most = _MOST_RANKS if len(chosen) == 1 else 1
    shown = {run["id"]: ranks.notable(run.get("ranks", ()), most) for run in chosen}
    count = sum(len(own) or 1 for own in shown.values())

    def draw(run: Profile, rank_id: str | None = None) -> dict[str, Any] | None:
        from loadprint.analysis.timeline import read_timeline, window
        from loadprint.report.charts.timeline import timeline_chart

        own = stored(rank_id or run["id"])
        whole, run = read_timeline(own), profile_of(own) if rank_id else run
        points = min(_MOST_POINTS, _POINTS // count // max(1, len(whole.lines)))
        return timeline_chart(window(whole, points), run, brief)

    blocks: list[Block] = []
    for run in chosen:
        blocks += [summary.title(run)] * (len(study.profiles) > 1)
        for rank in shown[run["id"]]:
            name = ", ".join([f"Rank {rank['rank']} on {rank['host']}", *rank["remarks"]])
            blocks += [Title(name), Chart(partial(draw, run, rank["id"]), f"{run['workload']} over time: {name}")]
        if "ranks" not in run:
            blocks.append(Chart(partial(draw, run), f"{run['workload']} over time"))
    lead = "Every spike is kept, and a break in a line is a time without samples."
    if len(chosen) < len(every):
        lead += f" These are {len(chosen)} of the {len(every)} runs; a report on fewer shows them all."
    terms = ["Utilization", "SM activity", "Tensor activity", "DRAM activity"] * any(run["gpus"] for run in chosen)
    return Section("Timeline" + "s" * (len(chosen) > 1), lead, blocks, terms)


def _hardware(profiles: Sequence[Profile]) -> Iterator[Block]:
    """Lines, because a table of such long names fits no page."""

    def machine(run: Profile) -> tuple[str, str]:
        host, versions = run["hardware"]["host"], run["versions"]
        parts = (
            host["cpu_model"],
            host["logical_cpus"] and f"{host['logical_cpus']} logical CPUs",
            host["memory_bytes"] and f"{size(host['memory_bytes'])} of memory",
            *(f"{name} {versions[name]}" for name in ("driver", "torch", "jax") if name in versions),
        )
        gpus = run["gpu"] and f"{len(run['gpus'])} x " * (len(run["gpus"]) > 1) + run["gpu"]
        where = " on ".join(filter(None, [gpus, None if run["example"] else run["host"]]))
        origin = "recorded by loadprint" if run["origin"] == "recorded" else f"imported ({run['origin']})"
        origin += " elsewhere (example)" * run["example"]
        return origin, ": ".join(filter(None, [where, ", ".join(str(part) for part in parts if part)]))

    counts = Counter(map(machine, profiles))
    lines = [
        (f"{count:,} run{'s' * (count > 1)}", f"{hardware or 'Unknown hardware'}; {origin}.")
        for (origin, hardware), count in counts.items()
    ]
    yield Facts(lines)


def _method(profiles: Sequence[Profile]) -> Section:
    lead = "Means are weighted by time and leave out gaps in the samples. What could not be measured is left blank."
    if any(run["results"].get("clock") and run["work_seconds"] for run in profiles):
        lead += " Built-in workloads are MLPerf-like and timed without warm-up; their figures are not MLPerf scores."
    return Section("Method and hardware", lead, list(_hardware(profiles)))


def document(study: Study, stored: Callable[[str], Stored], most_in_full: int | None = None) -> Document:
    """Beyond `most_in_full` runs, they are only listed."""
    runs, rows = study.profiles, study.characters
    several = len(runs) > 1
    details: list[Block] = [summary.listing(runs)] if several else []
    if most_in_full is None or len(runs) <= most_in_full:
        details += [block for run in runs for block in summary.report(run, with_lending=False)]
    timelines = _timelines(study, stored)
    few = len(runs) <= FEW_RUNS  # many timelines would bury the figures that sum them up
    parts = [
        sections.served(runs),
        sections.redundancy(runs),
        *([timelines] if few else []),
        *([sections.cpu(rows), sections.memory(rows), sections.activity(rows)] if several else []),
        sections.measured(study.comparison),
        sections.predicted(study.forecast),
        sections.tenants(study.rounds),
        sections.stages(runs),
        *([sections.energies(rows)] if several else []),
        *([] if few else [timelines]),
        Section("Runs" if several else "All figures", "", details, ["Bottleneck", "Steady state"]),
        _method(runs),
    ]
    names = list(dict.fromkeys(run["workload"] for run in runs))
    gpus = list(dict.fromkeys(run["gpu"] for run in runs if run["gpu"]))
    where = f" on {' and '.join(gpus) if len(gpus) < 3 else f'{len(gpus)} GPU models'}" if gpus else ""
    return Document(
        names[0] if len(names) == 1 else "GPU workload report",
        f"{len(runs)} runs of {len(names)} workload{'s' * (len(names) > 1)}{where}"
        if several
        else summary.subtitle(runs[0]),
        tiles(study),
        findings(study),
        [part for part in parts if part.blocks],
    )


def as_blocks(report: Document) -> list[Block]:
    """For text and Markdown, which have no charts."""
    topics = [finding.topic for finding in report.findings]
    lines = [
        (topic * (topic != before), text) for before, (topic, text) in zip(["", *topics], report.findings, strict=False)
    ]
    blocks: list[Block] = [Heading(report.title), Text(report.subtitle), *([Facts(lines)] if lines else [])]
    for section in report.sections:
        if any(not isinstance(block, Chart | Title) for block in section.blocks):
            blocks += [Heading(section.title), *([Text(section.lead)] if section.lead else []), *section.blocks]
    return blocks


def html_report(study: Study, stored: Callable[[str], Stored]) -> str:
    from loadprint.report.html import as_html  # the other formats need neither Jinja nor numpy

    return as_html(document(study, stored, MOST_IN_FULL))
