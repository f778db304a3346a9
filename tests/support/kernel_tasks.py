"""Tasks for the tests of backends."""

import numpy as np

from bitsweep import SIZE, Workload


def echo(case):
    """Arguments of awkward layouts and values, handed straight back."""
    special = np.array([-0.0, np.inf, np.nan, 1e-45], np.float32)
    arguments = {
        "values": case.randn(case.max_size, 3),
        "permuted": np.arange(case.max_size * 6.0).reshape(3, case.max_size, 2).transpose(1, 2, 0),
        "placed": case.place(np.arange(case.max_size * 6.0).reshape(2, 3, -1).transpose(2, 0, 1)),
        "integers": np.arange(case.max_size, dtype=np.int32),
        "special": np.tile(special, (case.max_size, 1)),
    }

    def same(arguments):
        # JAX's arrays have no strides: its compiler chooses every layout.
        for name, innermost in (("permuted", 1), ("placed", 0)) if case.framework != "jax" else ():
            x = arguments[name]
            strides = x.stride() if case.framework == "torch" else tuple(x.strides)
            assert x.shape[0] == 1 or min(strides) == strides[innermost], (name, strides)
        return arguments

    return Workload(same, arguments, reference=lambda arguments: arguments)


def planted(case, at):
    x = np.arange(1, case.max_size + 1, dtype=np.float32)
    return Workload(lambda n: case.place(np.nextafter(x[:n], np.float32(0)) if n >= at else x[:n]), SIZE)


SOURCES = {
    "opencl": "__kernel void k(__global float *x) {\n BODY }",
    "cupy": 'extern "C" __global__ void k(float *x) {\n BODY }',
    "vulkan": """float2 absorb(float2 u, float2 v) { float2 t = u; t += v; return t - v; } // void k() {
[shader("compute")] [numthreads(1, 1, 1)] void k(RWStructuredBuffer<float> x) { BODY }""",
}


def statement(case, body, operands, expected=0, name="k"):
    """One statement that leaves its result in x[0]. Its error is 0 if that is `expected`."""
    kernel = case.kernel(SOURCES[case.framework].replace("BODY", body), name)

    def run(x):
        if case.framework == "opencl":
            kernel(case.queue, (1,), None, x.data)
        elif case.framework == "cupy":
            kernel((1,), (1,), (x,))
        else:
            kernel.dispatch([1, 1, 1], x=x.storage)
        return x

    x = np.array([float(operand) for operand in operands])
    truth = np.array([float(expected), *x[1:]])
    return Workload(run, x, in_dims=None, compare="settings", reference=lambda x: truth)


def options_only(case):
    assert isinstance(case.build_options, list)
    return Workload(lambda x: x, case.rand(case.max_size))


def strided(case):
    """Every other column, which OpenCL holds as a view that is not dense."""
    return Workload(lambda x: x[:, ::2], case.rand(case.max_size, 6))


def unchanged(case):
    return Workload(lambda x: x, case.rand(case.max_size, 2, 3, 4))
