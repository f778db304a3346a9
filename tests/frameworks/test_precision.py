"""What a CPU can show of CUDA's switches: its torch has their flags, and runs their tests by arithmetic."""

import subprocess
import sys

import pytest
import torch

from bitsweep.axes import catalog, snippets
from bitsweep.frameworks.torch import libraries, precision, steps
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.frameworks.torch.internals import Mode, name_of
from bitsweep.probe.backend import settings as live
from bitsweep.protocol.settings import Settings
from support.probing import plan_of, sweep

CUDA = Settings(framework="torch", device="cuda", dtype="float32", threads=1)
# Runs each set of lines, and says whether that changed the state by which a probe is replaced.
SCRIPT = """
import sys, torch
from bitsweep.frameworks.torch import libraries, precision
torch.backends.cuda.preferred_blas_library = print  # A CPU build refuses it.
for lines in sys.argv[1:]:
    before = libraries.global_state()
    exec(lines)
    with torch.backends.cudnn.flags(enabled=True):
        pass
    print(libraries.global_state() != before, *precision.tf32_flags(), precision.reductions(), sep="/")
print(torch.get_float32_matmul_precision())
"""
# Says whether `medium` moves a bit of a linear layer. On a CPU with bfloat16 it can, even at full precision.
MEDIUM_MOVES_BITS = """
import torch
torch.set_num_threads(1)
x, weight, bias = torch.randn(3, 128), torch.randn(256, 128), torch.randn(256)
outputs = []
for name in ("highest", "medium"):
    torch.set_float32_matmul_precision(name)
    outputs.append(torch.cat([torch.nn.functional.linear(x[:n], weight, bias) for n in (1, 2, 3)]))
print(not torch.equal(*outputs))
"""


def test_the_lines_set_their_flags_leave_the_getters_working_and_are_noticed():
    changes = [
        {"tf32": True},
        {"cudnn.tf32": False},
        {"tf32": False},
        {"reduced_precision_reduction": False},
        {"reduced_precision_reduction": "no_split_k"},
        {"fp16_accumulation": True},
        {"matmul_precision": "high"},
    ]
    lines = ["\n".join(snippets.statements(CUDA.changed(each), each)) for each in changes]
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, *lines], text=True).split() == [
        "True/True/True/True",
        "True/True/False/True",
        "True/False/False/True",
        "True/False/False/False",
        *("cublaslt", "True/False/False/no_split_k"),
        "True/False/False/no_split_k",
        "True/True/False/no_split_k",
        "high",
    ]


class Coarse(Mode):
    """Computes as a GPU may: on operands cut to TF32, or adding 16 terms at a time in float16."""

    def call(self, operator, args, kwargs):
        if name_of(operator) not in ("mm", "convolution"):
            return operator(*args, **kwargs)
        a, b, *rest = args
        if a.dtype == torch.float16:
            return sum(operator(x, y) for x, y in zip(a.split(16, 1), b.split(16), strict=True))
        return operator(*((x.view(torch.int32) & -(2**13)).view(torch.float32) for x in (a, b)), *rest)


def test_arithmetic_tells_coarse_products_and_convolutions_from_full_ones():
    backend = TorchBackend(CUDA.changed({"device": "cpu"}))

    def read():
        found = precision.convolution_rounds("cpu"), precision.accumulates_in_float16("cpu")
        return precision.of_products(backend, "cpu"), *found

    assert read() == ("highest", False, False)
    with Coarse():
        assert read() == ("high", True, True)


def test_nothing_is_computed_to_read_the_state_before_a_task_is_built():
    backend = TorchBackend(CUDA.changed({"device": "cpu", "matmul_precision": "highest"}))
    assert "matmul_precision" in live.read(backend)
    assert "matmul_precision" not in live.read(backend, computing=False)
    assert catalog.control("tf32", "torch", "cuda").computes


def test_cublas_is_only_said_to_be_in_force_once_cublaslt_is_kept_out(monkeypatch):
    monkeypatch.delenv("DISABLE_ADDMM_CUDA_LT", raising=False)
    assert libraries.cuda_blas() == "cublas and cublaslt"
    for name, value in snippets.environment(CUDA.changed({"blas": "cublas"}), ["blas"]).items():
        monkeypatch.setenv(name, value)
    assert libraries.cuda_blas() == "cublas"


@pytest.mark.parametrize(("version", "workspace"), [("2.9.1+cu128", ":4096:8"), ("2.10.0+cu130", None)])
def test_deterministic_mode_gets_a_workspace_only_where_torch_needs_one(monkeypatch, version, workspace):
    environment = {}
    monkeypatch.setattr("os.environ", environment)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda on: None)
    exec("\n".join(snippets.statements(CUDA.changed({"deterministic": True}))), {"torch": torch})
    assert environment.get("CUBLAS_WORKSPACE_CONFIG") == workspace


def test_the_workspaces_are_axes_and_a_remedy():
    [point] = plan_of("task=linear", "device=cuda", "cublas.workspace=:16:8", "cublaslt.workspace=1").points
    assert snippets.environment(point.settings) == {
        "CUBLAS_WORKSPACE_CONFIG": ":16:8",
        "CUBLASLT_WORKSPACE_SIZE": "1",
    }
    assert {"cublas.workspace": ":16:8", "cublaslt.workspace": 1} in catalog.remedies("torch", "cuda")


def test_only_the_output_of_fused_attention_counts():
    query, seed = torch.randn(1, 1, 2, 8), torch.empty((), dtype=torch.int64)
    call = steps.OperatorCall(
        torch.ops.aten._scaled_dot_product_efficient_attention.default, (query,) * 3, {}
    )
    assert [x is query for x in call.outputs((query, torch.empty(1, 1, 32), seed, seed))] == [True]


@pytest.mark.slow
def test_a_precision_that_the_hardware_does_not_use_is_not_said_to_have_no_effect():
    results = sweep("task=linear", "size=1..3", "matmul_precision=highest,medium")
    [crossing], (full, reduced) = results.crossings, results.series
    assert full.effective["matmul_precision"] == "highest"
    if subprocess.check_output([sys.executable, "-c", MEDIUM_MOVES_BITS], text=True).strip() == "True":
        assert crossing.status == "differs"
    else:
        is_used = reduced.effective["matmul_precision"] != "highest"
        assert crossing.status == ("same" if is_used else "not_compared")


def test_mps_is_torchs_device_and_any_gpu_for_the_rest():
    points = plan_of("task=linear", "device=mps", "framework=torch,numpy,opencl", "blas=openblas").points
    assert [(point.settings.device, point.settings.get("blas")) for point in points] == [
        ("mps", None),
        ("cpu", "openblas"),
        ("gpu", None),
    ]
    if not torch.backends.mps.is_available():
        with pytest.raises(Exception, match="needs Apple silicon"):
            TorchBackend(points[0].settings)
