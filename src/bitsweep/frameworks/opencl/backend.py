"""OpenCL's backend."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

from bitsweep.axes.kernels import is_driver
from bitsweep.core.errors import TaskError, suggest
from bitsweep.core.redaction import first_line
from bitsweep.method.fields import Array
from bitsweep.probe.backend.kernels import CompileError, KernelBackend
from bitsweep.workload import Unsupported

_EXTENSIONS = {"float16": "cl_khr_fp16", "float64": "cl_khr_fp64"}
_INSTALL = {
    "cpu": "apt install pocl-opencl-icd"
    if sys.platform == "linux"
    else "install PoCL, which conda-forge has",
    "gpu": "install the GPU's OpenCL driver",
}


class OpenclBackend(KernelBackend):
    name = "opencl"
    in_preamble: ClassVar[set[str]] = {"fma"}
    in_options: ClassVar[set[str]] = {"fast_math"}
    fingerprint_source = """
        __kernel void fingerprint(__global float *x) {
            {statements}
            x[4] = 0;
        #ifdef __FAST_RELAXED_MATH__
            x[4] = 1;
        #endif
        }
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        threads = settings.get("threads", 1)
        self._pooled_size = 0
        problem = ""
        for device in _devices(self.device, settings.get("driver")):
            try:
                # Intel's queue does not keep its context alive, nor that its device.
                self._chosen = _limited(device, threads)
                self._context = cl.Context([self._chosen])
                self._queue = cl.CommandQueue(self._context)
                self._pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(self._queue))
                self.fingerprint()  # A runtime can list a device for which it builds no kernel.
                return
            except (cl.Error, CompileError) as error:
                problem = f"{device.platform.name} cannot run a kernel ({first_line(error, 400)})"
        raise Unsupported(f"{problem or f'OpenCL has no {self.device} device'}: {_INSTALL[self.device]}")

    @property
    def queue(self) -> Any:
        return self._queue

    def check_dtype(self, dtype: str) -> None:
        super().check_dtype(dtype)
        if _EXTENSIONS.get(dtype, "") not in self._chosen.extensions:
            raise Unsupported(f"{self.driver()} has no {dtype} ({_EXTENSIONS[dtype]})")

    def is_array(self, x: Any) -> bool:
        return isinstance(x, cl.array.Array)

    def upload(self, data: Array) -> Any:
        return cl.array.to_device(self._queue, data, self._pool)

    def write(self, x: Any, data: Array) -> None:
        if x.flags.c_contiguous:
            x.set(np.asarray(data, order="C"), x.queue or self._queue)

    def download(self, x: Any) -> Array:
        queue = x.queue or self._queue
        if x.flags.c_contiguous or not x.size:
            return np.asarray(x.get(queue))
        # PyOpenCL copies only dense arrays.
        raw = np.empty(x.base_data.size, np.uint8)
        cl.enqueue_copy(queue, raw, x.base_data, wait_for=x.events)
        return np.ndarray(x.shape, x.dtype, raw, x.offset, x.strides)

    def memory(self, x: Any) -> tuple[int, tuple[int, ...]]:
        return (id(x.base_data) << 64) + x.offset, tuple(x.strides)

    def copy(self, x: Any, axis: int | None, size: int, offset: int = 0) -> Any:
        # Reusing a large buffer is far cheaper than a new one, but the pool would keep those of every size.
        if size != self._pooled_size:
            self._pooled_size = size
            self._pool.free_held()
        if axis or not x.flags.c_contiguous:
            return super().copy(x, axis, size)
        return (x if axis is None else x[:size]).copy()

    def options(self) -> list[str]:
        return ["-cl-fast-relaxed-math"] if self.settings.get("fast_math") else []

    def pragmas(self) -> str:
        fma = self.settings.get("fma")
        return "" if fma is None else f"#pragma OPENCL FP_CONTRACT {'ON' if fma else 'OFF'}\n"

    def compile(self, source: str, name: str) -> Any:
        program = cl.Program(self._context, f"{self.pragmas()}#line 1\n{source}")
        try:
            program.build(self.options())
        except cl.Error as error:
            raise CompileError(name, str(error)) from None
        names = [kernel.function_name for kernel in program.all_kernels()]
        if name not in names:
            raise TaskError(f'the source has no kernel "{name}"; {suggest(name, names)}')
        return cl.Kernel(program, name)

    def run_once(self, kernel: Any, x: Any) -> None:
        kernel(self._queue, (1,), None, x.data)

    def gpu(self) -> str | None:
        return None if self.device == "cpu" else str(self._chosen.name)

    def wait(self, result: Any = None) -> None:
        self._queue.finish()

    def driver(self) -> str:
        return str(self._chosen.platform.name)

    def script_facts(self) -> dict[str, Any]:
        return super().script_facts() | {"driver": self.driver()}

    def libraries(self) -> dict[str, str]:
        device = self._chosen
        driver = f"{device.driver_version} on {device.name}"
        return {"pyopencl": cl.VERSION_TEXT, "numpy": np.__version__, "opencl": driver}

    def threads(self) -> int:
        return int(self._chosen.max_compute_units)


def _devices(kind: str, driver: str | None) -> list[Any]:
    if (
        "HIP_VISIBLE_DEVICES" in os.environ
    ):  # NVIDIA's and Intel's OpenCL read Ray's variable, and AMD's has its own.
        os.environ.setdefault("GPU_DEVICE_ORDINAL", os.environ["HIP_VISIBLE_DEVICES"])
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    chosen = [platform for platform in platforms if driver is None or is_driver(driver, platform.name)]
    if platforms and not chosen:
        raise Unsupported(f'no OpenCL platform is "{driver}"; {suggest(driver, (p.name for p in platforms))}')
    wanted = cl.device_type.CPU if kind == "cpu" else cl.device_type.GPU
    found = [device for platform in chosen for device in platform.get_devices() if device.type & wanted]
    # An integrated GPU shares the host's memory, and is taken only where there is no other.
    return sorted(found, key=lambda device: bool(device.host_unified_memory))


def _limited(device: Any, threads: int) -> Any:
    """Take a part of a CPU with this many compute units, for a runtime that has no variable for it."""
    equally = cl.device_partition_property.EQUALLY
    if (
        device.type & cl.device_type.CPU
        and device.max_compute_units > threads
        and equally in device.partition_properties
    ):
        return device.create_sub_devices([equally, threads])[0]
    return device
