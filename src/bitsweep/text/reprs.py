"""A series and a sweep as Python prints them, and as `assert_invariant` reports a failure."""

from __future__ import annotations

from bitsweep.results import Results, Series
from bitsweep.text import command_runs, concern, phrases, terms


def series_summary(series: Series) -> str:
    if series.status != "ok":
        return f"{series.task}: {phrases.finding(series)}"
    if series.command:
        lines = [
            f"{series.task}: {phrases.finding(series)}. {series.evidence or ''}".strip(),
            *(f"{clause}." for clause in (*command_runs.overrides(series), *command_runs.notes(series))),
            f"Measured {command_runs.extent([series])}; {phrases.settings(series.settings)}.",
        ]
        return "\n".join(lines)
    how_much = phrases.magnitude(phrases.differences(series))
    lines = [
        f"{series.task}: {phrases.finding(series)}{how_much and f' ({how_much})'}.",
        f"Verdict: {phrases.judged(series.thresholds, series.verdict)}. {series.evidence or ''}".strip(),
        concern.words(concern.of_series(series)),
        "A row's bits depend on its position among the rows." if series.position_dependent else "",
        f"It {phrases.errors(series)}" if series.errors else "",
        *(f"{clause}." for clause in phrases.limits(series)),
        f"Measured {phrases.coverage(series.measured)} on {phrases.counted(series.trials, 'trial')}; "
        f"{phrases.settings(series.settings)}.",
    ]
    return "\n".join(filter(None, [*lines, terms.Key().under(" ".join(lines))]))


def sweep_summary(sweep: Results, most: int = 20) -> str:
    differing = sum(crossing.status == "differs" for crossing in sweep.crossings)
    lines = [
        f"Sweep {sweep.id}{'' if sweep.complete else ' (incomplete)'}: {phrases.counted(len(sweep.series), 'series')}, "
        f"{differing} of {phrases.counted(len(sweep.crossings), 'crossing')} differ"
    ]
    lines += [
        f"  {series.task} {phrases.settings(series.settings)}: {phrases.finding(series)}"
        for series in sweep.series[:most]
    ]
    if len(sweep.series) > most:
        lines.append(f"  and {len(sweep.series) - most:,} more in .series")
    return "\n".join([*lines, terms.Key(sweep).under(lines[0])])
