"""Comparing CuPy's arrays on their GPU, a piece at a time."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from bitsweep.method import pieces
from bitsweep.method.fields import Array, Shape

_PIECE = 16 * pieces.MOVED


class OnGpu(pieces.Distant):
    def __init__(self, x: Any) -> None:
        self._x, self.shape, self.dtype = x, x.shape, x.dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(cupy.asnumpy(self._x, order="C"), dtype)

    def __getitem__(self, index: Any) -> OnGpu:
        return OnGpu(self._x[index])

    def reshape(self, shape: Shape) -> OnGpu:
        return OnGpu(self._x.reshape(shape))

    def moveaxis(self, source: int, destination: int) -> OnGpu:
        return OnGpu(np.moveaxis(self._x, source, destination))

    def copy(self) -> OnGpu:
        return OnGpu(self._x.copy(order="C"))

    def equals(self, other: pieces.Distant) -> bool:
        if not isinstance(other, OnGpu) or (self.shape, self.dtype) != (other.shape, other.dtype):
            return False
        a, b = (side._x.view(f"u{self.dtype.itemsize}") for side in (self, other))
        return all(bool((a[index] == b[index]).all()) for index in pieces.indices(self.shape, _PIECE))

    def largest_finite(self) -> float:
        parts = (self._x[index] for index in pieces.indices(self.shape, _PIECE))
        return max((float(np.where(np.isfinite(x), abs(x), 0).max()) for x in parts if x.size), default=0.0)

    def has_room_for(self, copies: int) -> bool:
        return bool(copies * self.nbytes <= self._x.device.mem_info[1] * pieces.SHARE_OF_GPU)
