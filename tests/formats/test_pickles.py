"""Functions and modules that were wrapped in remedies, and saved, under bitsweep 0.1.0."""

import io
import pickle

import numpy as np
import pytest
import torch

from support import stored

SAVED = stored.STORED / "remedies"
# Its sum is 1 in float64. Added in sequence in float32, it is 0.
CANCELLING = [2.0**30, 1, -(2.0**30)]


def through_torch_save(modules):
    stream = io.BytesIO()
    torch.save(modules, stream)
    return torch.load(io.BytesIO(stream.getvalue()), weights_only=False)


@pytest.fixture(params=["pickle", "torch.save", "saved again"])
def modules(request):
    if request.param == "pickle":
        return pickle.loads((SAVED / "modules.pkl").read_bytes())
    loaded = torch.load(SAVED / "modules.pt", weights_only=False)
    return through_torch_save(loaded) if request.param == "saved again" else loaded


# The wrapped functions are flipud, fliplr and cumsum, whose results show what they were called with.
@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("pad", [1, 2], [0, 0]),
        ("pad", [1, 2, 3, 4, 5], [0, 5, 4, 3, 2]),
        ("pad columns", [[1, 2]], [[0, 2]]),
        ("tile", [1, 2, 3, 4, 5], [2, 1, 4, 3, 0]),
        ("row_by_row", [1, 2, 3], [1, 2, 3]),
        ("widen", CANCELLING, [2**30, 2**30, 1]),
        ("pad of widen", CANCELLING, [2**30, 2**30, 1]),
    ],
)
def test_a_pickled_function_still_applies_its_remedy(name, given, expected):
    output = pickle.loads((SAVED / "functions.pkl").read_bytes())[name](np.array(given, "float32"))
    assert (output.tolist(), output.dtype) == (expected, "float32")


# A softmax over n rows of zeros gives 1/n. The widened ones add up each row.
@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("pad", [0.0] * 3, [1 / 4] * 3),
        ("tile", [0.0] * 3, [1 / 2] * 3),
        ("row_by_row", [0.0] * 3, [1] * 3),
        ("widen", [CANCELLING], [[1]]),
        ("widen a function", [CANCELLING], [[1]]),
        ("layers", [[0.0] * 3], [[1 / 8]]),
    ],
)
def test_a_saved_module_still_applies_its_remedy(modules, name, given, expected):
    output = modules[name](torch.tensor(given))
    assert (output.tolist(), output.dtype) == (expected, torch.float32)


def test_a_saved_model_keeps_its_classes_and_state_dict_keys(modules):
    assert [type(layer) for layer in modules["layers"]] == [torch.nn.Linear, torch.nn.Softmax]
    assert list(modules["layers"].state_dict()) == ["0.weight"]
