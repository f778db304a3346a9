"""A linear layer, x @ weight.T + bias."""

from typing import Any

from bitsweep import Case, Workload, exact


def linear(case: Case, inputs: int = 128, outputs: int = 256) -> Workload:
    weight, bias = case.randn(outputs, inputs), case.randn(outputs)
    x = case.randn(case.max_size, inputs)

    def with_arrays(x: Any, weight: Any, bias: Any) -> Any:
        return x @ weight.T + bias

    layer = case.xp.nn.functional.linear if case.framework == "torch" else with_arrays
    return Workload(layer, x, weight, bias, in_dims=(0, None, None), reference=exact.linear)
