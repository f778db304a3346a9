"""The private parts of NumPy that bitsweep uses. tests/frameworks/test_internals.py fails when one goes."""

from __future__ import annotations

import sys

# Wheels rename their BLAS symbols, so that no other library's can take their place.
GEMM_SYMBOLS = ("scipy_cblas_sgemm64_", "cblas_sgemm64_", "scipy_cblas_sgemm", "cblas_sgemm")


def core_library() -> str:
    """Find the extension module that is linked to the BLAS. NumPy 2 moved it."""
    module = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    return str(module.__file__)
