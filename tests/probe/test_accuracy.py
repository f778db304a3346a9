import math

import numpy as np
import pytest
import torch

import bitsweep
from bitsweep import exact

X = np.random.default_rng(0).standard_normal((8, 32)).astype(np.float32)
W = np.random.default_rng(1).standard_normal((4, 32)).astype(np.float32)


def errors(series):
    return [(accuracy.size, accuracy.reference, accuracy.max_abs) for accuracy in series.accuracy]


def test_it_is_measured_on_both_sides_of_a_threshold_and_at_the_largest_size():
    series = bitsweep.check(lambda x: x + (len(x) >= 4) / 2, np.full((8, 2), 4.0), reference=lambda x: x)
    assert errors(series) == [(3, "task", 0), (4, "task", 0.5), (8, "task", 0.5)]
    assert series.accuracy[-1].max_rel == 0.125


def test_only_an_exact_function_itself_is_labelled_exact():
    def check(reference):
        return bitsweep.check(lambda x, w: x @ w.T, X, W, in_dims=(0, None), sizes=[8], reference=reference)

    [direct], [wrapped] = check(exact.linear).accuracy, check(lambda x, w: exact.linear(x, w)).accuracy
    assert (direct.reference, wrapped.reference) == ("exact", "task")
    truth = (X.astype(np.float64) @ W.T.astype(np.float64)).astype(np.float32)
    assert direct.max_abs == wrapped.max_abs == pytest.approx(np.abs(X @ W.T - truth).max(), rel=0.5)


def test_without_a_reference_it_is_a_float64_run():
    x = torch.from_numpy(X)
    [accuracy] = bitsweep.check(lambda x: x / 3, x).accuracy
    assert (accuracy.reference, accuracy.max_abs) == ("float64", (x / 3 - x.double() / 3).abs().max())


@pytest.mark.parametrize(
    ("fn", "x"),
    [
        (lambda x: x / 3, X.astype(np.float64)),
        (lambda x: (x / 3).astype(np.float32), X),
        (lambda x: x.argmax(-1), X),
    ],
)
def test_a_run_that_is_no_wider_is_no_reference(fn, x):
    assert bitsweep.check(fn, x).accuracy == ()


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: x[:, :2], "the shape (8, 2)"),
        (lambda x: {"other": x}, "the fields ['other']"),
        (lambda x: None, "None"),
    ],
)
def test_a_reference_that_cannot_be_used_is_reported_and_replaced(reference, problem):
    series = bitsweep.check(lambda x: x / 3, X, reference=reference)
    assert series.verdict == "no_change"
    assert problem in series.reference_error
    assert [accuracy.reference for accuracy in series.accuracy] == ["float64"]


def test_a_reference_may_write_to_its_arguments():
    def reference(x, w):
        w *= 2
        return x * w

    series = bitsweep.check(lambda x, w: x * w * 2, X, W[0], in_dims=(0, None), reference=reference)
    assert errors(series) == [(8, "task", 0)]


def test_nonfinite_values_count_only_where_the_reference_differs():
    x = np.array([[1, np.nan, -np.inf]] * 2)
    assert errors(bitsweep.check(lambda x: x, x, reference=lambda x: x)) == [(2, "task", 0)]
    assert errors(bitsweep.check(lambda x: x, x, reference=np.nan_to_num)) == [(2, "task", math.inf)]
