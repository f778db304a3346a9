"""Tasks with a planted cause. Sums are written out, so that the thresholds are the same on every CPU."""

import numpy as np
import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode

from bitsweep import Workload


def _total(x, backwards):
    total = torch.zeros_like(x[..., 0])
    for column in reversed(x.unbind(-1)) if backwards else x.unbind(-1):
        total = total + column
    return total[..., None] * x


_LIBRARY = torch.library.Library("planted", "FRAGMENT")
if not hasattr(torch.ops.planted, "mix"):
    # One operator that, like a BLAS, picks its order by the number of values.
    _LIBRARY.define("mix(Tensor x, int values) -> Tensor")
    _LIBRARY.impl("mix", lambda x, values: _total(x, x.numel() >= values), "CPU")
    torch.ops.planted.library = _LIBRARY  # The operator lasts as long as this does.


class Mix(torch.nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.values = rows * 8

    def forward(self, x):
        return torch.ops.planted.mix(x, self.values) / 8  # the guilty line


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.unused, self.first, self.second = Mix(3), Mix(3), Mix(3)
        self.before, self.after = torch.nn.ReLU(), torch.nn.Softsign()

    def forward(self, x):
        self.unused(x)
        return self.second(self.after(self.first(self.before(x) + x)))


def layers(case):
    return Workload(Model(), case.randn(case.max_size, 8))


def flattened(case):
    """The batch is the inner half of a flattened dimension when it reaches the operator."""
    mix = Mix(3 * 2)

    def fn(x):
        return mix(x.transpose(0, 1).reshape(-1, 8) * 3).view(2, -1, 8).transpose(0, 1)

    return Workload(fn, case.randn(case.max_size, 2, 8))


def branches(case):
    return Workload(lambda x: (x / 3 if len(x) < 3 else x * (1 / 3)).neg(), case.randn(case.max_size, 8))


def outside(case):
    def fn(x):
        host = x.numpy()
        return torch.from_numpy(host / 3 if len(x) < 3 else host * np.float32(1 / 3)).neg()

    return Workload(fn, case.randn(case.max_size, 8))


def shy(case):
    """It computes something else when it is watched."""
    mix = Mix(3)
    return Workload(
        lambda x: mix(x) * (3 if _get_current_dispatch_mode() else 1), case.randn(case.max_size, 8)
    )


def batch_norm(case):
    model = torch.nn.Sequential(Mix(3), torch.nn.BatchNorm1d(8), torch.nn.Softsign())
    return Workload(model, case.randn(case.max_size, 8))


def least_row(case):
    """Padding would make it steady, and wrong."""
    row = case.rand(1, 8)
    return Workload(lambda x: x.amin(0) * len(x) / len(x), row.repeat(case.max_size, 1), compare="whole")


def by_position(case):
    """From 3 rows on, odd rows are added in another order: tiles are steady, until a row moves."""

    def fn(x):
        odd = (torch.arange(len(x)) % 2 == 1)[:, None] & (len(x) >= 3)
        return torch.where(odd, _total(x, True), _total(x, False))

    return Workload(fn, case.randn(case.max_size, 8))


def by_position_relabelled(case):
    workload = by_position(case)
    workload.label = "batch"
    return workload


def running_sum(case):
    """Each row rightly depends on those before it, as a token does."""
    mix = Mix(3)
    return Workload(lambda x: mix(x).cumsum(0), case.randn(case.max_size, 8), label="length")
