"""Moving and copying tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch import devices, distant, internals, storages, widening
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.interop.adapter import Host, dtype_name
from bitsweep.method import nudges, pieces
from bitsweep.method.fields import Array
from bitsweep.probe.backend.arrays import Arrays
from bitsweep.probe.backend.shelf import Shelf, give_back_freed

_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def _as_tensor(data: Array) -> Any:
    if not data.flags.writeable or min(data.strides, default=0) < 0 or not data.dtype.isnative:
        data = np.array(data, dtype=data.dtype.newbyteorder("="))
    return torch.from_numpy(data)


def _cast(x: Any, dtype: str | None) -> Any:
    return x.to(getattr(torch, dtype)) if dtype and x.is_floating_point() else x


class TorchArrays(Arrays):
    device: str

    def is_array(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def from_host(self, data: Array, dtype: str | None) -> Any:
        return self.convert(_as_tensor(data), dtype)

    def like(self, x: Any, data: Array, dtype: str | None) -> Any:
        return _cast(_as_tensor(data), dtype).to(x.device)

    def overwritten(self, x: Any, data: Array) -> Any:
        if any(stride == 0 and length > 1 for stride, length in zip(x.stride(), x.shape, strict=True)):
            return self.like(x, data, dtype_name(x.dtype))
        x.detach().copy_(_as_tensor(data))
        return x

    def to_host(self, x: Any) -> Host:
        return tensor_to_host(x)

    def convert(self, x: Any, dtype: str | None) -> Any:
        # Cast on the host, so that no device's rounding of subnormals reaches the inputs.
        cast = _cast(x, dtype)
        return cast if cast.device.type == self.device else cast.to(self.device)

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        return x.data_ptr(), tuple(stride * x.element_size() for stride in x.stride())

    def transpose(self, x: Any, order: tuple[int, ...]) -> Any:
        return x.permute(order)

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        if isinstance(x, widening.Wide) and axis is None and not offset:
            return x.anew()
        part = x.detach() if x.requires_grad else x
        part = part if axis is None else part.narrow(axis, 0, size)
        if offset:
            return part.new_empty(part.numel() + offset)[offset:].view(part.shape).copy_(part)
        return part.clone(memory_format=torch.contiguous_format)

    def dense(self, x: Any) -> Any:
        return x.contiguous()

    @contextmanager
    def holding(self, x: Any, other: Any) -> Iterator[None]:
        # Its memory may be shared or mapped, so the tensor is pointed at other memory and not written to.
        original = x.data
        try:
            x.data = other
            yield
        finally:
            x.data = original

    def nudged(self, x: Any, nudge: nudges.Nudge) -> Any:
        if not (internals.is_plain(x) and x.dtype in _FLOATS):
            return super().nudged(x, nudge)
        values, moved = x.detach(), torch.empty_like(x)
        factors = widening.factors(x, nudge, torch.promote_types(x.dtype, torch.float32))
        for index in pieces.indices(x.shape, widening.piece(x)):
            moved[index] = widening.times(values[index], factors[index])
        if x.numel() > widening.piece(x):
            give_back_freed()
        return moved

    def widened(self, x: Any, nudge: nudges.Nudge | None = None, as_used: bool = False) -> Any:
        if as_used and widening.is_worth_it(x):
            return widening.as_used(x, nudge)
        if x.is_complex():
            return super().widened(x, nudge)
        wide = _cast(x, "float64")
        return self.nudged(wide, nudge) if nudge else wide

    def parts(self, x: Any) -> Iterator[Host]:
        if not (self.is_array(x) and internals.is_plain(x)):
            return super().parts(x)
        values = x.detach()
        return (tensor_to_host(values[index].reshape(-1).contiguous()) for index in pieces.indices(x.shape))

    def same_bits(self, a: Any, b: Any) -> bool:
        return distant.same_bits(a, b)

    def distant(self, x: Any) -> tuple[pieces.Distant, str] | None:
        if not (
            self.is_array(x)
            and internals.is_plain(x)
            and x.dtype in _FLOATS
            and x.numel() >= pieces.LEAST_DISTANT
        ):
            return None
        is_in_sight = x.device.type == "cpu" and x.dtype != torch.bfloat16 and x.is_contiguous()
        return None if is_in_sight else (distant.Tensor(x.detach()), dtype_name(x.dtype))

    def set_aside(self, xs: Sequence[Any], shelf: Shelf, but: Sequence[Any] = ()) -> None:
        if not devices.replays_addresses(self.device):
            storages.to_shelf(self._own(xs), shelf, self._own(but))

    def bring_back(self, xs: Sequence[Any], shelf: Shelf) -> None:
        if self.device != "cpu":
            storages.from_shelf([x for x in xs if self.is_array(x)], shelf, self.device)

    def _own(self, xs: Sequence[Any]) -> list[Any]:
        """Pick the tensors on the series' device. A task may keep others elsewhere on purpose."""
        return [x for x in xs if self.is_array(x) and x.device == devices.current(self.device)]

    def needs_gradient(self, x: Any) -> bool:
        return bool(getattr(x, "requires_grad", False))

    def with_gradient(self, x: Any) -> Any:
        return x.detach().requires_grad_()
