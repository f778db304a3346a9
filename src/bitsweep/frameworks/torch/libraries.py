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
from bitsweep.core import system
from bitsweep.frameworks.torch import internals, precision
from bitsweep.frameworks.torch.spec import ISA_VARIABLES, NO_CUBLASLT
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


def cuda_blas() -> str:
    preferred = str(torch.backends.cuda.preferred_blas_library().name).lower()
    is_mixed = preferred in ("cublas", "default") and os.environ.get(NO_CUBLASLT) != "1"
    return "cublas and cublaslt" if is_mixed else preferred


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
    # On Windows, the C library that it prints through cannot be reached as the process's own.
    if not torch.backends.mkldnn.is_available() or system.is_windows():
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


def cudnn_version() -> str | None:
    try:
        version = torch.backends.cudnn.version()
    except RuntimeError:  # The one that loads is not the one that torch was built for.
        return "unusable"
    return None if version is None else str(version)


def global_state() -> tuple[object, ...]:
    return (
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.is_inference_mode_enabled(),
        torch.backends.mha.get_fastpath_enabled(),
        precision.flags(),
    )
