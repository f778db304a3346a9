import numpy as np
import pytest

from bitsweep.method import logprobs
from bitsweep.method.fields import Field

UNIFORM = np.full((2, 3, 4), 0.25)
TOKENS = np.array([[2, 2, 0], [0, 0, 3]])


def side(probabilities, tokens=TOKENS, name="logprobs"):
    with np.errstate(divide="ignore"):
        return {name: Field(np.log(probabilities), "float64"), "tokens": Field(tokens, "int64")}


def test_the_gaps_are_those_of_the_chosen_tokens_and_the_divergence_that_of_all():
    moved = UNIFORM.copy()
    moved[0, 2] = moved[1, 1] = [0.5, 0.125, 0.125, 0.25]
    gaps = logprobs.gaps(side(UNIFORM), side(moved), "logprobs")
    assert (gaps.first, gaps.tokens) == ((1, 1), 6)
    assert (gaps.largest, gaps.mean) == pytest.approx((np.log(2), 2 * np.log(2) / 6))
    assert gaps.kl == pytest.approx(2 * 0.25 * np.log(2) / 6)


def test_a_token_that_both_sides_forbid_adds_nothing():
    first = np.broadcast_to([0.5, 0, 0.25, 0.25], UNIFORM.shape)
    assert logprobs.gaps(side(first), side(first), "logprobs").kl == 0


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        (side(UNIFORM), side(UNIFORM, TOKENS[::-1]), "logprobs"),
        (side(UNIFORM * 3), side(UNIFORM * 2), "logprobs"),
        (side(UNIFORM, name="hidden"), side(UNIFORM, name="hidden"), "hidden"),
        (side(UNIFORM, TOKENS.clip(0, 1)), side(UNIFORM, TOKENS.clip(0, 1)), "logprobs"),
    ],
    ids=["other tokens", "no distributions", "another field", "a mask"],
)
def test_no_figures_are_given_where_they_would_mean_nothing(first, second, name):
    assert logprobs.gaps(first, second, name) is None
