"""Running the invariant switch's kernels elsewhere than on this CPU: on PoCL, and on an emulated Arm."""

import ctypes
import functools
import struct
import subprocess
from pathlib import Path

import numpy as np
import torch

from bitsweep.frameworks.torch.invariant.cpu import kernels, targets
from bitsweep.frameworks.torch.invariant.gpu.source import ENTRY

PAGE = 4096


class OnPocl:
    """A `Launch` that copies each tensor's memory to an OpenCL buffer, and back."""

    def __init__(self):
        import pyopencl

        [platform] = [each for each in pyopencl.get_platforms() if "Portable" in each.name]
        self._cl, self._context = pyopencl, pyopencl.Context(platform.get_devices()[:1])
        self._queue = pyopencl.CommandQueue(self._context)
        self._kernel = functools.cache(
            lambda source: getattr(pyopencl.Program(self._context, source).build(), ENTRY)
        )

    def __call__(self, source, groups, threads, arguments):
        memories = {id(x): _memory(x) for x in arguments if isinstance(x, torch.Tensor)}
        buffers = {
            key: self._cl.Buffer(self._context, self._cl.mem_flags.COPY_HOST_PTR, hostbuf=memory)
            for key, memory in memories.items()
        }
        given = [
            buffers.get(id(x)) or (np.float64(x) if isinstance(x, float) else np.int64(x)) for x in arguments
        ]
        self._kernel(source)(self._queue, (groups * threads,), (threads,), *given)
        for key, memory in memories.items():
            self._cl.enqueue_copy(self._queue, memory, buffers[key])


def _memory(x):
    entries = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return np.ctypeslib.as_array((ctypes.c_uint8 * (entries * x.element_size())).from_address(x.data_ptr()))


class OnArm:
    """Stands for `kernels.Built`. The kernel runs under qemu, in a program that borrows this process's memory."""

    def __init__(self, folder, kernel, target, options):
        module, machine = targets.compiled(kernels.text_of(kernel, target, options), target)
        self._program = folder / f"{len(list(folder.iterdir()))}"
        code = self._program.with_suffix(".o")
        code.write_bytes(machine.emit_object(module))
        host = Path(__file__).with_name("borrowed_memory.c")
        subprocess.run(
            ["aarch64-linux-gnu-gcc", "-O1", "-static", host, code, "-o", self._program], check=True
        )

    def __call__(self, items, threads, scratch_bytes, *arguments):
        scratch = kernels.Memory(scratch_bytes)
        block = (0, 0, items, scratch.address, scratch_bytes, *arguments)
        with subprocess.Popen(
            ["qemu-aarch64", self._program, *map(str, map(int, block))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as child:
            while message := child.stdout.read(16):
                address, length = struct.unpack("qq", message)
                if length:
                    ctypes.memmove(address, child.stdout.read(length), length)
                else:
                    child.stdin.write(ctypes.string_at(address, PAGE))
                    child.stdin.flush()
        assert child.returncode == 0
