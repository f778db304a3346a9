"""Large ranges: the cells that an adaptive search needs, and a probe's memory as the sizes grow."""

import sys

from benchmarks import common
from bitsweep.core import ranges

SEARCHES = {
    "`torch.sum`": ["task=sum"],
    "NumPy float64 `dot`": ["task=dot", "framework=numpy", "dtype=float64"],
}

# Measures one series through a real probe, and prints the probe's peak resident memory in KiB.
PEAK = """
import resource, sys
from benchmarks.probing import measure
measure("task=linear", "params.inputs=16", "params.outputs=2048", f"size=1..{sys.argv[1]}")
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _search(name: str, arguments: list[str]) -> list[object]:
    seconds, results = common.sweep(*arguments, "threads=1,2", "size=1..1e7")
    [crossing] = results["crossings"]
    edge = crossing["differs"][0][0] if crossing["differs"] else None
    exact = edge is not None and ranges.contains(crossing["compared"], edge - 1)
    change_at = "no difference" if edge is None else f"{edge:,}" if exact else f"at most {edge:,}"
    return [name, change_at, ranges.count(crossing["compared"]), f"{seconds:.0f} s"]


def _memory(last: int) -> list[object]:
    peak = int(common.timed([sys.executable, "-c", PEAK, last], cwd=".")[1]) / 1024
    return [f"1..{last}", f"{last * 2048 * 4 / 2**20:.1f} MiB", f"{peak:.0f} MiB"]


def run() -> str:
    searches = [_search(name, arguments) for name, arguments in SEARCHES.items()]
    return "\n\n".join(
        [
            common.table(
                ["1 against 2 threads, sizes 1..1e7", "Differs from", "Cells a series", "Time"], searches
            ),
            common.table(["Sizes", "Largest output", "Probe's peak memory"], map(_memory, (20, 200, 2000))),
        ]
    )
