"""Periods in a list of sizes.

A kernel that works in tiles changes bits again at every tile, so a series may have thousands of thresholds that
one sentence describes. A period shows as a cycle in the gaps between them. The sizes 2, 4, 5, 8, 9, 12, 13, 16
have the gaps 2, 1, 3, 1, 3, 1, 3: a lone size 2, and then a period of 4 from 4, with the offsets 0 and 1.

The list is cut greedily from its start. Each stretch takes the cycle that covers the most sizes, and of two that
cover as many, the shorter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bitsweep.results import Pattern, Threshold

# A cycle holds at most this many sizes, and counts as a period once it has come round this often.
LONGEST_CYCLE = 8
REPEATS = 3


@dataclass(frozen=True)
class Stretch:
    """Sizes `first + offset + k * period` up to `last`. A lone size has period 0."""

    first: int
    last: int
    count: int = 1
    period: int = 0
    offsets: tuple[int, ...] = (0,)


def stretches(sizes: Sequence[int]) -> list[Stretch]:
    """Cut sorted sizes into periodic stretches and lone sizes, in order."""
    gaps = [after - before for before, after in pairwise(sizes)]
    parts = []
    start = 0
    while start < len(sizes):
        best = Stretch(sizes[start], sizes[start])
        for cycle in range(1, LONGEST_CYCLE + 1):
            end = start + cycle
            while end < len(gaps) and gaps[end] == gaps[end - cycle]:
                end += 1
            if end <= len(gaps) and end - start >= max(REPEATS * cycle, best.count):
                *offsets, period = accumulate(gaps[start : start + cycle], initial=0)
                best = Stretch(sizes[start], sizes[end], end - start + 1, period, tuple(offsets))
        parts.append(best)
        start += best.count
    return parts


def longest(sizes: Sequence[int]) -> Stretch | None:
    return max(
        (stretch for stretch in stretches(sizes) if stretch.period), key=lambda s: s.count, default=None
    )


def following(repeating: Stretch | Pattern, size: int) -> int:
    """Give the first size above `size` that the period predicts."""
    starts = [repeating.first + offset for offset in repeating.offsets]
    return min(size + 1 + (start - size - 1) % repeating.period for start in starts)


def last_rows(threshold: Threshold, period: int) -> bool:
    """Tell whether only rows within one period of the end changed."""
    return threshold.rows is not None and threshold.rows[0] >= threshold.previous - period
