"""Which entries of an intermediate array at a larger size are those of the smaller size.

Usually they are its start. But a model may flatten the batch together with other dimensions: with 2 heads outside
it, the rows of batch size 2 are rows 0, 1, 3 and 4 at batch size 3. So each way in which a dimension could be such
a product is tried, and the one whose values come closest is taken.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from bitsweep.method import bits
from bitsweep.method.bits import Array

_MOST_TRIED = 64


def _choices(short: int, long: int, sizes: tuple[int, int]) -> Iterator[Array]:
    """Yield the start of a dimension; then, as it may be (outer, size, inner) flattened, each way to factor it."""
    yield np.arange(short)
    previous, size = sizes
    if short < long and short * size == long * previous and not short % previous:
        others = short // previous
        for inner in range(1, others):
            if not others % inner:
                yield np.arange(long).reshape(-1, size, inner)[:, :previous].ravel()


def find(small: Array, large: Array, sizes: tuple[int, int]) -> tuple[Any, ...] | None:
    """Find the index at which `large` is closest to `small`; None if their shapes do not correspond."""
    if small.ndim != large.ndim or any(a > b for a, b in zip(small.shape, large.shape, strict=True)):
        return None
    start = tuple(map(slice, small.shape))
    if equal(small, large[start]):
        return start
    ways = itertools.product(*(_choices(a, b, sizes) for a, b in zip(small.shape, large.shape, strict=True)))
    others = (np.ix_(*way) for way in itertools.islice(ways, 1, _MOST_TRIED))

    def distance(index: tuple[Any, ...]) -> float:
        with np.errstate(all="ignore"):
            return float(np.nansum(np.abs(bits.widen(large[index]) - bits.widen(small))))

    return min((start, *others), key=distance)


def equal(a: Array, b: Array) -> bool:
    return not bits.unequal(np.asarray(a), np.asarray(b)).any()


def agree(small: Array, large: Array, sizes: tuple[int, int]) -> bool:
    index = find(small, large, sizes)
    return index is not None and equal(small, large[index])


def in_larger(element: tuple[int, ...], index: tuple[Any, ...]) -> tuple[int, ...]:
    """Find where an element of the smaller array is in the larger."""
    return tuple(
        k if isinstance(part, slice) else int(part.ravel()[k]) for k, part in zip(element, index, strict=True)
    )


def differing_elements(a: Array, b: Array, most: int = 3) -> list[tuple[int, ...]]:
    """Pick a few elements that differ. Those near the middle come first: a convolution's border has fewer terms."""
    differing = np.argwhere(bits.unequal(np.asarray(a), np.asarray(b)))
    nearest = np.argsort(np.abs(differing - np.array(a.shape) // 2).sum(axis=1), kind="stable")
    return [tuple(map(int, element)) for element in differing[nearest[:most]]]
