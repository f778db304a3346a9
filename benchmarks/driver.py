"""What a series costs the driver, in sweeps of 1,000 and 10,000 series on a real Ray.

A sweep is stopped once its files are written. MLflow may lag behind them, and `viewing` measures that.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import common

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
    if (now := sum(len(sent.jobs) for sent in pool.units)) > most:
        pathlib.Path("in-flight").write_text(str(most := now))
    return unit

Pool.next_unit = watched
app.main()
"""


def _usage(process: psutil.Process) -> tuple[float, int]:
    """Read a process's own CPU seconds, and its peak memory in MB."""
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
    return sum(process.cpu_times()[:2]), int(peak) // 1024


def _row(count: int, folder: Path) -> list[str]:
    (folder / "tiny.py").write_text(TASK)
    arguments = ["run", "task=tiny.py:tiny", "framework=numpy", "size=1..16", "trials=1", "cluster=local"]
    arguments += [f"params.n=range(0,{count // 2})", "variant.side=0,1", "--out=out"]
    began = time.monotonic()
    driver = psutil.Popen(
        [sys.executable, "-c", COMMAND, *arguments],
        cwd=folder,
        env=common.environment(),
        stdout=subprocess.DEVNULL,
    )
    start = None
    while not (folder / "out/report.html").exists():
        assert driver.poll() is None
        if start is None and (folder / "in-flight").exists():
            start = _usage(driver)[0]
        time.sleep(0.05)
    (cpu, memory), wall = _usage(driver), time.monotonic() - began
    driver.kill()
    driver.wait()
    results = json.loads((folder / "out/results.json").read_text())
    assert (results["complete"], len(results["series"])) == (True, count)
    in_flight = (folder / "in-flight").read_text()
    return [
        f"{count:,}",
        f"{1000 * (cpu - start) / count:.1f} ms",
        f"{memory} MB",
        in_flight,
        f"{wall:.0f} s",
    ]


def run(counts: tuple[int, ...] = COUNTS) -> str:
    """Time the driver from its first job to its last file."""
    rows = []
    for count in counts:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            rows.append(_row(count, Path(folder)))
    return common.table(
        ["Series", "Driver's CPU a series", "Driver's memory", "Most series in flight", "Sweep"], rows
    )
