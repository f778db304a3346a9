import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from bitsweep.method import bits
from bitsweep.method.fields import Field, pack, unpack

seeded = settings(derandomize=True, deadline=None)
# Every bit pattern, NaN payloads and subnormals included.
matrices = st.sampled_from(["2", "4", "8"]).flatmap(
    lambda size: arrays.arrays(f"u{size}", arrays.array_shapes(min_dims=2, max_dims=2)).map(
        lambda x: x.view(f"f{size}")
    )
)


def fields(data, dtype=None):
    data = np.asarray(data)
    return {"output": Field(data, dtype or data.dtype.name, "rows")}


@seeded
@given(matrices)
def test_an_output_equals_its_copy(x):
    assert bits.change(fields(x), fields(x.copy())) is None


@seeded
@given(matrices, st.data())
def test_any_one_flipped_bit_is_found_in_its_row(x, data):
    y = x.copy()
    row, column = (data.draw(st.integers(0, length - 1)) for length in x.shape)
    words = y.view(f"u{x.itemsize}")
    words[row, column] ^= words.dtype.type(1 << data.draw(st.integers(0, 8 * x.itemsize - 1)))
    forward, back = bits.change(fields(x), fields(y)), bits.change(fields(y), fields(x))
    assert forward.rows == back.rows == (row, row)
    assert (forward.difference.max_abs, forward.difference.max_ulp) == (
        back.difference.max_abs,
        back.difference.max_ulp,
    )


@seeded
@given(*[st.floats(width=32, allow_nan=False, allow_infinity=False)] * 2)
def test_ulps_count_the_values_between(a, b):
    def rank(value):
        [word] = struct.unpack("I", struct.pack("f", value))
        return -(word & 0x7FFFFFFF) if word >> 31 else word

    change = bits.change(fields(np.float32([a])), fields(np.float32([b])))
    assert (change.difference.max_ulp if change else 0) == abs(rank(a) - rank(b))


@seeded
@given(matrices)
def test_packing_keeps_every_bit(x):
    [back] = unpack(pack([fields(x)]))
    assert back["output"].data.tobytes() == x.tobytes()
    assert back["output"][1:3] == (x.dtype.name, "rows")


def test_eps_is_relative_to_the_largest_magnitude():
    difference = bits.change(fields(np.float32([8, 1e-30])), fields(np.float32([8, 2.0**-19]))).difference
    assert difference.max_eps == pytest.approx(2)
    assert difference.max_ulp > 10**8


def test_bfloat16_is_measured_in_its_own_steps():
    a, b = (fields(np.float32([value]), "bfloat16") for value in (1, 1 + 2.0**-7))
    difference = bits.change(a, b).difference
    assert (difference.max_ulp, round(difference.max_eps)) == (1, 1)


def test_nonfinite_values_are_counted_and_left_out_of_the_size():
    difference = bits.change(fields([1.0, 2, 3]), fields([np.inf, np.nan, 3.5])).difference
    assert (difference.max_abs, difference.nonfinite) == (0.5, (0, 2))


def test_an_integer_change_has_a_flip_and_no_size():
    change = bits.change(fields([1, 2]), fields([1, 5]))
    assert (change.difference.flip.values, change.difference.max_abs, change.difference.max_eps) == (
        (2, 5),
        None,
        None,
    )
