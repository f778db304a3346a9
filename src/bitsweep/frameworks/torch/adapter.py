"""Tensors and modules, outside a torch series. Nothing here imports torch: whoever made one has done so."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from bitsweep.interop.adapter import Adapter, Host, dtype_name, head

_NUMPY_FLOATS = ("float32", "float64", "float16")


def tensor_to_host(x: Any) -> Host:
    dtype = dtype_name(x.dtype)
    if x.dtype.is_floating_point and dtype not in _NUMPY_FLOATS:
        x = x.detach().float()  # Exact for bfloat16 and the 8-bit types.
    elif dtype == "complex32":
        x = x.detach().cfloat()
    return x.numpy(force=True), dtype


class TorchAdapter(Adapter):
    def is_array(self, x: Any) -> bool:
        torch = sys.modules.get("torch")
        return torch is not None and isinstance(x, torch.Tensor)

    def to_host(self, x: Any) -> Host:
        return tensor_to_host(x)

    def device(self, x: Any) -> str:
        return str(x.device.type)

    def on_device_of(self, arrays: Sequence[Any]) -> AbstractContextManager[Any]:
        gpus = {x.device for x in arrays if self.is_array(x) and x.is_cuda}
        return sys.modules["torch"].cuda.device(*gpus) if len(gpus) == 1 else nullcontext()

    def is_float(self, x: Any) -> bool:
        return bool(x.is_floating_point())

    def cast(self, x: Any, dtype: str) -> Any:
        return x.to(getattr(sys.modules["torch"], dtype))

    def padded(self, x: Any, dim: int, length: int) -> Any:
        if x.shape[dim] == length:
            return x.clone(memory_format=sys.modules["torch"].contiguous_format)
        fresh = x.new_zeros((*x.shape[:dim], length, *x.shape[dim + 1 :]))
        head(fresh, dim, x.shape[dim])[...] = x
        return fresh

    def join(self, parts: Sequence[Any], dim: int) -> Any:
        return sys.modules["torch"].cat(parts, dim)

    def widening_casts(self) -> AbstractContextManager[Any]:
        from bitsweep.frameworks.torch.modes import Float64

        mode: AbstractContextManager[Any] = Float64()
        return mode

    def with_wide_kernels(self) -> AbstractContextManager[Any]:
        torch = sys.modules["torch"]
        if torch.compiler.is_compiling() or torch.backends.cuda.math_sdp_enabled():
            return nullcontext()
        from torch.nn.attention import SDPBackend, sdpa_kernel

        only_math: AbstractContextManager[Any] = sdpa_kernel(SDPBackend.MATH)
        return only_math

    def is_module(self, x: Any) -> bool:
        torch = sys.modules.get("torch")
        return torch is not None and isinstance(x, torch.nn.Module)

    def parameters(self, module: Any) -> Iterable[Any]:
        return list(module.parameters())

    def widened_copy(self, module: Any, copy_weights: bool) -> Any:
        from bitsweep.frameworks.torch import widening

        return copy.deepcopy(module).double() if copy_weights else widening.module_as_used(module)
