"""Comparing in pieces gives the figures of a plain comparison, in little memory."""

import tracemalloc

import numpy as np
import pytest

from bitsweep.method import bits, pieces
from bitsweep.method.fields import Field


def change(a, b):
    return bits.change(*({"x": Field(side, side.dtype.name, "rows")} for side in (a, b)))


def steps(x):
    words = x.view(f"i{x.itemsize}").astype(object)
    return np.where(words < 0, -(words + 2 ** (8 * x.itemsize - 1)), words)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(90_000,), (3, 70_000), (40_000, 3), (9, 700, 20)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_the_figures_are_those_of_a_plain_comparison(dtype, shape, seed):
    rng = np.random.default_rng(seed)
    a = rng.standard_normal(shape).astype(dtype)
    a.flat[rng.integers(a.size, size=50 * seed)] = -np.inf
    b, places = a.copy(), rng.integers(a.size, size=12)
    b.flat[places] *= rng.choice([1.01, -1, 3] if seed else [1.002], 12).astype(dtype)
    b.flat[places[0]] = np.nan if seed == 2 else b.flat[places[0]]
    differs = (a != b) & np.isfinite(a) & np.isfinite(b)
    rows = np.flatnonzero((a != b).reshape(len(a), -1).any(1))
    found = change(a, b)
    gap = np.abs(a[differs].astype(float) - b[differs]).max()
    assert (found.rows, found.difference.max_abs) == ((rows[0], rows[-1]), gap)
    assert found.relative == gap / float(max(np.abs(a[np.isfinite(a)]).max(), np.abs(b[differs]).max()))
    assert found.difference.max_ulp == np.abs(steps(a[differs]) - steps(b[differs])).max()
    assert found.difference.argmax_flips == (None if a.ndim == 1 else (a.argmax(-1) != b.argmax(-1)).any())
    counts = tuple(int((~np.isfinite(side)).sum()) for side in (a, b))
    assert found.difference.nonfinite == (counts if counts[0] != counts[1] else None)


def test_comparing_takes_less_than_a_byte_a_value():
    a = np.random.default_rng(0).standard_normal((32, 2**17), np.float32)
    b = np.nextafter(a, np.float32(9))
    tracemalloc.start()
    try:
        assert change(a, b).difference.max_ulp == 1
        assert tracemalloc.get_traced_memory()[1] < a.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(), (0, 5), (23,), (5, 4), (2, 3, 11), (1, 1, 30)], ids=str)
def test_pieces_cover_an_array_in_order(shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    parts = list(pieces.on_host(values, 8))
    assert max(map(len, parts)) <= 8
    assert np.concatenate(parts).tolist() == values.ravel().tolist()
