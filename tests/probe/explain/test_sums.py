"""Orders that are planted in plain NumPy, recovered from outside."""

from fractions import Fraction

import numpy as np
import pytest

from bitsweep.frameworks.numpy.backend import NumpyBackend
from bitsweep.method import addition_trees
from bitsweep.probe.backend.operation import Operation
from bitsweep.probe.explain import sums
from bitsweep.text import orders

BACKEND = NumpyBackend({"device": "cpu", "dtype": "float32"})


def draw(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def find(fn, *arguments, element=()):
    return sums.find(Operation(BACKEND, fn, arguments, np.asarray), element, lambda: None)


def in_words(order):
    return order.grouping and orders.grouping(order.grouping)


def in_sequence(x):
    return np.add.accumulate(x)[-1]


def in_lanes(lanes):
    return lambda x: in_sequence(in_sequence(x.reshape(-1, lanes)))


def in_blocks(length, inner=in_sequence):
    return lambda x: in_sequence(np.array([inner(x[k : k + length]) for k in range(0, len(x), length)]))


def pairwise(x):
    return x[0] if len(x) == 1 else pairwise(x[::2] + x[1::2])


def fused(a, b):
    total = np.float32(0)
    for product in a.astype(float) * b:
        total = np.float32(product + float(total))
    return total


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("add", "words"),
    [
        (in_sequence, "in sequence"),
        (in_lanes(4), "in 4 interleaved lanes, then added"),
        (in_blocks(24), "in 3 blocks of up to 24, each in sequence, then added"),
        (in_blocks(32, in_lanes(2)), "in 2 blocks of up to 32, each in 2 interleaved lanes, then added"),
        (pairwise, "pairwise"),
        (lambda x: in_sequence(x[::-1]), "one at a time, in another order than they are stored in"),
        (
            lambda x: in_lanes(4)(x[:60]) + x[60] + x[61] + x[62] + x[63],
            "in 4 interleaved lanes, then added (all but 4 of the terms)",
        ),
    ],
)
def test_a_planted_order_is_named_and_verified(add, words, dtype):
    order = find(lambda a, b: add(a * b), draw(64, dtype=dtype), draw(64, dtype=dtype, seed=1))
    assert (in_words(order), order.terms, order.fused, order.verified) == (words, 64, False, True)


def test_a_short_sum_is_written_out_with_its_bias():
    order = find(lambda x, bias: (x[0] + x[2] + bias[0]) + (x[1] + x[3]), draw(4), draw(1))
    assert (in_words(order), order.verified) == ("as ((0+2)+bias)+(1+3)", True)


def test_fusing_a_wide_accumulator_and_a_mean_are_told_apart():
    a, b = draw(32), draw(32, seed=1)
    assert (find(fused, a, b).fused, find(fused, a, b).verified) == (True, True)
    assert in_words(find(lambda x: np.float32(in_sequence(x.astype(float))), a)) == "in sequence, in float64"
    assert find(lambda x: in_sequence(x) / np.float32(24), a[:24]).verified


def test_one_value_of_a_product_is_found_and_the_operands_are_put_back():
    x, weight, bias = draw(3, 16), draw(16, 5, seed=1), draw(5, seed=2)
    before = [v.copy() for v in (x, weight, bias)]
    order = find(
        lambda x, w, b: in_sequence(x.T[:, :, None] * w[:, None]) + b, x, weight, bias, element=(1, 3)
    )
    assert (in_words(order), order.terms, order.verified) == ("in sequence", 16, True)
    assert all((a == b).all() for a, b in zip(before, (x, weight, bias), strict=True))


def test_an_order_whose_replay_gives_other_bits_is_not_verified():
    # The probes see a plain chain, but half of it is carried in float64.
    order = find(
        lambda x: np.float32(in_sequence(np.append(in_sequence(x[:16]), x[16:].astype(float)))), draw(32)
    )
    assert (in_words(order), order.verified, order.reason.kind) == ("in sequence", False, "replay_differs")


@pytest.mark.parametrize(
    ("fn", "dtype", "reason"),
    [
        (lambda x: np.exp(x).sum(), "float32", "not_a_sum"),
        (np.max, "float32", "not_a_sum"),
        (lambda x: np.float32(x.astype("float16").sum()), "float32", "narrower_type"),
        (lambda x: np.float32(sum(map(Fraction, x.tolist()))), "float32", "raised_on_probing_values"),
        (np.sum, "float16", "other_dtype"),
    ],
)
def test_what_has_no_order_says_why(fn, dtype, reason):
    order = find(fn, draw(32, dtype=dtype))
    assert order.grouping is None
    assert order.reason.kind == reason


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (in_sequence, "in sequence"),
        (in_lanes(32), "in 32 interleaved lanes, then added"),
        (
            in_blocks(4800, lambda x: pairwise(in_sequence(x.reshape(-1, 8)))),
            "in 42 blocks of up to 4,800, each in 8 interleaved lanes, then added",
        ),
    ],
)
def test_a_long_sum_is_laid_out_and_its_error_is_not_put_down_to_fusing(add, words):
    a, b = (abs(draw(200_000, seed=seed)) for seed in (0, 1))
    order = find(lambda a, b: add(a * b), a, b)
    assert (in_words(order), order.verified) == (words, True)
    assert order.error == pytest.approx(abs(float(add(a * b)) / (a.astype(float) @ b) - 1), abs=1e-12)
    assert order.fusing_moves < 1e-6


def test_a_long_sum_that_fits_no_layout_is_not_guessed():
    shuffled = np.random.default_rng(0).permutation(200_000)
    assert find(lambda x: in_sequence(x[shuffled]), draw(200_000)).grouping is None


def test_the_float64_multiply_add_rounds_once():
    a, b, c = (draw(500, dtype="float64", seed=seed) for seed in range(3))
    exact = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)]
    assert addition_trees.multiply_add(a, b, c).tolist() == exact != (a * b + c).tolist()
