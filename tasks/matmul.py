"""A matrix of entries about `scale` times another, with the product cast back to their dtype or not."""

from typing import Any

from bitsweep import Case, Workload, exact


def matmul(case: Case, width: int = 256, scale: float = 1, cast_back: bool = False) -> Workload:
    xp = case.xp
    b = case.randn(width, width)
    a = case.randn(case.max_size, width) * scale

    def multiply(a: Any, b: Any) -> Any:
        return xp.asarray(a @ b, dtype=a.dtype) if cast_back else a @ b

    return Workload(multiply, a, b, in_dims=(0, None), reference=exact.matmul, label="row count")
