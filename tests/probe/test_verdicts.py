"""Rounding or not: the controls decide, and not the size of the difference."""

import numpy as np
import pytest
import torch
from torch import nn

import bitsweep


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def reorders(x, at=8):
    """Each row's sum, added in another order from a planted size: rounding on every CPU."""
    return (
        x.sum(1, keepdim=True)
        if len(x) < at
        else x.flip(1).reshape(len(x), 4, -1).sum(2).sum(1, keepdim=True)
    )


def test_another_order_of_adding_is_rounding():
    series = bitsweep.check(reorders, torch.randn(16, 64))
    [threshold] = series.thresholds
    assert (threshold.previous, threshold.size, series.verdict) == (7, 8, "rounding")
    assert 0 < threshold.max_eps < 16
    assert "float64" in series.evidence


def test_dropout_left_on_is_nondeterministic_and_has_no_thresholds():
    series = bitsweep.check(nn.Sequential(nn.Linear(16, 64), nn.Dropout()), torch.randn(8, 16))
    assert (series.verdict, series.nondeterministic_from, series.thresholds) == ("nondeterministic", 1, ())
    assert "dropout" in series.evidence
    assert not series.digests


def test_nondeterminism_is_reported_from_its_first_size():
    series = bitsweep.check(lambda x: x + (len(x) >= 5) * torch.rand_like(x), torch.randn(9, 8))
    assert (series.verdict, series.nondeterministic_from, series.thresholds) == ("nondeterministic", 5, ())


def test_batch_norm_in_training_mode_is_not_rounding():
    series = bitsweep.check(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), torch.randn(12, 8))
    assert series.verdict == "not_rounding"
    assert {threshold.verdict for threshold in series.thresholds} == {"not_rounding"}
    assert [error.size for error in series.errors] == [1]
    assert series.measured == ((2, 12),)
    assert series.depends_on_other_rows
    assert "BatchNorm1d `1` is in training mode" in series.evidence


def attend(x, mask, masked=True, **softmax):
    scores = x @ x.transpose(1, 2) / 4
    if masked:
        scores = scores.masked_fill(~mask[:, None], -torch.inf)
    # The same sum in another order from length 12, whatever the CPU's kernels do.
    scores, values = (scores, x) if x.shape[1] < 12 else (scores.flip(-1), x.flip(1))
    return (scores.softmax(-1, **softmax).to(x.dtype) @ values)[:, :6]


def padded(label="padding", **options):
    x, mask = torch.randn(4, 20, 16), (torch.arange(20) < 6).expand(4, 20)
    return bitsweep.check(
        lambda x, mask: attend(x, mask, **options),
        x,
        mask,
        sizes="6..20",
        in_dims=1,
        compare="whole",
        label=label,
    )


@pytest.mark.parametrize("label", ["padding", "length"])
def test_padding_without_a_mask_is_not_rounding(label):
    series = padded(label, masked=False)
    assert series.verdict == "not_rounding"
    assert "mask" in series.evidence


def test_a_cast_inside_masked_attention_is_widened_too():
    series = padded(dtype=torch.float32)
    assert series.thresholds
    assert series.verdict == "rounding"


def test_large_rounding_is_not_a_logic_error():
    points = torch.randn(32, 16) + 1000
    series = bitsweep.check(torch.cdist, points, points[:20], in_dims=(0, None))
    assert max(threshold.max_abs for threshold in series.thresholds) > 0.1
    assert series.verdict == "rounding"


def test_a_correct_mixture_of_experts_is_rounding_though_other_rows_matter():
    router, experts = nn.Linear(64, 2), torch.randn(2, 64)

    def mixture(x):
        chosen, output = router(x).argmax(1), x.new_zeros(len(x), 1)
        for index, expert in enumerate(experts):
            if (rows := chosen == index).any():
                output[rows] = reorders(x[rows] * expert, at=int(1 + 1e9 * (rows.sum() % 2)))
        return output

    series = bitsweep.check(mixture, torch.randn(23, 64))
    assert series.verdict == "rounding"
    assert series.depends_on_other_rows


@pytest.mark.parametrize("error", [1e-6, 1e-9, 1e-11])
def test_a_tiny_logic_error_under_rounding_is_not_rounding(error):
    series = bitsweep.check(lambda x: reorders(x) + error * (len(x) >= 8), torch.randn(12, 64))
    assert series.verdict == "not_rounding"


def test_one_logic_error_among_rounding_thresholds_is_told_apart():
    series = bitsweep.check(
        lambda x: reorders(x, at=4) * (1.000001 if len(x) >= 9 else 1), torch.randn(12, 64)
    )
    assert [(t.size, t.verdict) for t in series.thresholds] == [(4, "rounding"), (9, "not_rounding")]


def test_float64_rounding_is_rounding_and_a_float64_bug_is_not_rounding():
    x = torch.randn(12, 64, dtype=torch.float64)
    assert bitsweep.check(reorders, x).verdict == "rounding"
    assert bitsweep.check(lambda x: x + 1e-10 * (len(x) > 5), x).verdict == "not_rounding"


def tie(x):
    """Two scores that are equal but for rounding, and so a choice that rounding makes."""
    return torch.cat([reorders(x, at=64), x.sum(1, keepdim=True)], 1).argmax(1)


@pytest.mark.parametrize("model", [tie, lambda x: tie(x)[:, None] * x], ids=["in the output", "inside"])
def test_a_choice_that_rounding_flips_is_rounding(model):
    series = bitsweep.check(model, torch.randn(64, 64), sizes=[63, 64])
    assert series.verdict == "rounding"
    assert "near tie" in series.evidence


def test_a_flip_that_float64_does_not_repeat_is_a_near_tie_and_not_harmless():
    def route(x):
        score = x[:, :1] if len(x) < 4 else (x[:, :1] + 4096) - 4096
        return torch.cat([score, x[:, :1] + 1e-6], 1).argmax(1, keepdim=True) * x

    series = bitsweep.check(route, torch.full((6, 3), 1.0004))
    assert (series.verdict, series.thresholds[0].amplified) == ("rounding", True)
    assert "argmax" in series.evidence


def test_a_numpy_cast_that_cannot_be_widened_is_never_called_a_bug():
    def total(x):
        x = x.astype(np.float32)
        return (x if len(x) < 4 else x[:, ::-1]).cumsum(1)[:, -1].astype(np.float64)

    x = np.random.default_rng(0).normal(size=(8, 512)).astype(np.float32)
    assert bitsweep.check(total, x).verdict == "rounding"
    assert bitsweep.check(lambda x: x - x.mean(0), x).verdict == "not_rounding"


def test_a_workload_that_cannot_run_in_float64_is_judged_by_nudging():
    def picky(x):
        assert x.dtype == torch.float32
        return reorders(x)

    series = bitsweep.check(picky, torch.randn(9, 64))
    assert series.verdict == "rounding"
    assert "changes at random" in series.evidence


@pytest.mark.parametrize(
    ("fn", "sizes"),
    [(torch.relu, [4]), (lambda x: x * torch.nan, None), (lambda x: x[:, :0], None)],
    ids=["one size", "all NaN", "empty"],
)
def test_agreement_that_shows_nothing_is_undetermined(fn, sizes):
    assert bitsweep.check(fn, torch.randn(4, 3), sizes=sizes).verdict == "undetermined"


def test_a_signed_zero_is_a_change():
    series = bitsweep.check(lambda x: torch.zeros_like(x) * (1 if len(x) < 3 else -1), torch.randn(4, 2))
    assert [(t.size, t.max_abs, t.verdict) for t in series.thresholds] == [(3, 0, "rounding")]
    assert "signs of zero" in series.evidence


def test_consequences_are_reported():
    def leaks(x):
        return x if len(x) < 3 else x.half()

    [threshold] = bitsweep.check(leaks, torch.tensor([[1.0, 1.0001, 0], [1e6, 2, 3], [0, 0, 0]])).thresholds
    assert threshold.dtypes == ("float32", "float16")
    assert threshold.nonfinite == (0, 1)
    assert threshold.argmax_flips


@pytest.mark.parametrize("label", ["batch size", "batch", "Zeilen"])
def test_position_dependence_is_reported_whatever_the_size_is_called(label):
    def tail(x):
        whole = len(x) // 4 * 4
        return torch.cat(
            [reorders(x[:whole], at=99), reorders(x[whole:], at=1) if whole < len(x) else x[:0, :1]]
        )

    x = torch.randn(23, 256)
    assert bitsweep.check(tail, x, label=label).position_dependent
    assert bitsweep.check(torch.relu, x, label=label).position_dependent is False
