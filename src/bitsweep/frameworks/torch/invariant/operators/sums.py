"""Sums along dimensions, and the statistics that are made of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from bitsweep.frameworks.torch.invariant.engine import Engine, Tensor, Terms
from bitsweep.frameworks.torch.invariant.operators.common import COVERED, FLOAT32, Replacement, plain, rounded

Dimensions = Sequence[int] | None


class _Rows(NamedTuple):
    # The order of dimensions that puts the summed ones last; None if they are.
    permutation: list[int] | None
    length: int
    result: tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def _rows(shape: tuple[int, ...], dimensions: tuple[int, ...], keep: bool) -> _Rows | None:
    """Describe a sum over some dimensions, or over all if none is named; None if they are named wrongly."""
    rank = max(len(shape), 1)
    named = {dimension % rank for dimension in dimensions if -rank <= dimension < rank}
    if len(named) != len(dimensions):
        return None
    summed = [d for d in range(len(shape)) if d in named or not named]
    permutation = [d for d in range(len(shape)) if d not in summed] + summed
    return _Rows(
        None if permutation == sorted(permutation) else permutation,
        math.prod(shape[d] for d in summed),
        tuple(1 if d in summed else size for d, size in enumerate(shape) if keep or d not in summed),
    )


def along(
    engine: Engine,
    x: Tensor,
    dimensions: Dimensions,
    keep: bool = False,
    terms: Terms = "values",
    root: bool = False,
    less: float | None = None,
) -> Any:
    """Sum, and if `less` is given, divide by the number of terms less that."""
    rows = _rows(x.shape, tuple(dimensions or ()), keep)
    if rows is None or x.dtype not in COVERED or not x.numel():
        return NotImplemented
    out = x.new_empty(rows.result, dtype=FLOAT32)
    in_rows = plain(x.permute(rows.permutation) if rows.permutation else x)
    engine.add_up(in_rows, out, terms, 1 if less is None else max(rows.length - less, 0), root)
    return rounded(out, x.dtype)


def _total(
    less: float | None,
    engine: Engine,
    x: Tensor,
    dim: Dimensions,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Any:
    if dtype is None:
        return along(engine, x, dim, keepdim, less=less)
    result = along(engine, x.float(), dim, keepdim, less=less) if dtype in COVERED else NotImplemented
    return result if result is NotImplemented else rounded(result, dtype)


_sum, _mean = functools.partial(_total, None), functools.partial(_total, 0)


def _spread(
    root: bool,
    engine: Engine,
    x: Tensor,
    dim: Dimensions = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> Any:
    return along(
        engine, x, dim, keepdim, "deviations", root=root, less=1 if correction is None else correction
    )


def _spread_and_mean(root: bool, engine: Engine, x: Tensor, dim: Dimensions = None, **options: Any) -> Any:
    spread = _spread(root, engine, x, dim, **options)
    return (
        spread if spread is NotImplemented else (spread, _mean(engine, x, dim, options.get("keepdim", False)))
    )


def _norm(
    engine: Engine,
    x: Tensor,
    power: Any = 2,
    dim: Dimensions = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Any:
    if x.dtype not in COVERED or not x.numel() or dtype not in (None, x.dtype, FLOAT32):
        return NotImplemented
    x = x.to(dtype) if dtype else x
    if power in (2, None):
        return along(engine, x, dim, keepdim, "squares", root=True)
    if power in (math.inf, -math.inf):
        return (torch.amax if power > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    return along(engine, x.abs(), dim, keepdim) if power == 1 else NotImplemented


REPLACEMENTS: dict[str, Replacement] = {
    "sum.dim_IntList": _sum,
    "mean.dim": _mean,
    "var.correction": functools.partial(_spread, False),
    "std.correction": functools.partial(_spread, True),
    "var_mean.correction": functools.partial(_spread_and_mean, False),
    "std_mean.correction": functools.partial(_spread_and_mean, True),
    "linalg_vector_norm": _norm,
    "norm.ScalarOpt_dim": _norm,
}
