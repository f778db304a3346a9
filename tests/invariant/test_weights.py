"""Packed weights are kept while they are true, and no longer."""

import copy
import gc
import pickle

import pytest
import torch

import bitsweep
from bitsweep.frameworks.torch.invariant.cpu import weights

X = torch.randn(40, 36)


class Layer(torch.nn.Module):
    """Its weights lie as GPT-2's do."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(36, 1031))

    def forward(self, x):
        return x @ self.weight


@pytest.fixture
def kept():
    gc.collect()
    before = weights.bytes_kept()
    with torch.no_grad(), bitsweep.invariant():
        yield lambda: weights.bytes_kept() - before


def settled(layer):
    return [layer(X) for _ in range(3)][-1]


def unpacked(layer):
    return X @ layer.weight.clone()


def test_weights_are_packed_on_their_second_use_and_dropped_when_they_are_freed(kept):
    layer = Layer()
    first = layer(X)
    assert kept() == 0
    assert torch.equal(layer(X), first) and kept() >= layer.weight.nbytes
    assert all(
        torch.equal(twin.weight, layer.weight)
        for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)))
    )
    del layer
    assert kept() == 0


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "one entry through .data": lambda layer: layer.weight.data[33, 7:8].fill_(5),
    "through NumPy": lambda layer: layer.weight.detach().numpy().__setitem__((33, 7), 5),
    "a new .data": lambda layer: setattr(layer.weight, "data", layer.weight.data + 1),
    "load_state_dict": lambda layer: layer.load_state_dict(Layer().state_dict()),
    "a fused optimizer": lambda layer: torch.optim.SGD([layer.weight], 1, fused=True).step(),
    "through DLPack": lambda layer: torch.from_dlpack(layer.weight.detach())[-1, -1:].neg_(),
    "two rows swapped": lambda layer: layer.weight.data[:2].copy_(layer.weight.data[[1, 0]]),
    "its storage": lambda layer: layer.weight.untyped_storage().fill_(0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_to_the_weights_is_missed(change, kept):
    layer = Layer()
    layer.weight.grad = torch.ones_like(layer.weight)
    before = settled(layer)
    assert kept()
    CHANGES[change](layer)
    after = layer(X)
    assert not kept() and not torch.equal(after, before)
    assert torch.equal(after, unpacked(layer)) and torch.equal(settled(layer), after)


def test_a_change_through_memory_that_was_shared_before_is_seen_wherever_it_is(kept):
    layer = Layer()
    alias = layer.weight.detach().numpy().reshape(-1)
    for entry in [*range(0, len(alias), 97), *range(-40, 0)]:
        settled(layer)
        alias[entry] = -alias[entry]
        assert kept() and torch.equal(layer(X), unpacked(layer))


def test_weights_can_be_freed_and_filled_again_as_offloading_does(kept):
    layer = Layer()
    settled(layer)
    layer.weight.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError):
        layer(X)
    layer.weight.untyped_storage().resize_(layer.weight.nbytes)
    layer.weight.fill_(1)
    assert torch.equal(layer(X), unpacked(layer))


def test_a_change_reaches_every_layer_that_shares_the_memory(kept):
    whole = torch.nn.Parameter(torch.randn(2, 36, 1031))
    for _ in range(3):
        X @ whole[0], X @ whole[1]
    assert kept() >= whole.nbytes
    whole.data[1] += 1
    assert all(torch.equal(X @ part, X @ part.clone()) for part in (whole[0], whole[0], whole[1]))


def test_past_the_limit_weights_are_packed_as_they_are_used(kept, monkeypatch):
    monkeypatch.setattr(weights, "MOST_BYTES", weights.bytes_kept() + 1000)
    layer = Layer()
    assert torch.equal(settled(layer), unpacked(layer)) and not kept()
