"""The manual's recipe for an HTTP endpoint, against a server on loopback with planted thresholds."""

import numpy as np
import pytest

from support.batching_server import serving
from support.manual import example
from support.probing import sweep

pytestmark = pytest.mark.slow

RECIPE = example("docs/language-models.md", "# endpoint.py")
WEIGHTS = np.random.default_rng(0).standard_normal((32, 128), np.float32)


def adds_backwards_from_three(rows):
    products = np.float32(rows)[:, None] * WEIGHTS
    return (products if len(rows) < 3 else products[..., ::-1]).cumsum(-1)[..., -1].tolist()


def scales_the_third_request(rows):
    return [(np.float32(row) * (1.5 if place == 2 else 1)).tolist() for place, row in enumerate(rows)]


def measured(write, model, *arguments):
    with serving(model) as url:
        task = f"task={write('endpoint.py', RECIPE)}:endpoint"
        [series] = sweep(
            task, f"params.url='{url}'", "framework=numpy", "size=1..4", "trials=1", *arguments
        ).series
    return series


@pytest.mark.parametrize(
    ("model", "verdict"),
    [(adds_backwards_from_three, "rounding"), (scales_the_third_request, "not_rounding")],
)
def test_the_number_of_requests_that_changes_a_reply_is_found_and_judged(write, model, verdict):
    series = measured(write, model)
    assert [(threshold.size, threshold.verdict) for threshold in series.thresholds] == [(3, verdict)]
    assert series.other_process and "threads" in series.unverified


def test_a_change_of_text_is_found_and_not_judged(write):
    def completes(prompts):
        return [prompt + (" Tom" if len(prompts) < 4 else " Tiger") for prompt in prompts]

    series = measured(write, completes, "params.prompt='A good name for a cat is'")
    [threshold] = series.thresholds
    assert (threshold.size, threshold.verdict) == (4, "undetermined")
    assert threshold.flip.values == ("A good name for a cat is Tom", "A good name for a cat is Tiger")
