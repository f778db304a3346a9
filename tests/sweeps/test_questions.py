"""The bundled questions, the two large ones at a smaller size, against loops that use no probe."""

import re

import numpy as np
import pytest
import torch

from bitsweep.method import draws
from bitsweep.publish import summary
from bitsweep.sweep import explaining
from bitsweep.text import accuracy, outlines
from support import brute, frameworks, skips
from support.probing import only, plan_of, running, sweep

pytestmark = pytest.mark.slow


def drawn(kind, shape, call, trial=0):
    return draws.draw(kind, shape, draws.trial_seed(0, trial), call, "float32")


def answer(results):
    """What the terminal says between the question and whether to worry."""
    lead = " ".join(summary.text(results).split("\n\n")[1].split())
    return re.split("No need to worry|This may matter|Worry about this", lead)[0]


def test_linear_batch_names_the_thresholds_the_operator_and_the_part_of_threads_in_40_lines(tmp_path):
    with running(plan_of("linear-batch"), tmp_path) as ran:
        explaining.explain(ran)
        results = ran.state.results()
    text = summary.text(results, tmp_path)
    assert len(text.splitlines()) < 40
    sizes = [size for size in brute.thresholds("linear") if size <= 32]
    if not sizes:
        skips.not_on_this_machine("no batch size changes this CPU's bits")
    where = outlines.of_sizes(sizes, 4).words("batch size")
    assert f"(OpenMP) is not the cause at {where}" in answer(results).replace(" (last rows only)", "")
    assert "It is traced to addmm" in answer(results)
    # Two kernels may add in one order, so it is the kernel and the order together that are said once.
    causes = re.findall(r"^(?:  Kernel: .*\n(?:    .*\n)*)?  Order: .*(?:\n    .*)*", text, re.MULTILINE)
    assert len(set(causes)) == len(causes) > 0
    assert "mat2 (128, 256)" in " ".join(summary.full(results).split())


def test_bmm_rows_finds_where_the_two_products_differ():
    results = sweep("bmm-rows")
    differing = set()
    for trial in range(8):
        x = torch.from_numpy(drawn("normal", (3, 10, 6), 1, trial))
        b = x.clone().transpose(1, 2)
        rows = torch.cat([torch.bmm(x[:, [row]], b) for row in range(10)], 1)
        differing |= {n for n in range(1, 11) if not torch.equal(torch.bmm(x[:, :n].clone(), b), rows[:, :n])}
    product, summing = sorted(results.crossings, key=lambda crossing: crossing.axis)
    assert {n for first, last in product.differs for n in range(first, last + 1)} == differing
    assert summing.status == "differs"
    assert {accuracy.reference for series in results.series for accuracy in series.accuracy} == {"exact"}
    assert "sum: " in answer(results)
    assert "bmm: " in answer(results)


def test_dot_accuracy_ranks_by_the_number_of_accumulators():
    frameworks.require_on_cpu("opencl")
    results = sweep("dot-accuracy", "size=4e6", "framework=opencl,numpy")
    x, y = (drawn("uniform", (4_000_000,), call) for call in (1, 2))
    truth = np.float32(x.astype(np.float64) @ y.astype(np.float64))
    serial = abs(np.cumsum(x * y)[-1] - truth) / truth
    errors = [
        only(results, "dot_kernel", variant_accumulators=n, fma=None).accuracy[0].max_rel for n in (1, 32)
    ]
    assert 0.9 < errors[0] / serial < 1.1  # The kernel fuses, and NumPy's running sum does not.
    assert errors[1] < errors[0] / 16
    assert "dot_kernel: closest to the exact result is variant.accumulators=" in answer(results)
    assert re.search(
        "Changing fma [^.]*(leaves the error as it is|moves the error by at most)", answer(results)
    )
    assert "Changing variant.accumulators takes it from" in answer(results)


def test_descent_drift_finds_that_fusing_parts_the_paths():
    frameworks.require_on_cpu("opencl")
    results = sweep("descent-drift", "size=1..200", "framework=numpy,opencl,cupy")
    unfused = [
        only(results, framework=name, fma=fma, params_rate=1.5)
        for name, fma in (("numpy", None), ("opencl", False))
    ]
    assert unfused[0].digests == unfused[1].digests != {}
    if not only(results, framework="opencl", fma=None, params_rate=1.5).fingerprint.fuses:
        skips.not_on_this_machine("this OpenCL device does not fuse")
    chaotic, stable, arithmetic = accuracy.lines(results)
    assert "the bits of numpy and opencl fma=false agree at the 200 steps measured" in chaotic
    assert "opencl fma=true parts from them at step 1, and the gap grows" in chaotic
    assert "stays bounded" in stable
    assert arithmetic == (
        "With fma=false, no step that was measured differs. Measured arithmetic: only opencl fma=true fuses a*b+c."
    )
    assert answer(results).strip().endswith(f"{chaotic} {stable} {arithmetic}")


def test_precision_leak_blames_autocast():
    results = sweep("precision-leak", "autocast=off,float16", "size=32", "trials=1")
    a, b = (
        torch.from_numpy(drawn("normal", (32, 256), 1) * 32768),
        torch.from_numpy(drawn("normal", (256, 32), 2)),
    )
    nonfinite = int((~(a.half() @ b.half()).isfinite()).sum())
    assert (
        only(results, device="cpu", autocast="float16", variant_cast_back=True).output.nonfinite == nonfinite
    )
    for words in (
        "lost through autocast.",
        "comes out float16 under autocast=float16",
        "keeps 10",
        "TF32 is not the cause",
    ):
        assert words in answer(results)


def test_the_gpu_sweep_crosses_every_switch():
    plan = plan_of("gpu")
    switches = {"tf32", "blas", "sdpa", "cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic"}
    switches |= {"reduced_precision_reduction", "fp16_accumulation"}
    assert {link.axis for link in plan.links} == {"framework", *switches}
    assert {point.settings["dtype"] for point in plan.points} == {"float32", "float16", "bfloat16"}
