"""Building a kernel with NVRTC and launching it on torch's stream, through the bindings that torch for CUDA installs.

CuPy is not used, since it builds every kernel to flush subnormal numbers to zero.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch
from cuda.bindings import driver, nvrtc

from bitsweep.frameworks.torch.invariant.gpu.source import ENTRY

_OPTIONS = (b"--fmad=false", b"--ftz=false", b"--prec-div=true", b"--prec-sqrt=true")


def _checked(outcome: tuple[Any, ...]) -> Any:
    status, *results = outcome
    if int(status):
        raise RuntimeError(f"bitsweep.invariant() could not run its CUDA kernel: {status.name}")
    return results[0] if results else None


def compiled(source: str, architecture: str) -> bytes:
    """Give machine code for an architecture such as `sm_90`, or PTX for one such as `compute_90`."""
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"invariant.cu", 0, [], []))
    try:
        options = [*_OPTIONS, f"--gpu-architecture={architecture}".encode()]
        if int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
            log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise RuntimeError(f"bitsweep.invariant() could not build its CUDA kernel:\n{log.decode()}")
        form = "CUBIN" if architecture.startswith("sm_") else "PTX"
        code = bytes(_checked(getattr(nvrtc, f"nvrtcGet{form}Size")(program)))
        _checked(getattr(nvrtc, f"nvrtcGet{form}")(program, code))
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@functools.cache
def _context(device: int) -> Any:
    """Give the context that torch uses for a card."""
    return _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(device))))


@functools.cache
def _function(source: str, device: int) -> Any:
    major, minor = torch.cuda.get_device_capability(device)
    module = _checked(driver.cuModuleLoadData(compiled(source, f"sm_{major}{minor}")))
    return _checked(driver.cuModuleGetFunction(module, ENTRY.encode()))


def as_parameters(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Give a kernel's arguments as the bindings take them: their values, and their C types."""
    values = tuple(
        x.const_data_ptr() if isinstance(x, torch.Tensor) else x if isinstance(x, float) else int(x)
        for x in arguments
    )
    return values, tuple(ctypes.c_double if isinstance(x, float) else ctypes.c_int64 for x in values)


def launch(source: str, groups: int, threads: int, arguments: Sequence[Any]) -> None:
    card = arguments[0].device
    if any(x.device != card for x in arguments if isinstance(x, torch.Tensor)):
        raise RuntimeError("Expected all tensors to be on the same device")
    _checked(driver.cuCtxPushCurrent(_context(card.index)))
    try:
        function, stream = _function(source, card.index), torch.cuda.current_stream(card).cuda_stream
        _checked(
            driver.cuLaunchKernel(
                function, groups, 1, 1, threads, 1, 1, 0, stream, as_parameters(arguments), 0
            )
        )
    finally:
        driver.cuCtxPopCurrent()
