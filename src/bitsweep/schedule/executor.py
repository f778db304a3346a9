"""What a sweep needs of whatever runs its jobs.

An `Executor` takes jobs and gives back one outcome for each. Ray is one, this machine alone is another,
and the tests script a third. Nothing above this seam knows which it has.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.outcomes import NoReply, Ok, Outcome
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings

Outcomes = Iterator[tuple[Job, Outcome[Any]]]


class Watcher:
    """Hears how a sweep goes. This one does nothing with it."""

    def stage(self, caption: str, jobs: Sequence[Job]) -> None:
        """These jobs are about to run. The caption is for people."""

    def progress(self, job: Job, cells: int) -> None:
        """A job has measured this many cells so far."""

    def interim(self, job: Job, value: Any) -> None:
        """A job has sent a part of its answer ahead, as JSON."""

    def done(self, job: Job) -> None:
        """A job has its outcome."""

    def note(self, text: str) -> None:
        """The user should read this now."""


class Executor(Protocol):
    def classes(self) -> list[HardwareClass]:
        """List the hardware classes that jobs can be sent to."""

    def run(self, jobs: Sequence[Job], files: dict[str, str], watcher: Watcher) -> Outcomes:
        """Yield each job, as the very object that was given, with its outcome, in any order."""


def probe_key(job: Job) -> str:
    """Name the probe that a job needs. Jobs with the same key may share one."""
    return job.request.probe_group + " apart" * job.request.apart + process_key(job.task, job.settings)


def process_key(task: TaskRef, settings: Settings) -> str:
    """Name all that a series needs of its process.

    Users' task files do not share one, since importing a file can change the process in any way. Nor does a
    series whose library remembers choices that it made by timing.
    """
    if catalog.varies_by_process(settings):
        return records.identify([task.name, settings])
    shared = {name: value for name, value in settings.items() if not catalog.may_differ_in_a_probe(name)}
    return records.identify([None if task.bundled else [task.root, task.module], shared])


def read_outcome(job: Job, line: str) -> Outcome[Any]:
    """Decode the line of JSON with which a supervisor answered a job."""
    answer = json.loads(line)["answer"]
    if answer["status"] == "ok":
        return Ok(records.decode(job.request.reply_type(), answer["reply"]))
    ended: NoReply = records.decode(NoReply, answer)
    return ended
