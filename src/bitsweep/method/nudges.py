"""Moving an array's values a little, in the same way on both sides of a difference.

The noise is a hash of a value's magnitude and of the sum of its indices. No order of dimensions changes those, so two
sizes, two layouts and two frameworks get the same moved values, and a symmetric matrix stays symmetric. Equal values
in other places move apart, so large terms that cancelled exactly no longer do.
"""

from __future__ import annotations

import numpy as np

from bitsweep.method import bits
from bitsweep.method.fields import Array

_CHUNK = 2**15  # Few enough values to stay in cache.
_MIXERS = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)
# From a signed 32-bit word to uniform noise of variance 1.
_TO_UNIT = 3**0.5 / 2**31
_LARGEST_COUNT = 2**18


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
    """Tell whether every value is a whole number or not finite."""
    flat = real_view(data)
    chunks = (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))
    return not any((np.isfinite(chunk) & (chunk != np.rint(chunk))).any() for chunk in chunks)


def holds_counts(data: Array) -> bool:
    """Tell whether floats may be a mask or indices, whose meaning a nudge would break."""
    return is_whole(data) and bits.largest_finite(data) <= _LARGEST_COUNT


def _index_sums(shape: tuple[int, ...]) -> Array:
    sums = np.zeros((), np.uint32)
    for length in shape:
        sums = np.add.outer(sums, np.arange(length, dtype=np.uint32))
    return sums.reshape(-1)


def nudged(data: Array, amount: float, draw: int) -> Array:
    """Multiply each value by 1 + amount * noise. A value that would overflow stays as it is."""
    result = np.array(data, order="C")
    flat, places = real_view(result), _index_sums(data.shape)
    places = places.repeat(2) if data.dtype.kind == "c" else places
    working = np.promote_types(flat.dtype, np.float32)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, _CHUNK):
            chunk = flat[start : start + _CHUNK]
            words = (
                np.abs(chunk).astype(np.float32).view(np.uint32) + places[start : start + _CHUNK] * _MIXERS[1]
            )
            noise = _hashed(words, draw).astype(working)
            moved = (chunk + chunk * (noise * working.type(amount * _TO_UNIT))).astype(flat.dtype)
            np.copyto(chunk, moved, where=np.isfinite(moved))
    return result


def with_mixed_signs(data: Array, key: int) -> Array:
    """Negate about half the values. Arrays whose keys differ get other signs."""
    negative = _hashed(_index_sums(data.shape), key).reshape(data.shape) < 0
    return np.where(negative, -data, data)
