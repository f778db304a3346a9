"""A hand-written OpenCL dot product: one work group, each item with one accumulator, then a tree."""

from typing import Any

import numpy as np

from bitsweep import Case, Unsupported, Workload, exact

SOURCE = """
__kernel void dot_product(__global const REAL *x, __global const REAL *y, long n, __global REAL *out) {
    __local REAL sums[GROUP];
    long item = get_local_id(0);
    REAL sum = 0;
    for (long i = n * item / GROUP; i < n * (item + 1) / GROUP; i++) sum += x[i] * y[i];
    sums[item] = sum;
    for (int gap = 1; gap < GROUP; gap *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item % (2 * gap) == 0 && item + gap < GROUP) sums[item] += sums[item + gap];
    }
    if (item == 0) *out = sums[0];
}
"""


def dot_kernel(case: Case, accumulators: int = 64) -> Workload:
    if case.framework != "opencl":
        raise Unsupported("dot_kernel is written in OpenCL: add framework=opencl")

    x, y = case.rand(case.max_size), case.rand(case.max_size)
    real = {"float16": "half", "float32": "float", "float64": "double"}[case.dtype]
    kernel = case.kernel(SOURCE.replace("REAL", real).replace("GROUP", str(accumulators)), "dot_product")

    def multiply(x: Any, y: Any) -> Any:
        out = x[:1].copy()
        kernel(case.queue, (accumulators,), (accumulators,), x.data, y.data, np.int64(x.size), out.data)
        return out

    return Workload(multiply, x, y, compare="settings", reference=exact.dot, label="length")
