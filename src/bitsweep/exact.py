"""Sums and products computed exactly, then rounded once to the inputs' dtype.

Pass one as a workload's `reference`. They take float16, float32 and float64 arrays. A NaN, or infinities of
both signs, give NaN; a result too large for the dtype is infinite; an exact zero is +0.

A sum is kept as one large Python integer, in units so small that every product of two floats is a whole number
of them. Doing that for each entry of a matrix product would be slow, so BLAS first computes the entry in float64
with a proven error bound. Where both ends of that bracket round to the same value, that value is the answer.
"""

from __future__ import annotations

import builtins
import math
from fractions import Fraction
from typing import Any

import numpy as np

from bitsweep.method.fields import Array

__all__ = ["dot", "linear", "matmul", "sum"]

# A chunk's 2**15 terms, each up to three products of 36 bits, add up in float64 without rounding.
_CHUNK = 2**15
_PRODUCT_BITS = 36
# Totals are whole numbers of 2**-_SCALE, which is below the last bit of any product of two floats.
_SCALE = 2300
# Twice float64's unit roundoff. The spare factor covers the rounding of the error bounds themselves.
_EPS = 2.0**-52


def sum(x: Any) -> Any:
    """Sum all the values."""
    [x], dtype = _floats(x)
    return _sum_of_products([x.ravel()], dtype)


def dot(x: Any, y: Any) -> Any:
    """Take the dot product of two vectors."""
    (x, y), dtype = _floats(x, y)
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"exact.dot takes two vectors of one length, not shapes {x.shape} and {y.shape}")
    return _sum_of_products([x, y], dtype)


def matmul(a: Any, b: Any) -> Array:
    """Multiply two matrices, or two stacks of them."""
    (a, b), dtype = _floats(a, b)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"exact.matmul takes matrices that fit, not shapes {a.shape} and {b.shape}")
    with np.errstate(all="ignore"):
        bracket = _bracket_wide if dtype == np.float64 else _bracket_narrow
        low, high = (end.astype(dtype) for end in bracket(a.astype(np.float64), b.astype(np.float64)))
    rows = np.broadcast_to(a, (*high.shape[:-1], a.shape[-1]))
    columns = np.broadcast_to(b, (*high.shape[:-2], *b.shape[-2:]))
    for *stack, i, j in np.argwhere((low != high) | (np.signbit(low) != np.signbit(high))):
        high[(*stack, i, j)] = _sum_of_products([rows[(*stack, i)], columns[(*stack, ..., j)]], dtype)
    return high


def linear(x: Any, weight: Any, bias: Any = None) -> Array:
    """Compute `x @ weight.T + bias`, as in `torch.nn.functional.linear`."""
    x, weight = np.asarray(x), np.asarray(weight)
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    if bias is not None:
        rows = np.column_stack([rows, np.ones(len(rows), x.dtype)])
        weight = np.column_stack([weight, bias])
    return matmul(rows, weight.T).reshape(*x.shape[:-1], len(weight))


def _floats(*values: Any) -> tuple[list[Array], np.dtype[Any]]:
    arrays = [np.asarray(value) for value in values]
    for array in arrays:
        if array.dtype.name not in ("float16", "float32", "float64"):
            raise TypeError(f"bitsweep.exact takes float16, float32 or float64 values, not {array.dtype}")
    return arrays, np.result_type(*(array.dtype for array in arrays))


def _sum_of_products(factors: list[Array], dtype: np.dtype[Any]) -> Any:
    """Sum one vector, or two multiplied entry by entry."""
    total, nonfinite = 0, 0.0
    # Once glibc has freed a block this large, it stops returning each chunk's memory to the kernel.
    np.empty(64 * _CHUNK)
    with np.errstate(all="ignore"):
        for start in range(0, len(factors[0]), _CHUNK):
            chunks = [factor[start : start + _CHUNK].astype(np.float64) for factor in factors]
            if dtype != np.float64 and len(chunks) == 2:
                chunks = [chunks[0] * chunks[1]]  # float64 holds the product of narrower floats exactly.
            if all(np.isfinite(chunk).all() for chunk in chunks):
                total += _total(chunks)
            else:
                # Beside an infinity only a finite value's sign counts, and its size could overflow.
                signs = [np.where(np.isfinite(chunk), np.sign(chunk), chunk) for chunk in chunks]
                nonfinite += float(np.prod(signs, axis=0).sum())
        return _rounded(total, dtype) if math.isfinite(nonfinite) else dtype.type(nonfinite)


def _total(factors: list[Array]) -> int:
    """Cut the mantissas into short digits, multiply those out, and add the terms that share an exponent."""
    width = _PRODUCT_BITS // len(factors)
    mantissas, exponents = zip(*map(np.frexp, factors), strict=True)
    places, *others = (_digits(mantissa, width) for mantissa in mantissas)
    for digits in others:
        places = [
            builtins.sum(p * digits[place - i] for i, p in enumerate(places) if 0 <= place - i < len(digits))
            for place in range(len(places) + len(digits) - 1)
        ]
    bins = np.sum(exponents, axis=0, dtype=np.intp)
    lowest = int(bins.min())
    bins -= lowest
    total = 0
    for place, terms in enumerate(places, len(factors)):
        sums = np.bincount(bins, terms).tolist()
        total += builtins.sum(int(s) << e for e, s in enumerate(sums) if s) << _SCALE + lowest - place * width
    return total


def _digits(mantissas: Array, width: int) -> list[Any]:
    """Cut mantissas into whole numbers below 2**width, most significant first. This uses up `mantissas`."""
    digits = []
    for _ in range(math.ceil(53 / width)):
        mantissas *= 2.0**width
        digits.append(np.trunc(mantissas))
        mantissas -= digits[-1]
    return digits


def _rounded(total: int, dtype: np.dtype[Any]) -> Any:
    """Round a total to nearest, ties to even. Going through float64 first would round twice."""
    info = np.finfo(dtype)
    last_bit = max(total.bit_length() - 1, _SCALE + info.minexp) - info.nmant
    size = np.ldexp(float(round(Fraction(abs(total), 1 << last_bit))), last_bit - _SCALE)
    return dtype.type(-size if total < 0 else size)


def _bracket_narrow(a: Array, b: Array) -> tuple[Array, Array]:
    """Bound `a @ b`, whose products are exact. The bounds hold for any order of adding."""
    product = a @ b
    error = np.linalg.norm(a, axis=-1, keepdims=True) * np.linalg.norm(b, axis=-2, keepdims=True)
    error *= (a.shape[-1] + 1) * _EPS
    return product - error, product + error


def _bracket_wide(a: Array, b: Array) -> tuple[Array, Array]:
    """Bound `a @ b` for float64 values. The leading bits come from slices that BLAS multiplies exactly."""
    length = a.shape[-1]
    width = (52 - length.bit_length()) // 2
    (a1, a2, a3, a_top), (b1, b2, b3, b_top) = _slices(a, -1, width), _slices(b, -2, width)
    first, second = a1 @ b1, a1 @ b2 + a2 @ b1
    lead = first + second
    # Knuth's two-sum recovers what that addition rounded away.
    absorbed = lead - first
    rest = (first - (lead - absorbed)) + (second - absorbed) + (a1 @ b3 + a2 @ (b2 + b3) + a3 @ b)
    error = _EPS * (3 * length * (length + 2) * 4.0**-width * a_top * b_top + 2 * np.abs(rest))
    return lead + (rest - error), lead + (rest + error)


def _slices(x: Array, axis: int, width: int) -> tuple[Array, Array, Array, Array]:
    """Split `x` into two slices of `width` bits below each line's top, and a remainder. Return that top too.

    The top is NaN where products could leave float64's range, which leaves those entries to the exact sum.
    """
    largest = np.abs(x).max(axis, keepdims=True, initial=0)
    exponent = np.frexp(largest)[1]
    top = np.ldexp(1.0, exponent)
    unit = top * 2.0**-width
    first = np.trunc(x / unit) * unit
    rest = x - first
    unit *= 2.0**-width
    second = np.trunc(rest / unit) * unit
    return first, second, rest - second, np.where(np.abs(exponent) < 400, top * np.sign(largest), np.nan)
