import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bitsweep import exact

DTYPES = ["float16", "float32", "float64"]


def nearest(value, dtype):
    """By bisection over the bit patterns, which shares nothing with the code under test."""
    word = f"u{np.dtype(dtype).itemsize}"
    low, infinity = 0, int(np.array(np.inf, dtype).view(word))

    def at(bits):
        if bits == infinity:
            return Fraction(2) ** np.finfo(dtype).maxexp
        return Fraction(float(np.array(bits, word).view(dtype)))

    high = infinity
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if at(middle) <= abs(value) else (low, middle)
    best = min((low, high), key=lambda bits: (abs(at(bits) - abs(value)), bits % 2))
    size = np.array(best, word).view(dtype)[()]
    return -size if value < 0 else size


def true_dot(x, y):
    pairs = list(zip(x.tolist(), y.tolist(), strict=True))
    special = [a * b for a, b in pairs if not (math.isfinite(a) and math.isfinite(b))]
    if special:
        return x.dtype.type(sum(special))
    return nearest(sum(Fraction(a) * Fraction(b) for a, b in pairs), x.dtype)


def true_matmul(a, b):
    return np.array([[true_dot(row, column) for column in b.T] for row in a])


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    assert ((np.signbit(actual) == np.signbit(expected)) | np.isnan(expected)).all()


@st.composite
def matrices(draw):
    """Values over the whole range, or powers of two and their neighbours, which cancel and tie."""
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    info, width = np.finfo(dtype), dtype.itemsize * 8
    ties = [sign * value for sign in (1, -1) for value in (0, 1, 3, info.eps / 2, 1 + info.eps, info.eps**2)]
    edges = [info.max, -info.max, info.smallest_subnormal, -info.smallest_subnormal, 0.5, 1]
    kinds = [
        st.floats(width=width),
        st.floats(width=width, allow_nan=False, allow_infinity=False),
        st.floats(-4, 4, width=width),
        *(st.sampled_from([float(dtype.type(value)) for value in values]) for values in (ties, edges)),
    ]
    elements, length = draw(st.sampled_from(kinds)), draw(st.integers(0, 6))
    return [
        draw(arrays(dtype, shape, elements=elements, fill=st.nothing()))
        for shape in ((2, length), (length, 2))
    ]


@settings(max_examples=500, deadline=None, derandomize=True)
@given(matrices())
def test_results_are_the_nearest_to_those_of_fractions(operands):
    a, b = operands
    assert_same_bits(exact.sum(a), true_dot(a.ravel(), np.ones(a.size, a.dtype)))
    assert_same_bits(exact.dot(a[0], b[:, 0]), true_dot(a[0], b[:, 0]))
    assert_same_bits(exact.matmul(a, b), true_matmul(a, b))


@pytest.mark.parametrize(("dtype", "tie", "beyond"), [("float32", -24, -80), ("float64", -53, -200)])
def test_it_rounds_once(dtype, tie, beyond):
    x, above = np.array([1, 2.0**tie, 2.0**beyond], dtype), 1 + 2.0 ** (tie + 1)
    assert exact.sum(x[:2]) == 1
    assert exact.sum(x) == above
    assert exact.matmul(x[None], np.ones((3, 1), dtype)) == above


@pytest.mark.parametrize("dtype", DTYPES)
def test_long_vectors_of_full_mantissas_lose_nothing(dtype):
    # Equal values, all of whose bits are set, fill one bin as far as it can be filled.
    value, count = np.nextafter(np.array(1, dtype), 0, dtype=dtype), 100_001
    x = np.append(np.full(count, value), np.full(count, -1, dtype))
    assert exact.sum(x) == nearest(count * (Fraction(float(value)) - 1), dtype)
    assert exact.dot(x, abs(x)) == nearest(count * (Fraction(float(value)) ** 2 - 1), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_layer_whose_sums_cancel_is_exact(dtype):
    random = np.random.default_rng(0)
    x, weight = (random.standard_normal(shape).astype(dtype) for shape in ((2, 3, 300), (4, 300)))
    bias = -(x[0, 0] @ weight.T)
    rows = np.column_stack([x.reshape(6, -1), np.ones(6, dtype)])
    expected = true_matmul(rows, np.column_stack([weight, bias]).T).reshape(2, 3, 4)
    assert_same_bits(exact.linear(x, weight, bias), expected)


def test_stacks_broadcast_in_the_exact_sum_too():
    a = np.array([[[1, 2.0**-24, 2.0**-80]], [[1, 2.0**-24, -(2.0**-80)]]], np.float32)
    assert exact.matmul(a, np.ones((3, 2), np.float32)).tolist() == [[[1 + 2.0**-23] * 2], [[1.0] * 2]]


def test_other_arrays_are_refused():
    with pytest.raises(TypeError, match="not int64"):
        exact.sum(np.arange(3))
    with pytest.raises(ValueError, match=r"\(2,\) and \(3,\)"):
        exact.dot(np.ones(2), np.ones(3))
    with pytest.raises(ValueError, match="matrices that fit"):
        exact.matmul(np.ones((2, 3)), np.ones((2, 3)))
