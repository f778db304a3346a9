"""Wrappers that keep a result's bits from depending on the size. `bitsweep fix` measures which ones do.

Each takes a function or a torch module and returns one of the same kind, leaving the original as it is.
A wrapped module keeps its class, attributes and `state_dict` keys, so it can take one layer's place:

    model.pooler.dense = remedies.pad(model.pooler.dense, minimum=4)

`in_dims` and `out_dims` name the dimension that follows the size. Each is one value, or a tuple or dict
with a value for each argument or output field. `None`, or no entry, passes that part whole.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from bitsweep.core import trees
from bitsweep.interop import objects
from bitsweep.interop.adapter import dtype_name, head

__all__ = ["pad", "row_by_row", "tile", "widen"]

F = TypeVar("F", bound=Callable[..., Any])


def pad(fn: F, *, minimum: int = 1, multiple: int = 1, in_dims: Any = 0, out_dims: Any = 0) -> F:
    """Add rows of zeros up to at least `minimum` and to a `multiple`, and cut them from the output."""
    counts = _count("minimum", minimum), _count("multiple", multiple)
    return _wrap(fn, lambda inner: _Padded(inner, in_dims, out_dims, *counts))


def tile(fn: F, rows: int, *, in_dims: Any = 0, out_dims: Any = 0) -> F:
    """Always call with exactly `rows` rows, filling the last tile with zeros, and join the outputs."""
    return _wrap(fn, lambda inner: _Tiled(inner, in_dims, out_dims, _count("rows", rows)))


def row_by_row(fn: F, *, in_dims: Any = 0, out_dims: Any = 0) -> F:
    """Call with one row at a time, and join the outputs."""
    return tile(fn, 1, in_dims=in_dims, out_dims=out_dims)


def widen(fn: F, *, copy_weights: bool = True) -> F:
    """Compute in float64, and round the output to the dtype of the first float argument.

    That makes a change of bits rare, and not impossible. A module gets float64 copies of its parameters. With
    `copy_weights=False` it shares the large ones, and widens them piece by piece in each call, for inference only.
    """
    adapter = objects.of_module(fn)
    if adapter is None:
        return _wrap(fn, lambda inner: _Widened(inner, None, casts_inside=True))
    own = next((x.dtype for x in adapter.parameters(fn) if adapter.is_float(x)), None)
    wide: F = adapter.widened_copy(fn, copy_weights)
    return _wrap(wide, lambda inner: _Widened(inner, own, casts_inside=False))


def _count(name: str, value: int) -> int:
    if not isinstance(value, (int, np.integer)) or value < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}")
    return int(value)


def _wrap(fn: F, make: Callable[[Any], _Remedy]) -> F:
    if not callable(fn):
        raise TypeError(f"a remedy wraps a function or a module, not a {type(fn).__name__}")
    if not objects.is_module(fn):
        return cast(F, make(fn))
    twin: Any = copy.copy(fn)

    def rebound(forward: Any) -> Any:
        """Make `forward` read the twin's attributes, such as `training`, in a form that pickles."""
        if isinstance(forward, _Remedy):
            return replace(forward, fn=rebound(forward.fn))
        if isinstance(forward, functools.partial) and forward.args and forward.args[0] is fn:
            return functools.partial(forward.func, twin)
        return functools.partial(forward.__func__, twin) if hasattr(forward, "__func__") else forward

    twin.forward = make(rebound(twin.forward))
    return cast(F, twin)


# Classes and not closures, so that a model with a wrapped layer can be pickled and copied. Users' pickles
# hold the names of these classes and of their fields, so neither may change.
@dataclass(frozen=True, eq=False)
class _Remedy:
    fn: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class _Resized(_Remedy):
    in_dims: Any
    out_dims: Any

    def size(self, arguments: dict[Any, Any]) -> int:
        lengths = set()
        _along(lambda dim, x: lengths.add(_length(x, dim)), self.in_dims, arguments)
        if not lengths:
            raise ValueError(f"no argument has a dimension in_dims={self.in_dims!r}")
        if len(lengths - {1}) > 1:  # One row is broadcast.
            raise ValueError(
                f"the arguments have {sorted(lengths)} entries along in_dims={self.in_dims!r}: "
                "give None for those to pass whole, as in in_dims=(0, None)"
            )
        return next(iter(lengths - {1}), 1)

    def run(self, arguments: dict[Any, Any], size: int, start: int, rows: int) -> Any:
        """Give the output for up to `rows` rows from `start`, computed in a call with exactly `rows`."""

        def window(dim: int, x: Any) -> Any:
            return _window(x, dim, start, rows) if _length(x, dim) == size else x

        def cut(dim: int, x: Any) -> Any:
            if _length(x, dim) != rows:
                raise ValueError(
                    f"an output has {_length(x, dim)} entries along dimension {dim} for {rows} rows: "
                    "set out_dims to the dimension that follows the size, or to None if none does"
                )
            return head(x, dim, size - start) if _is_array(x) else x[: size - start]

        return _along(cut, self.out_dims, _call(self.fn, _along(window, self.in_dims, arguments)))


@dataclass(frozen=True, eq=False)
class _Padded(_Resized):
    minimum: int
    multiple: int

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(enumerate(args)) | kwargs
        size = self.size(arguments)
        rows = -(-max(size, self.minimum) // self.multiple) * self.multiple
        return self.fn(*args, **kwargs) if size in (0, rows) else self.run(arguments, size, 0, rows)


@dataclass(frozen=True, eq=False)
class _Tiled(_Resized):
    rows: int

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(enumerate(args)) | kwargs
        size = self.size(arguments)
        tiles = [self.run(arguments, size, start, self.rows) for start in range(0, size, self.rows)]
        if len(tiles) > 1:
            return _along(_join, self.out_dims, *tiles, whole=_differs_by_tile)
        return tiles[0] if tiles else self.fn(*args, **kwargs)


@dataclass(frozen=True, eq=False)
class _Widened(_Remedy):
    # What to round to when no argument is a float, as for token ids.
    dtype: Any
    # A function may hold narrow tensors, which torch would refuse to multiply with wide ones.
    casts_inside: bool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        dtypes = []

        def wide(x: Any) -> Any:
            if not _is_float(x):
                return x
            dtypes.append(x.dtype)
            return objects.of_any_array(x).cast(x, "float64")

        args, kwargs = trees.apply(wide, (args, kwargs))
        with ExitStack() as stack:
            for framework in objects.imported():
                stack.enter_context(objects.ADAPTERS[framework].with_wide_kernels())
                if self.casts_inside:
                    stack.enter_context(objects.ADAPTERS[framework].widening_casts())
            output = self.fn(*args, **kwargs)
        dtype = dtype_name(dtypes[0] if dtypes else self.dtype or "float32")

        def narrow(x: Any) -> Any:
            return objects.of_any_array(x).cast(x, dtype) if _is_float(x) else x

        return trees.apply(narrow, output)


def _call(fn: Callable[..., Any], arguments: dict[Any, Any]) -> Any:
    positional = [x for key, x in arguments.items() if isinstance(key, int)]
    return fn(*positional, **{key: x for key, x in arguments.items() if isinstance(key, str)})


def _along(
    change: Callable[..., Any], dims: Any, *nodes: Any, whole: Callable[..., Any] = lambda x, *others: x
) -> Any:
    """Rebuild the first of some like trees, with `change(dim, *leaves)` for each leaf that has its dimension."""
    first = nodes[0]
    if dims is None:
        return first
    if _is_array(first):
        return change(dims % first.ndim, *nodes) if -first.ndim <= dims < first.ndim else whole(*nodes)
    if isinstance(first, list) and first and isinstance(first[0], (str, bytes, int, float)):
        return change(0, *nodes)
    entries = first if type(first) is dict else trees.children(first)
    if entries is None:
        return whole(*nodes)
    others = [trees.children(node) or {} for node in nodes[1:]]
    if isinstance(dims, (tuple, list)):
        dims = dict(zip(entries, dims, strict=False))
    changed = {
        key: _along(
            change,
            dims.get(key) if isinstance(dims, Mapping) else dims,
            *(entry, *(other[key] for other in others)),
            whole=whole,
        )
        for key, entry in entries.items()
    }
    return changed if entries is first else trees.rebuild(first, changed)


def _differs_by_tile(first: Any, *others: Any) -> Any:
    if first is None or isinstance(first, (str, bool)):
        return first
    raise ValueError(
        f"the output holds a {type(first).__name__} with no rows to join: "
        "give it None in out_dims to keep the first tile's"
    )


def _is_array(x: Any) -> bool:
    return hasattr(x, "ndim") and hasattr(x, "dtype")


def _is_float(x: Any) -> bool:
    return _is_array(x) and objects.of_any_array(x).is_float(x)


def _length(x: Any, dim: int) -> int:
    return int(x.shape[dim]) if _is_array(x) else len(x)


def _window(x: Any, dim: int, start: int, rows: int) -> Any:
    """Copy `rows` entries from `start` into new memory: a slice's alignment could change the bits."""
    if not _is_array(x):  # Sentences have no zero, so the last is repeated.
        return (x[start : start + rows] + x[-1:] * rows)[:rows]
    part = x[(slice(None),) * dim + (slice(start, start + rows),)]
    return objects.of_any_array(x).padded(part, dim, rows)


def _join(dim: int, *parts: Any) -> Any:
    if _is_array(parts[0]):
        return objects.of_any_array(parts[0]).join(parts, dim)
    return [item for part in parts for item in part]
