import runpy

import numpy as np
import pytest

from bitsweep import Unsupported
from bitsweep.core import bundled
from bitsweep.frameworks.numpy.backend import NumpyBackend
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.probe.target import kinds
from bitsweep.probe.target.case import SharedByTrials, TrialCase
from bitsweep.probe.target.modules import SeriesModules
from bitsweep.probe.target.setup import Setup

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
    backend = backend({"framework": backend.name, "device": "cpu", "dtype": "float32"})
    case = TrialCase(backend, 0, max_size, SharedByTrials())
    task = runpy.run_path(str(bundled.folder("tasks") / f"{name}.py"))[name]
    made = task(case, **keywords)
    return kinds.build(made, Setup(backend, max_size, SeriesModules(backend)), case.take_given())


@pytest.mark.parametrize(("name", "keywords"), ARRAY_TASKS)
def test_frameworks_compute_the_same_thing_from_the_same_bytes(name, keywords):
    trials = [build(name, keywords, backend) for backend in (TorchBackend, NumpyBackend)]
    assert trials[0].inputs.everything == trials[1].inputs.everything != frozenset()
    for size in (1, 5):
        a, b = (trial.keep(size)["output"].data for trial in trials)
        assert a.dtype == b.dtype == np.float32
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(a).max())
        if reference := trials[1].reference:
            truth = reference.run(size)["output"].data
            np.testing.assert_allclose(a, truth, rtol=0, atol=1e-5 * np.abs(a).max())


@pytest.mark.parametrize(("name", "keywords"), ARRAY_TASKS)
def test_the_largest_size_does_not_change_the_others(name, keywords):
    a, b = (build(name, keywords, NumpyBackend, largest).keep(3)["output"].data for largest in (3, 20))
    assert a.tobytes() == b.tobytes()


def test_a_kernel_task_names_its_framework():
    with pytest.raises(Unsupported, match="framework=opencl"):
        build("dot_kernel", {}, NumpyBackend)
