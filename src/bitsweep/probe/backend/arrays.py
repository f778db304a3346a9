"""Moving and copying one framework's arrays: the half of a backend that every series uses."""

from __future__ import annotations

import functools
import math
import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bitsweep.interop import objects
from bitsweep.interop.adapter import Host, head
from bitsweep.method import fields, nudges, pieces
from bitsweep.method.fields import Array
from bitsweep.method.gaps import unequal
from bitsweep.probe.backend.shelf import LARGE, Mapped, Shelf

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

    def dense(self, x: Any) -> Any:
        """Give a new array in C order and aligned, as `copy` would, without copying if it is known to be so."""
        return self.copy(x, None, 0)

    def write(self, x: Any, data: Array) -> None:  # noqa: B027
        """Put other values in an array, in place, where that can be done."""

    @contextmanager
    def holding(self, x: Any, other: Any) -> Iterator[None]:
        """For the duration, give an array the values of another, if it can be written to."""
        original = self.to_host(x)[0].copy()
        try:
            self.write(x, self.to_host(other)[0])
            del other
            yield
        finally:
            self.write(x, original)

    def like(self, x: Any, data: Array, dtype: str | None) -> Any:
        """Make an array on the same device as `x`, which in the user's own process need not be the first."""
        return self.from_host(data, dtype)

    def overwritten(self, x: Any, data: Array) -> Any:
        """Give an array that nothing else uses other values: in place if possible, to keep its strides and offset."""
        return self.like(x, data, None)

    def changed(self, x: Any, change: Callable[[Array], Array]) -> Any:
        """Make an array like `x`, of other values."""
        data, dtype = self.to_host(x)
        with np.errstate(all="ignore"):
            return self.like(x, np.asarray(change(data)), dtype)

    def nudged(self, x: Any, nudge: nudges.Nudge) -> Any:
        return self.changed(x, lambda data: nudges.nudged(data, *nudge))

    def widened(self, x: Any, nudge: nudges.Nudge | None = None, as_used: bool = False) -> Any:
        """Give an array's floats in float64, and then nudged; `x` itself if that changes nothing.

        With `as_used`, a framework that can may put the work off until each part is read.
        """
        if str(getattr(x, "dtype", "")).endswith(("complex32", "complex64")):
            wide = self.like(x, self.to_host(x)[0].astype(np.complex128), "complex128")
        else:
            wide = self.convert(x, "float64")
        return self.nudged(wide, nudge) if nudge else wide

    def parts(self, x: Any) -> Iterator[Host]:
        """Bring an array to the host in C order, in flat pieces of bounded size where that saves memory."""
        data, dtype = self.host(x) or self.to_host(x)
        return ((part, dtype) for part in pieces.on_host(data))

    def holds_floats(self, x: Any) -> bool:
        return fields.is_float(next(self.parts(x))[0])

    def holds_counts(self, x: Any) -> bool:
        """Tell whether floats may be a mask or indices."""
        return all(nudges.holds_counts(data) for data, _ in self.parts(x))

    def same_bits(self, a: Any, b: Any) -> bool:
        return tuple(a.shape) == tuple(b.shape) and not any(
            unequal(x, y).any() for (x, _), (y, _) in zip(self.parts(a), self.parts(b), strict=True)
        )

    def distant(self, x: Any) -> tuple[pieces.Distant, str] | None:
        """Wrap an output that is better left where it is, and name its dtype."""
        return None

    def shelved(self, x: Any, shelf: Shelf) -> Any:
        """Give a copy on the shelf of an array that nothing else refers to, if `set_aside` cannot move it there."""
        return x

    def set_aside(self, xs: Sequence[Any], shelf: Shelf, but: Sequence[Any] = ()) -> None:  # noqa: B027
        """Move arrays' memory to a shelf, in place, if that can be done. Memory that those in `but` use stays."""

    def bring_back(self, xs: Sequence[Any], shelf: Shelf) -> None:  # noqa: B027
        """Make arrays that were set aside fit to compute with."""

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


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes as long over this as over a small product."""
    return dtype.name


class HostArrays(Arrays):
    """The host's own arrays, in which every framework's inputs start and its outputs are compared."""

    def is_array(self, x: Any) -> bool:
        return isinstance(x, np.ndarray)

    def from_host(self, data: Array, dtype: str | None) -> Array:
        return data.astype(dtype, copy=False) if dtype and data.dtype.kind == "f" else data

    def to_host(self, x: Array) -> Host:
        return np.asarray(x), _name_of(x.dtype)

    def memory(self, x: Array) -> tuple[int, tuple[int, ...]]:
        return x.ctypes.data, x.strides

    def write(self, x: Array, data: Array) -> None:
        owner: Any = x
        while isinstance(owner, (np.ndarray, memoryview)):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        # Writing to mapped memory would change the user's file, or what another process sees.
        if x.flags.writeable and (isinstance(owner, Mapped) or not isinstance(owner, mmap.mmap)):
            np.asarray(x)[...] = data

    def shelved(self, x: Array, shelf: Shelf) -> Array:
        is_large = x.flags.c_contiguous and x.nbytes >= LARGE
        if not is_large or shelf.holds(x.ctypes.data):
            return x
        kept = shelf.keep(x)
        shelf.release()
        return kept

    def copy(self, x: Array, axis: int | None, size: int, offset: int = 0) -> Array:
        part = head(x, axis, size)
        length = math.prod(part.shape) * x.itemsize
        raw = np.empty(length + ALIGNMENT + offset * x.itemsize, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT + offset * x.itemsize
        fresh = raw[start : start + length].view(x.dtype).reshape(part.shape)
        fresh[...] = part
        return fresh
