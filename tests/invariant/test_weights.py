"""Packed weights are kept while they are true, and no longer."""

import copy
import gc
import pickle

import pytest
import torch

import bitsweep
from bitsweep.frameworks.torch.invariant.cpu import weights

X = torch.randn(40, 96)


@pytest.fixture
def kept():
    gc.collect()
    before = weights.bytes_kept()
    with torch.no_grad(), bitsweep.invariant():
        yield lambda: weights.bytes_kept() - before


def settled(layer):
    return [layer(X) for _ in range(3)][-1]


def unpacked(layer):
    return torch.nn.functional.linear(X, layer.weight.clone(), layer.bias)


def test_weights_are_packed_on_their_second_use_and_dropped_when_they_are_freed(kept):
    layer = torch.nn.Linear(96, 70)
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
    "load_state_dict": lambda layer: layer.load_state_dict(torch.nn.Linear(96, 70).state_dict()),
    "a fused optimizer": lambda layer: torch.optim.SGD([layer.weight], 1, fused=True).step(),
    "its storage": lambda layer: layer.weight.untyped_storage().fill_(0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_to_the_weights_is_missed(change, kept):
    layer = torch.nn.Linear(96, 70)
    layer.weight.grad = torch.ones(70, 96)
    before = settled(layer)
    assert kept()
    CHANGES[change](layer)
    after = layer(X)
    assert not kept() and not torch.equal(after, before)
    assert torch.equal(after, unpacked(layer)) and torch.equal(settled(layer), after)


def test_weights_that_can_change_behind_torchs_back_are_never_kept(kept):
    layer = torch.nn.Linear(96, 70)
    alias = layer.weight.detach().numpy()
    settled(layer)
    alias[33, 7] = 5
    assert not kept() and torch.equal(layer(X), unpacked(layer))


def test_a_change_reaches_every_layer_that_shares_the_memory(kept):
    whole = torch.nn.Parameter(torch.randn(2, 70, 96))
    for _ in range(3):
        X @ whole[0].T, X @ whole[1].T
    whole.data[1] += 1
    assert all(torch.equal(X @ part.T, X @ part.clone().T) for part in (whole[0], whole[0], whole[1]))


def test_past_the_limit_weights_are_packed_as_they_are_used(kept, monkeypatch):
    monkeypatch.setattr(weights, "MOST_BYTES", weights.bytes_kept() + 1000)
    layer = torch.nn.Linear(96, 70)
    assert torch.equal(settled(layer), unpacked(layer)) and not kept()
