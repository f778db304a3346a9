"""The one table of a sweep: under each task, where its bits change with the size, and then with each setting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from bitsweep.results import Results, Series
from bitsweep.text import command_runs, concern, effects, findings, labels, outlines, phrases
from bitsweep.text.effects import Effect
from bitsweep.text.findings import grouped
from bitsweep.text.groups import GroupNamer
from bitsweep.text.names import Namer

_MOST_ITEMS = 4


@dataclass(frozen=True, eq=False)
class Row:
    task: str
    # The axis of a row of crossings. None for a row of thresholds.
    axis: str | None
    # Naming takes time in a large sweep, so only the rows that are shown are named.
    name: Callable[[], str]
    result: str
    verdict: str
    magnitude: str
    # A `concern.Level`, or 0 where no bits differ.
    level: int


def brief(results: Results) -> list[Row]:
    """Give a row for each distinct result."""
    rows = []
    for own in grouped(findings.measured(results), lambda series: series.task).values():
        namer = GroupNamer(own)
        groups = grouped(
            (series for series in own if series.verdict != "not_compared"),
            lambda s: (_verdict([s]), tuple(t.size for t in s.thresholds), findings.changes(s, _MOST_ITEMS)),
        )
        rows += [_of_series(g, cache(partial(_group_name, namer, g)), _MOST_ITEMS) for g in groups.values()]
    return _by_task(
        results, [*rows, *(_of_effect(e, cache(e.name), _MOST_ITEMS) for e in effects.of(results))]
    )


def full(results: Results) -> list[Row]:
    """Give a row for each series and each crossing, with every size."""
    namer = Namer((series.task, series.settings) for series in findings.measured(results))

    def series_name(series: Series) -> str:
        own = namer(series, len(results.hardware) > 1).removeprefix(series.task).strip()
        return own or _alone(series)

    def crossing_name(effect: Effect) -> str:
        others = namer(effect.sides[0], len(results.hardware) > 1, without=effect.axis)
        rest = others.removeprefix(effect.task).strip()
        return effect.name() + f", for {rest}" * bool(rest)

    compared = (series for series in findings.measured(results) if series.verdict != "not_compared")
    rows = [_of_series([series], partial(series_name, series), None) for series in compared]
    rows += [_of_effect(e, partial(crossing_name, e), None) for e in effects.one_by_one(results)]
    return _by_task(results, rows)


def by_importance(rows: Sequence[Row]) -> list[Row]:
    """Order rows by their verdicts, and then so that every task and axis has one before any has a second."""
    seen: Counter[object] = Counter()
    turns = {}
    for row in rows:
        turns[row] = seen[row.task, row.axis, row.level]
        seen[row.task, row.axis, row.level] += 1
    # A row with no change tells as much as a further one of ordinary rounding.
    return sorted(rows, key=lambda row: (-max(row.level, concern.Level.ORDINARY), turns[row], -row.level))


def headings(results: Results) -> dict[str, str]:
    """Say for each task which sizes were asked for or, for a command, what was compared."""
    if command_runs.is_command(results):
        ran = findings.measured(results)
        steps = max(map(command_runs.steps, ran))
        return {ran[0].task: ran[0].task + f", {phrases.counted(steps, 'step')}" * bool(steps)}
    first = {series.task: series for series in reversed(findings.measured(results))}
    return {task: f"{task}, {phrases.covered(series.label, results.sizes)}" for task, series in first.items()}


def _by_task(results: Results, rows: list[Row]) -> list[Row]:
    order = {task: place for place, task in enumerate(dict.fromkeys(s.task for s in results.series))}
    return sorted(rows, key=lambda row: order[row.task])


def _group_name(namer: GroupNamer, group: list[Series]) -> str:
    if namer.needs_name(group):
        return namer.name(group)
    return "all settings" if len(group) > 1 else _alone(group[0])


def _alone(series: Series) -> str:
    """Name a task's only series, by the settings that every series has."""
    bare = [str(value) for name, value in series.settings.items() if name in ("framework", "device", "dtype")]
    threads = series.settings.get("threads")
    return " ".join([*bare, *[f"threads={threads}"] * bool(threads)])


def _verdict(group: list[Series]) -> str:
    return phrases.judged((t for series in group for t in series.thresholds), group[0].verdict)


def _of_series(group: list[Series], name: Callable[[], str], most: int | None) -> Row:
    first, parts = group[0], []
    if first.thresholds:
        fields = phrases.changed_fields(first.thresholds)
        parts += [f"change at {outlines.of_thresholds(first, most).words()}", fields and f"in {fields}"]
    if first.nondeterministic_from is not None:
        start = phrases.varies_from(first)
        where = f"from {'step ' * bool(first.command)}{start}" if start else "in the files"
        parts.append(f"vary from run to run, {where}")
    unchanged = (
        f"no change with {labels.the(first.label)}" if first.verdict == "no_change" else "not compared"
    )
    return Row(
        task=first.task,
        axis=None,
        name=name,
        result="; ".join(filter(None, parts)) or unchanged,
        verdict="" if first.verdict == "no_change" else _verdict(group),
        magnitude=phrases.magnitude(d for series in group for d in phrases.differences(series)),
        level=concern.worst(each for series in group for each in concern.of_series(series)),
    )


def _of_effect(effect: Effect, name: Callable[[], str], most: int | None) -> Row:
    return Row(
        task=effect.task,
        axis=effect.axis,
        name=name,
        result=effect.result(most),
        verdict=effect.verdict(),
        magnitude=phrases.magnitude(effect.differing),
        level=effect.level,
    )
