"""NumPy's backend."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bitsweep.frameworks.numpy import internals
from bitsweep.probe.backend import native
from bitsweep.probe.backend.arrays import HostArrays
from bitsweep.probe.backend.base import Backend
from bitsweep.workload import Unsupported


@functools.cache
def blas_file() -> str | None:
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

    def threads(self) -> int:
        pool = native.pool_of(blas_file())
        return int(pool["num_threads"]) if pool else 1

    def blas(self) -> str | None:
        pool = native.pool_of(blas_file())
        return str(pool["internal_api"]) if pool else native.provider("cblas_sgemm", internals.core_library())

    def variable(self, name: str) -> str | None:
        return native.core_type(native.pool_of(blas_file())) if name == "OPENBLAS_CORETYPE" else None

    def state(self) -> object:
        return np.geterr()
