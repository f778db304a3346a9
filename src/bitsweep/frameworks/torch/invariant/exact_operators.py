"""The operators of `aten` whose bits are fixed already, and which therefore run as they are.

Views, and operators that torch defines by other operators, need no entry. Neither do operators on integers, but
an entry saves each call some microseconds.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_MOVING = """
    as_strided as_strided_scatter _assert_async _assert_scalar _assert_tensor_metadata block_diag cat
    channel_shuffle clone _coalesced constant_pad_nd copy dense_dim detach diag_embed diagonal_scatter
    _efficientzerotensor embedding empty empty_like empty_permuted empty_strided eye fill flip full full_like
    _fused_sdp_choice gather im2col index index_copy index_fill index_put index_select is_coalesced is_pinned
    is_same_size is_set_to lift lift_fresh_copy _local_scalar_dense masked_fill masked_scatter
    masked_select narrow_copy _nested_tensor_from_mask_left_aligned new_empty new_empty_strided new_full new_ones
    new_zeros _nnz nonzero_static ones ones_like _pin_memory pixel_shuffle pixel_unshuffle record_stream
    reflection_pad1d reflection_pad2d reflection_pad3d repeat repeat_interleave replication_pad1d replication_pad2d
    replication_pad3d _reshape_copy resize resize_as _resize_output roll rot90 scalar_tensor scatter select_scatter
    set slice_scatter sparse_dim squeeze stack t take _to_copy transpose tril triu _unsafe_index unsafe_split
    unsafe_split_with_sizes _unsafe_view unsqueeze upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d where zero zeros zeros_like
    _pack_padded_sequence
"""
_COMPARING = """
    abs adaptive_max_pool2d adaptive_max_pool3d all allclose amax amin aminmax any argmax argmin bitwise_and
    bitwise_not bitwise_or bitwise_xor bucketize clamp clamp_max clamp_min copysign count_nonzero cummax cummin eq
    equal ge gt hardtanh _is_all_true _is_any_true isin isinf isnan isneginf isposinf kthvalue le logical_and
    logical_not logical_or logical_xor lt max max_pool2d_with_indices max_pool3d_with_indices maximum median min
    minimum nan_to_num ne neg nonzero relu searchsorted sgn sign signbit sort threshold topk _unique2
    unique_consecutive unique_dim
"""
# For each entry, the same few operations of IEEE 754, none of which can be fused.
_ARITHMETIC = "ceil floor hardsigmoid hardswish leaky_relu reciprocal round trunc _prelu_kernel"
# torch has a kernel for each of these, which only calls other operators.
_CALLING_OTHERS = """
    celu linear logsumexp matmul _native_batch_norm_legit_no_training rsub selu
"""
_NAMES = frozenset(f"{_MOVING} {_COMPARING} {_ARITHMETIC} {_CALLING_OTHERS}".split())
_OVERLOADS = frozenset(
    {"sum", "mean", "norm.Scalar"}
    | {f"{name}{form}.Scalar" for name in ("add", "sub", "mul", "div") for form in ("", "_")}
)
# Overloads that do more than their operator's others.
_EXCEPT = ("reduce", "decimals")
_HALVES = (torch.bfloat16, torch.float16)


def is_exact(name: str) -> bool:
    """Given an overload's name, such as `mul_.Tensor`."""
    operator, _, overload = name.partition(".")
    if name in _OVERLOADS or operator.endswith("_copy"):
        return True
    return operator.removesuffix("_") in _NAMES and not any(word in overload for word in _EXCEPT)


def _is_unscaled(*_operands: Any, alpha: Any = 1, out: Any = None) -> bool:
    """A scale is fused with the addition in some loops and not in others."""
    return bool(alpha == 1)


def _is_plain_product(x: Any, y: Any, rounding_mode: str | None = None, out: Any = None) -> bool:
    """Complex numbers are fused in some loops, and a half type's integer factors are rounded only if they are many."""
    if not isinstance(x, torch.Tensor) or not isinstance(y, torch.Tensor):
        return not (rounding_mode or torch.result_type(x, y).is_complex)
    if y.dtype is x.dtype:
        return not (rounding_mode or x.dtype.is_complex)
    is_by_integers = x.dtype in _HALVES and y.ndim and not y.dtype.is_floating_point
    return not (rounding_mode or is_by_integers or x.dtype.is_complex or y.dtype.is_complex)


def _does_not_accumulate(
    _x: Any, _indices: Any, _values: Any, accumulate: bool = False, *_: Any, **__: Any
) -> bool:
    return not accumulate


def _is_on_cpu(x: Any, *_: Any, **__: Any) -> bool:
    """There it is one chain in a wider type."""
    return bool(x.is_cpu)


def _is_not_reduced(_x: Any, _target: Any, _weight: Any, reduction: int, *_: Any, **__: Any) -> bool:
    return reduction == 0


def _has_exact_steps(*numbers: Any, out: Any) -> bool:
    """A step of a few bits gives products that are exact, whether or not they are fused."""
    largest, parts = (256, 1) if out.dtype in _HALVES else (2**24, 256)
    return all(abs(number) <= largest and (number * parts) % 1 == 0 for number in numbers)


# By an operator's name: given a call's arguments, whether it is exact.
SOMETIMES: dict[str, Callable[..., bool]] = {
    "add": _is_unscaled,
    "sub": _is_unscaled,
    "mul": _is_plain_product,
    "div": _is_plain_product,
    "_index_put_impl": _does_not_accumulate,
    "cumsum": _is_on_cpu,
    "cumprod": _is_on_cpu,
    "nll_loss_forward": _is_not_reduced,
    "nll_loss2d_forward": _is_not_reduced,
    "arange": _has_exact_steps,
}
