"""Choosing the few series that a page opens on: those of one sweep that differ, or pairs from two sweeps."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from bitsweep.method import compare
from bitsweep.publish.tracking import labels, runs
from bitsweep.results import Results, Series
from bitsweep.text import partings
from bitsweep.text.names import Namer

# A chart's legend has room for two rows of two names.
MOST_CHARTED = 4


def has_thresholds(results: Results) -> bool:
    return any(series.thresholds for series in results.series)


def varied(results: Results) -> list[Series]:
    """Pick one series for each distinct line, changing ones before flat ones, and taking the tasks in turn.

    The line is that of its thresholds or, in a sweep that has none, of its gaps to other series.
    """
    crossings = {} if has_thresholds(results) else runs.differing_crossings(results)

    def line(series: Series) -> tuple[object, ...]:
        return _sizes(series) or tuple(partings.gap_line(crossings.get(series.id, ())))

    by_line: dict[Hashable, Series] = {}
    for series in sorted(results.series, key=labels.urgency):
        if series.status == "ok":
            by_line.setdefault(line(series), series)
    ranks, turns = {}, Counter[str]()
    for drawn, series in by_line.items():
        turns[series.task] += 1
        ranks[series.id] = (labels.urgency(series), not drawn, turns[series.task])
    return sorted(by_line.values(), key=lambda series: ranks[series.id])


def charted(results: Results) -> dict[str, str]:
    """Pick the series that the charts open on. Give each one's id a name of only what tells it from the others."""
    chosen = varied(results)[:MOST_CHARTED]
    # As if of one task, so that a task's only line has its settings too.
    namer = Namer(("", series.settings) for series in chosen)
    several = len({series.hardware for series in chosen}) > 1
    return {s.id: f"{s.task} {namer(replace(s, task=''), with_hardware=several)}".strip() for s in chosen}


class Pair(NamedTuple):
    first: Series
    second: Series
    changed: bool


def paired(first: Results, second: Results) -> list[Pair]:
    """Pair the series of two sweeps: one pair for each distinct change, with changed verdicts first, then moved thresholds.

    If nothing changed, it gives one pair. A setting of which the sweeps share no value, as in `threads=1`
    against `threads=2`, is what they are compared across, and so is not matched.
    """
    ignored = _unshared_axes(first, second)
    relaxed = _without(first, ignored), _without(second, ignored)
    changes = {change.series: change for change in compare.compare(*relaxed).changes if change.differs}
    old, new = ({series.id: series for series in sweep.series} for sweep in (first, second))
    pairs = [
        Pair(old[a.id], new[b.id], (a.id, b.id) in changes)
        for a, b in compare.match(*relaxed)
        if "ok" in (a.status, b.status)
    ]

    def rank(pair: Pair) -> tuple[bool, bool, bool, int]:
        change = changes.get((pair.first.id, pair.second.id))
        moved = change and (change.moved or change.appeared or change.vanished)
        urgency = min(labels.urgency(pair.first), labels.urgency(pair.second))
        return not change, not (change and change.verdict), not moved, urgency

    pairs.sort(key=rank)
    distinct: dict[Hashable, Pair] = {}
    for pair in pairs:
        if pair.changed:
            findings = [
                (side.task, side.status, side.verdict, _sizes(side)) for side in (pair.first, pair.second)
            ]
            distinct.setdefault(tuple(findings), pair)
    return list(distinct.values()) or pairs[:1]


def differences(first: Results, second: Results, pair: Pair) -> list[str]:
    """Name the settings, variables, versions and hardware in which the two sides of a pair differ."""
    a, b = pair.first.settings, pair.second.settings
    axes = [axis for axis in a | b if a.get(axis) != b.get(axis)]
    sides = replace(first, series=(pair.first,)), replace(second, series=(pair.second,))
    around = compare.compare(*(_without(side, set(axes)) for side in sides)).environment
    return list(dict.fromkeys([*axes, *(change.name.removeprefix(runs.EFFECTIVE) for change in around)]))


def _sizes(series: Series) -> tuple[int, ...]:
    return tuple(threshold.size for threshold in series.thresholds)


def _unshared_axes(first: Results, second: Results) -> set[str]:
    def values(sweep: Results, axis: str) -> set[str]:
        return {json.dumps(series.settings.get(axis), sort_keys=True) for series in _supported(sweep)}

    axes = {axis for sweep in (first, second) for series in _supported(sweep) for axis in series.settings}
    return {axis for axis in axes if values(first, axis).isdisjoint(values(second, axis))}


def _supported(sweep: Results) -> Iterable[Series]:
    return (series for series in sweep.series if series.status != "unsupported")


def _without(sweep: Results, axes: set[str]) -> Results:
    def relaxed(series: Series) -> Series:
        return replace(series, settings={k: v for k, v in series.settings.items() if k not in axes})

    return replace(sweep, series=tuple(map(relaxed, sweep.series)))
