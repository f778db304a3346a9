import ctypes
import platform
import sys
import zlib

import numpy as np
import pytest
import torch

from bitsweep.frameworks.torch import kernels
from bitsweep.probe.explain import sampler, symbols

MATRIX = np.ones((200, 200), np.float32)


@pytest.fixture
def permitted():
    try:
        sampler.addresses(lambda: None, 0.001)
    except sampler.NotPermitted as error:
        pytest.skip(str(error))


def test_a_product_and_a_dot_product_get_their_own_kernels(permitted):
    import threadpoolctl

    other, vector = MATRIX.copy(), MATRIX.ravel()
    with threadpoolctl.threadpool_limits(1):
        assert "gemm" in symbols.sampled(lambda: MATRIX @ other).names[0]
        assert "dot" in symbols.sampled(lambda: vector @ vector).names[0]


def test_time_in_the_interpreter_is_not_passed_off_as_a_kernel(permitted):
    kernel = symbols.sampled(lambda: sum(range(1000)))
    assert not kernel.names
    assert "stand out" in kernel.reason


def test_where_sampling_is_refused_it_says_so(monkeypatch):
    monkeypatch.setattr(sampler, "_SOFTWARE", 2**20)  # No kernel has an event of this type.
    kernel = symbols.sampled(lambda: zlib.crc32(b""))
    assert not kernel.names
    assert "sampling is not permitted" in kernel.reason or "Linux" in kernel.reason


def test_on_another_platform_it_says_so(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "vax")
    assert "needs Linux's perf events" in symbols.sampled(lambda: None).reason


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
    assert kernels.longest_running(profile.events(), torch.autograd.DeviceType.CPU).names[0] == "aten::mm"
    assert "no kernel" in kernels.longest_running(profile.events(), torch.autograd.DeviceType.CUDA).reason


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_cuda_product_names_its_kernel():
    x = torch.ones(256, 256, device="cuda")
    assert kernels.launched(lambda: x @ x).names
