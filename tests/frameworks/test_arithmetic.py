import pytest
import torch

from bitsweep.frameworks.numpy.backend import NumpyBackend
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.results import Fingerprint
from support import skips

CPU = {"device": "cpu", "dtype": "float32"}


@pytest.mark.parametrize("backend", [NumpyBackend, TorchBackend])
def test_array_operators_round_step_by_step(backend):
    assert backend(CPU).fingerprint() == Fingerprint(
        fuses=False, flushes_subnormals=False, reassociates=False, matmul_mantissa_bits=23
    )


@pytest.mark.parametrize(("dtype", "bits"), [("float16", 10), ("bfloat16", 7)])
def test_autocast_shows_in_the_bits_that_a_product_keeps(dtype, bits):
    backend = TorchBackend(CPU)
    with backend.autocast(dtype):
        assert backend.fingerprint().matmul_mantissa_bits == bits


def test_flushing_is_measured():
    if not torch.set_flush_denormal(True):
        skips.not_on_this_machine("this CPU cannot flush subnormals")
    try:
        assert TorchBackend(CPU).fingerprint().flushes_subnormals
    finally:
        torch.set_flush_denormal(False)
