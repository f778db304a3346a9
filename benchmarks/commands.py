"""What watching costs a training script, beside the hashing of torch's own `DebugMode`."""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import common
from bitsweep.plan import build
from bitsweep.probe.command.runs import Launcher
from bitsweep.protocol.commands import Look
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.measuring import MeasureRequest

SCRIPT = Path(__file__).with_name("transformer_script.py")
STEPS, REPEATS = 50, 3
# The script's own hashing, and how bitsweep runs it.
WAYS: dict[str, tuple[str, dict[str, Any]]] = {
    "not watched": ("none", {"watch": False}),
    "watched, as in a sweep": ("none", {}),
    "watched, with the last step traced": (
        "none",
        {"last_step": STEPS, "look": Look(step=STEPS, trace=True)},
    ),
    "`DebugMode`, hashing with `norm`": ("norm", {"watch": False}),
    "`DebugMode`, hashing with `hash_tensor`": ("hash_tensor", {"watch": False}),
}


class Cost(NamedTuple):
    whole: float
    step: float
    # In MiB, after each step.
    peaks: list[float]


def _run(width: int, steps: int, hashing: str, how: dict[str, Any]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        notes = Path(folder, "notes")
        plan = build.build(["--", *map(str, (sys.executable, SCRIPT, width, steps, hashing, notes))]).plan
        job = Job(
            request=MeasureRequest(series=""),
            hardware="",
            task=plan.tasks[plan.points[0].task],
            settings=plan.points[0].settings,
            sizes=plan.sizes,
            search=plan.search,
            trials=1,
            seed=0,
            timeout=3600,
        )
        start = time.perf_counter()
        Launcher(job, {}, lambda: None).run(**how)
        whole = time.perf_counter() - start
        rows = [line.split() for line in notes.read_text().splitlines()]
    return Cost(whole, statistics.median(float(row[0]) for row in rows), [int(row[1]) / 1024 for row in rows])


def run() -> str:
    rows = []
    for width in (256, 64):
        rounds = [{name: _run(width, STEPS, *way) for name, way in WAYS.items()} for _ in range(REPEATS)]
        medians = {
            name: [statistics.median(each[name][k] for each in rounds) for k in (0, 1)] for name in WAYS
        }
        plain = medians["not watched"]
        rows += [
            [
                width,
                name,
                f"{whole:.1f} s",
                f"{whole / plain[0]:.2f}",
                f"{step * 1e3:.0f} ms",
                f"{step / plain[1]:.2f}",
            ]
            for name, (whole, step) in medians.items()
        ]
    memory = []
    for name in list(WAYS)[:2]:
        peaks = _run(64, 2000, *WAYS[name]).peaks
        memory.append([name, *(f"{peaks[step - 1]:.0f} MiB" for step in (20, 200, 2000))])
    return "\n\n".join(
        [
            common.table(["Width", "Run", f"{STEPS} steps, start to exit", "Ratio", "A step", "Ratio"], rows),
            common.table(["Peak memory at width 64", "After 20 steps", "200", "2,000"], memory),
        ]
    )
