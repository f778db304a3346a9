"""A series' measured sizes by bit class, for whatever draws them."""

from __future__ import annotations

from typing import NamedTuple

from bitsweep.core import ranges
from bitsweep.core.ranges import common, without
from bitsweep.results import Series

# The number that every class past the listed ones shares.
FURTHER = 7


class Span(NamedTuple):
    first: int
    last: int
    # 1 for the class of the largest size. None where sizes were not compared or do not repeat their bits.
    number: int | None


def spans(series: Series) -> list[Span]:
    """Cut the measured sizes into spans of one class each, in order of size."""
    unclassed = series.measured
    classed = []
    if series.bit_classes or series.thresholds:
        limit = series.nondeterministic_from
        stable = unclassed if limit is None else common(unclassed, ranges.span(0, limit - 1))
        unclassed = without(unclassed, stable)
        for number, members in enumerate(series.bit_classes[: FURTHER - 1], 1):
            classed += [Span(first, last, number) for first, last in common(stable, members)]
            stable = without(stable, members)
        classed += [Span(first, last, FURTHER) for first, last in stable]
    return sorted([*classed, *(Span(first, last, None) for first, last in unclassed)])
