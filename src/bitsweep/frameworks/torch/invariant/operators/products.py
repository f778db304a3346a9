"""Products of matrices and vectors."""

from __future__ import annotations

import functools
import itertools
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
    """This and the four after it give float32."""
    shape, dtype = _shape(rank, left.shape, left.stride(), right.shape, right.stride()), left.dtype
    if shape is None or dtype not in COVERED or right.dtype is not dtype:
        return NotImplemented
    if not (left.numel() and right.numel()):
        zeros = left.new_zeros(shape.shape, dtype=FLOAT32)
        return zeros if bias is None else zeros + bias
    # Offloading frees the memory of weights that keep their shape.
    if not (left.const_data_ptr() and right.const_data_ptr()):
        return NotImplemented
    return engine.product(shape, left, right, bias)


def _mm(engine: Engine, left: Tensor, right: Tensor) -> Any:
    return _product(engine, 2, left, right)


def _bmm(engine: Engine, left: Tensor, right: Tensor) -> Any:
    if left.ndim == right.ndim == 3 and len(left) == len(right) > 1 and not right.stride(0):
        # `matmul` repeats a layer's weights like this, and one product reads them only once.
        product = _product(engine, 2, left.flatten(0, 1), right[0])
        return product if product is NotImplemented else product.unflatten(0, left.shape[:2])
    return _product(engine, 3, left, right)


def _mv(engine: Engine, matrix: Tensor, vector: Tensor) -> Any:
    product = _product(engine, 2, vector[None], matrix.t()) if matrix.ndim == 2 else NotImplemented
    return product if product is NotImplemented else product[0]


def _dot(engine: Engine, left: Tensor, right: Tensor) -> Any:
    product = _mv(engine, left[None], right)
    return product if product is NotImplemented else product[0]


def _rounding(multiply: Replacement) -> Replacement:
    def replacement(engine: Engine, left: Tensor, right: Tensor) -> Any:
        product = multiply(engine, left, right)
        return product if product is NotImplemented else rounded(product, left.dtype)

    return replacement


def _adding(multiply: Replacement) -> Replacement:
    def replacement(
        engine: Engine, plus: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1
    ) -> Any:
        product = multiply(engine, left, right) if plus.dtype is left.dtype else NotImplemented
        if product is NotImplemented:
            return product
        plus = plus.expand(product.shape)
        # A factor of 0 means that its term is not read, NaN or not.
        product = product if alpha == 1 else product.mul_(alpha) if alpha else product.zero_()
        if beta:
            product.add_(plus if beta == 1 else plus.float() * beta)
        return rounded(product, left.dtype)

    return replacement


mm, _scaled_addmm = _rounding(_mm), _adding(_mm)


def addmm(engine: Engine, plus: Tensor, left: Tensor, right: Tensor, **scales: Any) -> Any:
    """By a tensor's strides, and so by its batch size, `linear` calls either this or `mm` and then `add`. The two must
    agree, so a product is rounded to its type before a bias is added."""
    if scales or plus.dtype is not left.dtype or plus.shape != right.shape[1:]:
        return _scaled_addmm(engine, plus, left, right, **scales)
    if plus.dtype is FLOAT32:
        return _product(engine, 2, left, right, plus.contiguous())
    product = mm(engine, left, right)
    return product if product is NotImplemented else product.add_(plus)


def _grouped_mm(
    engine: Engine,
    rows: Tensor,
    experts: Tensor,
    ends: Tensor | None = None,
    bias: Any = None,
    dtype: Any = None,
) -> Any:
    """The form that a mixture of experts takes: each matrix multiplies its own stretch of the rows."""
    if (
        (rows.ndim, experts.ndim) != (2, 3)
        or ends is None
        or bias is not None
        or dtype not in (None, rows.dtype)
    ):
        return NotImplemented
    stretches = list(itertools.pairwise([0, *ends.tolist()]))
    if len(stretches) != len(experts):
        return NotImplemented
    result = rows.new_zeros((len(rows), experts.shape[2]))
    for (start, stop), expert in zip(stretches, experts.unbind(), strict=True):
        if (product := mm(engine, rows[start:stop], expert)) is NotImplemented:
            return product
        result[start:stop] = product
    return result


def _addmm_activation(engine: Engine, *tensors: Tensor, use_gelu: bool = False, **scales: Any) -> Any:
    result = addmm(engine, *tensors, **scales)
    if result is NotImplemented:
        return result
    return elementwise.gelu(engine, result) if use_gelu else result.relu_()


REPLACEMENTS: dict[str, Replacement] = {
    "mm": mm,
    "bmm": _rounding(_bmm),
    "mv": _rounding(_mv),
    "dot": _rounding(_dot),
    "vdot": _rounding(_dot),
    "addmm": addmm,
    "baddbmm": _adding(_bmm),
    "addmv": _adding(_mv),
    "_grouped_mm": _grouped_mm,
    "_addmm_activation": _addmm_activation,
}
