"""Whether to worry: each difference's verdict and size, as what it means for the user."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import NamedTuple

from bitsweep.method import magnitudes
from bitsweep.results import Crossing, Results, Series, Threshold

# Rounding above this part of the output's largest value is never called harmless. One eps of a half type is above it.
_LARGE = 1e-4
_MOST_LEVELS = 3


class Level(enum.IntEnum):
    """The higher, the worse."""

    ORDINARY = enum.auto()
    LARGE = enum.auto()
    GROWS = enum.auto()
    CHOICE = enum.auto()
    NOT_JUDGED = enum.auto()
    UNDETERMINED = enum.auto()
    NONDETERMINISTIC = enum.auto()
    AMPLIFIED = enum.auto()
    OVERFLOWS = enum.auto()
    NOT_ROUNDING = enum.auto()


_PREDICATES = {
    Level.ORDINARY: "is ordinary rounding: both sides compute the same mathematics{differing}",
    Level.LARGE: "is rounding: both sides compute the same mathematics. But they differ by up to {part}",
    Level.GROWS: "is rounding, but the gap grows with the steps, here to {part}",
    Level.CHOICE: "is rounding: both sides compute the same mathematics{differing}. But that flips a choice, such as "
    "a token or an argmax",
    Level.NOT_JUDGED: "has not been checked for rounding",
    Level.UNDETERMINED: "is undetermined: the checks could not tell rounding from a bug",
    Level.NONDETERMINISTIC: "is nondeterministic: {repeated} gives other bits from run to run",
    Level.AMPLIFIED: "is rounding that has grown to the size of {whole}",
    Level.OVERFLOWS: "is rounding that overflows to NaNs or infinities",
    Level.NOT_ROUNDING: "is not rounding: the two sides compute different things, so look for a bug",
}
# For a level that follows a worse one.
_SHORTER = {
    Level.ORDINARY: "is ordinary rounding",
    Level.LARGE: "is rounding of up to {part}",
    Level.GROWS: "is rounding that grows with the steps",
    Level.CHOICE: "is rounding that flips a choice",
}


class Concern(NamedTuple):
    level: Level
    # The difference, as a part of the output's largest value.
    part: float = 0


class Subject(NamedTuple):
    """What the differences are differences of."""

    repeated: str = "the same call"
    whole: str = "the output"
    largest: str = "the output's largest value"


_OF_A_FUNCTION = Subject()


def of_difference(difference: Threshold | Crossing, series: Series) -> Concern:
    return Concern(_level(difference, part := magnitudes.relative(difference, series)), part)


def _level(difference: Threshold | Crossing, part: float) -> Level:
    if difference.verdict != "rounding":
        levels = {"not_rounding": Level.NOT_ROUNDING, "nondeterministic": Level.NONDETERMINISTIC}
        return levels.get(difference.verdict, Level.UNDETERMINED) if difference.verdict else Level.NOT_JUDGED
    if difference.nonfinite or difference.amplified:
        return Level.OVERFLOWS if difference.nonfinite else Level.AMPLIFIED
    if difference.flip or difference.argmax_flips:
        return Level.CHOICE
    if isinstance(difference, Crossing) and difference.growth == "grows":
        return Level.GROWS
    return Level.LARGE if part > _LARGE else Level.ORDINARY


def of_series(series: Series) -> list[Concern]:
    varies = series.nondeterministic_from is not None
    return [
        *(of_difference(t, series) for t in series.thresholds),
        *[Concern(Level.NONDETERMINISTIC)] * varies,
    ]


def of_crossings(results: Results) -> list[Concern]:
    by_id = {series.id: series for series in results.series}
    return [of_difference(c, by_id[c.series[0]]) for c in results.crossings if c.status == "differs"]


def worst(concerns: Iterable[Concern]) -> int:
    """Give the highest level, or 0 if there is none."""
    return max((concern.level for concern in concerns), default=0)


def words(concerns: Iterable[Concern], of: Subject = _OF_A_FUNCTION) -> str:
    """Say whether to worry, and then what the differences are, the worst first. With none, say nothing."""
    largest = dict(sorted(concerns))
    levels = sorted(largest, reverse=True)
    if not levels:
        return ""
    sentences = [_advice(levels[0])]
    for level in levels[:_MOST_LEVELS]:
        if level == levels[0]:
            subject = "It" if len(levels) == 1 else "Some of it"
        else:
            subject = "The rest" if level == levels[-1] else "Some"
        part = f"{largest[level]:.2g} of {of.largest}"
        differing = f", and differ by up to {part}" if largest[level] else ""
        predicate = (_PREDICATES if level == levels[0] else _PREDICATES | _SHORTER)[level]
        sentences.append(f"{subject} {predicate.format(part=part, differing=differing, **of._asdict())}.")
    return " ".join(sentences)


def _advice(level: Level) -> str:
    if level == Level.ORDINARY:
        return "No need to worry, unless you need equal bits."
    if level == Level.NONDETERMINISTIC:
        return "This matters if you need to repeat a result."
    return "Worry about this." if level >= Level.AMPLIFIED else "This may matter."
