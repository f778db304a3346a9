import runpy

import numpy as np
import pytest

from bitsweep import Unsupported
from bitsweep.core import bundled
from bitsweep.frameworks.numpy.backend import NumpyBackend
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.probe.case import Shared, TrialCase
from bitsweep.probe.target import inputs, trial

ARRAY_TASKS = [
    *(
        (name, {})
        for name in ("attention", "bmm", "conv2d", "descent", "dot", "layer_norm", "linear", "softmax")
    ),
    ("bmm", {"product": "row_by_row"}),
    ("large_product", {"cast_back": True}),
    ("sum", {}),
    ("sum", {"shape": [3, 6], "summing": "by_axis"}),
]


def build(name, keywords, backend, max_size=12):
    backend = backend({"device": "cpu", "dtype": "float32"})
    case = TrialCase(backend, 0, max_size, Shared())
    task = runpy.run_path(str(bundled.folder("tasks") / f"{name}.py"))[name]
    return trial.build(backend, task(case, **keywords), max_size, {}, case.take_given())


@pytest.mark.parametrize(("name", "keywords"), ARRAY_TASKS)
def test_frameworks_compute_the_same_thing_from_the_same_bytes(name, keywords):
    trials = [build(name, keywords, backend) for backend in (TorchBackend, NumpyBackend)]
    digests = [inputs.Digester({}).of(one).everything for one in trials]
    assert digests[0] == digests[1]
    for size in (1, 5):
        a, b = (one.keep(size)["output"].data for one in trials)
        assert a.dtype == b.dtype == np.float32
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(a).max())
        if reference := trials[1].workload.reference:
            truth = trials[1].reader.read(reference(*trials[1].prepare(size)), size)["output"].data
            np.testing.assert_allclose(a, truth, rtol=0, atol=1e-5 * np.abs(a).max())


@pytest.mark.parametrize(("name", "keywords"), ARRAY_TASKS)
def test_the_largest_size_does_not_change_the_others(name, keywords):
    a, b = (build(name, keywords, NumpyBackend, largest).keep(3)["output"].data for largest in (3, 20))
    assert a.tobytes() == b.tobytes()


def test_a_kernel_task_names_its_framework():
    with pytest.raises(Unsupported, match="framework=opencl"):
        build("dot_kernel", {}, NumpyBackend)
