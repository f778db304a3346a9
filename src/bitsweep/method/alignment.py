"""Finding the entries of an array at a larger size that correspond to those at a smaller one.

Usually they are its start. But a model may flatten the batch together with other dimensions: with 2 heads outside
it, the rows of batch size 2 are rows 0, 1, 3 and 4 at batch size 3. A batch that is padded to its longest row grows
in two of the flattened dimensions at once. And under left padding the shared entries are a dimension's end. So each
way in which a dimension could be laid out is tried, and the one whose values come closest is taken.

Values alone can mislead. A table of positions always matches from its start, even where the tokens have moved to
the end. So which end a dimension keeps is learnt from the data first, and then holds for every array.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bitsweep.method.fields import Array, is_float
from bitsweep.method.gaps import unequal, widen

_MOST_TRIED = 96
# Arrays are close if their mean distance is within this part of their mean magnitude.
_CLOSE = 2.0**-5

# A dimension's length at the smaller size, and at the larger.
Lengths = tuple[int, int]


class _Layout(NamedTuple):
    places: Array
    from_end: bool = False


class Match(NamedTuple):
    places: tuple[Any, ...]
    # The values there are close, or every dimension that grew was lined up in this way by values that were.
    is_shown: bool


def _divisors(number: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(number) + 1) if not number % d]
    return sorted({*small, *(number // d for d in small)})


def _blocks(count: int, short: int, long: int, from_end: bool) -> Array:
    """List the first or last `short` places in each of the first `count` blocks of `long`."""
    return np.add.outer(np.arange(count) * long, np.arange(short) + (long - short) * from_end).ravel()


def _layouts(short: int, long: int, sizes: tuple[int, int]) -> Iterator[_Layout]:
    """Yield the ways in which a dimension may have grown, the plainest first."""
    if short in (0, long):
        yield _Layout(np.arange(short))
        return
    previous, size = sizes
    for outer in _divisors(math.gcd(short, long)):
        for from_end in (False, True):
            yield _Layout(_blocks(outer, short // outer, long // outer, from_end), from_end)
    if short % previous or long % size or short // previous >= long // size:
        return
    for heads in _divisors(math.gcd(short // previous, long // size)):
        length, longer = short // previous // heads, long // size // heads
        for from_end in (False, True):
            yield _Layout(_blocks(previous * heads, length, longer, from_end), from_end)
            steps = _blocks(1, length, longer, from_end)
            yield _Layout(np.add.outer(steps * size * heads, np.arange(previous * heads)).ravel(), from_end)


def _distance(small: Array, part: Array) -> float:
    """Give the mean distance over the mean magnitude. Integers are equal or far apart."""
    if not is_float(small):
        return 0.0 if np.array_equal(small, part) else math.inf
    with np.errstate(all="ignore"):
        a, b = widen(small), widen(part)
        gaps = np.where((a == b) | ((a != a) & (b != b)), 0, np.abs(a - b))
        total, magnitude = gaps.sum(), np.abs(a[np.isfinite(a)]).sum()
    return 0.0 if not total else float(total / magnitude) if magnitude and np.isfinite(total) else math.inf


class Aligner:
    def __init__(self, sizes: tuple[int, int]) -> None:
        self._sizes = sizes
        self._from_end: dict[Lengths, set[bool]] = {}
        self._latest: dict[Lengths, _Layout] = {}

    def _ways(self, small: Array, large: Array) -> list[tuple[_Layout, ...]]:
        if small.ndim != large.ndim or any(a > b for a, b in zip(small.shape, large.shape, strict=True)):
            return []
        by_dimension = [
            [
                way
                for way in _layouts(*lengths, self._sizes)
                if way.from_end in self._from_end.get(lengths, {False, True})
            ]
            for lengths in zip(small.shape, large.shape, strict=True)
        ]
        return list(itertools.islice(itertools.product(*by_dimension), _MOST_TRIED))

    def learn(self, small: Array, large: Array) -> None:
        """Note which end each dimension keeps, from an array that was computed from the data, if it can tell."""
        shapes = list(zip(small.shape, large.shape, strict=False))
        if all(short == long or (short, long) in self._from_end for short, long in shapes):
            return
        close = [way for way in self._ways(small, large) if _distance(small, large[_index(way)]) <= _CLOSE]
        learnt: dict[Lengths, set[bool]] = {}
        for dimension, lengths in enumerate(shapes):
            ends = {way[dimension].from_end for way in close}
            if lengths[0] < lengths[1] and len(ends) == 1:
                learnt.setdefault(lengths, set()).update(ends)
                self._latest.setdefault(lengths, close[0][dimension])
        self._from_end = learnt | self._from_end

    def find(self, small: Array, large: Array) -> Match | None:
        """Find where `large` holds what corresponds to `small`; None if their shapes do not correspond."""
        ways = self._ways(small, large)
        if not ways:
            return None
        if len(ways) == 1 or equal(small, large[_index(ways[0])]):
            return Match(_index(ways[0]), is_shown=True)
        distances = [_distance(small, large[_index(way)]) for way in ways]
        shapes = list(zip(small.shape, large.shape, strict=True))
        if min(distances) <= _CLOSE:
            best = ways[int(np.argmin(distances))]
            self._latest.update(zip(shapes, best, strict=True))
            return Match(_index(best), is_shown=True)
        # The same lengths in two dimensions may be a batch and a padded row, which keep different ends.
        ambiguous = any(len(self._from_end.get(lengths, ())) > 1 for lengths in shapes)
        usual = tuple(
            self._latest.get(lengths, first) for lengths, first in zip(shapes, ways[0], strict=True)
        )
        known = all(short == long or (short, long) in self._latest for short, long in shapes)
        return Match(_index(ways[int(np.argmin(distances))] if ambiguous else usual), known and not ambiguous)

    def agree(self, small: Array, large: Array) -> bool:
        return any(equal(small, large[_index(way)]) for way in self._ways(small, large))


def _index(way: tuple[_Layout, ...]) -> tuple[Any, ...]:
    if all(not places.size or places[-1] == len(places) - 1 for places, _ in way):
        return tuple(slice(len(places)) for places, _ in way)
    return np.ix_(*(places for places, _ in way))


def equal(a: Array, b: Array) -> bool:
    return not unequal(np.asarray(a), np.asarray(b)).any()


def in_larger(element: tuple[int, ...], index: tuple[Any, ...]) -> tuple[int, ...]:
    """Find where an element of the smaller array is in the larger."""
    return tuple(
        k if isinstance(part, slice) else int(part.ravel()[k]) for k, part in zip(element, index, strict=True)
    )


def differing_elements(a: Array, b: Array, most: int = 3) -> list[tuple[int, ...]]:
    """Pick a few elements that differ. Those near the middle come first: a convolution's border has fewer terms."""
    differing = np.argwhere(unequal(np.asarray(a), np.asarray(b)))
    nearest = np.argsort(np.abs(differing - np.array(a.shape) // 2).sum(axis=1), kind="stable")
    return [tuple(map(int, element)) for element in differing[nearest[:most]]]
