"""Sets of sizes as inclusive ranges."""

from __future__ import annotations

from collections.abc import Iterable

from bitsweep.core import values

LARGEST = 10**12

Ranges = tuple[tuple[int, int], ...]


def merge(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Sorted, with ranges that touch or overlap joined."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)


def of(sizes: Iterable[int]) -> Ranges:
    return merge((size, size) for size in sizes)


def expand(ranges: Ranges) -> list[int]:
    return [size for first, last in ranges for size in range(first, last + 1)]


def count(ranges: Ranges) -> int:
    return sum(last - first + 1 for first, last in ranges)


def contains(ranges: Ranges, size: int) -> bool:
    return any(first <= size <= last for first, last in ranges)


def text(ranges: Ranges, most: int = 6) -> str:
    """Such as "5..7, 9..11, 16"."""
    parts = [str(first) if first == last else f"{first}..{last}" for first, last in ranges[:most]]
    rest = ranges[most:]
    return ", ".join(parts) + (f" and {count(rest):,} more up to {rest[-1][1]}" if rest else "")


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


def parse(text: str) -> tuple[int, int]:
    """One size, or an inclusive range such as 1..64."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    size = values.count(1, LARGEST)
    try:
        span = size(first), size(last if dots else first)
    except ValueError as error:
        raise ValueError(f"{error}; write a size such as 8, or a range such as 1..64") from None
    if span[0] > span[1]:
        raise ValueError(f'"{text}" is an empty range; write {span[1]}..{span[0]}')
    return span
