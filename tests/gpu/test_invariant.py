"""The invariant switch on a card. Its kernels must give the digests that they give on every CPU."""

import pytest
import torch

import bitsweep
from support import invariant_cases as cases


@pytest.mark.parametrize("dtype", cases.DTYPES)
@pytest.mark.parametrize("name", ["products", "convolutions", "rows", "functions", "image_model"])
def test_the_kernels_give_the_stored_digests(name, dtype, device):
    assert cases.digest(name, dtype, device) == cases.stored()[f"{name} {dtype}"]


def test_fused_attention_gives_the_cpus_bits_where_the_card_takes_it(device):
    """Shared keys and odd widths may go to torch's math backend on a card, which is covered in another order."""
    pytest.importorskip("llvmlite")
    tensors = torch.randn(3, 2, 4, 70, 64)
    with bitsweep.invariant(strict=True):
        results = [
            torch.nn.functional.scaled_dot_product_attention(*x, is_causal=True)
            for x in (tensors, tensors.to(device))
        ]
    assert torch.equal(results[0], results[1].cpu())


@pytest.mark.parametrize("dtype", cases.DTYPES)
@pytest.mark.parametrize("name", ["decoder", "encoder", "image_model"])
def test_no_batch_size_changes_a_models_bits(name, dtype, device):
    made = cases.workload(name, dtype, device)
    batch = torch.cat([made.args[0] * scale for scale in range(1, 11)])
    with bitsweep.invariant():
        assert bitsweep.assert_invariant(made.fn, batch).uncovered == ()
