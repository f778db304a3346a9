"""The block, its report, and what it leaves behind."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional as F

import bitsweep
from bitsweep.frameworks.torch import modes
from bitsweep.frameworks.torch.invariant import exact_operators, internals
from bitsweep.frameworks.torch.invariant.operators import REPLACEMENTS

# In float32, the large values swallow the ones in any order. The switch adds in float64.
TERMS = [2.0**30, *[1.0] * 31, -(2.0**30)]
PRELUDE = f"import sys, torch, bitsweep\nis_on = lambda: torch.tensor({TERMS}).sum().item() == 31\n"


def is_on():
    return torch.tensor(TERMS).sum().item() == 31


def printed_by(script):
    return subprocess.check_output(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)], text=True
    ).strip()


def uncovered_by(call):
    with bitsweep.invariant() as report:
        call()
    return report.uncovered


def test_leaving_restores_torchs_bits_also_after_an_error_and_from_nested_blocks():
    layer = torch.nn.TransformerEncoderLayer(64, 4, batch_first=True).eval().requires_grad_(False)
    x = torch.randn(3, 9, 64)
    before = layer(x)
    with pytest.raises(KeyError), bitsweep.invariant():
        with bitsweep.invariant():
            assert not torch.equal(layer(x), before)
        assert is_on()
        raise KeyError
    assert not is_on() and torch.equal(layer(x), before)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad, modes.Operators])
def test_it_holds_inside_and_outside_of_torchs_own_modes(mode):
    with mode(), bitsweep.invariant(strict=True):
        assert is_on()
    with bitsweep.invariant(strict=True), mode():
        assert is_on()
    assert not is_on()


def test_under_autocast_it_gives_the_bits_of_the_narrow_type():
    x, weight = torch.randn(2, 9, 300)
    with bitsweep.invariant(strict=True):
        narrow = F.linear(x.bfloat16(), weight.bfloat16())
        with torch.autocast("cpu"):
            assert torch.equal(F.linear(x, weight), narrow)


def test_a_block_holds_for_its_own_thread_and_threads_may_each_have_one():
    x, weight = torch.randn(2, 40, 300)

    def work(rows):
        with bitsweep.invariant(strict=True):
            return F.linear(x[:rows], weight)[0].softmax(0)

    with bitsweep.invariant(), ThreadPoolExecutor(4) as pool:
        assert not pool.submit(is_on).result()
        first, *others = pool.map(work, list(range(1, 41)) * 3)
    assert all(torch.equal(first, other) for other in others)


def test_enable_holds_in_every_thread_for_good_and_imports_none_of_the_drivers_libraries():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        before = pool.submit(is_on).result()
        report = bitsweep.invariant().enable()
        with bitsweep.invariant():
            pass
        pool.submit(lambda: torch.ones(2).atan() + torch.arange(2) % 2).result()
        print(before, is_on(), pool.submit(is_on).result(), report.uncovered)
        print({"ray", "hydra", "omegaconf", "mlflow", "torch._dynamo"} & sys.modules.keys())
    """
    assert printed_by(script) == "False True True ['atan']\nset()"


def test_without_the_extra_it_says_what_to_install():
    script = """
        sys.modules["llvmlite"] = None
        try:
            with bitsweep.invariant():
                is_on()
        except ImportError as error:
            print(error, is_on())
    """
    assert printed_by(script).endswith('pip install ".[invariant]" False')


X = torch.rand(4, 4)
UNCOVERED = [
    ("atan", X.atan),
    ("mm (float64)", lambda: X.double() @ X.double()),
    ("add", lambda: X.add(X, alpha=0.3)),
    ("normal_", lambda: torch.randn(3)),
    ("linspace", lambda: torch.linspace(0, 1, 7)),
    ("arange", lambda: torch.arange(0, 1, 0.1)),
    ("arange", lambda: torch.arange(3000, dtype=torch.bfloat16)),
    (
        "unfused scaled_dot_product_attention",
        lambda: F.scaled_dot_product_attention(X[None, None], *X.expand(2, 3, 1, 4, 4)),
    ),
    ("remainder", lambda: X % 0.3),
    ("native_batch_norm", lambda: F.batch_norm(X, None, None, training=True)),
    ("_index_put_impl_", lambda: X.index_put([torch.tensor([0, 0])], X[:2], accumulate=True)),
    ("mul (complex64)", lambda: torch.view_as_complex(X.view(4, 2, 2)) * 2j),
]


@pytest.mark.parametrize(("name", "call"), UNCOVERED, ids=[name for name, _ in UNCOVERED])
def test_what_may_vary_is_listed_and_keeps_torchs_result_or_raises_if_strict(name, call):
    torch.manual_seed(0)
    with bitsweep.invariant() as report:
        ours = call()
    torch.manual_seed(0)
    assert report.uncovered == [name]
    torch.testing.assert_close(ours, call())
    with (
        pytest.raises(RuntimeError, match="does not cover this: " + name.split()[0]),
        bitsweep.invariant(strict=True),
    ):
        call()


def test_an_inner_block_reports_to_the_outer_one_too():
    with bitsweep.invariant() as outer:
        X.tan()
        assert uncovered_by(X.atan) == ["atan"]
    assert outer.uncovered == ["tan", "atan"]


def test_a_backward_pass_is_listed():
    weight = torch.randn(4, 4, requires_grad=True)
    assert uncovered_by(lambda: (X @ weight).sum()) == []
    assert uncovered_by(lambda: (X @ weight).sum().backward()) == ["backward pass"]


def test_an_operator_that_is_defined_inside_the_block_is_listed():
    with bitsweep.invariant() as report:
        library = torch.library.Library("defined_late", "DEF")
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: torch.from_numpy(x.numpy() * 2), "CPU")
        assert torch.equal(torch.ops.defined_late.twice(X), 2 * X)
    assert report.uncovered == ["defined_late::twice"]


def test_flushing_subnormal_numbers_is_listed(request):
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    flushes = torch.set_flush_denormal(True)
    assert uncovered_by(is_on) == ["subnormals flushed to zero"] * flushes


@pytest.mark.slow
def test_a_compiled_region_is_listed_however_it_is_entered_and_still_gives_its_results():
    script = """
        from torch import nn
        torch.set_grad_enabled(False)
        model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), nn.Flatten(), nn.Linear(288, 4)), torch.randn(2, 3, 8, 8)
        for _ in range(2):  # First the compiler is imported inside the block, and then its code is cached.
            with bitsweep.invariant() as report:
                close = torch.allclose(torch.compile(model)(x), model(x), atol=1e-5)
            print("compiled region" in report.uncovered, close)

        @torch.compile(backend="eager")
        def switches_inside(x):
            with bitsweep.invariant() as report:
                x.exp()
            return report

        print(switches_inside(x).uncovered)
        with bitsweep.invariant() as report, torch.compiler.set_stance("force_eager"):
            torch.compile(model)(x)
        print(report.uncovered)
    """
    assert printed_by(script) == "True True\nTrue True\n['compiled region']\n[]"


def test_a_card_with_a_number_is_still_a_card():
    """Otherwise every `x + 1` on a GPU would be listed."""
    cpu, cuda = (torch.DispatchKeySet(key) for key in (torch.DispatchKey.CPU, torch.DispatchKey.CUDA))
    found = [internals.destination(keys)[1:] for keys in (cpu, cuda, cuda | cpu)]
    assert found == [("cpu", False), ("cuda", False), ("cuda", True)]


def test_a_model_can_be_built_and_run_without_memory_inside_a_block():
    with bitsweep.invariant(strict=True), torch.device("meta"):
        assert torch.nn.Linear(3, 5)(torch.empty(2, 3)).softmax(0).shape == (2, 5)


def test_every_name_in_the_lists_is_one_of_torchs():
    overloads = {name.removeprefix("aten::") for name in internals.operator_names()}
    operators = {name.partition(".")[0].removesuffix("_") for name in overloads}
    assert REPLACEMENTS.keys() | exact_operators._OVERLOADS <= overloads
    assert exact_operators._NAMES | exact_operators.SOMETIMES.keys() <= operators
