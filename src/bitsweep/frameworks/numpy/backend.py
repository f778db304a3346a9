"""NumPy's backend."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bitsweep.core import system
from bitsweep.frameworks.numpy import internals
from bitsweep.probe.backend import native
from bitsweep.probe.backend.arrays import HostArrays
from bitsweep.probe.backend.base import Backend
from bitsweep.workload import Unsupported


@functools.cache
def blas_file() -> str | None:
    if system.is_windows():  # Symbols cannot be traced there, but a wheel keeps its BLAS in numpy.libs.
        loaded = (os.path.realpath(pool["filepath"]) for pool in native.pools() if pool["user_api"] == "blas")
        return next((path for path in loaded if Path(path).parent.name == "numpy.libs"), None)
    files = (native.library_of(symbol, internals.core_library()) for symbol in internals.GEMM_SYMBOLS)
    return next(filter(None, files), None)


class NumpyBackend(HostArrays, Backend):
    name = "numpy"
    takes_remedies = True
    synchronous = True

    def begin(self, settings: Mapping[str, Any]) -> None:
        if settings["dtype"] == "bfloat16":
            raise Unsupported("NumPy has no bfloat16")
        super().begin(settings)

    @property
    def xp(self) -> Any:
        return np

    def libraries(self) -> dict[str, str]:
        pool = native.pool_of(blas_file())
        return {"numpy": np.__version__} | ({pool["internal_api"]: str(pool["version"])} if pool else {})

    def threads(self) -> int | None:
        if pool := native.pool_of(blas_file()):
            return int(pool["num_threads"])
        # On Linux that leaves the reference BLAS. Apple's Accelerate has threads, and does not tell how many.
        return None if system.is_macos() or system.is_windows() else 1

    def blas(self) -> str | None:
        pool = native.pool_of(blas_file())
        return str(pool["internal_api"]) if pool else native.provider("cblas_sgemm", internals.core_library())

    def variable(self, name: str) -> str | None:
        return native.core_type(native.pool_of(blas_file())) if name == "OPENBLAS_CORETYPE" else None

    def state(self) -> object:
        return np.geterr()
