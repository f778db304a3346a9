"""CuPy's backend."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import cupy
import numpy as np

from bitsweep.core import nvidia
from bitsweep.core.errors import TaskError
from bitsweep.frameworks.cupy.distant import OnGpu
from bitsweep.interop.adapter import head
from bitsweep.method import pieces
from bitsweep.method.fields import Array
from bitsweep.probe.backend import arithmetic
from bitsweep.probe.backend.kernels import CompileError, KernelBackend
from bitsweep.results import Fingerprint
from bitsweep.workload import Unsupported


def nvrtc_options(settings: Mapping[str, Any]) -> list[str]:
    options = ["--use_fast_math"] if settings.get("fast_math") else []
    return options + ([f"--fmad={str(settings['fma']).lower()}"] if "fma" in settings else [])


def with_headers(source: str) -> str:
    """Declare `half`, which OpenCL C and Slang have built in, and CUDA C has not."""
    return f"#include <cuda_fp16.h>\n#line 1\n{source}" if re.search(r"\b(__)?half\b", source) else source


class CupyBackend(KernelBackend):
    name = "cupy"
    takes_remedies = True
    in_options: ClassVar[set[str]] = {"fma", "fast_math"}
    # Fast math puts the intrinsic, which is far off at so large an angle, in the place of sinf.
    fingerprint_source = """
        extern "C" __global__ void fingerprint(float *x) {
            {statements}
            x[4] = sinf(large) == __sinf(large);
        }
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        try:
            cupy.cuda.runtime.getDeviceCount()  # CuPy imports without a driver, and raises only when used.
        except cupy.cuda.runtime.CUDARuntimeError as error:
            code = str(error).partition(":")[0]
            if nvidia.is_present(os.environ):
                raise TaskError(nvidia.why_unusable(f"CuPy cannot use this GPU ({code})")) from None
            raise Unsupported(f"CuPy needs an NVIDIA GPU and its driver, and finds none ({code})") from None
        super().__init__(settings)

    def begin(self, settings: Mapping[str, Any]) -> None:
        super().begin(settings)
        # An argument has three or more dimensions, so its products may be batched.
        self.may_batch = False

    @property
    def xp(self) -> Any:
        return cupy

    def is_array(self, x: Any) -> bool:
        return isinstance(x, cupy.ndarray)

    def upload(self, data: Array) -> Any:
        return cupy.array(data)

    def write(self, x: Any, data: Array) -> None:
        x[...] = self.upload(data)

    def overwritten(self, x: Any, data: Array) -> Any:
        self.write(x, data)
        return x

    def distant(self, x: Any) -> tuple[pieces.Distant, str] | None:
        is_large = self.is_array(x) and x.dtype.kind == "f" and x.size >= pieces.LEAST_DISTANT
        return (OnGpu(x), x.dtype.name) if is_large else None

    def wait(self, result: Any = None) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def free_memory(self) -> None:
        super().free_memory()
        cupy.get_default_memory_pool().free_all_blocks()

    def gpu(self) -> str:
        return str(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())

    def download(self, x: Any) -> Array:
        return np.asarray(x.get())

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        return x.data.ptr, x.strides

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        self.may_batch = self.may_batch or x.ndim > 2
        part = head(x, axis, size)
        fresh = cupy.empty(part.size + offset, x.dtype)[offset:].reshape(part.shape)
        fresh[...] = part
        return fresh

    def options(self) -> list[str]:
        return nvrtc_options(self.settings)

    def compile(self, source: str, name: str) -> Any:
        kernel = cupy.RawKernel(with_headers(source), name, options=tuple(self.options()))
        try:
            kernel.compile()
        except cupy.cuda.compiler.CompileException as error:
            raise CompileError(name, str(error)) from None
        return kernel

    def run_once(self, kernel: Any, x: Any) -> None:
        kernel((1,), (1,), (x,))

    def libraries(self) -> dict[str, str]:
        major, minor = divmod(cupy.cuda.runtime.runtimeGetVersion() // 10, 100)
        return {"cupy": cupy.__version__, "numpy": np.__version__, "cuda": f"{major}.{minor}"}

    def threads(self) -> None:
        return None

    def tf32(self) -> bool:
        return arithmetic.uses_tf32(self, self.device)

    def fingerprint(self) -> Fingerprint:
        # Each operator of an array expression is a kernel of its own, so those never fuse.
        measured = super().fingerprint() if self.runs_compiled_code else arithmetic.of_arrays(self)
        return replace(measured, matmul_mantissa_bits=arithmetic.matmul_mantissa_bits(self, self.device))

    def seed(self, seed: int) -> None:
        cupy.random.seed(seed)
