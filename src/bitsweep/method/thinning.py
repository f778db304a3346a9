"""Choosing the same few values of arrays on every side, and the steps at which to keep them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable

import numpy as np

from bitsweep.method import draws
from bitsweep.method.fields import Array, Field

SUMS = 8
_LEAST = 32
_AN_OCTAVE = 8


def stride(size: int, shape: tuple[int, ...], total: int, most: int) -> int:
    """Give the stride that keeps an array's share of `most` values among `total`. It meets every column."""
    step = max(1, size // max(_LEAST, most * size // max(total, 1))) if total > most else 1
    while shape and shape[-1] and math.gcd(step, shape[-1]) > 1:
        step += 1
    return step


def thinned(data: Array, dtype: str, total: int, most: int) -> Field:
    """Copy an array's share of the values, flat. The field keeps the array's own shape beside them."""
    step = stride(data.size, data.shape, total, most)
    return Field(data.reshape(-1)[::step].copy(), dtype, shape=data.shape)


@functools.lru_cache(4)
def _signs(count: int) -> Array:
    return np.where(draws.draw("uniform", (count,), 0, 0, "float64") < 0.5, -1.0, 1.0)


def sketch(values: Array) -> Array:
    """Add values up into a few sums, with fixed random signs. Two sketches lie about as far apart as their values."""
    signed = np.zeros(-(-values.size // SUMS) * SUMS)
    with np.errstate(all="ignore"):
        signed[: values.size] = values * _signs(values.size)
        return np.asarray(signed.reshape(-1, SUMS).sum(axis=0), "<f8")


def is_sampled(step: int) -> bool:
    """Tell whether a step is among those that are sampled: all up to 16, and then eight for each doubling."""
    return step % max(1, 2 ** (step.bit_length() - 1) // _AN_OCTAVE) == 0


def kept(steps: Iterable[int]) -> list[int]:
    """Of a run's sampled steps, keep the first few, each power of two, and those of its last half."""
    ordered = sorted(steps)
    return [
        step for step in ordered if step <= _AN_OCTAVE or step.bit_count() == 1 or 2 * step >= ordered[-1]
    ]
