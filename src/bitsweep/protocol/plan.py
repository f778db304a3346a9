"""A validated sweep: what to measure, and what to compare."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bitsweep.core.ranges import Ranges
from bitsweep.protocol.settings import Settings
from bitsweep.results import Search

# The journal has a number of its own, apart from that of results.json. store/journal.py describes each format.
JOURNAL_FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class TaskRef:
    """Where a task is, and the SHA-256 of it and of its neighbours by path under `root`."""

    name: str
    module: str
    function: str
    root: str
    # The task's own file under `root`. None for an installed module, which does not travel.
    path: str | None
    files: dict[str, str]
    bundled: bool = False
    # The files that its keywords name: from each value as it was typed to the absolute path, which is in `files` too.
    keyword_files: dict[str, str] = field(default_factory=dict)
    # For a command: its arguments, with their placeholders. It has no module, function or path, and `keyword_files`
    # also holds the arguments that name its files by absolute paths.
    command: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Point:
    """One task under one combination of settings: a series, less its hardware class.

    Series ids are hashes of these fields by name, so adding or renaming one would orphan every stored series.
    """

    task: str
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class Link:
    """A crossing to draw, between two entries of `Plan.points`."""

    axis: str
    values: tuple[Any, Any]
    points: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A validated sweep. It is the first record of its journal."""

    format: int = JOURNAL_FORMAT
    id: str
    name: str
    question: str | None = None
    created: str
    version: str
    tasks: dict[str, TaskRef]
    points: tuple[Point, ...]
    links: tuple[Link, ...]
    sizes: Ranges
    search: Search
    trials: int
    seed: int
    timeout: float
    explain: bool = False
    # Names of the hardware classes to run on; all of them if empty.
    hardware: tuple[str, ...] = ()
    cluster: dict[str, Any] = field(default_factory=dict)
    mlflow: dict[str, Any] = field(default_factory=dict)
    # The composed config as YAML, with secrets hidden.
    config: str = ""
    # The folder in which the sweep was started. Its tasks run there, wherever it is resumed from.
    started_in: str | None = None

    @property
    def command(self) -> tuple[str, ...]:
        """The arguments of its command, which is then its only task."""
        return next((task.command for task in self.tasks.values()), ())
