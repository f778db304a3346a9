"""`check` and `assert_invariant`, and through them what a workload may take and return."""

import collections
import dataclasses
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import bitsweep
from bitsweep.core.errors import TaskError


def sizes(series):
    return [threshold.size for threshold in series.thresholds]


def step(x, at=5, dim=0):
    return x * (2 if x.shape[dim] >= at else 1)


def test_check_agrees_with_a_loop_on_the_same_inputs():
    layer, x = nn.Linear(128, 256), torch.randn(64, 128)
    with torch.no_grad():
        expected = [
            n for n in range(2, 65) if not torch.equal(layer(x[:n].clone())[:-1], layer(x[: n - 1].clone()))
        ]
    series = bitsweep.check(layer, x, sizes=range(1, 65))
    assert sizes(series) == expected
    assert (series.trials, series.settings["framework"]) == (1, "torch")


def test_assert_invariant_raises_the_summary():
    x = torch.randn(8, 4)
    assert bitsweep.assert_invariant(torch.relu, x).verdict == "no_change"
    with pytest.raises(AssertionError, match=r"(?s)bits change at batch size 5.*not rounding"):
        bitsweep.assert_invariant(step, x)
    with pytest.raises(AssertionError, match="undetermined"):
        bitsweep.assert_invariant(torch.relu, x, sizes=3)


def test_the_callers_model_generators_and_settings_are_left_as_they_were():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    model(torch.randn(3, 4)).sum().backward()
    x = torch.randn(6, 4)

    def state():
        tensors = [
            x,
            *model.state_dict().values(),
            *(p.grad for p in model.parameters()),
            torch.get_rng_state(),
        ]
        flags = [model.training, torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_num_threads()]
        addresses = [p.data_ptr() for p in model.parameters()]
        return (
            [t.numpy().tobytes() for t in tensors],
            flags,
            addresses,
            random.getstate(),
            np.random.get_state()[2],
        )

    def noisy(x):
        torch.rand(1), random.random(), np.random.rand()
        model(x.mul_(2)).sum().backward()
        return model(x)

    before = state()
    assert bitsweep.check(noisy, x, grad=True).verdict == "not_rounding"
    assert state() == before


def test_importing_bitsweep_loads_no_heavy_library():
    code = "import sys, bitsweep; bitsweep.check, bitsweep.load, bitsweep.remedies; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"ray", "hydra", "mlflow", "torch"}


@dataclasses.dataclass
class Result:
    hidden: torch.Tensor
    logits: torch.Tensor
    cache: object
    attentions: None = None


class Cache:
    def __init__(self, keys):
        self.layers = [{"keys": keys}]
        self.seen = len(keys)
        self.window = torch.tensor(len(keys))


def test_a_threshold_names_the_fields_that_changed():
    series = bitsweep.check(lambda x: Result(x, step(x, 3), Cache(step(x, 6))), torch.randn(8, 2))
    assert [(t.size, t.fields) for t in series.thresholds] == [
        (3, ("logits",)),
        (6, ("cache.layers.0.keys",)),
    ]


def test_fields_have_their_own_dimensions_and_comparisons():
    def model(x):
        return {
            "time_first": step(x.T, dim=1),
            "loss": x.sum(),
            "state": {"junk": torch.rand(3)},
            "const": 1.5,
        }

    compare = {"loss": "settings", "state": "ignore", "const": "whole"}
    series = bitsweep.check(model, torch.randn(8, 3), out_dims={"time_first": 1}, compare=compare)
    assert [(t.size, t.fields, t.rows) for t in series.thresholds] == [(5, ("time_first",), (0, 3))]


def test_a_batch_dimension_that_is_not_first():
    def recurrent(x):
        return step(x, dim=1), (x[0],)

    series = bitsweep.check(recurrent, torch.randn(3, 8, 2), in_dims=1, out_dims=(1, 0))
    assert [(t.size, t.fields) for t in series.thresholds] == [(5, ("output.0",))]


def test_nested_and_integer_arguments_are_sliced():
    Pair = collections.namedtuple("Pair", "ids scale")
    table = nn.Embedding(10, 4)

    def embed(batch, texts, n):
        assert len(texts) == len(batch["pair"].ids) == n
        return step(table(batch["pair"].ids) * batch["pair"].scale)

    batch = {"pair": Pair(torch.randint(10, (8, 3)), 2.0)}
    series = bitsweep.check(embed, batch, list("abcdefgh"), bitsweep.SIZE)
    assert (sizes(series), series.errors) == ([5], ())


@pytest.mark.parametrize("make", [torch.randn, np.random.randn], ids=["torch", "numpy"])
@pytest.mark.parametrize("at", [1, 6], ids=["always", "at one size"])
def test_no_call_sees_what_another_did_to_its_arguments(make, at):
    def mutates(x, weight, notes):
        x += weight + len(notes["calls"])
        notes["calls"] += (1,)
        if at == 1 or len(x) == at:
            weight += 1
        return x

    assert (
        bitsweep.check(mutates, make(8, 3), make(3), {"calls": ()}, in_dims=(0, None, None)).verdict
        == "no_change"
    )


def test_no_call_sees_what_another_did_to_a_module():
    class Drifts(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(3))
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            output = x * self.scale + self.calls
            output.sum().backward()
            self.calls = self.calls + 1
            self.scale.data += 1
            return output, self.scale.grad

    def first(x):
        output, gradient = model(x)
        assert torch.allclose(gradient, x.sum(0), atol=1e-5)
        return output

    model = Drifts()
    series = bitsweep.check(first, torch.randn(8, 3), grad=True)
    assert (series.verdict, series.errors) == ("no_change", ())


def test_a_reused_output_buffer_hides_no_threshold():
    buffer = np.zeros((12, 2))

    def into_buffer(x):
        buffer[: len(x)] = x * len(x)
        return buffer[: len(x)]

    series = bitsweep.check(into_buffer, np.ones((12, 2)))
    assert [(t.size, t.max_abs) for t in series.thresholds] == [(size, 1) for size in range(2, 13)]


def test_copies_are_dense_and_aligned_and_keep_stride_order_and_aliasing():
    x = torch.randn(9, 5, 7)[1:, :, 1:]

    def inspect(a, same, transposed, columns):
        assert a is same
        assert a.is_contiguous()
        assert a.data_ptr() % 64 == 0
        assert (transposed.data_ptr(), transposed.stride()) == (a.data_ptr(), (30, 1, 6))
        assert len(a) == 1 or columns.stride() == (1, len(a))
        return a

    series = bitsweep.check(inspect, x, x, x.transpose(1, 2), torch.randn(4, 8).T)
    assert (series.verdict, series.errors) == ("no_change", ())


def test_a_size_that_raises_is_listed_and_the_series_goes_on():
    def model(x):
        if len(x) in (4, 5):
            raise RuntimeError("out of luck")
        return step(x)

    series = bitsweep.check(model, torch.randn(8, 2))
    assert [(error.size, error.message) for error in series.errors] == [
        (n, "RuntimeError: out of luck") for n in (4, 5)
    ]
    assert series.measured == ((1, 3), (6, 8))
    assert [(t.previous, t.size) for t in series.thresholds] == [(3, 6)]


def test_when_every_size_raises_so_does_check():
    with pytest.raises(ZeroDivisionError):
        bitsweep.check(lambda x: 1 / 0, torch.randn(3, 2))


def test_bit_classes_group_the_sizes_that_agree():
    series = bitsweep.check(lambda x: x * (3 if len(x) < 3 else 1 + len(x) % 2), np.ones((8, 2)))
    assert series.bit_classes == (((4, 4), (6, 6), (8, 8)), ((3, 3), (5, 5), (7, 7)), ((1, 2),))


def test_a_period_in_the_last_rows_is_folded():
    def tail(x):
        x[len(x) // 4 * 4 :] *= 2
        return x

    series = bitsweep.check(tail, np.ones((40, 2)))
    assert (series.pattern.period, series.pattern.last_rows_only) == (4, True)
    assert "bits change at batch size 4..40 in steps of 4 (last rows only)" in repr(series)


@pytest.mark.parametrize(
    ("fn", "options", "advice"),
    [
        (lambda x: None, {}, "returned None"),
        (lambda x: {1, 2}, {}, "returned a set"),
        (lambda x: x.T, {}, "set out_dims=1"),
        (lambda x: x.sum(), {}, 'compare="settings"'),
        (lambda x: {"y": x, "loss": x.sum()}, {}, 'compare={"loss": "ignore"}'),
        (lambda x: x @ x.T, {}, "only out_dims may follow the size"),
        (lambda x: x, {"compare": "whole"}, "only out_dims may follow the size"),
        (lambda x: {"logits": x}, {"out_dims": {"logit": 0}}, 'did you mean "logits"'),
        (lambda x: x, {"compare": "row"}, 'did you mean "rows"'),
        (lambda x: x, {"sizes": "1..9"}, "has 8 entries along dimension 0, and the largest size is 9"),
        (lambda x: x, {"sizes": [1, 2], "in_dims": 2}, "whose shape is"),
        (lambda x: x, {"sizes": [1, 2], "in_dims": (0, 0)}, "2 entries for 1 arguments"),
        (lambda x: x, {"sizes": [1, 2], "in_dims": None, "compare": "whole"}, "no argument follows the size"),
        (torch.ones(2), {}, "must be the function"),
    ],
)
def test_a_wrong_workload_is_told_what_to_change(fn, options, advice):
    with pytest.raises(TaskError) as error:
        bitsweep.check(fn, torch.randn(8, 13), **options)
    assert advice in str(error.value)
