"""What the replacements share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from bitsweep.frameworks.torch.invariant.engine import Tensor

Replacement = Callable[..., Any]

FLOAT32 = torch.float32
COVERED = frozenset((FLOAT32, torch.bfloat16, torch.float16))


def plain(x: Tensor) -> Tensor:
    """Give a tensor as the kernels take it: contiguous, and in float32."""
    return (x if x.dtype is FLOAT32 else x.float()).contiguous()


def rounded(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is FLOAT32 else x.to(dtype)


def as_float(x: Tensor) -> Tensor:
    """Give integers the type that torch computes a function of them in."""
    return (
        x
        if x.dtype in COVERED or x.is_floating_point() or x.is_complex()
        else x.to(torch.get_default_dtype())
    )


def fits(parameter: Tensor | None, x: Tensor, *shape: int) -> bool:
    """Tell whether a layer's optional weight or statistic has this shape, and a type that goes with its input's."""
    return parameter is None or (parameter.shape == shape and parameter.dtype in (x.dtype, FLOAT32))
