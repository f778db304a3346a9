"""Softmax along the last axis."""

from typing import Any

from bitsweep import Case, Workload


def softmax(case: Case, width: int = 256) -> Workload:
    xp = case.xp

    def with_torch(x: Any) -> Any:
        return x.softmax(-1)

    def with_arrays(x: Any) -> Any:
        weights = xp.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    return Workload(
        with_torch if case.framework == "torch" else with_arrays, case.randn(case.max_size, width)
    )
