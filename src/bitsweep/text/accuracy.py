"""Which side is closer to the truth, how iterations part, and where precision leaks, in sentences."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from bitsweep.protocol.settings import VARIANT
from bitsweep.results import Accuracy, Reference, Results, Series
from bitsweep.text import command_runs, drift, labels, leaks, phrases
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
    "float64": "a float64 run of the same code",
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
    if command_runs.is_command(results):  # It has no reference, and its answer says how its runs part.
        return []
    ranked = problems(results)
    return [
        *leaks.lines(results),
        *drift.lines(ranked),
        *_between_settings([problem for problem in ranked if not problem.iterates]),
        *_across_thresholds(ranked),
        *failed_references(results),
    ]


def leading(results: Results) -> list[str]:
    """Give those of `lines` that belong in a sweep's answer."""
    if command_runs.is_command(results):
        return []
    ranked = problems(results)
    # A leak of precision says more than the errors that follow from it.
    if leaking := leaks.lines(results):
        return [*leaking, *drift.lines(ranked)]
    rankings = filter(None, (_rank(problem) for problem in ranked if not problem.iterates))
    # Sides that a user has set against each other, with a reference, ask which is right.
    asked = [
        ranking
        for ranking in rankings
        if ranking.factor >= FAR_CLOSER
        or (ranking.reference != "float64" and _compares_ways(ranking.problem))
    ]
    asked.sort(key=lambda ranking: -max(ranking.factor, FAR_CLOSER))
    return [*drift.lines(ranked), *map(_ranked, asked[:MOST_PROBLEMS])]


def _compares_ways(problem: Problem) -> bool:
    has_variants = any(c.axis.startswith(VARIANT) and c.status == "differs" for c in problem.crossings)
    return has_variants or all(series.verdict == "not_compared" for series in problem.series)


def _references(kinds: Iterable[Reference]) -> str:
    return phrases.listed((REFERENCES[kind] for kind in dict.fromkeys(kinds)), last="or")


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
                f"Where settings change bits, no side is much closer to {_references(r.reference for r in rankings)}: "
                f"the errors are within a factor of {max(2, math.ceil(factor))}."
            ]
        rankings = [ranking for ranking in rankings[:MOST_PROBLEMS] if ranking.factor >= FAR_CLOSER]
    return list(map(_ranked, rankings))


def _ranked(ranking: _Ranking) -> str:
    return " ".join([_closest(ranking), _errors_sentence(ranking), *_axes(ranking)])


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
    place = labels.at(problem.series[0].label, f"{ranking.size:,}")
    return (
        f"At {place}, on one set of inputs, the error over that result's largest value is {', '.join(parts)}."
    )


def _axes(ranking: _Ranking) -> list[str]:
    """Where errors are far apart, name the axes that do not account for it, and those that were shown to."""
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
        pairs = {c.series: sorted(errors[name] for name in c.series) for c in crossings}
        moved = max(high - low for low, high in pairs.values())
        blamed = (pairs[c.series] for c in crossings if c.blamed)
        low, high = max(blamed, key=lambda pair: pair[1] - pair[0], default=(0, 0))
        if high and _factor(ranking.problem.series[0], low, high) >= FAR_CLOSER:
            sentences.append(f"Changing {axis} takes it from {low:.2g} to {high:.2g}.")
        elif moved < max(errors.values()) / 100:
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
        truth = _references(before.reference for *_, (before, _) in candidates)
        return [f"Neither side of a measured threshold is clearly closer to {truth}."]
    closer, further = sorted(pair, key=lambda accuracy: accuracy.max_rel)
    alike = [other for _, p, other, sides in candidates if p is problem and sides == pair]
    who = problem.title + ("" if len(alike) == len(problem.series) else f" ({problem.name(alike)})")
    return [
        f"{who} is closer to {REFERENCES[closer.reference]} at {labels.at(series.label, closer.size)} than at "
        f"{further.size}: an error of {closer.max_rel:.2g} against {further.max_rel:.2g}, relative to its largest value."
    ]


def failed_references(results: Results) -> list[str]:
    failed = grouped(
        (series for series in measured(results) if series.reference_error), lambda series: series.task
    )
    return [
        f"The reference of {task} could not be used in {phrases.counted(len(group), 'series')}: "
        f"{group[0].reference_error}"
        for task, group in list(failed.items())[:MOST_PROBLEMS]
    ]
