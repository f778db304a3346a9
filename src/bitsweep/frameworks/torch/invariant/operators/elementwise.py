"""Functions of each entry."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant.engine import Engine, Tensor
from bitsweep.frameworks.torch.invariant.operators.common import (
    COVERED,
    FLOAT32,
    Replacement,
    as_float,
    rounded,
)

_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p tanh erf sin cos sqrt rsqrt sigmoid"
_OF_FLOATS_ALONE = "silu mish"
_BY_EXPONENT = {2: "square", 3: "cube", 0.5: "sqrt", -0.5: "rsqrt"}


def apply(function: str, engine: Engine, x: Tensor) -> Any:
    dtype = x.dtype
    if dtype not in COVERED:
        return NotImplemented
    wide = x if dtype is FLOAT32 else x.float()
    out = torch.empty_like(wide)
    if out.numel():
        engine.each(function, out, wide if wide.stride() == out.stride() else out.copy_(wide))
    return rounded(out, dtype)


def _promoting(function: str, engine: Engine, x: Tensor) -> Any:
    return apply(function, engine, as_float(x))


def gelu(engine: Engine, x: Tensor, *, approximate: str = "none") -> Any:
    function = {"none": "gelu", "tanh": "gelu_tanh"}.get(approximate)
    return apply(function, engine, x) if function else NotImplemented


def _softplus(engine: Engine, x: Tensor, beta: Any = 1, threshold: Any = 20) -> Any:
    if x.dtype not in COVERED:
        return NotImplemented
    scaled = x.float() * beta
    result = apply("softplus", engine, scaled) / scaled.new_tensor(beta)
    return torch.where(scaled > threshold, x, rounded(result, x.dtype))


def _log_sigmoid(engine: Engine, x: Tensor) -> Any:
    """The second result is what torch's backward pass expects."""
    if x.dtype not in COVERED:
        return NotImplemented
    return apply("softplus", engine, -x).neg_().contiguous(), apply("exp", engine, -x.abs()).contiguous()


def _elu(engine: Engine, x: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    if x.dtype not in COVERED:
        return NotImplemented
    wide = x.float()
    below = apply("expm1", engine, wide * input_scale) * (alpha * scale)
    return rounded(torch.where(wide > 0, wide * scale, below), x.dtype)


def _glu(engine: Engine, x: Tensor, dim: int = -1) -> Any:
    if x.dtype not in COVERED or not x.ndim or x.shape[dim] % 2:
        return NotImplemented
    values, gates = x.float().tensor_split(2, dim)
    return rounded(values * apply("sigmoid", engine, gates), x.dtype)


def _pow(engine: Engine, base: Any, exponent: Any) -> Any:
    """Either may be a number, which counts as a float32."""
    dtype = torch.result_type(base, exponent)
    if dtype not in COVERED:
        return NotImplemented
    if not isinstance(exponent, torch.Tensor):
        base = base if base.dtype is dtype else base.to(dtype)
        if exponent in _BY_EXPONENT:
            return apply(_BY_EXPONENT[exponent], engine, base)
    device = (base if isinstance(base, torch.Tensor) else exponent).device
    inputs = torch.broadcast_tensors(
        *(torch.as_tensor(x, dtype=FLOAT32, device=device) for x in (base, exponent))
    )
    out = torch.empty_like(inputs[0] if isinstance(base, torch.Tensor) else inputs[1])
    if out.numel():
        engine.each("pow", out, *(torch.empty_like(out).copy_(x) for x in inputs))
    return rounded(out, dtype)


def _by_integers(operate: Callable[[Tensor, Tensor], Tensor], engine: Engine, x: Any, y: Any) -> Any:
    """torch rounds many integers to a half type, but not a single one, such as the count in a batch of 1."""
    if (
        not (isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor))
        or x.dtype not in COVERED
        or y.is_complex()
    ):
        return NotImplemented
    return operate(x, y.to(x.dtype))


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(_promoting, name) for name in _SAME_NAME.split()},
    **{name: functools.partial(apply, name) for name in _OF_FLOATS_ALONE.split()},
    "mul.Tensor": functools.partial(_by_integers, torch.mul),
    "div.Tensor": functools.partial(_by_integers, torch.div),
    "gelu": gelu,
    "softplus": _softplus,
    "log_sigmoid_forward": _log_sigmoid,
    "elu": _elu,
    "glu": _glu,
    "pow.Tensor_Scalar": _pow,
    "pow.Tensor_Tensor": _pow,
    "pow.Scalar": _pow,
}
