"""Moving an array's values a little, in the same way wherever those values are.

The noise is a hash of each value's magnitude, and not of its place. So two sizes, two layouts, two frameworks and
two copies of a weight all get the same moved values, and a symmetric matrix stays symmetric.
"""

from __future__ import annotations

import numpy as np

from bitsweep.method.fields import Array

_CHUNK = 2**15  # Few enough values to stay in cache.
_MIXERS = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)
# From a signed 32-bit word to uniform noise of variance 1.
_TO_UNIT = 3**0.5 / 2**31


def _hashed(words: Array, key: int) -> Array:
    words = (words + np.uint32(key * 0x632BE5AB % 2**32)) * _MIXERS[0]
    words ^= words >> np.uint32(15)
    words *= _MIXERS[1]
    return np.asarray(words.view(np.int32))


def real_view(data: Array) -> Array:
    """Flatten an array, with each complex value as its two halves."""
    flat = np.ascontiguousarray(data).reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def is_whole(data: Array) -> bool:
    """Tell whether every value is a whole number or not finite, as in a mask or in indices held as floats."""
    flat = real_view(data)
    chunks = (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))
    return not any((np.isfinite(chunk) & (chunk != np.rint(chunk))).any() for chunk in chunks)


def nudged(data: Array, amount: float, draw: int) -> Array:
    """Multiply each value by 1 + amount * noise. A value that would overflow stays as it is."""
    result = np.array(data, order="C")
    flat = real_view(result)
    working = np.promote_types(flat.dtype, np.float32)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, _CHUNK):
            chunk = flat[start : start + _CHUNK]
            noise = _hashed(np.abs(chunk).astype(np.float32).view(np.uint32), draw).astype(working)
            moved = (chunk + chunk * (noise * working.type(amount * _TO_UNIT))).astype(flat.dtype)
            np.copyto(chunk, moved, where=np.isfinite(moved))
    return result


def with_mixed_signs(data: Array, key: int) -> Array:
    """Negate half the values, by a hash of the sum of their indices, which no order of dimensions changes."""
    sums = np.zeros((), np.uint32)
    for length in data.shape:
        sums = np.add.outer(sums, np.arange(length, dtype=np.uint32))
    negative = _hashed(np.atleast_1d(sums), key).reshape(data.shape) < 0
    return np.where(negative, -data, data)
