"""Tasks for the benchmarks of memory and of many thresholds."""

import torch

from bitsweep import Workload


def layers(case):
    """192 MiB of float32 weights, drawn anew in each trial."""
    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(12))).eval()
    return Workload(case.init(model), case.randn(case.max_size, 2048))


def wide(case):
    """4 MiB of output a row, which round otherwise from 64 rows."""
    weight = case.randn(2**20)
    return Workload(
        lambda x: x * weight if len(x) < 64 else (x * weight).mul_(3).div_(3), case.randn(case.max_size, 1)
    )


def changing(case, everywhere=True):
    def scaled(x):
        n = len(x) if everywhere else 3 if len(x) < 100 else 4
        return x * n / n if n % 2 else (x * 3 + n) / 3 - n / 3

    return Workload(scaled, case.randn(case.max_size, 16))
