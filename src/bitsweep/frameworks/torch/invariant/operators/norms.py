"""Softmax, and the normalising layers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant import internals
from bitsweep.frameworks.torch.invariant.engine import Engine, Tensor
from bitsweep.frameworks.torch.invariant.operators import elementwise, sums
from bitsweep.frameworks.torch.invariant.operators.common import (
    COVERED,
    FLOAT32,
    Replacement,
    fits,
    plain,
    rounded,
)


def _softmax(log: bool, engine: Engine, x: Tensor, dim: int, half_to_float: bool) -> Any:
    if x.dtype not in COVERED or not x.numel():
        return NotImplemented
    if not x.ndim:
        return _softmax(log, engine, x[None], dim, half_to_float)[0]
    if dim in (-1, x.ndim - 1):
        result = engine.softmax(plain(x), log)
    else:
        result = engine.softmax(plain(x.transpose(dim, -1)), log).transpose(dim, -1).contiguous()
    return result if half_to_float else rounded(result, x.dtype)


def _with_statistics(
    x: Tensor, parameter: Tensor | None, result: Tensor, means: Tensor, scales: Tensor
) -> Any:
    """Round a layer's result, and give its means and scales the type that torch's backward pass expects."""
    dtype = FLOAT32 if x.is_cuda else (x if parameter is None else parameter).dtype
    return rounded(result, x.dtype), rounded(means, dtype), rounded(scales, dtype)


def _layer_norm(
    engine: Engine,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Any:
    if not (x.dtype in COVERED and x.numel() and shape and x.shape[-len(shape) :] == tuple(shape)):
        return NotImplemented
    if not (fits(weight, x, *shape) and fits(bias, x, *shape)):
        return NotImplemented
    by_row = (*x.shape[: -len(shape)], *[1] * len(shape))
    weights, biases = None if weight is None else plain(weight), None if bias is None else plain(bias)
    return _with_statistics(x, weight, *engine.layer_norm(plain(x), by_row, weights, biases, epsilon))


def _group_norm(
    engine: Engine,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    pixels: int,
    groups: int,
    epsilon: float,
) -> Any:
    if not (
        x.dtype in COVERED and x.numel() == batch * channels * pixels > 0 < groups and not channels % groups
    ):
        return NotImplemented
    if not (fits(weight, x, channels) and fits(bias, x, channels)):
        return NotImplemented
    result, *statistics = engine.layer_norm(plain(x), (batch, groups), None, None, epsilon)
    by_channel = result.view(batch, channels, pixels)
    if weight is not None:
        by_channel.mul_(weight[:, None])
    if bias is not None:
        by_channel.add_(bias[:, None])
    return _with_statistics(
        x, weight, result.contiguous(memory_format=internals.layout_of_result(x)), *statistics
    )


def _batch_norm(
    engine: Engine,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    _momentum: float,
    epsilon: float,
) -> Any:
    """In training a row depends on the other rows, and no order of operations can change that."""
    if training or mean is None or variance is None or not (x.dtype in COVERED and x.ndim > 1 and x.numel()):
        return NotImplemented
    if not all(fits(each, x, x.shape[1]) for each in (weight, bias, mean, variance)):
        return NotImplemented
    weight, bias = (
        torch.ones_like(mean) if weight is None else weight,
        torch.zeros_like(mean) if bias is None else bias,
    )
    result = engine.batch_norm(plain(x), plain(mean), plain(variance), plain(weight), plain(bias), epsilon)
    result = rounded(result, x.dtype).contiguous(memory_format=internals.layout_of_result(x))
    return result, mean.new_empty(0), mean.new_empty(0)


def _cudnn_batch_norm(engine: Engine, x: Tensor, *others: Any) -> Any:
    results = _batch_norm(engine, x, *others)
    return results if results is NotImplemented else (*results, x.new_empty(0, dtype=torch.uint8))


def _rms_norm(
    engine: Engine, x: Tensor, shape: Sequence[int], weight: Tensor | None, epsilon: float | None
) -> Any:
    """Take the steps that torch takes on a CPU, where it has no kernel for the whole."""
    if not (x.dtype in COVERED and x.numel() and shape and x.shape[-len(shape) :] == tuple(shape)):
        return NotImplemented
    wide = x.float()
    mean = sums.along(engine, wide * wide, range(-len(shape), 0), keep=True, less=0)
    scale = elementwise.apply(
        "rsqrt", engine, mean + (torch.finfo(FLOAT32).eps if epsilon is None else epsilon)
    )
    return rounded(wide * scale if weight is None else wide * scale * weight, x.dtype), scale


def _weight_norm(engine: Engine, direction: Tensor, length: Tensor, dim: int = 0) -> Any:
    others = [d for d in range(direction.ndim) if d != dim % direction.ndim]
    if direction.dtype not in COVERED or not (others and direction.numel()):
        return NotImplemented
    norms = sums.along(engine, direction.float(), others, keep=True, terms="squares", root=True)
    return rounded(direction * (length.reshape(norms.shape) / norms), direction.dtype), norms.view(
        length.shape
    )


def _softmax_of_unfused_attention(engine: Engine, x: Tensor, dim: int, dtype: Any = None) -> Any:
    """Only attention's math backend calls this. Where torch chose that over the fused kernel by the arguments' shapes
    or strides, another batch may get the fused one, which adds in another order."""
    if x.ndim == 4 and torch.backends.cuda.flash_sdp_enabled():
        return NotImplemented
    result = _softmax(False, engine, x.to(dtype) if dtype else x, dim, False)
    return result if result is NotImplemented else result.masked_fill_(x.isneginf().all(dim, keepdim=True), 0)


REPLACEMENTS: dict[str, Replacement] = {
    "_softmax": functools.partial(_softmax, False),
    "_log_softmax": functools.partial(_softmax, True),
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "cudnn_batch_norm": _cudnn_batch_norm,
    "_fused_rms_norm": _rms_norm,
    "_weight_norm_interface": _weight_norm,
    "_safe_softmax": _softmax_of_unfused_attention,
}
