"""Which side is closer to the truth, how iterations part, and where precision leaks, in sentences."""

from __future__ import annotations

import math
from dataclasses import dataclass

from bitsweep.results import Accuracy, Reference, Results, Series
from bitsweep.text import drift, leaks, phrases
from bitsweep.text.findings import grouped, measured
from bitsweep.text.problems import Problem, problems

MOST_PROBLEMS = 2
MOST_ERRORS = 5
# One side is closer if its error is this many times smaller, and far closer by the second factor.
CLOSER, FAR_CLOSER = 2, 16
# The largest error among fewer values than this is chance.
ENOUGH_VALUES = 64

REFERENCES: dict[Reference, str] = {
    "exact": "the exact result",
    "task": "the task's reference",
    "float64": "its own float64 run",
}


@dataclass(frozen=True)
class _Ranking:
    """The finite errors of a problem's series, by series id, at one size where their bits differ."""

    problem: Problem
    size: int
    reference: Reference
    errors: dict[str, float]

    @property
    def factor(self) -> float:
        return _factor(self.problem.series[0], *self.errors.values())


def lines(results: Results) -> list[str]:
    ranked = problems(results)
    return [
        *leaks.lines(results),
        *drift.lines(ranked),
        *_between_settings([problem for problem in ranked if not problem.iterates]),
        *_across_thresholds(ranked),
        *_failed_references(results),
    ]


def _factor(series: Series, *errors: float) -> float:
    """Divide the largest error by the smallest. Below one epsilon they tell only where the last bit fell."""
    return max(errors) / max(min(errors), 2.0 ** -leaks.mantissa_bits(series))


def _rank(problem: Problem) -> _Ranking | None:
    """Rank a problem's series at the largest size where their bits differ and their errors are known."""
    finite = [(series, a) for series in problem.series for a in series.accuracy if math.isfinite(a.max_rel)]
    places = grouped(finite, lambda pair: (pair[1].size, pair[1].reference))
    for (size, reference), pairs in sorted(places.items(), key=lambda item: item[0], reverse=True):
        if len({series.digests.get(size) for series, _ in pairs}) > 1:
            return _Ranking(problem, size, reference, {series.id: a.max_rel for series, a in pairs})
    return None


def _between_settings(ranked: list[Problem]) -> list[str]:
    rankings = list(filter(None, map(_rank, ranked)))
    if len(rankings) > MOST_PROBLEMS:
        rankings.sort(key=lambda ranking: -ranking.factor)
        if (factor := rankings[0].factor) < FAR_CLOSER:
            return [
                "Where settings change bits, no side is much closer to its reference: "
                f"the errors are within a factor of {max(2, math.ceil(factor))}."
            ]
        rankings = [ranking for ranking in rankings[:MOST_PROBLEMS] if ranking.factor >= FAR_CLOSER]
    return [" ".join([_closest(r), _errors_sentence(r), *_harmless_axes(r)]) for r in rankings]


def _levels(ranking: _Ranking) -> list[tuple[str, list[Series]]]:
    """Group the series by their error to two digits, the smallest first."""
    ranked = sorted(
        (series for series in ranking.problem.series if series.id in ranking.errors),
        key=lambda series: ranking.errors[series.id],
    )
    return list(grouped(ranked, lambda series: f"{ranking.errors[series.id]:.2g}").items())


def _closest(ranking: _Ranking) -> str:
    problem, reference = ranking.problem, REFERENCES[ranking.reference]
    if ranking.factor >= CLOSER:
        return f"{problem.title}: closest to {reference} is {problem.name(_levels(ranking)[0][1])}."
    if ranking.reference == "exact" and min(ranking.errors.values()):
        return f"{problem.title}: no side is exact, and none is clearly closer to {reference}."
    return f"{problem.title}: no side is clearly closer to {reference}."


def _errors_sentence(ranking: _Ranking) -> str:
    problem, levels = ranking.problem, _levels(ranking)
    parts = [f"{error} ({problem.name(group)})" for error, group in levels]
    if len(levels) == 1:
        parts = [f"{levels[0][0]} for each"]
    elif len(levels) > MOST_ERRORS:
        parts = [f"from {parts[0]} to {parts[-1]}"]
    place = f"{problem.series[0].label} {ranking.size:,}"
    return f"Error at {place}, first trial, relative to the reference's largest value: {', '.join(parts)}."


def _harmless_axes(ranking: _Ranking) -> list[str]:
    """Where errors are far apart, name the axes that were tried and do not account for it."""
    errors = ranking.errors
    if ranking.factor < FAR_CLOSER:
        return []
    tried = [
        c
        for c in ranking.problem.crossings
        if c.status in ("same", "differs") and not c.unverified and errors.keys() >= set(c.series)
    ]
    sentences = []
    for axis, crossings in grouped(tried, lambda crossing: crossing.axis).items():
        moved = max(abs(errors[c.series[0]] - errors[c.series[1]]) for c in crossings)
        if moved < max(errors.values()) / 100:
            sides = [
                series for series in ranking.problem.series if any(series.id in c.series for c in crossings)
            ]
            where = "" if len(sides) == len(errors) else f" under {ranking.problem.name(sides)}"
            effect = f"moves the error by at most {moved:.2g}" if moved else "leaves the error as it is"
            sentences.append(f"Changing {axis}{where} {effect}.")
    return sentences


def _sides(series: Series) -> list[tuple[Accuracy, Accuracy]]:
    """Pair the errors before and after each rounding threshold, where both are over a like number of values."""
    at = {a.size: a for a in series.accuracy if math.isfinite(a.max_rel)}
    values_a_size = series.output.values / series.measured[-1][1] if series.output and series.measured else 0
    return [
        (at[t.previous], at[t.size])
        for t in series.thresholds
        if t.previous in at
        and t.size in at
        and t.size <= 2 * t.previous
        and t.previous * values_a_size >= ENOUGH_VALUES
        # A float64 run repeats any difference that is not rounding, and so is no judge of it.
        and (t.verdict == "rounding" or at[t.size].reference != "float64")
    ]


def _across_thresholds(ranked: list[Problem]) -> list[str]:
    """Describe the one threshold across which the error changes most."""
    candidates = [
        (_factor(series, before.max_rel, after.max_rel), problem, series, (before, after))
        for problem in ranked
        for series in problem.series
        for before, after in _sides(series)
    ]
    if not candidates:
        return []
    factor, problem, series, pair = max(candidates, key=lambda candidate: candidate[0])
    if factor < CLOSER:
        return ["Neither side of a measured threshold is clearly closer to its reference."]
    closer, further = sorted(pair, key=lambda accuracy: accuracy.max_rel)
    alike = [other for _, p, other, sides in candidates if p is problem and sides == pair]
    who = problem.title + ("" if len(alike) == len(problem.series) else f" ({problem.name(alike)})")
    return [
        f"{who} is closer to {REFERENCES[closer.reference]} at {series.label} {closer.size:,} than at "
        f"{further.size:,}: an error of {closer.max_rel:.2g} against {further.max_rel:.2g}, relative to its largest value."
    ]


def _failed_references(results: Results) -> list[str]:
    failed = grouped(
        (series for series in measured(results) if series.reference_error), lambda series: series.task
    )
    return [
        f"The reference of {task} could not be used in {phrases.counted(len(group), 'series')}: "
        f"{group[0].reference_error}"
        for task, group in list(failed.items())[:MOST_PROBLEMS]
    ]
