"""Which sizes to measure. A search learns of the workload only through a function, `changed(low, high)`.

An exhaustive search measures every size. An adaptive one measures a fixed sample, and then bisects each gap whose
ends differ until the change lies between neighbours. It assumes that bits which have changed stay changed: a
change that ends again between two measured sizes is not seen.

A period would use up the whole budget. So once several changes are evenly spaced, gaps that the period accounts
for are no longer bisected. But a lasting change could hide in such a gap. Say the last rows change at every
multiple of 4, and all rows change at 5,001. Then sizes 4,000 and 4,004 agree in the rows that they share, as do
any two multiples of 4 on the same side of 5,001. Bisecting over those sizes alone finds the lasting change.
"""

from __future__ import annotations

import bisect
import random
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges
from bitsweep.method import patterns
from bitsweep.results import Search

# `search=auto` is exhaustive up to this many sizes.
EXHAUSTIVE_UP_TO = 10_000
SMALL_SIZES = 256
POINTS_AN_OCTAVE = 8
RANDOM_SIZES = 128
# Comparisons that narrowing may add to a series.
BUDGET = 1_000
# Evenly spaced changes are taken for a period, and no longer narrowed one by one, after this many.
NOTICED_AFTER = 6

Changed = Callable[[int, int], bool]


def automatic(allowed: Ranges) -> Search:
    return "exhaustive" if ranges.count(allowed) <= EXHAUSTIVE_UP_TO else "adaptive"


def first_sizes(allowed: Ranges, search: Search, seed: int) -> list[int]:
    """List the sizes to measure before any gap is narrowed. They depend on no result, so all series share them."""
    if search == "exhaustive":
        return ranges.expand(allowed)
    low, high = allowed[0][0], allowed[-1][1]
    sizes = {end for span in allowed for end in span} | set(range(low, low + SMALL_SIZES))
    octaves = high.bit_length()
    sizes |= {round(2 ** (step / POINTS_AN_OCTAVE)) for step in range(octaves * POINTS_AN_OCTAVE)}
    sizes |= {base**power + side for base in (2, 10) for power in range(octaves) for side in (-1, 0, 1)}
    draw = random.Random(seed)
    start = min(low + SMALL_SIZES, high)
    sizes |= {round(start * (high / start) ** draw.random()) for _ in range(RANDOM_SIZES)}
    return sorted(size for size in sizes if ranges.contains(allowed, size))


def between(allowed: Ranges, low: int, high: int, parts: int = 2) -> list[int]:
    """Pick allowed sizes that cut (low, high) into at most `parts` pieces."""
    inner = [(max(a, low + 1), min(b, high - 1)) for a, b in allowed if b > low and a < high]
    inner = [(a, b) for a, b in inner if a <= b]
    if not inner:
        return []
    cuts = set()
    for part in range(1, parts):
        target = low + (high - low) * part // parts
        first, last = inner[max(0, bisect.bisect(inner, (target, high)) - 1)]
        cuts.add(min(max(target, first), last))
    return sorted(cuts)


def narrow(allowed: Ranges, sizes: list[int], changed: Changed) -> None:
    """Call `changed` on ever closer sizes until each change between two of `sizes` is between neighbours."""
    _Narrowing(allowed, changed).run(sizes)


class _Phase(NamedTuple):
    """The sizes `anchor + k * stride`. They agree with each other, though a period changes bits between them."""

    stride: int
    anchor: int


class _Narrowing:
    def __init__(self, allowed: Ranges, changed: Changed) -> None:
        self.allowed = allowed
        self.compare = changed
        self.budget = BUDGET
        self.thresholds: list[int] = []
        self.period: patterns.Stretch | None = None
        self.period_seen_at = 0
        self.quiet_phase: _Phase | None = None

    def changed(self, low: int, high: int) -> bool:
        """Compare two sizes, if both are allowed and the budget is not spent."""
        if low >= high or not (ranges.contains(self.allowed, low) and ranges.contains(self.allowed, high)):
            return False
        self.budget -= 1
        return self.budget >= 0 and self.compare(low, high)

    def run(self, sizes: list[int]) -> None:
        gaps = [gap for gap in pairwise(sizes) if self.compare(*gap)][::-1]
        while gaps and self.budget > 0:
            low, high = gaps.pop()
            middle = between(self.allowed, low, high)
            if not middle:
                self.thresholds.append(high)
            elif self.repeats_in(low, high):
                self.look_under_period(low, high)
            else:
                gaps += [gap for gap in ((middle[0], high), (low, middle[0])) if self.changed(*gap)]

    def repeats_in(self, low: int, high: int) -> bool:
        """Tell whether a period accounts for a change in this gap. It is checked again once an octave."""
        if self.period is None:
            self.notice_period()
        if self.period is None or (due := patterns.following(self.period, low)) > high:
            return False
        if due > 2 * self.period_seen_at:
            if not self.changed(due - 1, due):
                self.period, self.thresholds = None, []
                return False
            self.period_seen_at = due
        return True

    def notice_period(self) -> None:
        """Take the latest thresholds for a period if they are evenly spaced, and look for a quiet phase of it."""
        stretches = patterns.stretches(self.thresholds)
        if not stretches or stretches[-1].count < NOTICED_AFTER:
            return
        self.period = period = stretches[-1]
        self.period_seen_at = 0
        anchors = self.thresholds[-2 * len(period.offsets) :]
        phases = [
            _Phase(stride, anchor) for stride in (period.period, 2 * period.period) for anchor in anchors
        ]
        self.quiet_phase = None
        for phase in phases:
            before = phase.anchor - phase.stride
            if before >= period.first and not self.changed(before, phase.anchor):
                self.quiet_phase = phase
                break

    def look_under_period(self, low: int, high: int) -> None:
        """Find a lasting change that the repeats would hide, by comparing sizes of one phase."""
        if self.quiet_phase is None:
            return
        stride, anchor = self.quiet_phase
        low, high = (size - (size - anchor) % stride for size in (low, high))
        if not self.changed(low, high):
            return
        while high - low > stride:
            middle = low + (high - low) // stride // 2 * stride
            low, high = (low, middle) if self.changed(low, middle) else (middle, high)
        for size in range(low, min(high, low + SMALL_SIZES)):
            self.changed(size, size + 1)
