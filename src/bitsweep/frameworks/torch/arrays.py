"""Moving and copying tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.interop.adapter import Host
from bitsweep.method.fields import Array
from bitsweep.probe.backend.arrays import Arrays


class TorchArrays(Arrays):
    device: str

    def is_array(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def from_host(self, data: Array, dtype: str | None) -> Any:
        if not data.flags.writeable or min(data.strides, default=0) < 0 or not data.dtype.isnative:
            data = np.array(data, dtype=data.dtype.newbyteorder("="))
        return self.convert(torch.from_numpy(data), dtype)

    def to_host(self, x: Any) -> Host:
        return tensor_to_host(x)

    def convert(self, x: Any, dtype: str | None) -> Any:
        # Cast on the host, so that no device's rounding of subnormals reaches the inputs.
        cast = x.to(getattr(torch, dtype)) if dtype and x.is_floating_point() else x
        return cast if cast.device.type == self.device else cast.to(self.device)

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        return x.data_ptr(), tuple(stride * x.element_size() for stride in x.stride())

    def transpose(self, x: Any, order: tuple[int, ...]) -> Any:
        return x.permute(order)

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        part = x.detach() if x.requires_grad else x
        part = part if axis is None else part.narrow(axis, 0, size)
        if offset:
            return part.new_empty(part.numel() + offset)[offset:].view(part.shape).copy_(part)
        return part.clone(memory_format=torch.contiguous_format)

    @contextmanager
    def holding(self, x: Any, data: Array) -> Iterator[None]:
        # Its memory may be shared or mapped, so the tensor is pointed at other memory and not written to.
        original = x.data
        try:
            x.data = torch.empty_like(original).copy_(torch.from_numpy(data))
            yield
        finally:
            x.data = original

    def needs_gradient(self, x: Any) -> bool:
        return bool(getattr(x, "requires_grad", False))

    def with_gradient(self, x: Any) -> Any:
        return x.detach().requires_grad_()
