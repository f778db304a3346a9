import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitsweep.method.draws import draw

shapes = st.lists(st.integers(1, 9), min_size=1, max_size=4)


@settings(derandomize=True, deadline=None)
@given(shapes, st.data(), st.sampled_from(["normal", "uniform"]))
def test_a_value_does_not_depend_on_any_dimensions_length(shape, data, kind):
    larger = [length + data.draw(st.integers(0, 5)) for length in shape]
    corner = tuple(slice(length) for length in shape)
    assert np.array_equal(
        draw(kind, tuple(larger), 3, 1, "float32")[corner], draw(kind, tuple(shape), 3, 1, "float32")
    )


def test_values_do_not_depend_on_where_chunks_end():
    assert np.array_equal(
        draw("normal", (3, 70_000), 0, 1, "float64")[:, :5], draw("normal", (3, 5), 0, 1, "float64")
    )
    assert np.array_equal(
        draw("normal", (70_000,), 0, 1, "float64")[:40_000], draw("normal", (40_000,), 0, 1, "float64")
    )


def test_the_bytes_never_change():
    """Stored sweeps compare by digest, so these are part of the format."""
    data = b"".join(draw(kind, (300, 300), 7, 2, "float64").tobytes() for kind in ("normal", "uniform"))
    assert (
        hashlib.sha256(data).hexdigest() == "851bc42a01932534d08929d451246cffd5046352c0a0ad4b9d314e9d2496ca42"
    )


def test_draws_are_normal_and_independent():
    x, other_call, other_seed = (
        draw("normal", (1000, 500), *key, "float64") for key in ((0, 1), (0, 2), (1, 1))
    )
    assert abs(x.mean()) < 0.01
    assert abs(x.var() - 1) < 0.01
    assert abs((x**4).mean() - 3) < 0.06
    for other in (other_call, other_seed, np.roll(x, 1, 0), np.roll(x, 1, 1)):
        assert abs((x * other).mean()) < 0.01
    assert len(np.unique(x)) == x.size


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_uniform_values_stay_below_one(dtype):
    x = draw("uniform", (200_000,), 0, 1, dtype)
    assert x.dtype == dtype
    assert 0 <= x.min() < 0.001
    assert 0.999 < x.max() < 1
