"""Products of matrices and vectors."""

from __future__ import annotations

import functools
from typing import Any

from bitsweep.frameworks.torch.invariant import order
from bitsweep.frameworks.torch.invariant.engine import Engine, Factor, Product, Tensor
from bitsweep.frameworks.torch.invariant.operators import elementwise
from bitsweep.frameworks.torch.invariant.operators.common import COVERED, FLOAT32, Replacement, rounded

Sizes = tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def _shape(rank: int, left: Sizes, left_strides: Sizes, right: Sizes, right_strides: Sizes) -> Product | None:
    """Describe a product of tensors with `rank` dimensions; None if they do not go together."""
    if not len(left) == len(right) == rank or left[:-2] != right[:-2] or left[-1] != right[-2]:
        return None
    *left_batch, rows, left_terms = zip(left, left_strides, strict=True)
    *right_batch, right_terms, columns = zip(right, right_strides, strict=True)
    return Product(
        Factor(tuple(left_batch), (rows,), (left_terms,)),
        Factor(tuple(right_batch), (columns,), (right_terms,)),
        order.product_chains(left[-1]),
        (*left[:-1], right[-1]),
    )


def _product(engine: Engine, rank: int, left: Tensor, right: Tensor, bias: Tensor | None = None) -> Any:
    shape, dtype = _shape(rank, left.shape, left.stride(), right.shape, right.stride()), left.dtype
    if shape is None or dtype not in COVERED or right.dtype is not dtype:
        return NotImplemented
    if not (left.numel() and right.numel()):
        return left.new_zeros(shape.shape) if bias is None else left.new_zeros(shape.shape) + bias
    return rounded(engine.product(shape, left, right, bias), dtype)


def mm(engine: Engine, left: Tensor, right: Tensor) -> Any:
    return _product(engine, 2, left, right)


def bmm(engine: Engine, left: Tensor, right: Tensor) -> Any:
    if left.ndim == right.ndim == 3 and len(left) == len(right) > 1 and not right.stride(0):
        # `matmul` repeats a layer's weights like this, and one product reads them only once.
        product = mm(engine, left.flatten(0, 1), right[0])
        return product if product is NotImplemented else product.unflatten(0, left.shape[:2])
    return _product(engine, 3, left, right)


def mv(engine: Engine, matrix: Tensor, vector: Tensor) -> Any:
    product = mm(engine, vector[None], matrix.t()) if (matrix.ndim, vector.ndim) == (2, 1) else NotImplemented
    return product if product is NotImplemented else product[0]


def dot(engine: Engine, left: Tensor, right: Tensor) -> Any:
    product = mv(engine, left[None], right)
    return product if product is NotImplemented else product[0]


def _added(multiply: Replacement) -> Replacement:
    """Make the form that adds a tensor to a product.

    The product is rounded to its type first. By a tensor's strides, and so by its batch size, `linear` calls either
    this form or the product and then `add`, and the two must agree.
    """

    def replacement(
        engine: Engine, plus: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1
    ) -> Any:
        product = multiply(engine, left, right) if plus.dtype is left.dtype else NotImplemented
        if product is NotImplemented or plus.ndim > product.ndim:
            return NotImplemented
        product = product if alpha == 1 else product.mul_(alpha)
        return product if beta == 0 else product.add_(plus if beta == 1 else plus * beta)

    return replacement


_mm_added = _added(mm)


def addmm(engine: Engine, plus: Tensor, left: Tensor, right: Tensor, **scales: Any) -> Any:
    if not scales and plus.dtype is left.dtype is FLOAT32 and plus.shape == right.shape[1:]:
        return _product(engine, 2, left, right, plus.contiguous())
    return _mm_added(engine, plus, left, right, **scales)


def _addmm_activation(engine: Engine, *tensors: Tensor, use_gelu: bool = False, **scales: Any) -> Any:
    result = addmm(engine, *tensors, **scales)
    if result is NotImplemented:
        return result
    return elementwise.gelu(engine, result) if use_gelu else result.relu_()


REPLACEMENTS: dict[str, Replacement] = {
    "mm": mm,
    "bmm": bmm,
    "mv": mv,
    "dot": dot,
    "vdot": dot,
    "addmm": addmm,
    "baddbmm": _added(bmm),
    "addmv": _added(mv),
    "_addmm_activation": _addmm_activation,
}
