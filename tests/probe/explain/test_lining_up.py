"""The operator to blame is found when a batch and its padding grow together, and under left padding."""

import numpy as np
import pytest

from bitsweep.method.alignment import Aligner
from support import probing

TASKS = """
import torch
from torch import nn
from bitsweep import SIZE, Workload

def pooled(case, left=False):
    layer = case.init(nn.Linear(8, 8))
    def run(x):
        return layer((x[:, -4 - len(x):] if left else x[:, : 4 + len(x)]).contiguous()).mean(1)
    return Workload(run, case.randn(case.max_size, 20, 8))

def positions_first(case):
    model = case.init(nn.ModuleDict({"positions": nn.Embedding(20, 8), "words": nn.Embedding(20, 8)}))
    def run(n):
        places = model["positions"](torch.arange(n + 3))
        return (model["words"](torch.tensor([0] * n + [5, 9, 2])) + places)[-1]
    return Workload(run, SIZE, compare="whole", label="padded length")

def regrouped(case):
    layer = case.init(nn.Embedding(50, 64))
    def run(n):
        groups = torch.arange(12).split(n)
        parts = [layer(group) for group in groups]
        return torch.cat([(p.flip(1) if k and n == 3 else p).cumsum(1)[:, -1] * 1 for k, p in enumerate(parts)])
    return Workload(run, SIZE, compare="whole")
"""


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    path = tmp_path_factory.mktemp("lining") / "lined.py"
    path.write_text(TASKS)
    tasks = ",".join(f"{path}:{name}" for name in ("pooled", "positions_first", "regrouped"))
    return probing.sweep(f"task={tasks}", "size=1..4", "trials=1", "params.left=false,true", "explain=true")


def places(series):
    return [threshold.cause.details["place"] for threshold in series.thresholds]


@pytest.mark.parametrize("left", [False, True])
def test_a_mean_over_a_growing_length_is_blamed_at_every_size(explained, left):
    found = places(probing.only(explained, "pooled", params_left=left))
    assert [(place["step"]["operator"], place["inputs_agree"]) for place in found] == [("mean", True)] * 3


def test_positions_that_ignore_left_padding_are_found_though_they_run_before_the_tokens(explained):
    series = probing.only(explained, "positions_first")
    assert [place["step"]["module"] for place in places(series)] == ["positions"] * 3
    assert "mask" not in series.evidence


def test_rows_that_are_grouped_anew_get_no_first_operator(explained):
    series = probing.only(explained, "regrouped")
    assert {threshold.verdict for threshold in series.thresholds} <= {"rounding"}
    assert not [t.cause.summary for t in series.thresholds if "first shows" in t.cause.summary]


@pytest.mark.parametrize("order", ["bhl", "lbh", "blh"])
@pytest.mark.parametrize("from_end", [False, True])
def test_a_flattened_batch_heads_and_length_are_lined_up(order, from_end):
    large = np.random.default_rng(0).standard_normal((3, 2, 7, 5))
    small = large[:2, :, -5:] if from_end else large[:2, :, :5]
    small, large = (np.einsum(f"bhlw->{order}w", x).reshape(-1, 5) for x in (small, large))
    match = Aligner((2, 3)).find(small * (1 + 1e-7), large)
    assert match.is_shown
    assert np.array_equal(large[match.places], small)


def test_values_that_match_nowhere_are_not_said_to_be_lined_up():
    random = np.random.default_rng(0)
    assert not Aligner((2, 3)).find(random.standard_normal((4, 5)), random.standard_normal((6, 5))).is_shown
