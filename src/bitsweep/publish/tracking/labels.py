"""What sweeps and runs are called, and in which order they are listed.

A run's name is all that MLflow shows of it at the top of the compare page and in a chart's legend. So it holds
the series, the sweep and the finding.
"""

from __future__ import annotations

import textwrap
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from bitsweep.protocol.plan import Plan
from bitsweep.results import Series
from bitsweep.text import phrases
from bitsweep.text.names import Namer

# The most that every kind of MLflow store accepts.
LONGEST_NAME = 250
_LONGEST_SWEEP, _LONGEST_SERIES = 40, 150


def of_sweep(plan: Plan, folder: Path) -> str:
    """Label a sweep by the end of its id, and its folder if the user named that, as in "7ee4 before".

    The id comes first, since two sweeps may have one name and the compare page's plot shows only ten characters.
    """
    name = plan.name if plan.id in folder.name else folder.name
    return f"{plan.id.rpartition('-')[2]} {_cut(name, _LONGEST_SWEEP)}".strip()


def of_run(series: Series, name: str, sweep: str, varied: Collection[str]) -> str:
    """Name a run, as in "linear threads=2 (7ee4 before): bits change at batch size 2, 4 [torch cpu float32]".

    `name` has the axes that are `varied`. The other settings come last, since another sweep may differ in them.
    """
    start = f"{_cut(name, _LONGEST_SERIES)} ({sweep}): "
    finding = phrases.finding(series) if series.status == "ok" else series.status
    fixed = {axis: value for axis, value in series.settings.items() if axis not in varied}
    settings = Namer([("", fixed), ("", {})])(replace(series, task=""))
    rest = storable(f"{finding} [{settings}]" if settings else finding)
    # Whole words only, since a size that lost its last digit would be another size.
    return start + textwrap.shorten(rest, LONGEST_NAME - len(start), placeholder=" …", break_long_words=False)


def urgency(series: Series) -> int:
    """Rank a series: 1 may be a fault, 2 changes by rounding, 3 does not change, and 4 did not run."""
    if series.status != "ok":
        return 4
    return {"no_change": 3, "not_compared": 3, "rounding": 2}.get(series.verdict or "", 1)


def storable(text: str) -> str:
    """Spell out what is no Unicode, such as a stray byte in a file's name."""
    return text.encode(errors="backslashreplace").decode()


def _cut(text: str, most: int) -> str:
    """Leave out the middle, since settings and dates differ at the end."""
    text, half = storable(text), (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"
