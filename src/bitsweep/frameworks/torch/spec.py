"""torch's declaration, and its controls for the shared axes."""

from __future__ import annotations

import re
from dataclasses import replace

from bitsweep.axes import blas, common, variables
from bitsweep.axes.declaration import Control, Variables
from bitsweep.axes.frameworks import Framework
from bitsweep.frameworks.torch import invariant_axis, precision_axes, runtimes
from bitsweep.frameworks.torch.axes import AXES

ISA_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")
NO_CUBLASLT = "DISABLE_ADDMM_CUDA_LT"


def _same_isa(requested: str, in_force: str) -> bool:
    """Compare only the family, since oneDNN reports prose, such as "Intel AVX-512 with Intel DL Boost"."""
    family = re.compile(r"AVX512|AVX10|AVX2|AVX|SSE41")
    asked, got = (
        family.search(variables.letters(text).replace("AVX10", "AVX512")) for text in (requested, in_force)
    )
    return variables.letters(requested) in ("ALL", "DEFAULT") or bool(asked and got and asked[0] == got[0])


def _thread_variables(count: int) -> Variables:
    return {"OMP_NUM_THREADS": str(count)} | ({"MKL_DYNAMIC": "FALSE"} if count > 1 else {})


def _blas_variables(name: str) -> Variables:
    # Whatever library is preferred, a product with a bias goes to cuBLASLt unless this says otherwise.
    return {NO_CUBLASLT: "1" if name == "cublas" else None} if name in blas.ON_CUDA else blas.preload(name)


def _blas_statements(name: str, device: str) -> list[str]:
    return [f'torch.backends.cuda.preferred_blas_library("{name}")'] if device == "cuda" else []


_CONTROLS = {
    **common.ARRANGEMENT,
    **runtimes.CONTROLS,
    "threads": replace(
        common.THREADS,
        user_environment=_thread_variables,
        statements=lambda count, device: [f"torch.set_num_threads({count})"],
    ),
    "blas": Control(
        devices=("cpu", "cuda"),
        environment=_blas_variables,
        statements=_blas_statements,
        read=lambda backend: backend.blas(),
        holds=blas.same,
        reached=lambda backend: not backend.bypasses_blas,
        remedies=tuple({"blas": name} for name in ("mkl", *blas.SWAPPABLE, *blas.ON_CUDA)),
    ),
    "tf32": replace(
        common.TF32,
        devices=("cuda",),
        environment=lambda on: precision_axes.TF32_VARIABLES,
        # After the newer `fp32_precision` is set, `cudnn.flags()` and `get_float32_matmul_precision()` raise.
        statements=lambda on, device: [
            f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {on}"
        ],
    ),
    "env.ATEN_CPU_CAPABILITY": replace(variables.control("ATEN_CPU_CAPABILITY"), on_request=False),
    **{f"env.{name}": replace(variables.control(name), holds=_same_isa) for name in ISA_VARIABLES},
}

FRAMEWORK = Framework(
    name="torch",
    aliases=("pytorch",),
    rank=0,
    module="torch",
    install="pip install torch",
    devices={"cpu": "cpu", "cuda": "cuda", "mps": "mps", "gpu": "cuda"},
    backend="bitsweep.frameworks.torch.backend:TorchBackend",
    stand_in="bitsweep.frameworks.torch.stand_in:Case",
    adapter="bitsweep.frameworks.torch.adapter:TorchAdapter",
    traces=True,
    controls=_CONTROLS,
    axes=(*AXES, *precision_axes.AXES, runtimes.AXIS, invariant_axis.AXIS),
    surveyed=tuple({"blas": name} for name in blas.SWAPPABLE),
    distributions=("torch",),
    variables=(
        *ISA_VARIABLES,
        "ATEN_CPU_CAPABILITY",
        "DNNL_DEFAULT_FPMATH_MODE",
        "ONEDNN_DEFAULT_FPMATH_MODE",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
        "TORCH_BLAS_PREFER_CUBLASLT",
    ),
)
