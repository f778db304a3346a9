"""The fused kernels behind `scaled_dot_product_attention`. Its math backend is made of other operators."""

from __future__ import annotations

import math
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant.engine import Attention, Engine, Tensor
from bitsweep.frameworks.torch.invariant.operators.common import COVERED, FLOAT32, Replacement, rounded
from bitsweep.frameworks.torch.invariant.order import SCORE_CHAINS


def _in_rows(x: Tensor) -> Tensor:
    """Give a tensor in float32, with contiguous rows that are filled up with zeros to a whole set of chains."""
    x = x if x.dtype is FLOAT32 else x.float()
    if missing := -x.shape[-1] % SCORE_CHAINS:
        x = torch.constant_pad_nd(x, (0, missing))
    return x if x.stride(-1) == 1 else x.contiguous()


def _full_mask(mask: Tensor, shape: tuple[int, ...]) -> Tensor:
    mask = (mask if mask.dtype is FLOAT32 else mask.float()).expand(*mask.shape[:-1], shape[-1])
    return (mask if mask.stride(-1) == 1 else mask.contiguous()).expand(shape)


def _attention(
    engine: Engine,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Any:
    dtype = query.dtype
    if (
        dropout
        or dtype not in COVERED
        or not (dtype is key.dtype is value.dtype and query.ndim == key.ndim == value.ndim == 4)
    ):
        return NotImplemented
    batch, heads, queries, width = query.shape
    _, key_heads, keys, value_width = value.shape
    if (
        key.shape != (batch, key_heads, keys, width)
        or len(value) != batch
        or not query.numel() * value.numel()
    ):
        return NotImplemented
    if heads % key_heads or (attn_mask is not None and attn_mask.dtype not in (dtype, FLOAT32)):
        return NotImplemented
    mask = None if attn_mask is None else _full_mask(attn_mask, (batch, heads, queries, keys))
    scale = 1 / math.sqrt(width) if scale is None else scale
    inputs = Attention(_in_rows(query), _in_rows(key), _in_rows(value), mask, causal, scale)
    result = inputs.value.new_empty((batch, queries, heads, inputs.value.shape[-1]))
    log_sums = result.new_empty((batch, queries, heads))
    engine.attention(result, log_sums, inputs)
    result = (result[..., :value_width] if value_width % SCORE_CHAINS else result).transpose(1, 2)
    # torch lays its result out as the query is.
    if queries > 1 and value_width == width and result.stride() != query.stride():
        result = torch.empty_like(query).copy_(result)
    return rounded(result, dtype), log_sums.transpose(1, 2)


def _on_gpu(engine: Engine, tensors: tuple[Tensor, ...], dropout: float, causal: bool, **options: Any) -> Any:
    """Only inference is covered, since each backend's backward pass wants other things from the forward one."""
    if any(x.requires_grad for x in tensors):
        return NotImplemented
    query, key, value = tensors
    return _attention(engine, query, key, value, dropout, causal, **options)


def _efficient(
    engine: Engine,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    _wants_log_sums: bool,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
) -> Any:
    results = _on_gpu(engine, (query, key, value), dropout, causal, attn_mask=mask, scale=scale)
    return results if results is NotImplemented else (*results, query.new_empty(0), query.new_empty(0))


def _with_flash_results(results: Any, query: Tensor, key: Tensor) -> Any:
    if results is NotImplemented:
        return results
    unused = [query.new_empty(0) for _ in range(5)]
    return *results, *unused[:2], query.shape[2], key.shape[2], *unused[2:]


def _flash(
    engine: Engine,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    debug: bool = False,
    *,
    scale: float | None = None,
) -> Any:
    # This kernel alone puts its diagonal at the last key. Left to itself, torch calls it only where that is the same.
    if debug or (causal and query.shape[2] != key.shape[2]):
        return NotImplemented
    return _with_flash_results(_on_gpu(engine, (query, key, value), dropout, causal, scale=scale), query, key)


def _cudnn(
    engine: Engine,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    _wants_log_sums: bool,
    dropout: float = 0.0,
    causal: bool = False,
    debug: bool = False,
    *,
    scale: float | None = None,
) -> Any:
    if debug:
        return NotImplemented
    results = _on_gpu(engine, (query, key, value), dropout, causal, attn_mask=mask, scale=scale)
    return _with_flash_results(results, query, key)


REPLACEMENTS: dict[str, Replacement] = {
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_efficient_attention": _efficient,
    "_scaled_dot_product_flash_attention": _flash,
    "_scaled_dot_product_cudnn_attention": _cudnn,
}
