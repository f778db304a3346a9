"""Watching and widening torch's operators.

These are dispatch modes. A function mode would switch off fast paths, and so change the bits it looks at.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from bitsweep.frameworks.torch import widening
from bitsweep.frameworks.torch.internals import Mode, WatchingMode, name_of, uncompiled
from bitsweep.interop.adapter import dtype_name
from bitsweep.method.fields import Array

_WIDER = {
    **dict.fromkeys((torch.float16, torch.bfloat16, torch.float32), torch.float64),
    **dict.fromkeys((torch.float8_e4m3fn, torch.float8_e5m2), torch.float64),
    **dict.fromkeys((torch.complex32, torch.complex64), torch.complex128),
}
# Bytes from which a narrow tensor, such as a weight in a closure, is widened only as it is used.
_HELD_WEIGHT = 2**20
_CHOOSING = {"argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median", "mode"}


def _indices(operator: Any, result: Any) -> Any:
    """Pick out the indices that an operator chose; None if it chooses none."""
    if name_of(operator) not in _CHOOSING:
        return None
    last = result[-1] if isinstance(result, tuple) else result
    return None if last.is_floating_point() else last


class Operators(WatchingMode):
    """Collects the names of the operators that run, and the float types that they take or give."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()
        self._dtypes: set[Any] = set()
        self._is_opaque = False

    @property
    def types(self) -> set[str]:
        return {dtype_name(dtype) for dtype in self._dtypes if dtype.is_floating_point}

    @property
    def all_widen(self) -> bool:
        return bool(self.types) and not self._is_opaque

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, result = name_of(operator), operator(*args, **kwargs)
        self.names.add(name)
        self._dtypes.update(x.dtype for x in (*args, result) if isinstance(x, torch.Tensor))
        # A custom operator keeps its own types, and an array that is made from data was computed elsewhere.
        is_from_outside = name == "lift_fresh" and result.is_floating_point() and result.numel() > 1
        self._is_opaque = self._is_opaque or is_from_outside or operator.namespace not in ("aten", "prim")
        return result


class Choices(WatchingMode):
    """Collects the choices made along a last dimension. One made across rows rightly changes with their number."""

    def __init__(self) -> None:
        super().__init__()
        self.made: list[tuple[str, Array]] = []

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        indices = _indices(operator, result)
        if (
            indices is not None
            and args[0].ndim > 1
            and indices.shape[: args[0].ndim - 1] == args[0].shape[:-1]
        ):
            self.made.append((name_of(operator), indices.numpy(force=True).copy()))
        return result


class Float64(Mode):
    """Turns every narrower float that an operator takes or is asked to make into float64."""

    def __init__(self) -> None:
        super().__init__()
        # Whether it has met a narrower float, and whether an operator has made a discrete choice.
        self.cast = self.chose = False
        # The scores of the first argmax that was taken row by row.
        self.scores: Any = None
        # One twin for each narrow tensor, so that a write to it is seen by later reads.
        self._twins: dict[int, tuple[Any, Any]] = {}

    def _widen(self, x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            if x.dtype not in _WIDER:
                return x
            self.cast = True
            if id(x) not in self._twins:
                is_weight = (
                    widening.is_worth_it(x) and x.nbytes >= _HELD_WEIGHT and not torch.is_grad_enabled()
                )
                self._twins[id(x)] = (x, widening.as_used(x) if is_weight else x.to(_WIDER[x.dtype]))
            return self._twins[id(x)][1]
        if isinstance(x, torch.dtype) and x in _WIDER:
            self.cast = True
            return _WIDER[x]
        return type(x)(self._widen(item) for item in x) if type(x) in (list, tuple) else x

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if operator is torch.ops.aten.view.dtype:
            raise TypeError("the workload reinterprets a float's bits")
        result = operator(*self._widen(args), **{name: self._widen(x) for name, x in kwargs.items()})
        self.chose = self.chose or _indices(operator, result) is not None
        if (
            self.scores is None
            and name_of(operator) == "argmax"
            and args[0].ndim == 2
            and args[1:2] in ((1,), (-1,))
        ):
            self.scores = args[0].detach().clone()
        return result


@contextmanager
def in_float64(device: str) -> Iterator[Float64]:
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with uncompiled(), torch.autocast(device, enabled=False), Float64() as mode:
            yield mode
    finally:
        torch.set_default_dtype(default)
