"""The rows of the report's maps, as the data that its script draws."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges
from bitsweep.protocol.settings import HARDWARE, as_typed
from bitsweep.publish.report import explained, facts
from bitsweep.publish.report.pool import Pool
from bitsweep.results import VERDICTS, Crossing, Difference, Results, Series, Threshold
from bitsweep.text import command_runs, details, findings, labels, outlines, partings, phrases
from bitsweep.text.names import Namer

# What is known of each measured size, by kind. The style sheet and the map's legend use the same names.
Layers = tuple[tuple[str, Ranges], ...]


class Row(NamedTuple):
    """A series or a crossing. Each number is an index into the pool, and assets/data.js reads them back."""

    id: str
    name: str
    # The (axis, value) pairs that the menus offer, and all the pairs that were read back.
    settings: list[int]
    read_back: int
    # What size is called here, alone and before a number, and whether it counts steps.
    size: int
    verdict: int
    finding: int
    layers: int
    facts: list[int]
    causes: list[int]
    # For a series: its `_Thresholds` and its remedies. For a crossing: its gaps, and what a command's are gaps in.
    own: list[int]


class Verdict(NamedTuple):
    kind: str
    words: str
    is_alarming: bool


class _Thresholds(NamedTuple):
    """A series' thresholds in columns, since series that differ in one column tend to share the others."""

    # How far each size lies past the threshold before it, and past its own previous measured size.
    steps: int
    widths: int
    rows: int
    changes: int
    # The sizes that agree with the largest one.
    like_largest: int


class _Change(NamedTuple):
    verdict: int
    words: str
    eps: float | None
    # Why it has no cause of its own.
    note: str | None


class Rows:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._pool = Pool()
        self._ran = findings.measured(results)
        axes = dict.fromkeys(axis for series in self._ran for axis in series.settings)
        self._series = {series.id: _with_defaults(series, axes) for series in results.series}
        self._namer = Namer((series.task, self._series[series.id].settings) for series in self._ran)
        self._offered = {
            series.id: _pairs({"task": series.task, **series.settings, HARDWARE: series.hardware})
            for series in self._series.values()
        }
        self._effective = {series.id: _pairs(series.effective) for series in results.series}

    def data(self) -> dict[str, Any]:
        ran = sorted(
            self._ran, key=lambda series: not _verdict(series.verdict, series.thresholds).is_alarming
        )
        crossings = [c for c in self._results.crossings if c.status not in ("same", "not_compared")]
        crossings.sort(key=lambda crossing: not _verdict(crossing.verdict, [crossing]).is_alarming)
        return {
            "sizes": _sizes_run(self._ran),
            "isCommand": command_runs.is_command(self._results),
            "isWholeRun": bool(ran) and all(map(phrases.is_whole_run, ran)),
            "series": list(map(self._series_row, ran)),
            "crossings": list(map(self._crossing_row, crossings)),
            "pool": self._pool.values(),
        }

    def _crossing_name(self, crossing: Crossing, *sides: Series) -> str:
        """Name what the two share, and then each side: "linear float32: torch against numpy"."""
        first, second = sides
        shared = {
            axis: value for axis, value in first.settings.items() if (axis, value) in second.settings.items()
        }
        names = []
        for side, value in zip(sides, crossing.values, strict=True):
            own = {axis: setting for axis, setting in side.settings.items() if axis not in shared}
            name = self._namer(replace(side, settings=own)).removeprefix(side.task).strip()
            names.append(name or phrases.settings({crossing.axis: value}))
        has_classes = len(self._results.hardware) > 1 and crossing.axis != HARDWARE
        return f"{self._namer(replace(first, settings=shared), has_classes)}: {' against '.join(names)}"

    def _settings(self, *sides: Series) -> list[int]:
        return list(map(self._pool.add, dict.fromkeys(pair for s in sides for pair in self._offered[s.id])))

    def _read_back(self, *sides: Series) -> int:
        return self._pool.add(tuple(dict.fromkeys(pair for s in sides for pair in self._effective[s.id])))

    def _facts(self, known: Iterable[facts.Fact]) -> list[int]:
        return [self._pool.add(fact) for fact in known if fact[1]]

    def _causes(self, causes: Iterable[explained.ShownCause]) -> list[int]:
        add = self._pool.add
        return [add((cause.heading, add(cause.parts), cause.script)) for cause in causes]

    def _series_row(self, series: Series) -> Row:
        add = self._pool.add
        size = phrases.magnitude(phrases.differences(series))
        return Row(
            id=series.id,
            name=self._namer(self._series[series.id], len(self._results.hardware) > 1),
            settings=self._settings(series),
            read_back=self._read_back(series),
            size=add(_size(series)),
            verdict=add(_verdict(series.verdict, series.thresholds)),
            finding=add((add(phrases.finding(series)), size)),
            layers=add(_series_layers(series)),
            facts=self._facts(facts.of_series(series, self._results.hardware.get(series.hardware or ""))),
            causes=self._causes(explained.causes_of_series(series)),
            own=[add(self._thresholds(series)), add(explained.remedies(series))],
        )

    def _thresholds(self, series: Series) -> _Thresholds:
        add, thresholds = self._pool.add, series.thresholds
        sizes = [threshold.size for threshold in thresholds]
        return _Thresholds(
            steps=add(tuple(size - before for before, size in zip([0, *sizes], sizes, strict=False))),
            widths=add(tuple(threshold.size - threshold.previous for threshold in thresholds)),
            rows=add(tuple(threshold.rows for threshold in thresholds)),
            changes=add(tuple(map(self._change, thresholds))),
            like_largest=add(series.bit_classes[0] if series.bit_classes else ranges.EMPTY),
        )

    def _change(self, threshold: Threshold) -> int:
        fields, cause = phrases.changed_fields([threshold]), threshold.cause
        change = _Change(
            verdict=self._pool.add(_verdict(threshold.verdict, [threshold])),
            words=", ".join(filter(None, [phrases.magnitude([threshold]), fields and f"in {fields}"])),
            eps=_rounded(threshold.max_eps),
            note=cause.summary if cause and details.of_cause(cause).is_passed_over else None,
        )
        return self._pool.add(change)

    def _crossing_row(self, crossing: Crossing) -> Row:
        add = self._pool.add
        first, second = (self._series[side] for side in crossing.series)
        gaps = tuple((size, shown) for size, gap in crossing.gaps if (shown := _rounded(gap)) is not None)
        parting = partings.of(crossing, self._series)
        label = None if parting and parting.kind == "files" else first.label
        return Row(
            id="-".join(crossing.series),
            name=self._crossing_name(crossing, first, second),
            settings=self._settings(first, second),
            read_back=self._read_back(first, second),
            size=add(_size(first)),
            verdict=add(_verdict(crossing.verdict or crossing.status, [crossing])),
            finding=add(
                (add(_crossing_finding(crossing, first.label, parting)), phrases.magnitude([crossing]))
            ),
            layers=add(_crossing_layers(crossing)),
            facts=self._facts(facts.of_crossing(crossing)),
            causes=self._causes(explained.causes_of_crossing(crossing, label)),
            own=[add(gaps), add(parting and partings.measured_in(crossing, parting))],
        )


def _with_defaults(series: Series, axes: Iterable[str]) -> Series:
    """Give a setting that was left at its default the value in force, by which it is named and filtered."""
    settings = series.effective | series.settings
    return replace(series, settings={axis: settings[axis] for axis in axes if axis in settings})


def _pairs(settings: dict[str, Any]) -> list[tuple[str, str]]:
    return [(axis, as_typed(value)) for axis, value in settings.items()]


def _size(series: Series) -> tuple[str, str, bool]:
    return series.label, labels.at(series.label, ""), series.iterates


def _sizes_run(ran: list[Series]) -> Ranges:
    measured = {span for series in ran for span in series.measured}
    return ranges.merge(measured | {(error.size, error.size) for series in ran for error in series.errors})


def _verdict(kind: str | None, differences: Iterable[Difference]) -> Verdict:
    words = phrases.judged(differences, kind)
    is_ruinous = words != phrases.verdict(kind)
    return Verdict(kind or VERDICTS[0], words, is_ruinous or kind in ("not_rounding", "nondeterministic"))


def _rounded(figure: float | None) -> float | None:
    """Keep the two digits that are shown. JSON has no infinity."""
    return float(f"{figure:.2g}") if figure is not None and math.isfinite(figure) else None


def _series_layers(series: Series) -> Layers:
    start = series.nondeterministic_from
    steady = series.measured if start is None else ranges.common(series.measured, ranges.span(0, start - 1))
    is_compared = series.bit_classes or series.thresholds
    return _without_empty(
        ("same" if is_compared else "measured", steady),
        ("unstable", ranges.without(series.measured, steady)),
        ("raised", ranges.of(error.size for error in series.errors)),
    )


def _crossing_layers(crossing: Crossing) -> Layers:
    if crossing.status != "differs":
        return _without_empty(("measured", crossing.compared))
    agreeing = ranges.without(crossing.compared, crossing.differs)
    return _without_empty(("same", agreeing), ("differs", crossing.differs))


def _without_empty(*layers: tuple[str, Ranges]) -> Layers:
    return tuple(layer for layer in layers if layer[1])


def _crossing_finding(crossing: Crossing, label: str, parting: partings.Parting | None) -> str:
    if crossing.status != "differs":
        return crossing.reason or ""
    others = crossing.also_differs and f"; the two also differ in {phrases.listed(crossing.also_differs)}"
    where = parting.words() if parting else f"bits differ at {outlines.of_crossing(crossing).words(label)}"
    return f"{where}{others or ''}"
