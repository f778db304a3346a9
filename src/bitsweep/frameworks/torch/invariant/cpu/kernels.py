"""What every kernel has in common: its arguments, its share of the work, and being run on torch's threads.

A kernel's work is cut into items, which threads take in turn. No sum is shared between items, so neither the number
of threads nor who takes what can move a bit.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import binding as llvm

from bitsweep.frameworks.torch.invariant import internals
from bitsweep.frameworks.torch.invariant.cpu import targets
from bitsweep.frameworks.torch.invariant.cpu.code import F16, F32, I16, I32, I64, Code, Type, Value
from bitsweep.frameworks.torch.invariant.cpu.targets import Target

NAME = "kernel"
LINE = 64
# Before a kernel's own arguments: two counters that the threads share, the number of items, and the scratch
# memory's address and bytes for each thread.
_HEADER = 5
_MOST_SCRATCH_KEPT = 2**26


class Job:
    """What the code for one item has to go on. The kernel's arguments are attributes too, by their names."""

    def __init__(self, target: Target, item: Value, scratch: Value, arguments: dict[str, Value]) -> None:
        self.target, self.item, self._arguments = target, item, arguments
        # The address of this thread's own memory.
        self.scratch = scratch

    def __getattr__(self, name: str) -> Value:
        return self._arguments[name]


class Kernel(NamedTuple):
    # The names of its arguments. Each takes 8 bytes, and a float is passed as `float_bits`.
    arguments: str
    # Given the code, the job and the options, it writes the work for one item.
    write: Callable[..., None]


def text_of(kernel: Kernel, target: Target, options: Sequence[Any]) -> str:
    code = Code(NAME)
    names = kernel.arguments.split()
    items, scratch, each, *given = (
        code.load(code.argument + 8 * i, I64) for i in range(2, _HEADER + len(names))
    )
    own_scratch = scratch + each * code.take_number(code.argument + 8)
    item = code.variable(code.take_number(code.argument))
    with code.as_long_as(lambda: item.get() < items):
        job = Job(target, item.get(), own_scratch, dict(zip(names, given, strict=True)))
        kernel.write(code, job, *options)
        item.set(code.take_number(code.argument))
    return code.finish()


@functools.lru_cache(maxsize=256)
def float_bits(x: float) -> int:
    return int(struct.unpack("q", struct.pack("d", x))[0])


class Stored(NamedTuple):
    """One of the float types that a product reads."""

    element: Type
    size: int
    widened: Callable[[Value], Value]

    def load(self, code: Code, address: Value, lanes: int = 0) -> Value:
        return self.widened(code.load(address, self.element, lanes))

    def load_some(self, code: Code, address: Value, lanes: int, count: Value) -> Value:
        return self.widened(code.load_some(address, self.element, lanes, count))


def _float16_by_hand(raw: Value) -> Value:
    """Move the fields to float32's places, and scale. That also makes a subnormal number normal."""
    bits = raw.to(I32)
    size = (bits & 0x7FFF) << 13
    finite = (size.as_float() * 2.0**112).bits()
    return ((size >= 0x7C00 << 13).where(size | 0x7F800000, finite) | ((bits & 0x8000) << 16)).as_float()


_STORED = {
    torch.float32: Stored(F32, 4, lambda raw: raw),
    torch.bfloat16: Stored(I16, 2, lambda raw: (raw.to(I32) << 16).as_float()),
    torch.float16: Stored(F16, 2, lambda raw: raw.to(F32)),
}


def stored_as(dtype: Any, target: Target) -> Stored:
    # With no instruction for it, LLVM would call a function that this process may not have.
    if dtype is torch.float16 and not target.reads_float16:
        return Stored(I16, 2, _float16_by_hand)
    return _STORED[dtype]


class Memory:
    """Bytes that start a cache line, and last for as long as this is held."""

    def __init__(self, size: int) -> None:
        self._bytes, self.size = np.empty(size + LINE, np.uint8), size
        self.address: int = -(-self._bytes.ctypes.data // LINE) * LINE


class Scratch(threading.local):
    """Memory that a thread's calls use again, since fresh pages cost more than a small product."""

    _held = Memory(0)

    def take(self, size: int) -> Memory:
        if size > _MOST_SCRATCH_KEPT:
            return Memory(size)
        if size > self._held.size:
            self._held = Memory(2 * size)
        return self._held


@functools.cache
def _in_parallel() -> Any:
    """Threads of our own would compete with torch's, which spin while they wait."""
    run = internals.openmp_call()
    if run:
        run.argtypes, run.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return run


_scratch = Scratch()


class Built:
    """A kernel as machine code in this process."""

    def __init__(self, kernel: Kernel, target: Target, options: Sequence[Any]) -> None:
        self._owner = llvm.create_mcjit_compiler(*targets.compiled(text_of(kernel, target, options), target))
        self._owner.finalize_object()
        self._address = self._owner.get_function_address(NAME)
        self._alone = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._address)
        self._together = _in_parallel()

    def __call__(self, items: int, threads: int, scratch_bytes: int, *arguments: int) -> None:
        """Run it. `threads` is 1 or torch's count, since OpenMP ends the threads that a smaller team leaves out."""
        scratch = _scratch.take(scratch_bytes * threads) if scratch_bytes else None
        block = array("q", (0, 0, items, scratch.address if scratch else 0, scratch_bytes, *arguments))
        if threads > 1 and items > 1 and self._together:
            self._together(self._address, block.buffer_info()[0], threads, 0)
        else:
            self._alone(block.buffer_info()[0])
