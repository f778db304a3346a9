"""Convolutions, as products of the weights and the input's windows; and average pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from bitsweep.frameworks.torch.invariant import internals, order
from bitsweep.frameworks.torch.invariant.engine import Engine, Factor, Product, Tensor
from bitsweep.frameworks.torch.invariant.operators import sums
from bitsweep.frameworks.torch.invariant.operators.common import COVERED, Replacement, plain, rounded

Sizes = tuple[int, ...]


def _for_each(values: Sequence[int], dimensions: int) -> Sizes:
    return tuple(values) * (dimensions if len(values) == 1 else 1)


class _Lying(NamedTuple):
    sizes: Sizes
    strides: Sizes


@functools.lru_cache(maxsize=1024)
def _shape(x: _Lying, weight: _Lying, steps: Sizes, dilations: Sizes, groups: int) -> Product | None:
    """Describe the convolution of an input that is padded already; None if the two do not go together."""
    (batch, channels, *image), (filters, depth, *window) = x.sizes, weight.sizes
    places = [
        (n - d * (k - 1) - 1) // s + 1 for n, k, s, d in zip(image, window, steps, dilations, strict=True)
    ]
    if channels != depth * groups or filters % groups or min(places) < 1:
        return None
    each, along = filters // groups, x.strides[2:]
    weights = Factor(
        batch=((batch, 0), (groups, each * weight.strides[0])),
        lines=((each, weight.strides[0]),),
        terms=tuple(zip(weight.sizes[1:], weight.strides[1:], strict=True)),
    )
    windows = Factor(
        batch=((batch, x.strides[0]), (groups, depth * x.strides[1])),
        lines=tuple((n, step * stride) for n, step, stride in zip(places, steps, along, strict=True)),
        terms=(
            (depth, x.strides[1]),
            *((k, d * stride) for k, d, stride in zip(window, dilations, along, strict=True)),
        ),
    )
    chains = order.convolution_chains(depth * math.prod(window))
    return Product(weights, windows, chains, (batch, filters, *places), bias_by="row")


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    amounts = [amount for pair in reversed(list(zip(before, after, strict=True))) for amount in pair]
    return torch.constant_pad_nd(x, amounts) if any(amounts) else x


def _spread(x: Tensor, steps: Sizes) -> Tensor:
    """Put zeros between an input's entries, so that they are `steps` apart."""
    spread = x.new_zeros(
        (*x.shape[:2], *((n - 1) * step + 1 for n, step in zip(x.shape[2:], steps, strict=True)))
    )
    spread[(..., *(slice(None, None, step) for step in steps))] = x
    return spread


def convolution(
    engine: Engine,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *_choice_of_library: bool,
) -> Any:
    rank, dtype = x.ndim - 2, x.dtype
    steps, before, dilations, extra = (
        _for_each(v, rank) for v in (stride, padding, dilation, output_padding)
    )
    if not (
        dtype in COVERED
        and weight.dtype is dtype
        and len(steps) == len(before) == len(dilations) == len(extra) == weight.ndim - 2 == rank > 0
        and min(*steps, *dilations, groups) > 0 <= min(before + extra)
        and x.numel() * weight.numel() * weight.const_data_ptr()
    ):
        return NotImplemented
    layout, after = internals.layout_of_result(x, weight), before
    if transposed:
        if len(weight) % groups or any(
            e >= max(s, d) for e, s, d in zip(extra, steps, dilations, strict=True)
        ):
            return NotImplemented
        weight = (
            weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(list(range(2, rank + 2)))
        )
        before = tuple(d * (k - 1) - p for d, k, p in zip(dilations, weight.shape[2:], before, strict=True))
        after = tuple(p + e for p, e in zip(before, extra, strict=True))
        x, steps = _spread(x, steps), (1,) * rank
    x = _padded(x.contiguous(), before, after)
    shape = _shape(
        _Lying(x.shape, x.stride()), _Lying(weight.shape, weight.stride()), steps, dilations, groups
    )
    if shape is None or (bias is not None and (bias.shape != weight.shape[:1] or bias.dtype is not dtype)):
        return NotImplemented
    result = engine.product(shape, weight, x, None if bias is None else plain(bias))
    return rounded(result, dtype).contiguous(memory_format=layout)


def _avg_pool2d(
    engine: Engine,
    x: Tensor,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    sizes, steps, before = (_for_each(values, 2) for values in (window, stride or window, padding))
    if not (x.dtype in COVERED and x.ndim in (3, 4) and x.numel() and len(sizes + steps + before) == 6):
        return NotImplemented
    if min(steps) < 1 or divisor_override == 0:
        return NotImplemented
    after = []
    for n, size, step, pad in zip(x.shape[-2:], sizes, steps, before, strict=True):
        if not 0 <= 2 * pad <= size <= n + 2 * pad:
            return NotImplemented
        # With `ceil_mode` a last window may pass the padding, provided that it starts before the padding does.
        beyond = -(n + 2 * pad - size) % step * ceil_mode
        after.append(beyond if n + 2 * pad + beyond - size < n + pad else 0)

    def window_sums(padded: Tensor) -> Tensor:
        windows = _padded(padded, (0, 0), after).unfold(-2, sizes[0], steps[0]).unfold(-2, sizes[1], steps[1])
        return sums.along(engine, windows, (-2, -1))

    counted = torch.constant_pad_nd(
        x.new_ones(x.shape[-2:], dtype=torch.float32),
        [before[1]] * 2 + [before[0]] * 2,
        int(count_include_pad),
    )
    divisors = window_sums(counted)
    result = window_sums(_padded(x.float(), before, before))
    result /= divisors if divisor_override is None else divisors.fill_(divisor_override)
    return rounded(result, x.dtype).contiguous(memory_format=internals.layout_of_result(x))


def _adaptive_avg_pool2d(engine: Engine, x: Tensor, sizes: Sequence[int]) -> Any:
    if not (x.dtype in COVERED and x.ndim in (3, 4) and x.numel() and len(sizes) == 2 and min(sizes) > 0):
        return NotImplemented
    (height, width), (down, across) = x.shape[-2:], sizes
    if not (height % down or width % across):
        return _avg_pool2d(engine, x, (height // down, width // across))
    rows, columns = (
        [slice(i * n // parts, -(-(i + 1) * n // parts)) for i in range(parts)]
        for n, parts in ((height, down), (width, across))
    )
    windows = [x[..., row, column] for row in rows for column in columns]
    means = [sums.along(engine, w, (-2, -1), less=0) for w in windows]
    return torch.stack(means, -1).unflatten(-1, sizes).contiguous(memory_format=internals.layout_of_result(x))


REPLACEMENTS: dict[str, Replacement] = {
    "convolution": convolution,
    "_convolution": convolution,
    "avg_pool2d": _avg_pool2d,
    "_adaptive_avg_pool2d": _adaptive_avg_pool2d,
}
