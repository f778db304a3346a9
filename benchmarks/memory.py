"""A probe's peak memory on large weights and large outputs, and the cost of comparing two outputs."""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks import common
from bitsweep.method import bits
from bitsweep.method.fields import Field

TASKS = Path(__file__).with_name("cases_of_size.py")
# Runs a sweep through real probes, and prints the highest peak of resident memory among them, in KiB.
PEAK = """
import resource, sys
from benchmarks.probing import measure
measure(*sys.argv[2:], fix=sys.argv[1] == "True")
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _peak(work: str, *arguments: str, fix: bool = False) -> list[str]:
    peak = int(common.timed([sys.executable, "-c", PEAK, fix, *arguments], cwd=".")[1]) / 1024
    return [work, f"{peak:.0f} MiB"]


def _comparing(dtype: str, shape: tuple[int, ...]) -> list[str]:
    a = np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)
    sides = [{"": Field(side, dtype, "rows")} for side in (a, np.nextafter(a, a * 2))]
    times = []
    for _ in range(3):
        start = time.perf_counter()
        bits.change(*sides)
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    bits.change(*sides)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    work = f"{dtype}, {'×'.join(f'{n:,}' for n in shape)}"
    return [work, f"{min(times) / a.size * 1e9:.1f} ns", f"{extra / a.size:.2f}"]


def run() -> str:
    layers = f"task={TASKS}:layers", "size=1..4"
    peaks = [
        _peak("torch alone: `linear`, sizes 1..4", "task=linear", "size=1..4"),
        _peak("192 MiB of weights in each of 8 trials", *layers),
        _peak("the same, through `explain` and `fix`", *layers, fix=True),
        _peak("an output of 256 MiB, with a threshold", f"task={TASKS}:wide", "size=63..64"),
    ]
    logits = (16, 32, 50_000)
    comparisons = [
        *(_comparing(dtype, logits) for dtype in ("float32", "float16", "float64")),
        _comparing("float32", (2_000_000, 8)),
    ]
    return "\n\n".join(
        [
            common.table(["Work", "Probe's peak memory"], peaks),
            common.table(
                ["Two outputs that differ everywhere", "Time a value", "Extra bytes a value"], comparisons
            ),
        ]
    )
