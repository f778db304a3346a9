"""Sets of sizes, as inclusive ranges.

A sweep may cover 10¹² sizes, so a set is never listed unless `expand` is asked to. `Ranges` are sorted and
neither touch nor overlap, which makes equal sets equal tuples. Make them with the functions here.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from typing import NewType

from bitsweep.core import values

LARGEST = 10**12

Ranges = NewType("Ranges", tuple[tuple[int, int], ...])

EMPTY = Ranges(())

_size = values.count(1, LARGEST)


def merge(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Sorted, with ranges that touch or overlap joined."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return Ranges(tuple(merged))


def of(sizes: Iterable[int]) -> Ranges:
    return merge((size, size) for size in sizes)


def span(first: int, last: int) -> Ranges:
    return Ranges(((first, last),))


def expand(ranges: Ranges) -> list[int]:
    return [size for first, last in ranges for size in range(first, last + 1)]


def count(ranges: Ranges) -> int:
    return sum(last - first + 1 for first, last in ranges)


def contains(ranges: Ranges, size: int) -> bool:
    after = bisect.bisect(ranges, size, key=lambda span: span[0])
    return after > 0 and size <= ranges[after - 1][1]


def text(ranges: Ranges, most: int = 6) -> str:
    """Such as "5..7, 9..11, 16"."""
    parts = [str(first) if first == last else f"{first}..{last}" for first, last in ranges[:most]]
    rest = Ranges(ranges[most:])
    return ", ".join(parts) + (f" and {count(rest):,} more up to {rest[-1][1]}" if rest else "")


def without(these: Ranges, those: Ranges) -> Ranges:
    """Take `those` sizes out of `these`, in one pass over both."""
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
    return Ranges(tuple(kept))


def common(these: Ranges, those: Ranges) -> Ranges:
    return without(these, without(these, those))


def parse(text: str) -> tuple[int, int]:
    """One size, or an inclusive range such as 1..64."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    try:
        low, high = _size(first), _size(last if dots else first)
    except ValueError as error:
        raise ValueError(f"{error}; write a size such as 8, or a range such as 1..64") from None
    if low > high:
        raise ValueError(f'"{text}" is an empty range; write {high}..{low}')
    return low, high
