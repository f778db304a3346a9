"""Large weights that seem to be in float64, and are widened a piece at a time as each operator reads them.

A float64 copy of a bfloat16 model would take four times its memory. Here only the piece in use exists.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import torch

from bitsweep.core import trees
from bitsweep.frameworks.torch import internals
from bitsweep.method import nudges
from bitsweep.probe.backend.shelf import give_back_freed

# Smaller tensors are widened at once.
_LEAST_VALUES = 2**14
# A GPU is slow on small pieces, and a CPU on those that leave its cache.
_PIECE_ON_GPU, _PIECE_ON_CPU = 2**24, 2**19
# Of each product: the place of the matrix whose columns are the output's, and that of the bias.
_PRODUCTS = {"mm": (1, None), "addmm": (2, 0)}
_LOOK_UPS = ("embedding", "index_select")

View = Callable[[Any], Any]


def piece(x: Any) -> int:
    return _PIECE_ON_CPU if x.device.type == "cpu" else _PIECE_ON_GPU


def factors(x: Any, nudge: nudges.Nudge, dtype: Any) -> Any:
    """Make a nudge's factors in the shape of a tensor. They are a view of one short line."""
    line = torch.from_numpy(nudges.factors(nudge, tuple(x.shape))).to(dtype).to(x.device)
    return line.as_strided(x.shape, (1,) * x.ndim)


def times(x: Any, by: Any) -> Any:
    """Multiply as `nudges.nudged` does."""
    moved = (x * by).to(x.dtype)
    return torch.where(moved.isinf(), x, moved)


@dataclass
class _Origin:
    """The weight behind a tensor and all its views."""

    narrow: Any
    nudge: nudges.Nudge | None
    # All of it in float64, once an operator has written to it.
    whole: Any = None


def _viewed(x: Any, views: Sequence[View]) -> Any:
    for view in views:
        try:
            x = view(x)
        except RuntimeError:  # A nudge's factors overlap in memory, so they cannot take every shape.
            x = view(x.contiguous())
    return x


class Wide(internals.StandIn):
    _origin: _Origin
    _views: tuple[View, ...]

    def __new__(cls, origin: _Origin, views: tuple[View, ...] = ()) -> Any:
        wide = cls.like(_viewed(origin.narrow.detach(), views), torch.float64)
        wide._origin, wide._views = origin, views
        return wide

    def widened(self, pick: View = lambda x: x) -> Any:
        """Widen the part that `pick` takes."""
        origin = self._origin
        if origin.whole is not None:
            return pick(_viewed(origin.whole, self._views))
        wide = pick(_viewed(origin.narrow.detach(), self._views)).double()
        if origin.nudge is None:
            return wide
        return times(wide, pick(_viewed(factors(origin.narrow, origin.nudge, torch.float64), self._views)))

    def anew(self) -> Any:
        """Make a copy, which does not see what is written to this one."""
        return Wide(_Origin(self._origin.narrow, self._origin.nudge), self._views)

    def __repr__(self) -> str:
        return repr(self.widened())

    def numpy(self, force: bool = False) -> Any:
        return self.widened().numpy(force=force)

    def tolist(self) -> Any:
        return self.widened().tolist()

    def __deepcopy__(self, memo: Any) -> Any:
        twin = Wide(copy.deepcopy(self._origin, memo), self._views)
        return torch.nn.Parameter(twin, False) if isinstance(self, torch.nn.Parameter) else twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = self.widened()
        is_parameter = isinstance(self, torch.nn.Parameter)
        return (torch.nn.Parameter(plain, False) if is_parameter else plain).__reduce_ex__(protocol)

    @classmethod
    def call(cls, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, first = internals.name_of(operator), args[0] if args else None
        if operator.is_view and isinstance(first, Wide) and name not in ("as_strided", "to"):
            return first._view(lambda x: operator(x, *args[1:], **kwargs))
        if name in _LOOK_UPS and isinstance(first, Wide):
            return first.widened(lambda x: operator(x, *args[1:], **kwargs))
        if name in _PRODUCTS and "out" not in kwargs and isinstance(args[_PRODUCTS[name][0]], Wide):
            return _by_columns(operator, list(args), kwargs, *_PRODUCTS[name])
        for written in internals.written_arguments(operator, args, kwargs):
            if isinstance(written, Wide) and written._origin.whole is None:
                written._origin.whole = Wide(written._origin).widened()
        args, kwargs = trees.apply(_plain, (args, kwargs))
        return operator(*args, **kwargs)

    def _view(self, view: View) -> Any:
        made = _viewed(self._origin.narrow.detach(), (*self._views, view))
        with torch.inference_mode(self.is_inference()):  # A view must be of its base's kind.
            if isinstance(made, torch.Tensor):
                return Wide(self._origin, (*self._views, view))
            return [Wide(self._origin, (*self._views, view, itemgetter(k))) for k in range(len(made))]


def _plain(x: Any) -> Any:
    return x.widened() if isinstance(x, Wide) else x


def _by_columns(operator: Any, args: list[Any], kwargs: dict[str, Any], matrix: int, bias: int | None) -> Any:
    weight = args[matrix]
    args = [x if place == matrix else _plain(x) for place, x in enumerate(args)]
    step = max(piece(weight) // max(weight.shape[0], 1), 1)
    result = args[matrix - 1].new_empty((len(args[matrix - 1]), weight.shape[1]))
    for start in range(0, weight.shape[1], step):
        columns, part = (slice(None), slice(start, start + step)), list(args)
        part[matrix] = weight.widened(itemgetter(columns))
        if bias is not None:
            part[bias] = args[bias].expand(result.shape)[columns]
        result[columns] = operator(*part, **kwargs)
    if weight.numel() > piece(weight):
        give_back_freed()  # Or each piece takes another of the heap's holes, until all are in memory.
    return result


def is_worth_it(x: Any) -> bool:
    is_narrow = x.dtype in (torch.float32, torch.float16, torch.bfloat16)
    return is_narrow and internals.is_plain(x) and x.numel() >= _LEAST_VALUES


def as_used(x: Any, nudge: nudges.Nudge | None = None) -> Any:
    """Stand for a tensor in float64, nudged after it is widened. No gradient reaches it."""
    return Wide(_Origin(x, nudge))


def module_as_used(module: Any) -> Any:
    """Make a float64 copy of a module that shares its large parameters."""
    large = {id(x): torch.nn.Parameter(as_used(x), False) for x in module.parameters() if is_worth_it(x)}
    twin = copy.deepcopy(module, large)
    for x in (*twin.parameters(), *twin.buffers()):
        if x.is_floating_point() and not isinstance(x, Wide):
            x.data = x.data.double()
    return twin
