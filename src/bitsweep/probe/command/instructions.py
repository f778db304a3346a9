"""What passes between a probe and the watcher in each Python process of a command, through the run's folder."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bitsweep.core import records
from bitsweep.method import thinning
from bitsweep.protocol.commands import Look
from bitsweep.protocol.settings import Settings

# The variable that holds the path of the instructions. Each process writes its own files beside them.
VARIABLE = "BITSWEEP_WATCH"
# A digest, a sketch and the optimizer's numbers in hexadecimal, a line a step; a step and its sample a line;
# the latest `Report`; and the `Inside` of a look.
DIGESTS, SAMPLES, REPORT, INSIDE = ".digests", ".samples", ".report", ".inside"
STEP_BYTES = 16 + 16 * (thinning.SUMS + 1) + 1


@dataclass(frozen=True, kw_only=True)
class Instructions:
    settings: Settings
    # The variables that the settings ask for, so that a command which changes one is noticed.
    variables: dict[str, str | None]
    # Where bitsweep's code and the probe's xxhash lie, and the folder to which source lines are relative.
    code: str
    xxhash: str | None
    root: str
    # Without this the settings are put in force, and nothing else is done.
    watch: bool = True
    # "optimizer", "module" or "run". With None, modules' calls are counted until an optimizer is made.
    steps_by: str | None = None
    last_step: int
    look: Look | None = None
    # The global generators are seeded when torch is imported.
    seeded: bool = False


@dataclass(frozen=True, kw_only=True)
class Report:
    """What one process says of itself."""

    rank: int = 0
    # When it began, in nanoseconds. It orders the processes of one rank.
    began: int = 0
    # It imported a framework whose steps can be watched.
    watchable: bool = False
    steps_by: str = "run"
    stopped: bool = False
    libraries: dict[str, str] = field(default_factory=dict)
    gpu: str | None = None
    effective: dict[str, Any] = field(default_factory=dict)
    unverified: tuple[str, ...] = ()
    overridden: tuple[str, ...] = ()
    # A setting that did not hold even before the script began.
    refusal: str | None = None
    hashes_slowly: bool = False


def reports(folder: Path) -> dict[Path, Report]:
    """Read each process's report, by its path, in the order in which the processes began."""
    found = {
        path: records.decode(Report, json.loads(path.read_bytes())) for path in folder.glob(f"*{REPORT}")
    }
    return dict(sorted(found.items(), key=lambda entry: entry[1].began))


def count_steps(report: Path) -> int:
    """Count the steps of the process that wrote a report."""
    try:
        return report.with_suffix(DIGESTS).stat().st_size // STEP_BYTES
    except FileNotFoundError:
        return 0
