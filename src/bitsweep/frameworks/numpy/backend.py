"""NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bitsweep.method.bits import Array
from bitsweep.probe.backend import native
from bitsweep.probe.backend.base import ALIGNMENT, Backend, Host, head
from bitsweep.workload import Unsupported


class NumpyBackend(Backend):
    name = "numpy"

    def begin(self, settings: dict[str, Any]) -> None:
        if settings["dtype"] == "bfloat16":
            raise Unsupported("NumPy has no bfloat16")
        super().begin(settings)

    @property
    def xp(self) -> Any:
        return np

    def is_array(self, x: Any) -> bool:
        return isinstance(x, np.ndarray)

    def from_host(self, data: Array, dtype: str | None) -> Array:
        return data.astype(dtype, copy=False) if dtype and data.dtype.kind == "f" else data

    def to_host(self, x: Array) -> Host:
        return np.asarray(x), x.dtype.name

    def memory(self, x: Array) -> tuple[int, tuple[int, ...]]:
        return x.ctypes.data, x.strides

    def copy(self, x: Array, axis: int | None, size: int, offset: int = 0) -> Array:
        part = head(x, axis, size)
        length = math.prod(part.shape) * x.itemsize
        raw = np.empty(length + ALIGNMENT + offset * x.itemsize, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT + offset * x.itemsize
        fresh = raw[start : start + length].view(x.dtype).reshape(part.shape)
        fresh[...] = part
        return fresh

    def libraries(self) -> dict[str, str]:
        pool = native.numpy_blas()
        return {"numpy": np.__version__} | ({pool["internal_api"]: str(pool["version"])} if pool else {})

    def set_threads(self, count: int) -> None:
        native.limit(count)

    def threads(self) -> int:
        pool = native.numpy_blas()
        return int(pool["num_threads"]) if pool else 1

    def blas(self) -> str | None:
        pool = native.numpy_blas()
        return str(pool["internal_api"]) if pool else native.provider("cblas_sgemm", native.numpy_core())

    def variable(self, name: str) -> str | None:
        return native.core_type(native.numpy_blas()) if name == "OPENBLAS_CORETYPE" else None

    def state(self) -> Any:
        return np.geterr()
