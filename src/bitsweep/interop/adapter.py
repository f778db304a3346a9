"""What bitsweep needs to do with a framework's objects outside that framework's backend.

The remedies run in users' own programs, `bitsweep.check` is given live objects, and a task may hand a NumPy
series a tensor. This class serves NumPy, and any array that follows NumPy's protocols. Another framework
subclasses it, and names the subclass in its spec.

An adapter is made whether or not its framework is installed, so its module must not import that framework.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from bitsweep.method.fields import Array

# An array on the host, and the name of its true dtype.
Host = tuple[Array, str]


def head(x: Any, axis: int | None, size: int) -> Any:
    """Take a view of the first `size` entries along `axis`, or of all if that is None."""
    return x if axis is None else x[(slice(None),) * axis + (slice(size),)]


class Adapter:
    def is_array(self, x: Any) -> bool:
        return isinstance(x, np.ndarray)

    def to_host(self, x: Any) -> Host:
        return np.asarray(x), x.dtype.name

    def device(self, x: Any) -> str:
        return "cpu"

    def is_float(self, x: Any) -> bool:
        return bool(x.dtype.kind == "f")

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(dtype)

    def padded(self, x: Any, dim: int, length: int) -> Any:
        """Copy `x` into new, dense memory that has `length` entries along `dim`. The rest are zeros."""
        fresh = np.zeros_like(x, shape=(*x.shape[:dim], length, *x.shape[dim + 1 :]), order="C")
        head(fresh, dim, x.shape[dim])[...] = x
        return fresh

    def join(self, parts: Sequence[Any], dim: int) -> Any:
        return np.concatenate(parts, dim)

    def widening_casts(self) -> AbstractContextManager[Any]:
        """Hold this around a call to have narrower floats inside it turned into float64, if that can be done."""
        return nullcontext()

    # Modules: objects that hold parameters, and whose `forward` attribute is what a call runs.

    def is_module(self, x: Any) -> bool:
        return False

    def parameters(self, module: Any) -> Iterable[Any]:
        raise NotImplementedError

    def widened_copy(self, module: Any) -> Any:
        raise NotImplementedError


def dtype_name(dtype: Any) -> str:
    """Name any framework's dtype as NumPy would, without the module that it is in."""
    return str(dtype).rpartition(".")[2]
