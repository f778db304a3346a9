"""Each private name of torch and NumPy that bitsweep relies on, against the installed library."""

import os
import subprocess
import sys

import pytest
import torch

from bitsweep.frameworks.numpy import internals as numpy_internals
from bitsweep.frameworks.torch import dynamo_internals as dynamo
from bitsweep.frameworks.torch import internals, runtimes
from bitsweep.frameworks.torch.script import internals as script_internals
from bitsweep.probe.backend import native


def test_a_mode_sees_each_operator_by_name_with_its_arguments():
    seen = []

    class Watching(internals.Mode):
        def call(self, operator, args, kwargs):
            declared = [(a.name, str(a.type), a.is_out) for a in internals.arguments_of(operator)]
            seen.append((internals.name_of(operator), declared))
            return operator(*args, **kwargs)

    x = torch.ones(2, 2)
    with Watching():
        torch.mm(x, x)
    assert seen == [("mm", [("self", "Tensor", False), ("mat2", "Tensor", False)])]


def test_a_mode_does_not_import_the_compiler():
    script = (
        "import sys, torch; from bitsweep.frameworks.torch.modes import Operators\n"
        "with Operators(): torch.ones(1)\n"
        "print('torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_base_classes_cover_the_public_layers():
    assert all(
        issubclass(layer, internals.BatchNorm) for layer in (torch.nn.BatchNorm1d, torch.nn.SyncBatchNorm)
    )
    assert all(issubclass(layer, internals.Dropout) for layer in (torch.nn.Dropout, torch.nn.AlphaDropout))


def test_a_convolution_names_its_backend():
    operands = torch.ones(1, 2, 4, 4, dtype=torch.float64), torch.ones(2, 2, 3, 3, dtype=torch.float64), None
    assert internals.convolution_backend(*operands, [1, 1], [0, 0], [1, 1], False, [0, 0], 1) == "Slow2d"


def test_a_layers_tensors_can_be_converted_and_replaced():
    layer = torch.nn.BatchNorm1d(2)
    internals.convert_tensors(layer, lambda x: x.double())
    assert layer.weight.dtype == layer.running_mean.dtype == torch.float64
    parameters, buffers = internals.tensor_tables(layer)
    parameters["weight"] = buffers["running_mean"] = None
    assert layer.weight is layer.running_mean is None


def test_torchs_own_library_is_found_and_its_mkl_tells_its_branch():
    assert os.path.isfile(internals.CPU_LIBRARY)
    assert (internals.mkl_branch() is not None) == torch.backends.mkl.is_available()


def test_numpys_core_library_leads_to_its_blas():
    core = numpy_internals.core_library()
    assert any(native.library_of(symbol, core) for symbol in numpy_internals.GEMM_SYMBOLS)


@pytest.fixture
def fresh_dynamo():
    torch.compiler.reset()
    yield
    dynamo.use_oldest_code(False)
    torch.compiler.reset()


@pytest.mark.slow
@pytest.mark.usefixtures("fresh_dynamo")
class TestDynamo:
    def test_compiled_code_is_listed_and_seen_to_run(self):
        fn, before = torch.compile(lambda x: x + 1, backend="aot_eager"), dynamo.progress()
        dynamo.use_oldest_code(True)
        fn(torch.ones(2)), fn(torch.ones(3))
        entries = dynamo.compiled_since(before[0])
        assert [(entry.dynamic, entry.backend_name) for entry in entries] == [
            (False, "aot_eager"),
            (True, "aot_eager"),
        ]
        assert [entry.dynamic for entry in dynamo.watch(lambda: fn(torch.ones(2))).compiled] == [False]

    def test_the_limit_is_seen_and_forgetting_lifts_it(self):
        fn, shapes = torch.compile(lambda x: x + 2, backend="eager", dynamic=False), dynamo.shapes_seen()
        count, at_limit, past = dynamo.progress()[0], dynamo.times_at_limit(), dynamo.recompile_limit() + 1
        for size in range(1, past + 1):
            fn(torch.ones(size))
        assert dynamo.times_at_limit() == at_limit + 1
        assert dynamo.watch(lambda: fn(torch.ones(past))).passed_by
        dynamo.forget([entry.original for entry in dynamo.compiled_since(count)], shapes)
        assert dynamo.watch(lambda: fn(torch.ones(past))).compiled

    def test_uncompiled_code_knows_where_it_is(self):
        seen, layer = [], torch.nn.ReLU()
        layer.register_forward_hook(lambda *_: seen.append(dynamo.is_within_compile(sys._getframe())))
        with internals.uncompiled():
            assert dynamo.is_forced_eager()
            layer(torch.ones(1)), torch.compile(layer, backend="eager")(torch.ones(1))
        assert seen == [False, True]
        assert dynamo.is_compiled_wrapper(torch.compile(layer, backend="eager"))

    @pytest.mark.parametrize("variable", runtimes.INDUCTOR_OPTIONS)
    def test_each_of_inductors_variables_sets_its_option(self, variable):
        script = (
            "import torch._inductor.config; from bitsweep.frameworks.torch import dynamo_internals as dynamo\n"
            f"print(dynamo.inductor_option({runtimes.INDUCTOR_OPTIONS[variable].path!r}))"
        )
        assert (
            subprocess.check_output([sys.executable, "-c", script], env=os.environ | {variable: "1"})
            == b"True\n"
        )


def test_the_parts_that_watch_a_script_are_there():
    x = torch.ones(2, requires_grad=True)
    seen = []
    y = x * 2
    number = script_internals.last_node_number()
    y.grad_fn.register_prehook(lambda _: seen.append(script_internals.running_node()))
    y.sum().backward()
    assert (seen, script_internals.running_node()) == ([(number, None)], None)
    assert script_internals.memory_of(y) == script_internals.memory_of(y[1:]) != script_internals.memory_of(x)
    assert script_internals.is_operator(torch.ops.aten.mm.default)
    assert callable(script_internals._BaseDataLoaderIter._next_index)
    assert hasattr(torch.autograd.graph, script_internals.RUNS_BACKWARD)
