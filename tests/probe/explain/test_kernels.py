import ctypes
import platform
import sys
import zlib

import numpy as np
import pytest
import torch

from bitsweep.frameworks.torch import kernels
from bitsweep.probe.backend import sampler, symbols
from bitsweep.protocol.reasons import NoFinding
from bitsweep.text import reasons
from support import skips

MATRIX = np.ones((200, 200), np.float32)


@pytest.fixture
def permitted():
    try:
        sampler.addresses(lambda: None, 0.001)
    except NoFinding as refusal:
        skips.not_on_this_machine(reasons.clause(refusal.reason))


def test_a_product_and_a_dot_product_get_their_own_kernels(permitted):
    import threadpoolctl

    other, vector = MATRIX.copy(), MATRIX.ravel()
    with threadpoolctl.threadpool_limits(1):
        assert "gemm" in symbols.sampled(lambda: MATRIX @ other).names[0]
        assert "dot" in symbols.sampled(lambda: vector @ vector).names[0]


def test_time_in_the_interpreter_is_not_passed_off_as_a_kernel(permitted):
    kernel = symbols.sampled(lambda: sum(range(1000)))
    assert not kernel.names
    assert kernel.reason.kind == "nothing_stands_out"


def test_where_sampling_is_refused_it_says_so(monkeypatch):
    monkeypatch.setattr(sampler, "_SOFTWARE", 2**20)  # No kernel has an event of this type.
    kernel = symbols.sampled(lambda: zlib.crc32(b""))
    assert not kernel.names
    assert kernel.reason.kind in ("sampling_refused", "no_perf_events")


def test_on_another_platform_it_says_so(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "vax")
    assert "needs Linux's perf events" in reasons.clause(symbols.sampled(lambda: None).reason)


def test_without_pyelftools_exported_names_still_resolve(monkeypatch):
    monkeypatch.setitem(sys.modules, "elftools.elf.elffile", None)
    assert symbols._functions.__wrapped__(sys.executable) is None
    address = ctypes.cast(ctypes.CDLL(None).getpagesize, ctypes.c_void_p).value
    assert "getpagesize" in symbols._resolve(address)[1]


def test_a_profile_gives_its_longest_running_events_first():
    """CUDA kernels are read from a profile in this way. Here it is the CPU's."""
    x = torch.ones(300, 300)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.mm(x, x)
    assert kernels.longest_running(events := kernels.trace_events(profile), "cpu_op").names[0] == "aten::mm"
    assert kernels.longest_running(events, "kernel").reason.kind == "empty_profile"


def test_one_kernel_with_another_split_has_another_name():
    def launched(parts):
        kernel = {"cat": "kernel", "name": "void gemm<half>", "dur": 9}
        copy = {"cat": "gpu_memcpy", "name": "Memcpy DtoD", "dur": 50}
        events = [copy, kernel | {"args": {"grid": [2, 1, parts], "block": [128, 1, 1]}}]
        return kernels.longest_running(events, "kernel").names

    assert launched(1) == ("gemm<half> [grid 2×1×1, block 128×1×1]",)
    assert launched(4) == ("gemm<half> [grid 2×1×4, block 128×1×1]",)
