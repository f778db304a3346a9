"""OpenCL's declaration, and its controls for the shared axes."""

from __future__ import annotations

from bitsweep.axes import common, kernels
from bitsweep.axes.frameworks import Framework

FRAMEWORK = Framework(
    name="opencl",
    aliases=("pyopencl",),
    rank=3,
    module="pyopencl",
    install="pip install pyopencl mako",
    devices={"cpu": "cpu", "cuda": "gpu", "gpu": "gpu"},
    backend="bitsweep.frameworks.opencl.backend:OpenclBackend",
    stand_in="bitsweep.frameworks.opencl.stand_in:Case",
    controls={
        **kernels.compiler_controls("#pragma OPENCL FP_CONTRACT OFF  // at the top of the kernel's source"),
        "driver": kernels.DRIVER,
        # PoCL's older and newer spellings.
        "threads": common.threads_with("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"),
    },
    distributions=("pyopencl",),
)
