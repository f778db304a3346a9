"""What a sweep needs of whatever runs its jobs."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from bitsweep import axes, records
from bitsweep.observations import Answer, ClassSeen, Job, TaskRef


class Watcher:
    """Hears how a sweep goes. This one does nothing with it."""

    def stage(self, name: str, jobs: Sequence[Job]) -> None:
        """These jobs are about to run."""

    def progress(self, job: Job, cells: int) -> None:
        """A job has measured this many cells so far."""

    def done(self, job: Job) -> None:
        """A job has its answer."""


class Executor(Protocol):
    def classes(self) -> list[ClassSeen]:
        """The hardware classes that jobs can be sent to."""

    def run(
        self, jobs: Sequence[Job], stage: str, files: dict[str, str], watcher: Watcher
    ) -> Iterator[tuple[Job, Answer]]:
        """One answer for each job, in any order."""


def probe_key(task: TaskRef, settings: dict[str, Any]) -> str:
    """Series with the same key may share a probe.

    Users' task files do not share one, since importing a file can change the process in any way. Under
    `cudnn.benchmark` nothing does, since cuDNN remembers its choices.
    """
    if settings.get("cudnn.benchmark"):
        return records.identify([task.name, settings])
    shared = {
        name: value
        for name, value in settings.items()
        if name != "dtype" and not name.startswith(axes.KEYWORDS)
    }
    return records.identify([None if task.bundled else [task.root, task.module], shared])


def answer(text: str) -> Answer:
    """An answer from a supervisor."""
    return records.decode(Answer, json.loads(text)["answer"])
