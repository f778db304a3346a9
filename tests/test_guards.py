"""`assert_invariant` as a test suite uses it: keyword arguments, allowing rounding, and the usual slips."""

from collections import UserDict

import numpy as np
import pytest
import torch
from torch import nn

import bitsweep
from bitsweep.core.errors import TaskError


class Encoder(nn.Module):
    """It takes a tokenizer's output as keywords, and rounds in another way from 3 rows on."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 16)

    def forward(self, input_ids, attention_mask=None, scale=1.0):
        x = self.table(input_ids) * attention_mask[..., None] * scale
        return x * 0.1 if len(x) < 3 else x / 10


@pytest.fixture
def encoding():
    """A tokenizer's `BatchEncoding` is a `UserDict` too."""
    return UserDict(input_ids=torch.randint(50, (6, 5)), attention_mask=torch.ones(6, 5, dtype=torch.long))


def test_keyword_arguments_are_sliced_and_give_the_sizes(encoding):
    series = bitsweep.check(Encoder(), kwargs=encoding)
    assert ([t.size for t in series.thresholds], series.measured) == ([3], ((1, 6),))


def test_in_dims_names_keywords_and_positions():
    seen = set()

    def note(x, *, by_column, whole, flag):
        seen.add((x.shape, by_column.shape, whole.shape, flag))
        return x

    keywords = {"by_column": np.ones((7, 2)), "whole": np.ones(9), "flag": True}
    bitsweep.check(note, np.ones((2, 5)), kwargs=keywords, in_dims={"by_column": 1, "whole": None})
    assert seen == {((n, 5), (7, n), (9,), True) for n in (1, 2)}


def test_rounding_passes_only_if_it_is_allowed(encoding):
    with pytest.raises(AssertionError, match="rounding"):
        bitsweep.assert_invariant(Encoder(), kwargs=encoding)
    assert bitsweep.assert_invariant(Encoder(), kwargs=encoding, allow="rounding").verdict == "rounding"


def raises_at_three(x):
    if len(x) == 3:
        raise RuntimeError("no kernel")
    return x


@pytest.mark.parametrize(
    ("fn", "said"),
    [
        (lambda x: x - x.mean(0), "not rounding"),
        (lambda x: x + torch.rand(()), "nondeterministic"),
        (lambda x: x * torch.nan, "undetermined"),
        (raises_at_three, "no kernel"),
    ],
)
def test_allowing_rounding_allows_nothing_worse(fn, said):
    with pytest.raises(AssertionError, match=said):
        bitsweep.assert_invariant(fn, torch.randn(5, 4), allow="rounding")


def test_an_encoding_as_an_argument_is_shown_the_right_form(encoding):
    with pytest.raises(TaskError, match="kwargs=encoding"):
        bitsweep.assert_invariant(Encoder(), encoding)


def test_an_unpacked_encoding_is_shown_the_right_form(encoding):
    with pytest.raises(TypeError, match=r"kwargs=encoding in place of \*\*encoding"):
        bitsweep.assert_invariant(Encoder(), **encoding)


def test_a_function_that_takes_a_dict_still_gets_it(encoding):
    bitsweep.assert_invariant(lambda batch: batch["input_ids"] * 2.0, dict(encoding))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"allow": "not_rounding"}, 'write allow="rounding"'),
        ({"alow": "rounding"}, 'did you mean "allow"'),
        ({"kwargs": [1]}, "kwargs must be a dict"),
        ({"kwargs": {"mask": np.ones(4)}, "in_dims": {"masks": 0}}, "'masks', which is no argument"),
    ],
)
def test_a_wrong_option_is_named(options, said):
    with pytest.raises((TaskError, TypeError), match=said):
        bitsweep.assert_invariant(lambda x, **_: x, np.ones(4), **options)


class ByArray:
    __slots__ = ("_read",)

    def __init__(self, values):
        self._read = lambda: values

    def __array__(self, dtype=None, copy=None):
        return self._read()


class ByDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@pytest.mark.parametrize("kind", [ByArray, ByDLPack])
def test_any_output_that_exports_its_values_is_an_array(kind):
    x = np.random.default_rng(0).standard_normal((5, 32), np.float32)
    series = bitsweep.check(lambda x: {"y": kind(x * 0.1 if len(x) < 4 else x / 10)}, x)
    assert [(t.size, t.fields, t.verdict) for t in series.thresholds] == [(4, ("y",), "rounding")]
