"""A product of matrices with entries past float16's range, cast back to their dtype or left as it comes."""

from typing import Any

from bitsweep import Case, Workload, exact


def large_product(case: Case, width: int = 256, scale: float = 32768, cast_back: bool = False) -> Workload:
    xp = case.xp
    a, b = case.randn(case.max_size, width) * scale, case.randn(width, case.max_size)

    def multiply(a: Any, b: Any) -> Any:
        return xp.asarray(a @ b, dtype=a.dtype) if cast_back else a @ b

    return Workload(multiply, a, b, in_dims=(0, 1), compare="settings", reference=exact.matmul, label="side")
