"""What a series costs the driver and its MLflow process, in sweeps of 1,000 and 10,000 series on a real Ray."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

COUNTS = (1_000, 10_000)

TASK = """
import numpy as np
from bitsweep import Workload

def tiny(case, n=0, side=0):
    return Workload(lambda x: np.nextafter(x, np.float32(9)) if len(x) > 3 else x, case.randn(case.max_size, 2))
"""
# The real command line, noting the most jobs that Ray holds at once.
COMMAND = """
import pathlib
from bitsweep.cli import app
from bitsweep.schedule.placement import Pool

most, next_unit = 0, Pool.next_unit

def watched(pool):
    global most
    unit = next_unit(pool)
    if (now := sum(len(one.jobs) for one in pool.units)) > most:
        pathlib.Path("in-flight").write_text(str(most := now))
    return unit

Pool.next_unit = watched
app.main()
"""


def _usage(process: psutil.Process) -> tuple[float, int]:
    """Its own CPU seconds, and its peak memory in MB."""
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
    return sum(process.cpu_times()[:2]), int(peak) // 1024


def _row(count: int, folder: Path) -> str:
    (folder / "tiny.py").write_text(TASK)
    arguments = ["run", "task=tiny.py:tiny", "framework=numpy", "size=1..16", "trials=1", "cluster=local"]
    arguments += [f"params.n=range(0,{count // 2})", "variant.side=0,1", "--out=out"]
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
    began = time.monotonic()
    driver = psutil.Popen(
        [sys.executable, "-c", COMMAND, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    )
    tracker, start, used = None, None, {}
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError, StopIteration):
            used["driver"] = _usage(driver)
            if start is None and (folder / "in-flight").exists():
                start = used["driver"][0]
            tracker = tracker or next(
                one for one in driver.children() if "tracking" in " ".join(one.cmdline())
            )
            used["tracker"] = _usage(tracker)
        time.sleep(0.05)
    wall = time.monotonic() - began
    results = json.loads((folder / "out/results.json").read_text())
    assert (driver.returncode, len(results["series"])) == (0, count)
    (cpu, memory), (logging, logging_memory) = used["driver"], used["tracker"]
    cells = [
        f"{count:,}",
        f"{1000 * (cpu - start) / count:.1f} ms",
        f"{memory} MB",
        (folder / "in-flight").read_text(),
        f"{1000 * logging / count:.0f} ms",
        f"{logging_memory} MB",
        f"{wall:.0f} s",
    ]
    return f"| {' | '.join(cells)} |"


def run(counts: tuple[int, ...] = COUNTS) -> str:
    """The driver's time runs from its first job to its exit. MLflow's includes its start."""
    lines = [
        "| Series | Driver's CPU a series | Driver's memory | Most series in flight | MLflow's CPU a series "
        "| MLflow's memory | Whole sweep |",
        "|---" * 7 + "|",
    ]
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            lines.append(_row(count, Path(folder)))
    return "\n".join(lines)
