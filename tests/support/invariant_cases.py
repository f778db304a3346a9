"""Calls of everything that the invariant switch replaces, on inputs that are the same on every machine.

Each case is a bitsweep task. tests/fixtures/invariant-order holds the digests of their results, so a case is never
changed: add another, and run this file to store its digest.
"""

import contextlib
import hashlib
import json
import math
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F

import bitsweep
from bitsweep import Workload
from bitsweep.frameworks.torch.backend import TorchBackend
from bitsweep.frameworks.torch.invariant import switch
from bitsweep.probe.target.case import SharedByTrials, TrialCase

STORED = Path(__file__).parents[1] / "fixtures" / "invariant-order" / "digests.json"
DTYPES = ("float32", "bfloat16", "float16")


def products(case):
    """The shapes reach each kernel, with and without an edge."""
    shapes = (1, 70, 9), (3, 128, 37), (13, 331, 50), (41, 97, 70), (20, 3, 5), (2, 20, 16), (19, 1100, 33)
    operands = [(case.randn(m, k), case.randn(n, k), case.randn(k, n), case.randn(n)) for m, k, n in shapes]
    left, right = case.randn(3, 7, 45), case.randn(3, 45, 18)

    def run():
        results = [
            torch.bmm(left, right),
            torch.bmm(right.mT, left.mT),
            torch.baddbmm(right[:, :7], left, right, alpha=0.5),
        ]
        for x, weight, columns, bias in operands:
            results += [F.linear(x, weight, bias), x @ columns, weight @ x[0], x[0] @ x[-1]]
        return results

    return Workload(run)


def convolutions(case):
    layers = [
        (nn.Conv2d(3, 10, 7, 2, 3), (2, 3, 23, 19)),
        (nn.Conv2d(40, 14, 3, padding=1, bias=False), (1, 40, 7, 7)),
        (nn.Conv2d(240, 8, 3, dilation=2), (1, 240, 6, 14)),
        (nn.Conv2d(6, 12, 3, groups=3), (2, 6, 5, 12)),
        (nn.Conv1d(5, 4, 3, stride=3), (2, 5, 40)),
        (nn.Conv3d(2, 3, 2), (1, 2, 3, 4, 5)),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5, 4)),
        (nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False), (2, 3, 8, 9)),
        (nn.AdaptiveAvgPool2d(3), (2, 3, 8, 7)),
    ]
    calls = [(case.init(layer), case.randn(*shape)) for layer, shape in layers]
    return Workload(lambda: [layer(x) for layer, x in calls])


def attention(case):
    calls = []
    for heads, key_heads, queries, keys, width in (4, 2, 37, 37, 64), (2, 2, 1, 201, 32), (1, 1, 18, 170, 12):
        tensors = case.randn(2, heads, queries, width), *(case.randn(2, key_heads, keys, width) for _ in "kv")
        seen = case.rand(2, 1, queries, keys) > 0.25
        bias = case.randn(1, heads, queries, keys)
        calls += [
            (tensors, options) for options in ({}, {"attn_mask": seen}, {"attn_mask": bias, "scale": 3.0})
        ]
    calls.append((calls[0][0], {"is_causal": True}))
    return Workload(
        lambda: [F.scaled_dot_product_attention(*x, **options, enable_gqa=True) for x, options in calls]
    )


def rows(case):
    short, long, images = case.randn(5, 11), case.randn(3, 517), case.randn(2, 6, 5, 7)
    layers = [case.init(layer) for layer in (nn.LayerNorm(517), nn.RMSNorm(517), nn.GroupNorm(2, 6))]
    statistics = case.randn(6), case.rand(6), case.randn(6), case.randn(6)

    def run():
        results = [layers[0](long), layers[1](long), layers[2](images), F.batch_norm(images, *statistics)]
        for x in (short, long):
            results += [x.sum(), x.sum(0), x.mean(-1), x.var(1), x.std(1), x.norm(dim=1), x.norm(1, dim=1)]
            results += [x.softmax(-1), x.softmax(0), x.log_softmax(-1), F.layer_norm(x, x.shape[1:])]
        return results

    return Workload(run)


FUNCTIONS = {
    **{
        name: getattr(torch, name)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt")
    },
    **{name: getattr(torch, name) for name in ("rsqrt", "tanh", "erf", "sin", "cos", "sigmoid")},
    **{name: getattr(F, name) for name in ("silu", "gelu", "mish", "softplus", "logsigmoid", "elu")},
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    **{f"pow {n}": lambda x, n=n: x**n for n in (2, 3, -1, 5, 0.75)},
    "10000 ** x": lambda x: 10000**x,
}


def functions(case):
    sizes = case.place(
        torch.tensor([2.0**power for power in (-140, -30, -12, -3, 0, 0, 2, 4, 6, 14, 40, 120)])
    )
    edges = case.place(torch.tensor([0.0, -0.0, 1, -1, math.inf, -math.inf, math.nan]))
    values = case.randn(67, len(sizes))
    return Workload(lambda: [fn(torch.cat([(values * sizes).flatten(), edges])) for fn in FUNCTIONS.values()])


class Decoder(nn.Module):
    """A language model's layer, with rotary positions and shared keys."""

    def __init__(self):
        super().__init__()
        self.norm, self.attend, self.out = nn.RMSNorm(96), nn.Linear(96, 160), nn.Linear(96, 96)
        self.last_norm, self.up, self.down = nn.LayerNorm(96), nn.Linear(96, 512), nn.Linear(256, 96)

    def forward(self, x):
        steps = torch.arange(0, 32, 2, device=x.device) / 32
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * (1 / 10000**steps)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        heads = self.attend(self.norm(x)).unflatten(-1, (5, 32)).transpose(1, 2)
        a, b = heads[:, :4].chunk(2, -1)
        turned = torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
        mixed = F.scaled_dot_product_attention(
            turned[:, :3], turned[:, 3:], heads[:, 4:], is_causal=True, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(self.last_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


def decoder(case):
    return Workload(
        case.init(nn.Sequential(Decoder(), Decoder(), nn.LogSoftmax(-1))), case.randn(case.max_size, 21, 96)
    )


def encoder(case):
    layer = nn.TransformerEncoderLayer(64, 4, 128, activation="gelu", batch_first=True).eval()
    return Workload(case.init(layer), case.randn(case.max_size, 9, 64))


def image_model(case):
    layers = (
        nn.Conv2d(3, 16, 3, 2),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 24, 3, padding=1),
    )
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(24, 10)).eval()
    return Workload(case.init(model), case.randn(case.max_size, 3, 33, 33))


CASES = {
    task.__name__: task
    for task in (products, convolutions, attention, rows, functions, decoder, encoder, image_model)
}


def workload(name, dtype="float32", device="cpu"):
    backend = TorchBackend({"framework": "torch", "device": device, "dtype": dtype})
    return CASES[name](TrialCase(backend, seed=0, max_size=2, shared=SharedByTrials()))


def results(made):
    with torch.no_grad():
        given = made.fn(*made.args)
    return given if isinstance(given, list) else [given]


def digest(name, dtype="float32", device="cpu"):
    """Hash a case's results under the switch. Which NaN a NaN is, is not fixed."""
    made, hashed = workload(name, dtype, device), hashlib.sha256()
    with bitsweep.invariant(strict=True):
        for result in results(made):
            wide = result.float().cpu()
            hashed.update(wide.masked_fill(wide.isnan(), math.nan).numpy().tobytes())
    return hashed.hexdigest()[:16]


def digests(dtypes=DTYPES, device="cpu"):
    return {f"{name} {dtype}": digest(name, dtype, device) for name in CASES for dtype in dtypes}


def stored(dtypes=DTYPES):
    return {
        name: value for name, value in json.loads(STORED.read_text()).items() if name.split()[1] in dtypes
    }


@contextlib.contextmanager
def on(engine):
    """Have another engine take the tensors that are on the CPU."""
    usual, switch.engines["cpu"] = switch.engines["cpu"], engine
    try:
        yield
    finally:
        switch.engines["cpu"] = usual


if __name__ == "__main__":
    STORED.write_text(json.dumps(digests() | (stored() if STORED.exists() else {}), indent=1) + "\n")
