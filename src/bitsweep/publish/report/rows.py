"""The rows of the report's maps, as the data that its script draws."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from bitsweep.core import ranges
from bitsweep.protocol.settings import as_typed
from bitsweep.publish.report import classes
from bitsweep.publish.report.scale import Scale
from bitsweep.results import Crossing, Hardware, Remedy, Results, Series, Threshold
from bitsweep.text import outlines, phrases
from bitsweep.text.accuracy import REFERENCES
from bitsweep.text.names import Namer, machine

# A series' first thresholds are told one by one, and the rest in groups that share a verdict and a cause.
ONE_BY_ONE, MOST_GROUPS = 4, 8

Fact = tuple[str, str | None]


def sizes_run(results: Results) -> ranges.Ranges:
    spans = {span for series in results.series for span in series.measured}
    spans |= {(error.size, error.size) for series in results.series for error in series.errors}
    return ranges.merge(spans | {span for c in results.crossings for span in (*c.compared, *c.differs)})


class Rows:
    """Builds the rows. Each is [name, settings, drawing, verdict, finding, facts].

    Large sweeps repeat themselves. So every distinct value is stored once, in the list `pool`, and all that a
    row holds beside its name are indices into that list. This keeps the file small.
    """

    def __init__(self, results: Results, scale: Scale) -> None:
        self._results = results
        self._scale = scale
        self._places: dict[Hashable, int] = {}
        self._namer = Namer((series.task, series.settings) for series in results.series)
        self._series = {series.id: series for series in results.series}
        self._axes = dict.fromkeys(
            axis for series in results.series if series.status == "ok" for axis in series.settings
        )
        self._drawings: dict[Hashable, int] = {}
        self._settings = {series.id: self._pooled_settings(series) for series in results.series}

    def data(self) -> dict[str, Any]:
        ran = [series for series in self._results.series if series.status == "ok"]
        ran.sort(key=lambda series: series.verdict not in ("not_rounding", "nondeterministic"))
        crossings = [c for c in self._results.crossings if c.status not in ("same", "not_compared")]
        rows = {
            "series": list(map(self._series_row, ran)),
            "crossings": list(map(self._crossing_row, crossings)),
        }
        return {**rows, "pool": list(self._places)}

    def _pool(self, value: Hashable) -> int:
        return self._places.setdefault(value, len(self._places))

    def _pooled_settings(self, series: Series) -> list[int]:
        # A setting that was left at its default is filtered by the value in force.
        defaults = {axis: series.effective[axis] for axis in self._axes if axis in series.effective}
        named = {"task": series.task, **(defaults | series.settings), "hardware": series.hardware}
        return [self._pool((axis, as_typed(value))) for axis, value in named.items()]

    def _name(self, series: Series) -> str:
        return self._namer(series, with_hardware=len(self._results.hardware) > 1)

    def _draw(self, layers: tuple[tuple[str, ranges.Ranges], ...], marks: tuple[int, ...] = ()) -> int:
        if (layers, marks) not in self._drawings:
            paths = [(kind, self._scale.bars(spans)) for kind, spans in layers if spans]
            self._drawings[layers, marks] = self._pool((*paths, ("threshold", self._scale.marks(marks))))
        return self._drawings[layers, marks]

    def _row(
        self, name: str, settings: list[int], drawing: int, verdict: str, finding: str, facts: Iterator[Fact]
    ) -> Any:
        known = [self._pool(fact) for fact in facts if fact[1]]
        badge = self._pool((verdict, phrases.verdict(verdict)))
        return [name, settings, drawing, badge, self._pool(finding), known]

    def _series_row(self, series: Series) -> Any:
        layers: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for first, last, number in classes.spans(series):
            limit = series.nondeterministic_from
            if number or limit is None or limit > last:
                layers[f"class-{number}" if number else "measured"].append((first, last))
            else:
                layers["measured"] += [(first, limit - 1)] if first < limit else []
                layers["unstable"].append((max(first, limit), last))
        layers["raised"] = [(error.size, error.size) for error in series.errors]
        # In this order the rarer classes are drawn last, and so stay visible where sizes share a pixel.
        ordered = tuple((kind, ranges.merge(layers[kind])) for kind in sorted(layers))
        drawing = self._draw(ordered, tuple(threshold.size for threshold in series.thresholds))
        size = phrases.magnitude(phrases.differences(series))
        finding = phrases.finding(series) + (size and f" ({size})")
        facts = _series_facts(series, self._results.hardware.get(series.hardware or ""))
        return self._row(
            self._name(series), self._settings[series.id], drawing, series.verdict or "", finding, facts
        )

    def _crossing_row(self, crossing: Crossing) -> Any:
        first, second = (self._series[side] for side in crossing.series)
        decided = crossing.status == "differs"
        layers = (("class-1", crossing.compared), ("class-2", crossing.differs))
        drawing = self._draw(layers if decided else (("measured", crossing.compared),))
        size = phrases.magnitude([crossing])
        finding = crossing.reason or phrases.verdict(crossing.status)
        if decided:
            finding = f"differ at {outlines.of_crossing(crossing).words()}" + (size and f" ({size})")
        if crossing.amplified:
            finding += f"; {phrases.judged([crossing], crossing.verdict)}"
        if crossing.also_differs:
            finding += f"; they also differ in {phrases.listed(crossing.also_differs)}"
        name = f"{self._name(first)}, against {crossing.axis}={as_typed(crossing.values[1])}"
        settings = sorted({*self._settings[first.id], *self._settings[second.id]})
        return self._row(
            name, settings, drawing, crossing.verdict or crossing.status, finding, _crossing_facts(crossing)
        )


def _series_facts(series: Series, hardware: Hardware | None) -> Iterator[Fact]:
    yield "Evidence", series.evidence
    yield "Ran on", series.gpu
    yield "Limits", " ".join(f"{clause}." for clause in phrases.limits(series))
    yield from _threshold_facts(series)
    if series.position_dependent:
        yield "Position", "A row's bits depend on its position among the rows."
    if series.errors:
        yield "Errors", phrases.errors(series)
    for reference in dict.fromkeys(accuracy.reference for accuracy in series.accuracy):
        errors = [f"{a.max_rel:.2g} at {a.size}" for a in series.accuracy if a.reference == reference]
        yield (
            "Accuracy",
            f"Error against {REFERENCES[reference]}, relative to its largest value: {', '.join(errors)}.",
        )
    yield "No reference", series.reference_error
    yield from (("Remedy", _remedy(remedy)) for remedy in series.remedies)
    yield "Did not help", "\n".join(remedy.summary for remedy in series.failed_remedies)
    yield "Measured", f"{phrases.coverage(series.measured)} on {phrases.counted(series.trials, 'trial')}"
    yield "Settings", phrases.settings(series.settings)
    yield "Read back", phrases.settings(series.effective)
    yield "Not read back", ", ".join(series.unverified)
    yield "Hardware", machine(hardware) if hardware else None
    yield "Libraries", ", ".join(f"{name} {version}" for name, version in series.libraries.items())
    yield "Series", series.id


def _threshold_facts(series: Series) -> Iterator[Fact]:
    groups: dict[Hashable, list[Threshold]] = defaultdict(list)
    for place, threshold in enumerate(series.thresholds):
        alike = (threshold.verdict, threshold.cause and threshold.cause.summary)
        groups[place if place < ONE_BY_ONE else alike].append(threshold)
    listed = list(groups.values())
    for group in listed[: ONE_BY_ONE + MOST_GROUPS]:
        sizes = outlines.of_thresholds(replace(series, thresholds=tuple(group), pattern=None)).words()
        yield f"At {sizes}", _thresholds(group)
        yield "Cause", group[0].cause.summary if group[0].cause else None
    if rest := sum(map(len, listed[ONE_BY_ONE + MOST_GROUPS :])):
        yield "More", f"{phrases.counted(rest, 'threshold')} in results.json"


def _thresholds(group: Sequence[Threshold]) -> str:
    first = group[0]
    fields = phrases.changed_fields(group)
    rows = (
        first.rows
        and len(group) == 1
        and f"in row{'s' * (first.rows[0] < first.rows[1])} {ranges.text(ranges.span(*first.rows))}"
    )
    parts = [phrases.judged(group, first.verdict), phrases.magnitude(group), fields and f"in {fields}", rows]
    return ", ".join(part for part in parts if part)


def _remedy(remedy: Remedy) -> str:
    return "\n".join(filter(None, [remedy.summary, remedy.code]))


def _crossing_facts(crossing: Crossing) -> Iterator[Fact]:
    yield "Reason", crossing.reason
    yield "Evidence", crossing.evidence
    yield "Differs at", ranges.text(crossing.differs, 20)
    yield "Compared at", (crossing.compared and phrases.coverage(crossing.compared)) or None
    yield "Fields", phrases.changed_fields([crossing])
    # A gap grows fastest at the start, so the samples thin out.
    shown = [gap for n, gap in enumerate(crossing.gaps, 1) if n.bit_count() == 1 or n == len(crossing.gaps)]
    yield "Largest difference", ", ".join(f"{gap:.2g} at {size}" for size, gap in shown)
    yield "Growth", crossing.growth
    yield "Cause", crossing.cause.summary if crossing.cause else None
    if crossing.status == "differs":
        repeated = "Both sides gave their own bits again in another process."
        yield (
            "Control",
            repeated if crossing.repeated else "Not repeated in another process, so no axis is blamed.",
        )
    yield "Series", " and ".join(crossing.series)
