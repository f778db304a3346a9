"""What each MLflow run holds. Users search by these names, so they stay in every later release."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.protocol.plan import Plan
from bitsweep.protocol.settings import VARIABLE, as_typed
from bitsweep.publish.tracking import labels
from bitsweep.results import Crossing, Hardware, Results, Series
from bitsweep.text import command_runs, details, partings, phrases

SWEEP, SERIES = "bitsweep.sweep", "bitsweep.series"
# The param that holds the sweep's label. The compare page plots the first three params that differ, capitals first.
LABEL = "Sweep"
# The tag by which the views sort the runs, and the one that names a run in the charts if they open on it.
ORDER, LINE = "order", "line"
# Followed by a setting's name, this is the tag that holds what was read back.
EFFECTIVE = "effective."
# Up to this many sizes, `bits_changed` has a step at each. Beyond, only the corners of its line do.
EVERY_STEP_UP_TO = 256

# (size, value) by metric. A metric that describes a whole run has one point, at step 0.
Metrics = dict[str, list[tuple[int, float]]]

# Each is 0 wherever nothing changed, so its last point says little of the series. Tables should show its peak.
PEAKED = ("bits_changed", "change_eps", "crossings_differing")
# The metrics that hold the largest value of a line. `thresholds` and `max_eps` do that for the other lines.
_LARGEST_OF = {name: f"max_{name}" for name in ("relative_error", "crossings_differing", "crossing_gap")}

STATUS = {"ok": "FINISHED", "failed": "FAILED", "unsupported": "KILLED"}
# The most that every kind of MLflow store accepts.
_LONGEST_KEY, _LONGEST_VALUE = 250, 5000


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a run should hold. A tag whose value is empty is absent."""

    status: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: Metrics
    # They say where the series ran. A run that lacks one gains it, and is not replaced for that.
    context: dict[str, str] = field(default_factory=dict)


class SweepFacts(NamedTuple):
    """What each series' run says of its sweep."""

    label: str
    seed: int
    # The axes that take several values.
    varied: Sequence[str]


def key(name: str) -> str:
    """Make a name fit MLflow's rules for params and tags."""
    return re.sub(r"[^\w.\- ]", "_", name)[:_LONGEST_KEY]


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        return labels.storable(as_typed(value)[:_LONGEST_VALUE])

    return {key(name): "" if value is None else text(value) for name, value in values.items()}


def _scalars(**values: float | None) -> Metrics:
    return {name: [(0, value)] for name, value in values.items() if value is not None}


def _largest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _corners(sizes: Sequence[int], edges: Iterable[int]) -> list[int]:
    """Pick the ends, and each edge with its neighbours. A line through these is the line through every size."""
    indices = {bisect_left(sizes, edge) + shift for edge in edges for shift in (-1, 0, 1)} | {
        0,
        len(sizes) - 1,
    }
    return [sizes[index] for index in sorted(indices) if 0 <= index < len(sizes)]


def _line(sizes: Sequence[int], values: Iterable[float]) -> list[tuple[int, float]]:
    """List the points, less those inside a level stretch, since MLflow's cost is by the point."""
    points = list(zip(sizes, values, strict=True))
    return [
        point
        for index, point in enumerate(points)
        if index in (0, len(points) - 1) or not points[index - 1][1] == point[1] == points[index + 1][1]
    ]


def _metrics(series: Series) -> Metrics:
    thresholds = series.thresholds
    metrics = _scalars(
        sizes_measured=ranges.count(series.measured),
        nondeterministic_from=series.nondeterministic_from,
        largest_that_fits=series.largest_that_fits,
        variation_eps=series.variation.max_eps if series.variation else None,
    )
    metrics["relative_error"] = [(accuracy.size, accuracy.max_rel) for accuracy in series.accuracy]
    sizes = sorted(series.digests)
    if not (thresholds or series.bit_classes):
        return metrics
    eps = {threshold.size: threshold.max_eps or 0.0 for threshold in thresholds}
    edges = sorted(eps)
    steps = sizes if len(sizes) <= EVERY_STEP_UP_TO else _corners(sizes, edges)
    return {
        # The compare page opens on the metric that was logged first.
        "thresholds": _line(steps, (bisect_left(edges, size + 1) for size in steps)),
        "bits_changed": [(size, float(size in eps)) for size in steps],
        **metrics,
        "change_eps": _line(steps, (eps.get(size, 0.0) for size in steps)),
        **_scalars(
            first_threshold=min(edges, default=None),
            last_threshold=max(edges, default=None),
            max_eps=_largest(threshold.max_eps for threshold in thresholds) if thresholds else 0,
            max_abs=_largest(threshold.max_abs for threshold in thresholds) if thresholds else 0,
        ),
    }


def largest(metrics: Metrics) -> Metrics:
    """Give the metrics that sum up these lines in a table."""
    return _scalars(
        **{name: _largest(y for _, y in metrics.get(line, ())) for line, name in _LARGEST_OF.items()}
    )


def _context(series: Series, hardware: Hardware, sweep: SweepFacts) -> dict[str, Any]:
    """List what bears on a series' bits besides its settings, so that the compare page can name what differs."""
    context = {
        # Not every value in force: those that only one framework has would crowd the compare page's plot.
        **{axis: series.effective.get(axis) for axis in ("blas", *sweep.varied)},
        # MLflow plots a missing value as "unknown", or beside a 0 as 0.01.
        **{VARIABLE + name: hardware.environment.get(name, "unset") for name in catalog.recorded_variables()},
        # It is a `version.` param too, but this name sorts before `hardware`, which changes with any library.
        "framework_version": series.libraries.get(series.settings.get("framework", "")),
        # The setting `python` runs a series under another interpreter than its node's.
        "version.python": None if "python" in series.settings else hardware.python,
        "version.driver": hardware.driver,
        "seed": None if series.command else sweep.seed,
    }
    return {name: value for name, value in context.items() if name not in series.settings}


def _searchable(items: Iterable[object]) -> str:
    """Join with commas at both ends too, so that LIKE '%,4,%' finds 4 and not 14."""
    return "".join(f",{item}" for item in items) + "," if items else ""


def child(series: Series, name: str, hardware: Hardware | None, sweep: SweepFacts) -> Run:
    """Describe the run of one series. `name` is the series' own."""
    ran = series.status == "ok"
    machine = {
        "hardware": series.hardware,
        "cpu": hardware and hardware.cpu,
        "gpu": hardware and hardware.gpu,
    }
    params = {"task": series.task, **series.settings, "hardware": series.hardware}
    if ran:
        params |= {f"version.{name}": value for name, value in series.libraries.items()}
        params |= {**machine, "trials": series.trials, "sizes": phrases.coverage(series.measured)}
    if series.command:
        params |= {"trials": None, "command": command_runs.line(series.command.arguments)}
    causes = dict.fromkeys(threshold.cause.summary for threshold in series.thresholds if threshold.cause)
    tags = {
        "mlflow.runName": labels.of_run(series, name, sweep.label, sweep.varied),
        "series_name": name,
        ORDER: f"{labels.urgency(series)} {name}",
        SERIES: series.id,
        **machine,
        **{EFFECTIVE + name: value for name, value in series.effective.items()},
        "ran_on": series.gpu,
        "status": series.status,
        "verdict": series.verdict,
        "finding": phrases.finding(series),
        "evidence": series.evidence,
        "threshold_sizes": _searchable([threshold.size for threshold in series.thresholds]),
        "unverified": _searchable(series.unverified),
        **({"overridden": _searchable(series.command.overridden)} if series.command else {}),
        "cause": " ".join(causes),
        "remedy": series.remedies[0].summary if series.remedies else None,
    }
    context = {LABEL: sweep.label, **(_context(series, hardware, sweep) if ran and hardware else {})}
    return Run(
        status=STATUS[series.status],
        params={name: text for name, text in _texts(params).items() if text},
        tags=_texts(tags),
        metrics={name: points for name, points in _metrics(series).items() if points} if ran else {},
        context={name: text for name, text in _texts(context).items() if text},
    )


def differing_crossings(results: Results) -> dict[str, list[Crossing]]:
    """List the crossings that differ, under the id of each of their sides."""
    by_side = defaultdict(list)
    for crossing in results.crossings:
        for side in crossing.series if crossing.status == "differs" else ():
            by_side[side].append(crossing)
    return dict(by_side)


class CrossingData(NamedTuple):
    tags: dict[str, str]
    metrics: Metrics


def crossed(crossings: Sequence[Crossing]) -> CrossingData:
    """List the tags and metrics that a series gains from those of its crossings that differ."""
    causes = dict.fromkeys(crossing.cause.summary for crossing in crossings if crossing.cause)
    axes = sorted({crossing.axis for crossing in crossings})
    worst = max(crossings, key=phrases.severity, default=None)
    tags = _texts(
        {
            "differs_across": _searchable(axes),
            "crossing_cause": " ".join(causes),
            "crossing_verdict": worst and worst.verdict,
            "crossing_evidence": worst and worst.evidence,
        }
    )
    if not crossings:
        return CrossingData(tags, {})
    differing = Counter(size for crossing in crossings for size in ranges.expand(crossing.differs))
    sizes = ranges.expand(ranges.merge(span for crossing in crossings for span in crossing.compared))
    metrics = {
        "crossings_differing": _line(sizes, (differing[size] for size in sizes)),
        "crossing_gap": partings.gap_line(crossings),
    }
    return CrossingData(tags, {name: points for name, points in metrics.items() if points})


def parted(crossings: Sequence[Crossing], by_id: Mapping[str, Series]) -> CrossingData:
    """List the tags and metrics that say where a command's runs part. The tags are those of the worst crossing."""
    earliest = sorted(crossings, key=lambda crossing: crossing.differs[0][0])
    worst = max(earliest, key=phrases.severity, default=None)
    facts = details.of_cause(worst.cause) if worst and worst.cause else details.CauseDetails()
    tags = {
        "crossing_verdict": worst and worst.verdict,
        "crossing_where": (facts.parts or {}).get("where"),
        "crossing_operator": facts.operator,
        "crossing_phase": facts.phase,
        "crossing_source": facts.source,
        "crossing_rank": facts.rank,
    }
    steps = (parting.first_step for crossing in crossings if (parting := partings.of(crossing, by_id)))
    return CrossingData(_texts(tags), _scalars(first_differing_step=min(filter(None, steps), default=None)))


def of_crossings(series: Series, crossings: Sequence[Crossing], by_id: Mapping[str, Series]) -> CrossingData:
    """List all that a series gains from those of its crossings that differ."""
    tags, metrics = crossed(crossings)
    own = parted(crossings, by_id) if series.command else CrossingData({}, {})
    return CrossingData(tags | own.tags, metrics | own.metrics)


def parent(plan: Plan) -> Run:
    """Describe the run of a sweep that has just begun."""
    params: dict[str, Any] = {"sweep": plan.name, "tasks": ", ".join(plan.tasks)}
    # A command that runs to its end has no last size.
    if plan.sizes[-1][1] < ranges.LARGEST or not plan.command:
        params["sizes"] = phrases.coverage(plan.sizes)
    if plan.command:
        params["command"] = command_runs.line(plan.command)
    else:
        params |= {"trials": plan.trials, "seed": plan.seed, "search": plan.search}
    tags = {
        "mlflow.runName": f"{plan.name} {plan.id}".strip()[-labels.LONGEST_NAME :],
        "question": plan.question,
        "bitsweep.version": plan.version,
    }
    return Run(status="RUNNING", params=_texts(params), tags=_texts(tags), metrics={})


def _of_command(results: Results) -> CrossingData:
    differing = [crossing for crossing in results.crossings if crossing.status == "differs"]
    tags, metrics = parted(differing, {series.id: series for series in results.series})
    if gaps := partings.gap_line(differing):
        metrics["crossing_gap"] = gaps
    # Metrics cannot be taken back, and a sweep that goes on may yet withdraw a crossing.
    is_settled = not results.pending and all(crossing.repeated for crossing in differing)
    return CrossingData(tags, metrics if is_settled else {})


def ended(results: Results, summary: str) -> Run:
    """Describe what the parent run gains at the end."""
    statuses = Counter(series.status for series in results.series)
    note = "".join(f"    {line}\n" for line in summary.splitlines())
    tags = {
        "complete": results.complete,
        "cpu": ", ".join(dict.fromkeys(hardware.cpu for hardware in results.hardware.values())),
        "gpu": ", ".join(dict.fromkeys(h.gpu for h in results.hardware.values() if h.gpu)),
        # The note is Markdown, where an indented block stays text.
        "mlflow.note.content": note,
    }
    own = _of_command(results) if command_runs.is_command(results) else CrossingData({}, {})
    return Run(
        status="FINISHED" if results.complete else "KILLED" if results.pending else "FAILED",
        params={},
        tags=_texts(tags) | own.tags,
        metrics=own.metrics
        | _scalars(
            series_ok=statuses["ok"],
            series_failed=statuses["failed"],
            series_unsupported=statuses["unsupported"],
            series_with_thresholds=sum(bool(series.thresholds) for series in results.series),
            crossings_that_differ=sum(crossing.status == "differs" for crossing in results.crossings),
        ),
    )
