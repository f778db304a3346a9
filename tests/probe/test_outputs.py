"""All of an output counts: text, masks, complex halves and shapes. What does not is named."""

import types

import numpy as np
import pytest
import torch

import bitsweep
from bitsweep.core.errors import TaskError

X = np.random.default_rng(0).standard_normal((8, 6)).astype(np.float32)


def only_threshold(fn, x=X, **options):
    [threshold] = bitsweep.check(fn, x, **options).thresholds
    return threshold


@pytest.mark.parametrize(
    ("form", "index"),
    [
        (lambda word, n: word, ()),
        (lambda word, n: word.encode(), ()),
        (lambda word, n: [word] * n, (0,)),
        (lambda word, n: (word,) * n, (0,)),
        (lambda word, n: ("a", word, "b", "c"), (1,)),
        (lambda word, n: np.array([word] * n), (0,)),
        (lambda word, n: [["a", word]] * n, (0, 1)),
    ],
    ids=["alone", "bytes", "list", "tuple", "tuple of a fixed length", "array", "nested"],
)
def test_text_is_compared_and_has_a_flip_and_no_size(form, index):
    threshold = only_threshold(lambda x: {"y": x, "answer": form("yes" if len(x) < 3 else "no", len(x))})
    assert (threshold.size, threshold.fields, threshold.verdict) == (3, ("answer",), "not_rounding")
    assert (threshold.flip.index, threshold.flip.values, threshold.max_abs) == (index, ("yes", "no"), None)


def test_a_mask_is_compared():
    threshold = only_threshold(lambda x: np.ma.masked_where(x > (0 if len(x) < 5 else 0.5), x))
    assert (threshold.size, threshold.fields, threshold.verdict) == (5, ("output.mask",), "not_rounding")


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [torch.complex32, torch.complex64, torch.complex128])
def test_the_imaginary_half_is_compared(dtype):
    threshold = only_threshold(
        lambda x: torch.complex(x, x * (1 if len(x) < 4 else -1)).to(dtype), torch.tensor(X)
    )
    assert (threshold.size, threshold.verdict) == (4, "not_rounding")


def test_complex_inputs_are_nudged_and_widened():
    z = (X + 1j * X[::-1]).astype(np.complex64)
    threshold = only_threshold(lambda z: (z if len(z) < 4 else z[:, ::-1]).cumsum(1)[:, -1], z)
    assert (threshold.verdict, "float64" in threshold.evidence) == ("rounding", True)


@pytest.mark.parametrize(
    ("odd", "shape"),
    [(lambda x: x[:, :2], (4, 2)), (lambda x: x[:3], (3, 6)), (lambda x: x.reshape(4, 2, 3), (4, 2, 3))],
    ids=["columns", "rows", "same bytes"],
)
def test_a_shape_that_changes_at_one_size_is_a_finding(odd, shape):
    series = bitsweep.check(lambda x: odd(x) if len(x) == 4 else x, X)
    assert [(t.size, t.verdict, t.shapes) for t in series.thresholds] == [
        (4, "not_rounding", ((3, 6), shape)),
        (5, "not_rounding", (shape, (5, 6))),
    ]
    assert series.bit_classes == (((1, 3), (5, 8)), ((4, 4),))


def test_a_field_that_goes_missing_is_a_finding():
    threshold = only_threshold(lambda x: {"y": x, "extra": x if len(x) < 6 else None})
    assert (threshold.size, threshold.shapes, threshold.verdict) == (6, ((5, 6), None), "not_rounding")


@pytest.mark.parametrize("sizes", ["1..2", "2..3", "1..8"])
def test_a_second_dimension_that_follows_the_size_is_still_refused(sizes):
    with pytest.raises(TaskError, match="only out_dims may follow the size"):
        bitsweep.check(lambda x: x @ x.T, X, sizes=sizes)


def test_what_is_passed_over_is_named_unless_it_was_ignored():
    def output(x):
        return {
            "y": x,
            "tags": {len(x)},
            "cache": types.SimpleNamespace(keys=x, length=len(x)),
            "own": {1},
            "none": None,
        }

    series = bitsweep.check(output, X, compare={"own": "ignore"})
    assert (series.verdict, series.output.passed_over) == ("no_change", ("cache.length", "tags"))
    assert "cache.length and tags" in series.summary


def decode(x, as_tuple):
    """Greedy decoding in which rounding flips the second token from 3 rows on, and all that follows from it."""
    tokens, logits = [], []
    for step in range(4):
        scores = torch.cat([x[:, :1] + 9 if step != 1 else x[:, :1].abs() + 9, x[:, 1:]], 1)
        if step == 1:
            scores[:, 1] = scores[:, 0] * (1 + torch.finfo(x.dtype).eps * (len(x) >= 3))
        logits.append(scores + (100 * tokens[1][:, None] if step > 1 else 0))
        tokens.append(logits[-1].argmax(1))
    return {"tokens": torch.stack(tokens, 1), "logits": tuple(logits) if as_tuple else torch.stack(logits, 1)}


@pytest.mark.parametrize("as_tuple", [False, True])
def test_a_token_flip_has_its_margins_and_what_follows_it_is_not_compared(as_tuple):
    threshold = only_threshold(lambda x: decode(x, as_tuple), torch.tensor(X))
    flip = threshold.flip
    assert (flip.field, flip.index, flip.values, threshold.verdict) == ("tokens", (0, 1), (0, 1), "rounding")
    assert flip.margins[0] == 0 < flip.margins[1] <= threshold.max_abs < 1e-5


def test_sizes_are_given_by_field():
    def both(x):
        scale = 1 + np.finfo(x.dtype).eps * (len(x) > 2)
        return {"small": x * np.float32(1e-6) * scale**4, "large": x * scale}

    sizes = only_threshold(both).eps_by_field
    assert 0.5 < sizes["large"] < 2 < sizes["small"] < 6


def test_assert_invariant_fails_when_a_size_raises():
    def picky(x):
        assert len(x) <= 2, "too many"
        return x

    with pytest.raises(AssertionError, match=r"raised at batch size 3\.\.8: AssertionError: too many"):
        bitsweep.assert_invariant(picky, X)
