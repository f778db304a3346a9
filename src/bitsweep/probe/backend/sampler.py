"""Sampling this thread's instruction pointer with Linux's perf events, which needs no root."""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
import struct
import sys
import time
from collections import Counter
from collections.abc import Callable

from bitsweep.protocol.reasons import NoFinding, because

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319, "s390x": 331}
_SOFTWARE, _CPU_CLOCK, _SAMPLE_IP, _RECORD_SAMPLE = 1, 0, 1, 9
_EXCLUDE_KERNEL_AND_HYPERVISOR = 1 << 5 | 1 << 6
_ATTRIBUTES_SIZE = 64
_HEAD_OFFSET = 1024
_PERIOD_NS = 100_000
# Room for 8,192 samples. The buffer is never drained, so the kernel drops those that follow.
_BYTES = 2**17


def _open() -> int:
    number = _PERF_EVENT_OPEN.get(platform.machine()) if sys.platform == "linux" else None
    if number is None:
        raise NoFinding(because("no_perf_events", platform=platform.platform()))
    fields = (_SOFTWARE, _ATTRIBUTES_SIZE, _CPU_CLOCK, _PERIOD_NS, _SAMPLE_IP, 0)
    attributes = struct.pack("IIQQQQQ", *fields, _EXCLUDE_KERNEL_AND_HYPERVISOR).ljust(
        _ATTRIBUTES_SIZE, b"\0"
    )
    this_thread, any_cpu, no_group, flags = map(ctypes.c_long, (0, -1, -1, 0))
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(
        ctypes.c_long(number), attributes, this_thread, any_cpu, no_group, flags
    )
    if descriptor < 0:
        raise NoFinding(because("sampling_refused", error=os.strerror(ctypes.get_errno())))
    return descriptor


def addresses(call: Callable[[], object], seconds: float) -> Counter[int]:
    """Repeat `call` for that much CPU time, and count where this thread was. Raises `NoFinding` if it may not."""
    descriptor = _open()
    try:
        try:
            ring = mmap.mmap(descriptor, mmap.PAGESIZE + _BYTES)
        except OSError as error:
            raise NoFinding(because("no_sampling_buffer", error=error.strerror)) from None
        with ring:
            # The wall clock bounds a call that waits for other threads or a device.
            end, latest = time.thread_time() + seconds, time.monotonic() + 20 * seconds
            while time.thread_time() < end and time.monotonic() < latest:
                call()
            [written] = struct.unpack_from("Q", ring, _HEAD_OFFSET)
            data = ring[mmap.PAGESIZE : mmap.PAGESIZE + min(written, _BYTES)]
    finally:
        os.close(descriptor)
    counts: Counter[int] = Counter()
    offset = 0
    while offset + 16 <= len(data):
        kind, _, length, address = struct.unpack_from("IHHQ", data, offset)
        if kind == _RECORD_SAMPLE:
            counts[address] += 1
        offset += length
    return counts
