"""The map's horizontal axis, and sizes on it as SVG paths."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges

WIDTH = 640
# Room for a label, by the digit.
_DIGIT = 7


class Scale:
    """Places sizes along the map.

    A true scale would hide a few sizes around 32,768 beside one of 10⁶. So each size that some series measured
    gets a slot of equal width, and each stretch that none did gets a short gap, however long it is. For
    1..64 and 1000..1063, each half takes nearly half of the map. A long axis that starts at small sizes is
    then stretched by a square root.
    """

    def __init__(self, sizes: Ranges) -> None:
        self._sizes = sizes
        count = ranges.count(sizes)
        gap = max(1, count / (40 + 4 * len(sizes)))
        self._firsts = [first for first, _ in sizes]
        self._slots = [0.0]
        for first, last in sizes:
            self._slots.append(self._slots[-1] + last - first + 1 + gap)
        self._total = max(self._slots[-1] - gap, 1)
        # Most thresholds lie at the first few sizes, which a long axis would squeeze out of sight.
        self.stretched = self._total > 64 and sizes[0][0] <= 16

    def left(self, size: int) -> float:
        return self._x(self._slot(size))

    def right(self, size: int) -> float:
        return self._x(self._slot(size) + 1)

    def bars(self, spans: Iterable[tuple[int, int]]) -> str:
        """Draw spans at least a pixel wide. Those that would share a pixel are joined, to keep the path short."""
        pixels = ranges.merge(
            (start := min(round(self.left(first)), WIDTH - 1), max(start, round(self.right(last)) - 1))
            for first, last in spans
        )
        return "".join(f"M{first} 8h{last - first + 1}v16H{first}z" for first, last in pixels)

    def marks(self, sizes: Iterable[int]) -> str:
        return "".join(f"M{x} 1v9" for x in dict.fromkeys(round(self.left(size)) for size in sizes))

    def ticks(self, wanted: Iterable[int]) -> list[tuple[int, int]]:
        """Place labels, as (x, size), where they have room: the ends, then `wanted`, then round sizes."""
        if not self._sizes:
            return []
        low, high = self._sizes[0][0], self._sizes[-1][1]
        step = 2 ** max(0, (ranges.count(self._sizes) // 8).bit_length() - 1)
        powers = (2**power for power in range(high.bit_length()))
        even = (size for first, last in self._sizes for size in range(first + -first % step, last + 1, step))
        placed: list[tuple[int, int]] = []
        for size in (low, high, *wanted, *powers, *even, *self._firsts):
            if ranges.contains(self._sizes, size):
                x = round((self.left(size) + self.right(size)) / 2)
                if all(2 * abs(x - at) >= _DIGIT * len(f"{size}{other}") + 8 for at, other in placed):
                    placed.append((x, size))
        return sorted(placed)

    def _slot(self, size: int) -> float:
        index = bisect_right(self._firsts, size) - 1
        return self._slots[index] + size - self._firsts[index]

    def _x(self, slot: float) -> float:
        if self.stretched:
            return WIDTH * (math.sqrt(slot + 1) - 1) / (math.sqrt(self._total + 1) - 1)
        return WIDTH * slot / self._total
