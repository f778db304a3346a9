"""Large ranges: the cells that an adaptive search needs, and the cost of a threshold at every size."""

from pathlib import Path

from benchmarks import common
from bitsweep.core import ranges

SEARCHES = {
    "`torch.sum`": ["task=sum"],
    "NumPy float64 `dot`": ["task=dot", "framework=numpy", "dtype=float64"],
}


def _search(name: str, arguments: list[str]) -> list[object]:
    seconds, results = common.sweep(*arguments, "threads=1,2", "size=1..1e7")
    [crossing] = results["crossings"]
    edge = crossing["differs"][0][0] if crossing["differs"] else None
    exact = edge is not None and ranges.contains(crossing["compared"], edge - 1)
    change_at = "no difference" if edge is None else f"{edge:,}" if exact else f"at most {edge:,}"
    return [name, change_at, ranges.count(crossing["compared"]), f"{seconds:.0f} s"]


def _crowd() -> list[list[str]]:
    task = f"task={Path(__file__).with_name('cases_of_size.py')}:changing"
    rows = []
    for everywhere in ("false", "true"):
        seconds, results = common.sweep(
            task, "framework=numpy", "size=1..6400", f"params.everywhere={everywhere}"
        )
        rows.append([f"{len(results['series'][0]['thresholds']):,}", f"{seconds:.0f} s"])
    return rows


def run() -> str:
    searches = [_search(name, arguments) for name, arguments in SEARCHES.items()]
    return "\n\n".join(
        [
            common.table(
                ["1 against 2 threads, sizes 1..1e7", "Differs from", "Cells a series", "Time"], searches
            ),
            common.table(["Thresholds in 6,400 sizes", "Time"], _crowd()),
        ]
    )
