"""What bitsweep needs to do with a framework's objects outside that framework's backend.

The remedies run in users' own programs, `bitsweep.check` is given live objects, and a task may hand a NumPy
series a tensor. This class serves NumPy, and any array that follows NumPy's protocols. Another framework
subclasses it, and names the subclass in its spec.

An adapter is made whether or not its framework is installed, so its module must not import that framework.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from bitsweep.method.fields import Array

# An array on the host, and the name of its true dtype.
Host = tuple[Array, str]

_DLPACK_CPU = 1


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

    def on_device_of(self, arrays: Sequence[Any]) -> AbstractContextManager[Any]:
        """For the duration, make the GPU that holds these arrays the current one, if just one does."""
        return nullcontext()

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

    def with_wide_kernels(self) -> AbstractContextManager[Any]:
        """Hold this around a call in float64, where a setting may have ruled out the only kernel that takes it."""
        return nullcontext()

    # Modules: objects that hold parameters, and whose `forward` attribute is what a call runs.

    def is_module(self, x: Any) -> bool:
        return False

    def parameters(self, module: Any) -> Iterable[Any]:
        raise NotImplementedError

    def widened_copy(self, module: Any, copy_weights: bool) -> Any:
        raise NotImplementedError


def dtype_name(dtype: Any) -> str:
    """Name any framework's dtype as NumPy would, without the module that it is in."""
    return str(dtype).rpartition(".")[2]


def float_types(arrays: Iterable[Any]) -> Counter[str]:
    """Count the values of each float type in some arrays."""
    counts: Counter[str] = Counter()
    for x in arrays:
        if (dtype := dtype_name(getattr(x, "dtype", ""))).startswith(("float", "bfloat")):
            counts[dtype] += math.prod(x.shape)
    return counts


def exported(x: Any) -> Host | None:
    """Bring an array of any library to the host, through `__array__` or DLPack; None for other things."""
    if isinstance(x, type):
        return None
    # An array on a GPU refuses the first, and can be asked for a copy through the second.
    if hasattr(x, "__array__") and not hasattr(x, "__cuda_array_interface__"):
        return _in_numpy_type(np.asarray(x))
    if not hasattr(x, "__dlpack__"):
        return None
    is_on_host = x.__dlpack_device__()[0] == _DLPACK_CPU
    return _in_numpy_type(np.from_dlpack(x) if is_on_host else np.from_dlpack(x, device="cpu"))


def _in_numpy_type(data: Array) -> Host:
    """Hold bfloat16 and the 8-bit floats, which some libraries add to NumPy, as float32. That is exact."""
    is_added = data.dtype.name.startswith(("bfloat", "float8"))
    return data.astype(np.float32) if is_added else data, data.dtype.name
