"""Seeing where a call's work goes: to another process, to another runtime, or out of its framework's sight.

Settings, widening and sampling reach only this process and this framework. A profile function sees each Python and
built-in function that the call enters, which is enough to tell that it leaves them.
"""

from __future__ import annotations

import io
import os
import re
import socket
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# By the start of a module's name.
_TO_PROCESSES = {
    "subprocess": "a child process",
    "multiprocessing.pool": "a process pool",
    "concurrent.futures.process": "a process pool",
    "multiprocessing.connection": "a pipe",
    "multiprocessing.queues": "a pipe",
    "grpc": "a socket",
    "zmq": "a socket",
}
# These keep thread pools that no setting of another framework reaches.
_RUNTIMES = {"jax", "onnxruntime", "tensorflow", "numba", "openvino", "tvm", "mlx", "llama_cpp"}
_OTHER_ARITHMETIC = {"numpy", "scipy", "cupy", "triton", "ctypes", "cffi", *_RUNTIMES}
# The functions through which an array's memory leaves its framework, or enters it.
_HANDING_OVER = {"numpy", "from_numpy", "frombuffer", "data_ptr", "tolist", "_to_dlpack", "_from_dlpack"}
_READS = {"read", "read1", "readline", "readinto", "recv", "recv_into", "recvfrom", "recvmsg"}


class Reach:
    def __init__(self) -> None:
        self.other_process: str | None = None
        self.other_runtime: str | None = None
        self.leaves_framework = False
        self._modules: set[str] = set()

    def see(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            # A thread pool borrows the process pool's code.
            module = str(frame.f_globals.get("__name__"))
            if module == "multiprocessing.pool" and type(frame.f_locals.get("self")).__name__ != "Pool":
                return
            self._enter(module)
        elif event == "c_call":
            name, owner = function.__name__, function.__self__
            self._enter(function.__module__ or type(owner).__module__)
            # Token ids may leave, to be decoded.
            if name in _HANDING_OVER and not re.search("int|bool", str(getattr(owner, "dtype", ""))):
                self.leaves_framework = True
            if name in ("system", "posix_spawn", "fork") and function.__module__ == "posix":
                self.other_process = self.other_process or "a child process"
            elif name in _READS and isinstance(owner, (socket.socket, io.IOBase)):
                self.other_process = self.other_process or _channel(owner)

    def _enter(self, module: str) -> None:
        if module not in self._modules:
            self._modules.add(module)
            package = module.partition(".")[0].replace("jaxlib", "jax")
            self.leaves_framework = self.leaves_framework or package in _OTHER_ARITHMETIC
            self.other_runtime = self.other_runtime or (package if package in _RUNTIMES else None)
            self.other_process = self.other_process or _TO_PROCESSES.get(module) or _TO_PROCESSES.get(package)


def _channel(stream: Any) -> str | None:
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except (OSError, ValueError):  # It is in memory, or closed.
        return None
    return "a socket" if stat.S_ISSOCK(mode) else "a pipe" if stat.S_ISFIFO(mode) else None


@contextmanager
def watching() -> Iterator[Reach]:
    """Watch the calling thread and those that it starts. Under a native profiler, which could not be put back, none is."""
    reach, earlier, earlier_for_threads = Reach(), sys.getprofile(), threading.getprofile()
    if earlier is not None and not callable(earlier):
        reach.leaves_framework = True
        yield reach
        return

    def see_from_thread(frame: FrameType, event: str, function: Any) -> None:
        if threading.getprofile() is see_from_thread:
            reach.see(frame, event, function)
        else:  # The thread has outlived the call.
            sys.setprofile(earlier_for_threads)

    threading.setprofile(see_from_thread)
    sys.setprofile(reach.see)
    try:
        yield reach
    finally:
        sys.setprofile(earlier)
        threading.setprofile(earlier_for_threads)
