import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from bitsweep import remedies

WRAPPERS = {
    "pad": lambda fn, **dims: remedies.pad(fn, minimum=4, multiple=3, **dims),
    "tile": lambda fn, **dims: remedies.tile(fn, 4, **dims),
    "row_by_row": remedies.row_by_row,
}
every_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def test_importing_it_does_not_import_torch():
    code = "import sys, bitsweep.remedies; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "size", "seen"),
    [("pad", 1, [6]), ("pad", 6, [6]), ("pad", 7, [9]), ("tile", 9, [4, 4, 4]), ("row_by_row", 2, [1, 1])],
)
def test_the_function_sees_only_the_promised_sizes(name, size, seen):
    calls = []
    x = np.arange(size * 2.0).reshape(size, 2)
    output = WRAPPERS[name](lambda x: calls.append(len(x)) or x * 2)(x)
    assert calls == seen
    np.testing.assert_array_equal(output, x * 2)


@every_wrapper
@pytest.mark.parametrize("xp", [np, torch])
@pytest.mark.parametrize("size", [0, 1, 5])
def test_nested_arguments_keywords_and_other_dimensions_come_back_right(wrap, xp, size):
    def fn(inputs, weight, *, shift):
        return {"columns": inputs["x"] * weight + shift, "pair": (inputs["x"].T, None), "weight": weight}

    x, weight, shift = xp.arange(5 * size).reshape(5, size), xp.ones((5, 1)), xp.arange(size)
    dims = {"in_dims": {0: 1, "shift": 0}, "out_dims": {"columns": -1, "pair": 0}}
    output = wrap(fn, **dims)({"x": x}, weight, shift=shift)
    np.testing.assert_array_equal(output["columns"], x + shift)
    np.testing.assert_array_equal(output["pair"][0], x.T)
    assert output["pair"][1] is None
    assert output["weight"] is weight


@every_wrapper
def test_sentences_and_broadcast_arguments_are_handled(wrap):
    fn = wrap(lambda texts, scale: np.array([len(text) for text in texts]) * scale)
    assert fn(["a", "bb", "ccc", "dddd", "e"], np.array([2])).tolist() == [2, 4, 6, 8, 2]


def test_padding_is_zeros_so_that_a_mask_hides_it():
    masked_mean = remedies.pad(lambda x, mask: (x * mask).sum() / mask.sum(), multiple=8, out_dims=None)
    assert masked_mean(np.array([1.0, 2.0, 6.0]), np.ones(3)) == 3


@pytest.mark.parametrize("wrap", [remedies.row_by_row, remedies.widen, lambda fn: remedies.tile(fn, 4)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_wrapped_layer_keeps_its_place_in_a_model_and_leaves_the_original_alone(wrap, dtype):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()).to(dtype)
    original, keys, x = model[0], list(model.state_dict()), torch.randn(5, 8, dtype=dtype)
    expected = model(x)
    model[0] = wrap(original)
    assert isinstance(model[0], torch.nn.Linear)
    assert list(model.state_dict()) == keys
    assert "forward" not in vars(original)
    assert original.weight.dtype == dtype
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(twin(x), expected, atol=0.02 if dtype == torch.bfloat16 else 1e-5, rtol=0)


def test_stacked_wrappers_follow_the_models_mode_and_a_copys_own_weights():
    layer = remedies.pad(remedies.tile(torch.nn.Dropout(0.5), 2), minimum=4).eval()
    assert layer(torch.ones(3, 50)).min() == 1
    twin = copy.deepcopy(remedies.pad(remedies.row_by_row(torch.nn.Linear(2, 2, bias=False)), minimum=4))
    twin.weight.data.zero_()
    assert not twin(torch.ones(3, 2)).any()


@every_wrapper
def test_gradients_flow_through(wrap):
    layer, x = torch.nn.Linear(3, 2), torch.ones(5, 3, requires_grad=True)
    wrap(layer)(x).sum().backward()
    assert layer.bias.grad.tolist() == [5, 5]
    torch.testing.assert_close(x.grad[4], layer.weight.sum(0).detach())


@pytest.mark.parametrize("xp", [np, torch])
def test_widen_computes_in_float64_with_what_a_function_holds(xp):
    held = xp.ones(3, dtype=xp.float32)
    x = xp.asarray([[2.0**30, 1, -(2.0**30)]], dtype=xp.float32)
    output = remedies.widen(lambda x: x @ held)(x)
    assert output.dtype == xp.float32
    assert output.tolist() == [1]


def test_widen_rounds_to_the_parameters_dtype_when_given_only_ids():
    assert remedies.widen(torch.nn.Embedding(4, 2).half())(torch.tensor([1])).dtype == torch.float16


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: remedies.tile(abs, 0), "rows must be a whole number"),
        (lambda: remedies.pad(abs, multiple=2.5), "multiple must be a whole number"),
        (lambda: remedies.widen(np.ones(2)), "wraps a function or a module"),
        (lambda: remedies.row_by_row(np.matmul)(np.ones((2, 3)), np.ones((3, 4))), r"in_dims=\(0, None\)"),
        (lambda: remedies.row_by_row(abs)(3), "no argument has a dimension"),
        (lambda: remedies.tile(np.transpose, 4)(np.ones((2, 3))), "set out_dims"),
        (lambda: remedies.row_by_row(np.sum)(np.ones(2)), "no rows to join"),
    ],
)
def test_misuse_says_what_to_change(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
