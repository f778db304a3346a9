"""Reading torch's settings back from the native libraries that obey them."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import tempfile
from collections.abc import Callable

import torch

from bitsweep.axes import blas
from bitsweep.frameworks.torch import internals
from bitsweep.frameworks.torch.spec import ISA_VARIABLES
from bitsweep.probe.backend import native

# MKL's numbers for its reproducibility branches (mkl_types.h).
_CBWR = {
    1: "OFF",
    2: "AUTO",
    3: "COMPATIBLE",
    4: "SSE2",
    6: "SSSE3",
    7: "SSE4_1",
    8: "SSE4_2",
    9: "AVX",
    10: "AVX2",
    12: "AVX512",
    14: "AVX512_E1",
}
_CBWR_STRICT = 0x10000


@functools.cache
def _blas_file() -> str | None:
    """Find the library that takes the BLAS calls. torch's build information names MKL even if it is another."""
    return (
        native.library_of("sgemm_", internals.CPU_LIBRARY) if os.path.exists(internals.CPU_LIBRARY) else None
    )


def blas_name(requested: str | None) -> str | None:
    path = _blas_file()
    if path is None or path == internals.CPU_LIBRARY:
        return "mkl" if torch.backends.mkl.is_available() else None
    return path if requested and os.sep in requested else blas.name_of(path)


def blas_pool() -> native.ThreadPool | None:
    return native.pool_of(_blas_file())


def batches_stay_in_mkl() -> bool:
    """Tell whether batched products bypass a preloaded library, as they do if it lacks their MKL extension."""
    return (
        os.path.exists(internals.CPU_LIBRARY)
        and native.library_of("cblas_sgemm_batch", internals.CPU_LIBRARY) == internals.CPU_LIBRARY
    )


def _cbwr() -> str | None:
    code = internals.mkl_branch() if _blas_file() == internals.CPU_LIBRARY else None
    if code is None:
        return None
    name = _CBWR.get(code & ~_CBWR_STRICT)
    return name and name + (",STRICT" if code & _CBWR_STRICT else "")


def onednn_output(call: Callable[[], object]) -> str:
    """Capture what oneDNN prints during a call when it is asked to be verbose."""
    with tempfile.TemporaryFile("w+") as printed:
        saved = os.dup(1)
        os.dup2(printed.fileno(), 1)
        try:
            with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
                call()
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)
        printed.seek(0)
        return printed.read()


@functools.cache
def _onednn_isa() -> str | None:
    """Read oneDNN's instruction set, which it tells only by printing it, once."""
    if not torch.backends.mkldnn.is_available():
        return None
    line = re.search(
        r",isa:(.+)", onednn_output(lambda: torch.ones(64, dtype=torch.float32).to_mkldnn().relu())
    )
    return line[1].strip() if line else None


def variable(name: str) -> str | None:
    if name == "ATEN_CPU_CAPABILITY":
        return str(torch.backends.cpu.get_cpu_capability()).replace("NO AVX", "DEFAULT")
    if name == "MKL_CBWR":
        return _cbwr()
    if name in ISA_VARIABLES:
        return _onednn_isa()
    return native.core_type(blas_pool()) if name == "OPENBLAS_CORETYPE" else None


def _has_precision_api() -> bool:
    # Once this form is set, reading the older `allow_tf32` raises, so the two are never mixed.
    return hasattr(torch.backends, "fp32_precision")


def set_tf32(on: bool) -> None:
    backends = torch.backends
    if _has_precision_api():
        for owner in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            owner.fp32_precision = "tf32" if on else "ieee"
    else:
        backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = on


def tf32_flags() -> tuple[bool, bool]:
    """Read whether TF32 is allowed in (matrix products, convolutions)."""
    backends = torch.backends
    if _has_precision_api():
        return backends.cuda.matmul.fp32_precision == "tf32", backends.cudnn.conv.fp32_precision == "tf32"
    return bool(backends.cuda.matmul.allow_tf32), bool(backends.cudnn.allow_tf32)


def tf32() -> bool | str:
    """Read the flags, and check them by arithmetic: an old GPU or NVIDIA_TF32_OVERRIDE can overrule them."""
    _, convolutions = tf32_flags()
    with torch.autocast("cuda", enabled=False):
        x = torch.full((256, 256), 1 + 2.0**-16, device="cuda", dtype=torch.float32)
        products = bool((x @ torch.eye(256, device="cuda", dtype=torch.float32) != x).any())
    if products == convolutions:
        return products
    return "products only" if products else "convolutions only"


def global_state() -> tuple[object, ...]:
    matmul, mkldnn = torch.backends.cuda.matmul, torch.backends.mkldnn
    precisions = [
        getattr(getattr(mkldnn, op, None), "fp32_precision", None) for op in ("matmul", "conv", "rnn")
    ]
    return (
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.is_inference_mode_enabled(),
        torch.backends.mha.get_fastpath_enabled(),
        tf32_flags(),
        precisions,
        matmul.allow_fp16_reduced_precision_reduction,
        matmul.allow_bf16_reduced_precision_reduction,
    )
