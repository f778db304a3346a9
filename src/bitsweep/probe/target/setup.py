"""What all the trials of one series are built with."""

from __future__ import annotations

from dataclasses import dataclass

from bitsweep.probe.backend.base import Backend
from bitsweep.probe.target.modules import SeriesModules


@dataclass(frozen=True)
class Setup:
    backend: Backend
    max_size: int
    modules: SeriesModules
    # Where this process has the task's own files.
    root: str = ""
