"""The keys of a config that are not axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from bitsweep.core import values


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f'"{text}" is not a positive number of seconds')
    return seconds


class Option(NamedTuple):
    parse: Callable[[str], Any]
    default: Any


OPTIONS = {
    "question": Option(str, None),
    "trials": Option(values.count(1, 10_000), 8),
    "seed": Option(values.count(0, 2**63), 0),
    "timeout": Option(_seconds, 300.0),
    "search": Option(values.choice("auto", "exhaustive", "adaptive"), "auto"),
    "explain": Option(values.boolean, False),
    "cluster.address": Option(str, None),
    "cluster.cpus": Option(values.count(1, 4096), None),
    "cluster.wait": Option(_seconds, 600.0),
    "mlflow.uri": Option(str, None),
    "mlflow.experiment": Option(str, None),
}
