"""Gradient descent on (w² - target)² / 4, one kernel a step. It is chaotic at rate 1.5 and stable at 0.1."""

from typing import Any

import numpy as np

from bitsweep import Case, Steps

UPDATE = "w[i] = w[i] - rate * ((w[i] * w[i] - target[i]) * w[i]);"
SOURCES = {
    "opencl": """__kernel void descend(__global REAL *w, __global const REAL *target, REAL rate) {
        int i = get_global_id(0); UPDATE }""",
    "cupy": """extern "C" __global__ void descend(REAL *w, const REAL *target, REAL rate) {
        int i = blockIdx.x; UPDATE }""",
    "vulkan": """[shader("compute")] [numthreads(1, 1, 1)]
        void descend(uint3 id: SV_DispatchThreadID, RWStructuredBuffer<REAL> w,
                     StructuredBuffer<REAL> target, uniform REAL rate) { uint i = id.x; UPDATE }""",
}


def descent(case: Case, rate: float = 1.5, width: int = 256) -> Steps:
    start, target = case.rand(width), case.rand(width)
    if case.framework not in SOURCES:
        return Steps(lambda w: w - rate * ((w * w - target) * w), start)

    real = {"float16": "half", "float32": "float", "float64": "double"}[case.dtype]
    kernel = case.kernel(SOURCES[case.framework].replace("UPDATE", UPDATE).replace("REAL", real), "descend")
    typed_rate = np.dtype(case.dtype).type(rate)

    def step(w: Any) -> Any:
        if case.framework == "opencl":
            kernel(case.queue, (width,), None, w.data, target.data, typed_rate)
        elif case.framework == "cupy":
            kernel((width,), (1,), (w, target, typed_rate))
        else:
            kernel.dispatch([width, 1, 1], w=w.storage, target=target.storage, rate=float(typed_rate))
        return w

    return Steps(step, start)
