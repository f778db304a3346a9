"""Comparing tensors where they are, a piece at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from bitsweep.frameworks.torch import widening
from bitsweep.frameworks.torch.adapter import tensor_to_host
from bitsweep.method import pieces
from bitsweep.method.fields import Array, Shape

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def same_bits(a: Any, b: Any) -> bool:
    """Compare on the device of `a`."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.is_quantized or a.layout != torch.strided:
        return a is b or bool(torch.equal(*(x.to_dense() if not x.is_quantized else x for x in (a, b))))
    if a.is_complex():
        a, b = (torch.view_as_real(x.resolve_conj()) for x in (a, b))
    a, b = (x.detach().resolve_neg().view(_WORDS[x.element_size()]) for x in (a, b))
    return all(torch.equal(a[k], b[k].to(a.device)) for k in pieces.indices(a.shape, 16 * pieces.MOVED))


class Tensor(pieces.Distant):
    def __init__(self, x: Any) -> None:
        self._x, self.shape = x, tuple(x.shape)
        self.dtype = tensor_to_host(torch.empty(0, dtype=x.dtype, device="cpu"))[0].dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        data = np.empty(self.shape, self.dtype)
        for index in pieces.indices(self.shape):
            # A bfloat16 piece crosses to the host before it is widened, at half the size.
            torch.from_numpy(data)[index] = self._x[index].cpu()
        return data if dtype is None else data.astype(dtype, copy=False)

    def __getitem__(self, index: Any) -> Tensor:
        return Tensor(self._x[index])

    def reshape(self, shape: Shape) -> Tensor:
        return Tensor(self._x.reshape(shape))

    def moveaxis(self, source: int, destination: int) -> Tensor:
        return Tensor(self._x.movedim(source, destination))

    def copy(self) -> Tensor:
        return Tensor(self._x.clone(memory_format=torch.contiguous_format))

    def equals(self, other: pieces.Distant) -> bool:
        return isinstance(other, Tensor) and same_bits(self._x, other._x)

    def largest_finite(self) -> float:
        parts = (self._x[index] for index in pieces.indices(self.shape, widening.piece(self._x)))
        return max((float(x.abs().nan_to_num_(0, 0).max()) for x in parts if x.numel()), default=0.0)

    def has_room_for(self, copies: int) -> bool:
        if self._x.device.type != "cuda":
            return False
        memory = torch.cuda.get_device_properties(self._x.device).total_memory
        return bool(copies * self._x.nbytes <= memory * pieces.SHARE_OF_GPU)
