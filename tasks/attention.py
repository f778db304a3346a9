"""Scaled dot-product attention over a batch of short sequences."""

from typing import Any

from bitsweep import Case, Workload


def attention(case: Case, heads: int = 2, length: int = 16, width: int = 32) -> Workload:
    xp = case.xp
    query, key, value = (case.randn(case.max_size, heads, length, width) for _ in range(3))

    def with_arrays(query: Any, key: Any, value: Any) -> Any:
        scores = query @ key.swapaxes(-1, -2) * width**-0.5
        weights = xp.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ value

    attend = xp.nn.functional.scaled_dot_product_attention if case.framework == "torch" else with_arrays
    return Workload(attend, query, key, value)
