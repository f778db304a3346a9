"""Each framework on a GPU. tests/frameworks/ has the same checks on a CPU, for those that run on one."""

import shutil

import numpy as np
import pytest

import bitsweep
from bitsweep.protocol.explaining import TraceRequest
from bitsweep.text.reasons import NEEDS_GPU
from support import conformance, frameworks
from support.frameworks import measure, ran
from support.probing import running

pytestmark = pytest.mark.gpu

TORCH = {"framework": "torch", "device": "cuda"}
CUPY = {"framework": "cupy", "device": "cuda"}
PRODUCT = {"params.body": "x[0] = x[0] * x[0] + x[1];", "params.operands": [1 + 2**-12, -(1 + 2**-11)]}


def require_cuda(framework, capability=(0, 0)):
    if shutil.which("nvidia-smi") is None:
        pytest.skip("no NVIDIA GPU")
    frameworks.require(framework)
    if framework == "torch":
        version = pytest.importorskip("torch").cuda.get_device_capability()
    else:
        version = divmod(int(pytest.importorskip("cupy").cuda.Device().compute_capability), 10)
    if version < capability:
        pytest.skip(f"needs compute capability {capability}")


def require_gpu(framework):
    """The device's name in a series' settings."""
    if framework in ("torch", "cupy"):
        require_cuda(framework)
        return "cuda"
    frameworks.require(framework)
    [series] = measure(("options_only", {"framework": framework, "device": "gpu"}), last=1)
    if series.reason == NEEDS_GPU or "has no gpu device" in (series.reason or ""):
        pytest.skip(series.reason)
    return "gpu"


@pytest.mark.parametrize("framework", ["torch", "cupy", "opencl", "vulkan"])
def test_backend_conforms(framework):
    conformance.check_framework(framework, require_gpu(framework))


@pytest.mark.parametrize("framework", ["cupy", "opencl", "vulkan"])
def test_the_fingerprint_tells_whether_a_tasks_kernel_fuses(framework):
    own = {"framework": framework, "device": require_gpu(framework)} | PRODUCT
    free, apart = measure(("statement", own), ("statement", own | {"fma": False}), last=1)
    ran(free, apart)
    assert free.accuracy[0].max_abs == (2**-24 if free.fingerprint.fuses else 0)
    assert apart.accuracy[0].max_abs == 0


@pytest.mark.parametrize("framework", ["cupy", "opencl", "vulkan"])
def test_fast_math_holds_both_ways(framework):
    own = {"framework": framework, "device": require_gpu(framework)}
    series = measure(*(("descent", own | {"fast_math": on}) for on in (False, True)))
    ran(*series)
    assert [member.effective["fast_math"] for member in series] == [False, True]


@pytest.mark.parametrize("own", [TORCH, CUPY], ids=["torch", "cupy"])
def test_tf32_shows_in_the_fingerprint_and_the_error(own):
    require_cuda(own["framework"], (8, 0))
    full, short = measure(*(("linear", own | {"tf32": on}) for on in (False, True)), last=64)
    ran(full, short)
    assert (full.fingerprint.matmul_mantissa_bits, short.fingerprint.matmul_mantissa_bits) == (23, 10)
    assert full.accuracy[-1].max_rel < 1e-5 < short.accuracy[-1].max_rel < 1e-2


@pytest.mark.parametrize("own", [TORCH, CUPY], ids=["torch", "cupy"])
def test_bundled_tasks_run_on_numpys_inputs(own):
    require_cuda(own["framework"])
    names = ["attention", "bmm", "conv2d", "dot", "layer_norm", "linear", "softmax", "sum"]
    series = measure(*((name, settings) for name in names for settings in (own | {"tf32": False}, {})))
    ran(*series)
    for member, yardstick in zip(series[::2], series[1::2], strict=True):
        assert member.inputs_digest == yardstick.inputs_digest
        assert member.accuracy[-1].max_rel < 1e-4


def test_cupy_takes_half_precision_layouts_and_offsets():
    require_cuda("cupy")
    settings = {"dtype": "float16", "layout": "transposed", "offset": 1}
    [series] = measure(("linear", CUPY | settings))
    ran(series)
    assert series.effective.items() >= settings.items()
    assert series.accuracy[-1].max_rel < 0.02


def test_a_cupy_kernel_that_does_not_compile_shows_the_log():
    require_cuda("cupy")
    [series] = measure(("statement", CUPY | PRODUCT | {"params.body": "x[0] = missing;"}), last=1)
    assert series.status == "failed"
    assert '"missing" is undefined' in series.reason


def test_jax_conforms_and_takes_tf32():
    require_cuda("torch", (8, 0))
    frameworks.require("jax")
    own = {"framework": "jax", "device": "cuda"}
    full, short = measure(*(("linear", own | {"tf32": on}) for on in (False, True)), last=64)
    if "JAX sees no GPU" in (full.reason or ""):
        pytest.skip(full.reason)
    ran(full, short)
    assert full.accuracy[-1].max_rel < 1e-5 < short.accuracy[-1].max_rel < 1e-2
    conformance.check_framework("jax", "cuda")


@pytest.mark.parametrize("runtime", ["aot_eager", "inductor", "onnxruntime"])
def test_a_runtime_is_read_back_and_the_result_is_right(runtime):
    require_cuda("torch")
    [series] = measure(("linear", TORCH | {"runtime": runtime}), last=4)
    if "pip install onnxruntime-gpu" in (series.reason or ""):
        pytest.skip(series.reason)
    ran(series)
    assert (series.effective["runtime"], series.nondeterministic_from) == (runtime, None)
    assert series.accuracy[-1].max_rel < 0.02


def test_a_cuda_product_names_its_kernel():
    require_cuda("torch")
    import torch

    from bitsweep.frameworks.torch import kernels

    x = torch.ones(256, 256, device="cuda")
    assert kernels.launched(lambda: x @ x).names


def test_a_cupy_kernel_takes_half_precision():
    require_cuda("cupy")
    ran(*measure(("descent", CUPY | {"dtype": "float16"})))


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_check_runs_on_the_last_gpu(framework):
    require_cuda(framework)
    xp = pytest.importorskip(framework)
    values = np.random.default_rng(0).standard_normal((8, 2**16), np.float32)
    if framework == "torch":
        x = xp.from_numpy(values).to(xp.cuda.device_count() - 1)
    else:
        with xp.cuda.Device(xp.cuda.runtime.getDeviceCount() - 1):
            x = xp.asarray(values)
    series = bitsweep.check(lambda x: x if len(x) < 6 else (x + 3) - 3, x)
    assert [(t.size, t.verdict) for t in series.thresholds] == [(6, "rounding")]
    assert (series.effective["framework"], bool(series.gpu)) == (framework, True)


def test_explain_passes_over_what_fused_attention_leaves_unwritten():
    require_cuda("torch", (8, 0))
    own = TORCH | {"dtype": "float16", "sdpa": "efficient"}
    plan = frameworks.plan_for(("attention", own), last=2, trials=1)
    with running(plan) as sweep:
        [name] = sweep.state.observations
        requests = {apart: TraceRequest(series=name, sizes=(2,), apart=apart) for apart in (False, True)}
        first, second = (outcome.reply for _, outcome in sweep.ask("", requests))
    assert first[2][0].steps
    assert first == second
