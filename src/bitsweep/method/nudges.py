"""Moving an array's values a little, in the same way on both sides of a difference.

A value's noise is chosen by the sum of its indices. No order of dimensions changes that, so two sizes, two layouts
and two frameworks get the same moved values, and a symmetric matrix stays symmetric.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from bitsweep.method import draws
from bitsweep.method.fields import Array
from bitsweep.method.gaps import largest_finite

_CHUNK = 2**15  # Few enough values to stay in cache.
_PERIOD = 8191  # A prime, so that the noise's repeats line up with no row.
_LARGEST_COUNT = 2**18


class Nudge(NamedTuple):
    amount: float
    draw: int
    key: int = 0


def real_view(data: Array) -> Array:
    """Flatten an array, with each complex value as its two halves."""
    flat = np.ascontiguousarray(data).reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def is_whole(data: Array) -> bool:
    """Tell whether every value is a whole number or not finite."""
    flat = real_view(data)
    chunks = (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))
    return not any((np.isfinite(chunk) & (chunk != np.rint(chunk))).any() for chunk in chunks)


def holds_counts(data: Array) -> bool:
    """Tell whether floats may be a mask or indices, whose meaning a nudge would break."""
    return is_whole(data) and largest_finite(data) <= _LARGEST_COUNT


@functools.lru_cache(64)
def _noise(draw: int, key: int) -> Array:
    """Draw uniform noise of variance 1."""
    return np.asarray((2 * draws.draw("uniform", (_PERIOD,), draw, key, "float64") - 1) * 3**0.5)


def factors(nudge: Nudge, shape: tuple[int, ...]) -> Array:
    """List what a nudge multiplies an array's values by, for each sum of their indices."""
    return np.resize(1 + nudge.amount * _noise(nudge.draw, nudge.key), sum(shape) + 1)


def _by_index_sum(line: Array, shape: tuple[int, ...]) -> Array:
    return np.lib.stride_tricks.as_strided(line, shape, line.strides * len(shape), writeable=False)


def nudged(data: Array, amount: float, draw: int, key: int = 0) -> Array:
    """Multiply each value by 1 + amount * noise. Arrays whose keys differ get other noise."""
    line = factors(Nudge(amount, draw, key), data.shape).astype(np.promote_types(data.real.dtype, np.float32))
    with np.errstate(over="ignore"):
        moved = np.asarray(data * _by_index_sum(line, data.shape), data.dtype)
    # A mask may hold the largest finite value, which must not overflow.
    return np.where(np.isinf(moved), data, moved) if np.isinf(moved).any() else moved


def with_mixed_signs(data: Array, key: int) -> Array:
    """Negate about half the values."""
    signs = np.resize(np.sign(_noise(-1, key)).astype(data.real.dtype), sum(data.shape) + 1)
    return np.asarray(data * _by_index_sum(signs, data.shape))
