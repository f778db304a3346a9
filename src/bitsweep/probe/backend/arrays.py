"""Moving and copying one framework's arrays: the half of a backend that every series uses."""

from __future__ import annotations

import math
import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bitsweep.interop import objects
from bitsweep.interop.adapter import Host, head
from bitsweep.method.fields import Array

ALIGNMENT = 64


class Arrays(ABC):
    """A framework must provide the three abstract methods. The others go through the host unless overridden."""

    @abstractmethod
    def is_array(self, x: Any) -> bool:
        """Tell whether `x` is one of this framework's own arrays. Those must have a `shape`."""

    @abstractmethod
    def from_host(self, data: Array, dtype: str | None) -> Any:
        """Make the framework's array, in the same stride order. Floats take `dtype`, if one is given."""

    @abstractmethod
    def to_host(self, x: Any) -> Host: ...

    def convert(self, x: Any, dtype: str | None) -> Any:
        """Put one of the framework's own arrays on the series' device, floats in `dtype`."""
        data, current = self.to_host(x)
        return self.from_host(data, dtype) if dtype and current != dtype and data.dtype.kind == "f" else x

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        """Give the address and the strides in bytes. Any number that tells buffers apart will do as an address."""
        return id(x), tuple(range(len(x.shape), 0, -1))

    def transpose(self, x: Any, order: tuple[int, ...]) -> Any:
        """Take a view with its dimensions in `order`."""
        return x.transpose(order)

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        """Copy the first `size` entries along `axis`, or all, into C order, `offset` elements past alignment."""
        data, dtype = self.to_host(x)
        return self.from_host(np.array(head(data, axis, size), order="C"), dtype)

    def write(self, x: Any, data: Array) -> None:  # noqa: B027
        """Put other values in an array, in place, where that can be done."""

    @contextmanager
    def holding(self, x: Any, data: Array) -> Iterator[None]:
        """For the duration, give an array other values, if it can be written to."""
        original = self.to_host(x)[0].copy()
        try:
            self.write(x, data)
            yield
        finally:
            self.write(x, original)

    def needs_gradient(self, x: Any) -> bool:
        """Tell whether an argument is marked for autograd, which its copies then must be too."""
        return False

    def with_gradient(self, x: Any) -> Any:
        return x

    def holds_values(self, x: Any) -> bool:
        """Tell whether `x` is a numeric array, of this framework or of one that `place` converts."""
        if isinstance(x, np.ndarray):
            return x.dtype.kind in "biufc"
        return self.is_array(x) or objects.of_array(x) is not None

    def host(self, x: Any) -> Host | None:
        """Bring any array or NumPy scalar to the host, whatever its framework; None for other things."""
        if self.is_array(x):
            return self.to_host(x)
        if isinstance(x, np.generic):
            return np.asarray(x), x.dtype.name
        adapter = objects.of_array(x)
        return adapter.to_host(x) if adapter else None

    def place(self, x: Any, dtype: str | None) -> Any:
        """Turn anything that `holds_values` into this framework's array."""
        if self.is_array(x):
            return self.convert(x, dtype)
        return self.from_host(objects.of_any_array(x).to_host(x)[0], dtype)


class HostArrays(Arrays):
    """The host's own arrays, in which every framework's inputs start and its outputs are compared."""

    def is_array(self, x: Any) -> bool:
        return isinstance(x, np.ndarray)

    def from_host(self, data: Array, dtype: str | None) -> Array:
        return data.astype(dtype, copy=False) if dtype and data.dtype.kind == "f" else data

    def to_host(self, x: Array) -> Host:
        return np.asarray(x), x.dtype.name

    def memory(self, x: Array) -> tuple[int, tuple[int, ...]]:
        return x.ctypes.data, x.strides

    def write(self, x: Array, data: Array) -> None:
        owner: Any = x
        while isinstance(owner, (np.ndarray, memoryview)):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        # Writing to mapped memory would change the user's file, or what another process sees.
        if x.flags.writeable and not isinstance(owner, mmap.mmap):
            np.asarray(x)[...] = data

    def copy(self, x: Array, axis: int | None, size: int, offset: int = 0) -> Array:
        part = head(x, axis, size)
        length = math.prod(part.shape) * x.itemsize
        raw = np.empty(length + ALIGNMENT + offset * x.itemsize, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT + offset * x.itemsize
        fresh = raw[start : start + length].view(x.dtype).reshape(part.shape)
        fresh[...] = part
        return fresh
