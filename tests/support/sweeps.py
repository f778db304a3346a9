"""The real command line, in a process of its own."""

import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "bitsweep"]


def environment(**changes):
    """The tests' environment, less what would point a sweep at a real cluster or server."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI")
    }
    return kept | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"} | changes


def bitsweep(*arguments, cwd, env=None, timeout=400):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(**env or {}), capture_output=True, text=True, timeout=timeout
    )
