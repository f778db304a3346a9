"""Going through a large array a piece at a time, so that the work needs little memory of its own."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from bitsweep.method.fields import Array, Shape

# Values in a piece that is moved from one memory to another.
MOVED = 2**20
# An output of fewer values is copied to the host at once.
LEAST_DISTANT = 2**18
# Outputs that are kept from one call to the next may take this part of a GPU's memory.
SHARE_OF_GPU = 1 / 16

Index = tuple[Any, ...]


def indices(shape: Shape, most: int = MOVED) -> Iterator[Index]:
    """Cut an array of this shape, in C order, into pieces of at most `most` values. Each keeps every dimension."""
    inner = math.prod(shape[1:])
    if math.prod(shape) <= most:
        yield (...,)
    elif inner <= most:
        step = most // inner
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        for row in range(shape[0]):
            yield from ((slice(row, row + 1), *rest) for rest in indices(shape[1:], most))


class Distant(ABC):
    """A large output of floats that NumPy cannot see in place: one on a GPU, in bfloat16, or not in C order.

    It stands for the array that `np.asarray` would copy to the host, as a field's `data`. Only a field that was
    read lazily holds one.
    """

    shape: Shape
    # On the host.
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """Copy it to the host, in C order."""

    @abstractmethod
    def __getitem__(self, index: Any) -> Distant: ...

    @abstractmethod
    def reshape(self, shape: Shape) -> Distant: ...

    @abstractmethod
    def moveaxis(self, source: int, destination: int) -> Distant: ...

    @abstractmethod
    def copy(self) -> Distant:
        """Copy it where it is."""

    @abstractmethod
    def equals(self, other: Distant) -> bool:
        """Compare every bit, where they are."""

    @abstractmethod
    def largest_finite(self) -> float: ...

    @abstractmethod
    def has_room_for(self, copies: int) -> bool:
        """Tell whether so many copies may stay on a device from one call to the next."""


def on_host(data: Array | Distant, most: int = MOVED) -> Iterator[Array]:
    """Yield an array's values in order, as flat pieces."""
    return (np.ascontiguousarray(data[index]).reshape(-1) for index in indices(data.shape, most))
