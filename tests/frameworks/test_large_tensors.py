"""What torch's backend does with large weights and outputs. A GPU takes the same paths."""

import copy
import pickle

import numpy as np
import pytest
import torch

import bitsweep
from bitsweep import remedies
from bitsweep.frameworks.torch import distant, storages, widening
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.method import draws, nudges
from bitsweep.probe.backend.shelf import Shelf
from bitsweep.probe.measure.digests import Remembered, hash_output
from bitsweep.probe.target.outputs import Reader


@pytest.fixture
def backend():
    return TorchBackend({"framework": "torch", "device": "cpu", "dtype": "float32", "threads": 1})


@pytest.fixture
def copied(monkeypatch):
    """The counts of values that are copied to the host."""
    counts, copy_to_host = [], distant.Tensor.__array__

    def counting(self, dtype=None, copy=None):
        counts.append(self.size)
        return copy_to_host(self, dtype)

    monkeypatch.setattr(distant.Tensor, "__array__", counting)
    return counts


def test_only_rows_that_are_new_or_differ_are_copied_to_be_hashed(backend, copied, monkeypatch):
    monkeypatch.setattr(distant.Tensor, "has_room_for", lambda self, copies: True)
    reader, remembered, rows = Reader(backend, 0, "rows"), Remembered(1), torch.randn(7, 2**18).bfloat16()

    def rows_copied(output, against):
        expected = hash_output(reader.read(output, len(output)), against)
        copied.clear()
        assert hash_output(reader.read(output, len(output), lazily=True), against, remembered) == expected
        return sum(copied) // 2**18

    assert [rows_copied(rows[:4], None), rows_copied(rows[:4], None), rows_copied(rows[:5], 4)] == [4, 0, 1]
    assert rows_copied(rows[:7], 6) == 2
    rows[0, 0] += 1
    assert rows_copied(rows[:7], 6) == 7


def test_an_ignored_field_is_never_read():
    class Unreadable:
        def __array__(self, *args, **kwargs):
            raise AssertionError("it was read")

    def run(x):
        return {"y": x * 2, "cache": [torch.empty(4, device="meta"), Unreadable()]}

    assert bitsweep.check(run, torch.randn(3, 4), compare={"cache": "ignore"}).verdict == "no_change"


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_a_nudge_on_the_device_is_the_one_on_the_host(backend, dtype):
    x = torch.randn(700, 900).to(getattr(torch, dtype)).T
    nudge = nudges.Nudge(2.0**-7, 1, 2)
    assert torch.equal(backend.nudged(x, nudge), backend.changed(x, lambda data: nudges.nudged(data, *nudge)))


def test_a_nudge_does_not_take_a_masks_lowest_value_to_infinity(backend):
    mask = torch.full((64,), torch.finfo(torch.bfloat16).min, dtype=torch.bfloat16)
    assert backend.nudged(mask, nudges.Nudge(2.0**-7, 0)).isfinite().all()


def test_a_parameter_that_is_drawn_in_parts_has_the_values_of_one_draw():
    whole = draws.draw("normal", (9, 4, 5), 1, 2, "float64")
    assert np.array_equal(draws.draw("normal", (3, 4, 5), 1, 2, "float64", first_row=6), whole[6:])


def test_tensors_keep_their_values_aliases_and_alignment_on_a_shelf_and_back():
    base, other, shelf = torch.randn(300, 300), torch.randn(300, 300), Shelf()
    tensors = [base, base.T[1:], other]
    expected, places = [x.clone() for x in tensors], [x.data_ptr() % 64 for x in tensors]
    storages.to_shelf(tensors, shelf, but=[other])
    shelf.release()
    assert [shelf.holds(x.data_ptr()) for x in tensors] == [True, True, False]
    assert [x.data_ptr() % 64 for x in tensors] == places
    storages.from_shelf(tensors, shelf, "cpu")
    assert not shelf.holds(base.data_ptr())
    assert all(map(torch.equal, tensors, expected))
    base[0, 1] = 7
    assert tensors[1][0, 0] == 7


def test_with_no_room_on_disk_a_shelf_is_ordinary_memory(monkeypatch):
    monkeypatch.setenv("BITSWEEP_SCRATCH", "/no/such/folder")
    shelf, values = Shelf(), np.arange(9.0)
    kept = shelf.keep(values)
    shelf.release()
    assert kept.tolist() == values.tolist()


def tokens():
    return torch.randint(3000, (2, 5))


def sequence():
    return torch.randn(2, 5, 256)


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(3000, 256)

    def forward(self, ids):
        first, second = self.table.weight.view(3000, 2, 128).unbind(1)
        return self.table(ids) @ self.table.weight.T + (first - second).sum(1)


@pytest.mark.parametrize(
    ("make", "argument"),
    [
        (lambda: torch.nn.Linear(256, 5000), sequence),
        (Tied, tokens),
        (lambda: torch.nn.LSTM(256, 128, batch_first=True), sequence),
        (lambda: torch.nn.TransformerEncoderLayer(256, 4, batch_first=True), sequence),
        (lambda: torch.nn.Conv1d(5, 2000, 9), sequence),
    ],
    ids=["linear", "tied", "lstm", "transformer", "convolution"],
)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_weights_that_are_widened_as_used_give_what_a_float64_copy_does(make, argument, mode):
    model, x = make().eval(), argument()
    x = x.double() if x.is_floating_point() else x
    sharing = widening.module_as_used(model)
    assert any(isinstance(weight, widening.Wide) for weight in sharing.parameters())
    with mode():
        got, expected = sharing(x), copy.deepcopy(model).double()(x)
    torch.testing.assert_close(got, expected, rtol=1e-12, atol=1e-11)


def test_a_widened_weight_takes_nudges_and_writes_and_leaves_its_source_alone(backend):
    x, nudge = torch.randn(200, 300), nudges.Nudge(2.0**-21, 0)
    before, wide, expected = x.clone(), widening.as_used(x, nudge), backend.widened(x, nudge)
    assert torch.equal(wide.view(-1)[7:].clone(), expected.view(-1)[7:])
    view = wide.T[3]
    wide[:, 3].mul_(2)
    assert torch.equal(view.clone(), 2 * expected[:, 3])
    assert torch.equal(x, before)
    with pytest.raises(RuntimeError):
        wide.data_ptr()


def test_widening_without_copies_gives_the_same_output_and_pickles():
    model, x = torch.nn.Linear(256, 300).eval(), torch.randn(3, 256)
    sharing = remedies.widen(model, copy_weights=False)
    with torch.no_grad():
        expected = remedies.widen(model)(x)
        assert torch.equal(sharing(x), expected)
        assert torch.equal(pickle.loads(pickle.dumps(sharing))(x), expected)
        assert torch.equal(copy.deepcopy(sharing)(x), expected)
    assert b"widening" not in pickle.dumps(sharing)


def test_the_float64_remedy_runs_where_only_a_fused_attention_is_allowed():
    attend, x = torch.nn.functional.scaled_dot_product_attention, torch.randn(1, 2, 4, 8)
    # As on a GPU in float64, a CPU has no such kernel.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        widened = remedies.widen(attend)(x, x, x)
    torch.testing.assert_close(widened, attend(x, x, x))


def test_check_leaves_a_large_model_as_it_was_though_each_call_changes_it():
    class Decaying(torch.nn.Linear):
        def forward(self, x):
            return (
                super().forward(x) if len(x) > 2 else x @ self.weight.data.mul_(0.5).T * 2 + self.bias + 0.01
            )

    model = Decaying(1024, 2100).eval()
    weight, before, address = model.weight, model.weight.clone(), model.weight.data_ptr()
    series = bitsweep.check(model, torch.randn(3, 1024), sizes="2..3")
    assert [(t.size, t.verdict) for t in series.thresholds] == [(3, "not_rounding")]
    assert (model.weight is weight, weight.data_ptr(), torch.equal(weight, before)) == (True, address, True)


def test_an_operand_keeps_its_offset_when_it_gets_other_values(backend):
    x = backend.copy(torch.zeros(3, 4).bfloat16(), None, 3, offset=1)
    address, written = x.data_ptr(), backend.overwritten(x, np.ones((3, 4), np.float32))
    assert (written.data_ptr(), written.dtype, written.sum()) == (address, torch.bfloat16, 12)
