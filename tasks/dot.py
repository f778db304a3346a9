"""The dot product of two vectors of uniform values, by the framework's own routine."""

from typing import Any

from bitsweep import Case, Workload, exact


def dot(case: Case) -> Workload:
    x, y = case.rand(case.max_size), case.rand(case.max_size)
    multiply = case.once(lambda: _reduction_kernel(case)) if case.framework == "opencl" else case.xp.dot
    return Workload(multiply, x, y, compare="settings", reference=exact.dot, label="length")


def _reduction_kernel(case: Case) -> Any:
    from pyopencl.reduction import ReductionKernel

    real = {"float16": "half", "float32": "float", "float64": "double"}[case.dtype]
    return ReductionKernel(
        case.queue.context,
        case.dtype,
        neutral="0",
        reduce_expr="a + b",
        map_expr="x[i] * y[i]",
        arguments=f"__global const {real} *x, __global const {real} *y",
        options=case.build_options,
        preamble=case.preamble,
    )
