"""What can be shown of CuPy without a GPU: NVRTC needs none to compile."""

import re
import runpy
import shutil

import numpy as np
import pytest

from bitsweep import Unsupported
from bitsweep.core import bundled
from bitsweep.method import bits
from bitsweep.method.fields import Field
from bitsweep.probe.backend import arithmetic
from support import skips

cupy = pytest.importorskip("cupy", reason="pip install cupy-cuda12x nvidia-cuda-nvrtc-cu12")

from bitsweep.frameworks.cupy.backend import CupyBackend, nvrtc_options, with_headers  # noqa: E402
from bitsweep.frameworks.cupy.distant import OnGpu  # noqa: E402

FINGERPRINT = CupyBackend.fingerprint_source.replace("{statements}", arithmetic.STATEMENTS)
TASK = runpy.run_path(str(bundled.folder("tasks") / "descent.py"))
DESCENT = TASK["SOURCES"]["cupy"].replace("UPDATE", TASK["UPDATE"]).replace("REAL", "float")


def instructions(source, **settings):
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    nvrtc.compileProgram(program, nvrtc_options(settings))
    instructions = re.findall(r"\b(fma|add|sub|mul)(\.rn)?(?:\.ftz)?\.f32", nvrtc.getPTX(program).decode())
    return {"".join(parts) for parts in instructions}


@pytest.mark.parametrize(
    "source",
    [FINGERPRINT.replace("sinf(large) == __sinf(large)", "0"), DESCENT],
    ids=["fingerprint", "descent"],
)
@pytest.mark.parametrize("fast_math", [False, True])
def test_fma_decides_whether_nvrtc_may_fuse(source, fast_math):
    # The assembler fuses too, unless an instruction has its rounding spelled out.
    unfusable = {"add.rn", "sub.rn", "mul.rn"}
    assert instructions(source, fast_math=fast_math) - unfusable
    assert instructions(source, fma=True, fast_math=fast_math) - unfusable
    assert {"mul.rn"} <= instructions(source, fma=False, fast_math=fast_math) <= unfusable


def test_the_fingerprint_has_an_accurate_sine_only_without_fast_math():
    # The accurate sine is a polynomial, written with fma() itself.
    assert "fma.rn" in instructions(FINGERPRINT, fma=False)
    assert "fma.rn" not in instructions(FINGERPRINT, fma=False, fast_math=True)


def test_without_a_gpu_it_is_unsupported():
    if shutil.which("nvidia-smi"):
        skips.not_on_this_machine("this machine has a GPU")
    with pytest.raises(Unsupported, match="needs an NVIDIA GPU"):
        CupyBackend({"device": "cuda", "dtype": "float32"})


def test_a_kernel_in_half_precision_compiles():
    headers = pytest.importorskip("nvidia.cuda_runtime").__path__[0] + "/include"
    source = DESCENT.replace("float", "half")
    program = cupy.cuda.nvrtc.createProgram(with_headers(source), "kernel.cu", (), ())
    cupy.cuda.nvrtc.compileProgram(program, [f"-I{headers}"])
    assert b".f16" in cupy.cuda.nvrtc.getPTX(program)


def test_outputs_are_compared_where_they_are():
    """CuPy's arrays follow NumPy's, so these stand in for them."""
    a = np.random.default_rng(0).standard_normal((3, 2**20), np.float32)
    b = a.copy()
    b[1, 5], a[0, 0], b[0, 0] = 9, np.nan, np.nan
    there, here = (
        bits.change(*({"": Field(wrap(x), "float32", "rows")} for x in (a, b))) for wrap in (OnGpu, np.array)
    )
    assert (there, there.rows) == (here, (1, 1))
