"""Random inputs that are the same bytes everywhere.

A value is a hash of the seed, the call's number and the value's index in each dimension, so no shape
changes it. Only integer arithmetic and correctly rounded float operations follow: the last bit of a
`log` or `cos` depends on the CPU and on the library's version.
"""

from __future__ import annotations

import functools
import hashlib
import statistics
from collections.abc import Callable

import numpy as np

from bitsweep.method.fields import Array

_CHUNK = 2**15  # Values hashed at a time, few enough to stay in cache.
_TABLE_BITS = 12
_MANTISSA_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def _constant(*words: object) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(repr(words).encode()).digest()[:8], "little") | 1)


def _mix(words: Array) -> Array:
    """Apply SplitMix64's finaliser, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


@functools.cache
def _quantiles() -> tuple[Array, Array]:
    """Tabulate the normal distribution's inverse and its slopes, rounded far above any libm's error."""
    count = 2**_TABLE_BITS
    inverse = statistics.NormalDist().inv_cdf
    lower = [-4.0, *(round(inverse(k / count) * 2**20) / 2**20 for k in range(1, count // 2))]
    table = np.array([*lower, 0.0, *(-x for x in reversed(lower))])
    return table[:-1], np.diff(table) * 2.0 ** (_TABLE_BITS - 64)


def _normal(words: Array) -> Array:
    table, slopes = _quantiles()
    cell = (words >> np.uint64(64 - _TABLE_BITS)).view(np.int64)
    within = (words & np.uint64(2 ** (64 - _TABLE_BITS) - 1)).view(np.int64)
    return np.asarray(table.take(cell) + slopes.take(cell) * within)


def _cancelling(words: Array, dtype: str) -> Array:
    """Make half the values ±1, and the rest so small that a float32 sum drops their low bits beside those."""
    values = _normal(words)
    small = 2.0**-12 if dtype == "float16" else 2.0**-18
    return np.where(words & np.uint64(1), np.sign(values), values * small)


def _uniform(words: Array, dtype: str) -> Array:
    below_one = 1 - 2.0 ** -_MANTISSA_BITS[dtype]
    return np.asarray(np.minimum((words >> np.uint64(11)).view(np.int64) * 2.0**-53, below_one))


_KINDS: dict[str, Callable[[Array, str], Array]] = {
    "normal": lambda words, dtype: _normal(words),
    "wide": lambda words, dtype: 4 * _normal(words),
    "cancelling": _cancelling,
    "uniform": _uniform,
}


def randn_kind(dtype: str, trial: int) -> str:
    """Choose what `case.randn` draws in a trial.

    Half types are computed in float32 and then rounded, which hides nearly every change from normal
    inputs. Wide ones reach a function's tails, and cancelling ones leave a sum's low bits in its result.
    """
    half = dtype in ("float16", "bfloat16")
    return ("normal", "normal", "wide", "cancelling")[trial % 4] if half else "normal"


def draw(kind: str, shape: tuple[int, ...], seed: int, call: int, dtype: str, first_row: int = 0) -> Array:
    """Draw the values of a task's `call`-th request for an array.

    The word hashed for index (i, j) is `key + i * step_0 + j * step_1`, so a larger shape starts with the values
    of a smaller one. bfloat16 values come as float32, for the framework to round. An array of two or more
    dimensions can be drawn in parts, each from its `first_row`.
    """
    result = np.empty(shape, "float32" if dtype == "bfloat16" else dtype)
    if not result.size:
        return result
    *outer, width = shape or (1,)
    starts = np.array([_constant("key", seed, call)])
    for dimension, length in enumerate(outer):
        first = 0 if dimension else first_row
        places = np.arange(first, first + length, dtype=np.uint64)
        starts = np.add.outer(starts, places * _constant("step", dimension)).ravel()
    step = _constant("step", len(outer))
    columns = np.arange(min(width, _CHUNK), dtype=np.uint64) * step
    rows, height = result.reshape(-1, width), max(1, _CHUNK // width)
    for top in range(0, len(rows), height):
        for left in range(0, width, _CHUNK):
            block = rows[top : top + height, left : left + _CHUNK]
            shifted = starts[top : top + height] + np.uint64(left * int(step) % 2**64)
            words = _mix(np.add.outer(shifted, columns[: block.shape[1]]))
            block[...] = _KINDS[kind](words, dtype)
    return result


def trial_seed(seed: int, trial: int) -> int:
    """Derive a trial's seed. It has 31 bits, which every framework's generator takes."""
    return int(_constant("trial", seed, trial)) >> 33
