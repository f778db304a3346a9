"""`env.NAME`: any environment variable, with a read-back for those that bitsweep knows."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from bitsweep.axes.common import THREAD_VARIABLES
from bitsweep.axes.declaration import Axis, Control
from bitsweep.axes.frameworks import FRAMEWORKS

# Variables that change numeric results. Only these are recorded from a node's environment.
NUMERIC = (
    "ATEN_CPU_CAPABILITY",
    "BLIS_ARCH_TYPE",
    "CUBLAS_WORKSPACE_CONFIG",
    "CUPY_ACCELERATORS",
    "CUPY_TF32",
    "DNNL_DEFAULT_FPMATH_MODE",
    "DNNL_MAX_CPU_ISA",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "NPY_DISABLE_CPU_FEATURES",
    "NPY_ENABLE_CPU_FEATURES",
    "NVIDIA_TF32_OVERRIDE",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "ONEDNN_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "TORCH_BLAS_PREFER_CUBLASLT",
)

# Read back for every series, since they are in force whether or not they are set.
ALWAYS_READ = ("ATEN_CPU_CAPABILITY", "MKL_CBWR", "OPENBLAS_CORETYPE")


def _letters(text: object) -> str:
    return re.sub(r"[^A-Z0-9]", "", str(text).upper())


def _same_word(requested: str, found: Any) -> bool:
    return _letters(requested) == _letters(found)


def _same_isa(requested: str, found: str) -> bool:
    """oneDNN reports prose, such as "Intel AVX-512 with Intel DL Boost", so only the family is checked."""
    family = re.compile(r"AVX512|AVX10|AVX2|AVX|SSE41")
    asked, got = (family.search(_letters(text).replace("AVX10", "AVX512")) for text in (requested, found))
    return _letters(requested) in ("ALL", "DEFAULT") or bool(asked and got and asked[0] == got[0])


_COMPARISONS: dict[str, Callable[[str, Any], bool]] = {
    "ONEDNN_MAX_CPU_ISA": _same_isa,
    "DNNL_MAX_CPU_ISA": _same_isa,
}


@functools.cache
def variable(name: str) -> Axis:
    threads = name in THREAD_VARIABLES
    control = Control(
        environment=lambda text: {name: text},
        read=lambda backend: backend.threads() if threads else backend.variable(name),
        holds=_COMPARISONS.get(name, _same_word),
        advice="the threads axis owns this variable: sweep threads= instead" if threads else "",
        on_request=name not in ALWAYS_READ,
    )
    return Axis(
        name=f"env.{name}",
        summary="an environment variable",
        parse=str,
        controls=dict.fromkeys(FRAMEWORKS, control),
    )
