"""What an exact reference costs, beside the same product in float64."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import threadpoolctl

from benchmarks.common import table
from bitsweep import exact

CASES = (
    (exact.dot, np.dot, "float32", [(10**8,)] * 2),
    (exact.linear, np.inner, "float32", [(512, 1024), (256, 1024)]),
    (exact.linear, np.inner, "float64", [(512, 1024), (256, 1024)]),
)


def _seconds(function: Callable[..., Any], arrays: list[Any]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        function(*arrays)
        times.append(time.process_time() - start)
    return min(times)


def run() -> str:
    random = np.random.default_rng(0)
    rows = []
    with threadpoolctl.threadpool_limits(1):
        for function, plain, dtype, shapes in CASES:
            arrays = [random.standard_normal(shape, dtype) for shape in shapes]
            own = _seconds(function, arrays)
            wide = _seconds(plain, [array.astype(np.float64) for array in arrays])
            operands = " and ".join("×".join(f"{n:,}" for n in shape) for shape in shapes)
            rows.append([f"`{function.__name__}`, {dtype}, {operands}", f"{own:.3f}", f"{own / wide:.0f}"])
    return table(["Exact reference", "CPU seconds", "Times NumPy in float64"], rows)
