"""Set operations on sorted inclusive ranges, without listing their sizes."""

from __future__ import annotations

from bitsweep.ranges import Ranges


def without(these: Ranges, those: Ranges) -> Ranges:
    kept = []
    start = 0
    for first, last in these:
        while start < len(those) and those[start][0] <= last:
            low, high = those[start]
            if low > first:
                kept.append((first, low - 1))
            first = max(first, high + 1)
            if high > last:
                break
            start += 1
        if first <= last:
            kept.append((first, last))
    return tuple(kept)


def common(these: Ranges, those: Ranges) -> Ranges:
    return without(these, without(these, those))
