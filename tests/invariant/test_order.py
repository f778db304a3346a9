"""The kernels against docs/invariant-order.md, followed step by step in NumPy."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import bitsweep

RANDOM = np.random.default_rng(0)


def drawn(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def fma(a, b, c):
    """Round a * b + c once, to float32. The float64 sum is made odd where it is inexact, so it cannot round twice."""
    product, c = np.float64(np.float32(a)) * np.float32(b), np.float64(np.float32(c))
    total = np.asarray(product + c)
    part = total - product
    lost = (product - (total - part)) + (c - part)
    needs_step = (lost != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(needs_step, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(np.float32)


def by_halves(chains):
    while len(chains) > 1:
        half = len(chains) // 2
        chains = [a + b for a, b in zip(chains[:half], chains[half:], strict=True)]
    return chains[0]


def product(left, right, count=32):
    chains = [np.zeros((len(left), right.shape[1]), np.float32)] * count
    for k in range(len(right)):
        chains[k % count] = fma(left[:, k, None], right[k], chains[k % count])
    return by_halves(chains)


def row_sum(values):
    chains = [np.zeros(values.shape[:-1])] * 32
    for i in range(values.shape[-1]):
        chains[i % 32] = chains[i % 32] + values[..., i].astype(np.float64)
    return by_halves(chains)


def weight_of(x):
    exponent = np.rint(x * np.float32(1.4426950408889634))
    rest = fma(exponent, 0.693359375 - 0.6931471805599453, fma(exponent, -0.693359375, x))
    total = 1 / 5040
    for factorial in (720, 120, 24, 6, 2, 1, 1):
        total = fma(total, rest, 1 / factorial)
    return np.where(x < -86, 0, np.ldexp(total, exponent.astype(int))).astype(np.float32)


def switched(function, *arrays, **options):
    with bitsweep.invariant(strict=True):
        return function(*map(torch.from_numpy, arrays), **options).numpy()


@pytest.mark.parametrize("rows", [1, 2, 9, 17, 50])
@pytest.mark.parametrize("terms", [1, 5, 17, 32, 75, 290])
def test_a_product_is_32_chains_added_by_halves_whatever_its_layout(rows, terms):
    left, right, bias = drawn(rows, terms), drawn(terms, 43), drawn(43)
    expected = product(left, right) + bias
    for a in (left, np.asfortranarray(left), np.repeat(left, 2, 1)[:, ::2]):
        for b in (right, np.asfortranarray(right), np.repeat(right, 3, 1)[:, ::3]):
            assert switched(torch.addmm, bias, a, b).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("channels", "chains"), [(3, 4), (28, 4), (29, 8), (100, 16), (250, 32)])
def test_a_convolution_takes_its_terms_by_channel_and_then_by_place(channels, chains):
    x, weight = drawn(1, channels, 6, 11), drawn(5, channels, 3, 3)
    windows = F.unfold(torch.from_numpy(x), 3, padding=1)[0].numpy()
    expected = product(weight.reshape(5, -1), windows, chains)
    assert switched(F.conv2d, x, weight, padding=1).tobytes() == expected.tobytes()


@pytest.mark.parametrize("length", [1, 31, 64, 1001])
def test_a_sum_is_32_chains_in_float64(length):
    # With terms of such different sizes, the order shows even through float64.
    x = drawn(40, length) * np.float32(2.0) ** RANDOM.integers(0, 60, (40, length), np.int8).astype(
        np.float32
    )
    x = np.concatenate([x, drawn(40, 3), -x[:, ::-1]], 1)
    assert switched(torch.sum, x, dim=1).tobytes() == row_sum(x).astype(np.float32).tobytes()
    assert (
        switched(torch.mean, x.T, dim=0).tobytes() == (row_sum(x) / x.shape[1]).astype(np.float32).tobytes()
    )


def test_softmax_scales_its_rounded_weights_by_their_sum():
    x = np.round(drawn(30, 77) * 64) / 16  # Differences of these are exact in float32.
    weights = switched(torch.exp, x - x.max(1, keepdims=True))
    expected = (weights * (1 / row_sum(weights))[:, None]).astype(np.float32)
    assert switched(torch.softmax, x, dim=1).tobytes() == expected.tobytes()


@pytest.mark.parametrize("scale", [0.2, 9.0])
def test_attention_adds_the_keys_that_have_weight_in_blocks_of_64(scale):
    query, key, value = drawn(5, 24), drawn(150, 24), drawn(150, 24)
    mask = np.where(RANDOM.random((5, 150)) < 0.2, -np.inf, drawn(5, 150)).astype(np.float32)
    expected = []
    for scores in product(query, key.T, 8) * np.float32(scale) + mask:
        weights = weight_of(np.maximum(scores - scores.max(), -100))
        kept, total = np.flatnonzero(weights), np.zeros(24)
        for start in range(0, len(kept), 64):
            block = kept[start : start + 64]
            total += product(weights[None, block], value[block], 1)[0]
        expected.append((total * (1 / row_sum(weights[kept]))).astype(np.float32))
    heads = (x[None, None] for x in (query, key, value, mask))
    assert (
        switched(F.scaled_dot_product_attention, *heads, scale=scale).tobytes()
        == np.stack(expected).tobytes()
    )
