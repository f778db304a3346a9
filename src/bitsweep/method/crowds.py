"""Judging quickly in a series whose bits change at hundreds of sizes.

The first thresholds, and a regular sample of the rest, get every control. Another gets only the run in float64, on
its worst trial, if its change is no larger than those that proved to be rounding. If the change is not gone
from that run, it gets every control too.
"""

from __future__ import annotations

import math

import numpy as np

from bitsweep.method import fields, judge
from bitsweep.method.bits import Change
from bitsweep.method.fields import Fields
from bitsweep.method.gaps import largest_finite
from bitsweep.method.suspects import Pair
from bitsweep.protocol.evidence import Evidence

THOROUGH_FIRST, THOROUGH_EVERY = 128, 64
# A change is like the earlier ones up to this many times their largest.
_ALIKE = 4


def is_sampled(number: int) -> bool:
    """Tell whether a series' change of this number gets every control, whatever it is like."""
    return number < THOROUGH_FIRST or not number % THOROUGH_EVERY


def glance(before: Fields, after: Fields) -> float:
    """Give the largest gap between floats, as a part of the largest value. Any other kind of change is infinite."""
    largest = 0.0
    for name, field in before.items():
        a, b = np.asarray(field.data), np.asarray(after[name].data) if name in after else None
        if b is None or (a.shape, a.dtype) != (b.shape, b.dtype):
            return math.inf
        if not fields.is_float(a):
            largest = largest if np.array_equal(a, b) else math.inf
            continue
        with np.errstate(all="ignore"):
            gap = float(np.abs(a - b).max(initial=0))
        largest = max(largest, gap / (largest_finite(a) or 1) if math.isfinite(gap) else math.inf)
    return largest if before.keys() == after.keys() else math.inf


class Crowd:
    """What the thresholds that got every control have shown."""

    def __init__(self) -> None:
        self._largest = 0.0

    def note(self, change: Change, evidence: Evidence) -> None:
        is_narrower = evidence.narrower or evidence.fits or evidence.resembles
        if evidence.kind in ("shrinks", "vanishes") and not is_narrower and _is_small(change):
            self._largest = max(self._largest, change.relative)

    def takes_in(self, change: Change) -> bool:
        return _is_small(change) and 0 < change.relative <= _ALIKE * self._largest


def _is_small(change: Change) -> bool:
    return not (change.flipped or change.is_gross or change.difference.dtypes)


def gone_in_float64(change: Change, wide: Pair) -> Evidence | None:
    """Give the evidence, if no more is left of a change than rounding would leave."""
    left = glance(wide.before, wide.after)
    if left > min(judge.left_in_float64(part, epsilon) for _, part, epsilon in change.floats):
        return None
    name = max(change.floats, key=lambda entry: entry[1])[0]
    after = wide.largest_gap(name) if left else 0.0
    return Evidence("shrinks" if after else "vanishes", change.difference.max_abs, after, field=name)
