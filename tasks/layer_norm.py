"""Layer normalisation of each row."""

from typing import Any

from bitsweep import Case, Workload


def layer_norm(case: Case, width: int = 256) -> Workload:
    xp = case.xp
    weight, bias = case.randn(width), case.randn(width)
    x = case.randn(case.max_size, width)

    def with_torch(x: Any, weight: Any, bias: Any) -> Any:
        return xp.nn.functional.layer_norm(x, (width,), weight, bias, eps=1e-5)

    def with_arrays(x: Any, weight: Any, bias: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias

    layer = with_torch if case.framework == "torch" else with_arrays
    return Workload(layer, x, weight, bias, in_dims=(0, None, None))
