"""JAX's arrays, outside a JAX series. Nothing here imports JAX: whoever made one has done so."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from bitsweep.interop.adapter import Adapter, Host, exported


def array_to_host(x: Any) -> Host:
    host = exported(sys.modules["jax"].device_get(x))
    assert host is not None
    return host


class JaxAdapter(Adapter):
    def is_array(self, x: Any) -> bool:
        # While JAX is being imported, its module has no `Array` yet.
        return isinstance(x, getattr(sys.modules.get("jax"), "Array", ()))

    def to_host(self, x: Any) -> Host:
        return array_to_host(x)

    def device(self, x: Any) -> str:
        return "cpu" if all(device.platform == "cpu" for device in x.devices()) else "cuda"

    def is_float(self, x: Any) -> bool:
        return "float" in x.dtype.name

    def cast(self, x: Any, dtype: str) -> Any:
        with self.widening_casts():
            return x.astype(dtype)

    def padded(self, x: Any, dim: int, length: int) -> Any:
        widths = [(0, length - x.shape[dim] if each == dim else 0) for each in range(x.ndim)]
        return sys.modules["jax"].numpy.pad(x, widths)

    def join(self, parts: Sequence[Any], dim: int) -> Any:
        return sys.modules["jax"].numpy.concatenate(parts, dim)

    def widening_casts(self) -> AbstractContextManager[Any]:
        allowed: AbstractContextManager[Any] = sys.modules["jax"].enable_x64(True)
        return allowed
