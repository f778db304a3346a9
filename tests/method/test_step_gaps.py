"""The verdict on a whole step, on a small network whose gradient NumPy works out in several ways."""

import numpy as np
import pytest

from bitsweep.method import fields, nudges, step_gaps, thinning, verdicts
from bitsweep.method.step_gaps import StepPair
from bitsweep.protocol.commands import Inside


def step(seed, nudge=0.0, parts=1, scale=1.0, decay=0.0, rows=96, start=0):
    rng = np.random.default_rng(seed)
    x, target, *starts = (
        rng.standard_normal(shape, np.float32) for shape in [(96, 32), (96, 16), (32, 16), (32, 16)]
    )
    weight = nudges.nudged(starts[start] / 8, nudge, draw=0)
    gradient = np.zeros_like(weight)
    for own, wanted in zip(np.split(x[:rows], parts), np.split(target[:rows], parts), strict=True):
        output = np.tanh(own @ weight)
        gradient += own.T @ ((output - wanted) * (1 - output**2)) * np.float32(scale / rows)
    after = weight * np.float32(1 - decay) - np.float32(1e-3) * gradient / (abs(gradient) + np.float32(1e-8))
    values = {"start": weight, "gradients": gradient, "weights": after}
    packed = {
        name: fields.pack([{"w": thinning.thinned(own, "float32", 512, 512)}]) for name, own in values.items()
    }
    return Inside(rank=0, values=packed)


def evidence(seed, **change):
    pair = StepPair(step(seed), step(seed, **change))
    nudged = StepPair(step(seed, pair.nudge), step(seed, pair.nudge, **change))
    return pair.at_sight() or pair.under_nudge(nudged)


@pytest.mark.parametrize(
    ("change", "kind", "verdict"),
    [
        ({"parts": 3}, "step_redrawn", "rounding"),
        ({"parts": 3, "scale": 3}, "other_scale", "not_rounding"),
        ({"parts": 3, "scale": 1.0001}, "step_stays", "not_rounding"),
        ({"parts": 3, "decay": 1e-5}, "step_stays", "not_rounding"),
        ({"rows": 95}, "step_stays", "not_rounding"),
        ({"start": 1}, "other_start", "not_rounding"),
    ],
)
def test_rounding_is_told_from_logic_on_any_inputs(change, kind, verdict):
    found = [evidence(seed, **change) for seed in range(20)]
    assert {(each.kind, verdicts.verdict_of(each)) for each in found} == {(kind, verdict)}


def test_a_nudge_that_moved_nothing_shows_nothing():
    pair = StepPair(step(0), step(0, parts=3))
    assert pair.under_nudge(pair).kind == "step_unmoved"


def test_a_leap_in_the_gap_is_found_at_its_step_and_steady_growth_is_none():
    rng = np.random.default_rng(0)
    weights, noise = rng.standard_normal((2, 60, 1000))

    def leap(gaps):
        sides = (
            np.array(list(map(thinning.sketch, own))) for own in (weights, weights + noise * gaps[:, None])
        )
        return step_gaps.jump(*sides, parted_at=1)

    steady = 1e-7 * 1.3 ** np.arange(60)
    assert leap(steady) is None
    assert leap(steady * np.where(np.arange(1, 61) < 41, 1, 1e3))[0] == 41
