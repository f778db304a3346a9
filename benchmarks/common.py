"""Timing whole commands, each in a new folder, and laying out what they show."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

BITSWEEP = [sys.executable, "-m", "bitsweep"]


def environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI")
    }


def timed(
    command: Sequence[object], cwd: str | Path | None = None, env: dict[str, str] | None = None
) -> tuple[float, str]:
    """Run a command, and return its seconds from start to exit and its standard output."""
    with tempfile.TemporaryDirectory() as fresh:
        start = time.perf_counter()
        finished = subprocess.run(
            list(map(str, command)),
            cwd=cwd or fresh,
            env=env or environment(),
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
    if finished.returncode:
        raise SystemExit(
            f"{' '.join(map(str, command))} failed:\n{finished.stdout[-2000:]}{finished.stderr[-4000:]}"
        )
    return seconds, finished.stdout


def sweep(*arguments: str) -> tuple[float, dict[str, Any]]:
    """Time a whole `bitsweep run`, with Ray and a new MLflow database. Return the seconds and the results."""
    seconds, output = timed([*BITSWEEP, "run", *arguments, "--json"])
    return seconds, json.loads(output)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
