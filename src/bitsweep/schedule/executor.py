"""What a sweep needs of whatever runs its jobs.

An `Executor` takes jobs and gives back one outcome for each. Ray is one, this machine alone is another,
and the tests script a third. Nothing above this seam knows which it has.
"""

from __future__ import annotations

import abc
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import HardwareClass
from bitsweep.protocol.outcomes import NoReply, Ok, Outcome
from bitsweep.protocol.plan import TaskRef
from bitsweep.protocol.settings import Settings

Outcomes = Iterator[tuple[Job, Outcome[Any]]]

# Gives the jobs that have fallen due since it was last called.
MoreJobs = Callable[[], Sequence[Job]]
# Whether a node that was asked for may still come, was waited for in vain, or is not to be had.
Prospect = Literal["coming", "late", "none"]


@dataclass(frozen=True)
class Need:
    """Nodes that a cluster lacks."""

    # For people, as in "waiting for ...". It tells needs apart.
    what: str
    # Ray's resources that each node must have.
    resources: dict[str, float] = field(compare=False)
    count: int = field(default=1, compare=False)
    # The first node to join an empty cluster may meet it, so it is waited for even without an autoscaler.
    is_any_node: bool = False

    @classmethod
    def of_class(cls, hardware: HardwareClass) -> Need:
        least = {"CPU": 1.0, "GPU": float(hardware.hardware.gpu is not None)}
        return cls(f"a node of the hardware class {hardware.id}", hardware.offers or least, is_any_node=True)


class Watcher:
    """Hears how a sweep goes. This one does nothing with it."""

    def stage(self, caption: str, jobs: Sequence[Job]) -> None:
        """These jobs are about to run. The caption is for people."""

    def added(self, jobs: Sequence[Job]) -> None:
        """These jobs have joined the stage."""

    def progress(self, job: Job, cells: int) -> None:
        """A job has measured this many cells so far."""

    def interim(self, job: Job, value: Any) -> None:
        """A job has sent a part of its answer ahead, as JSON."""

    def done(self, job: Job) -> None:
        """A job has its outcome."""

    def note(self, text: str) -> None:
        """The user should read this now."""


class Executor(abc.ABC):
    """One whose nodes never change needs only `classes` and `run`."""

    @abc.abstractmethod
    def classes(self) -> list[HardwareClass]:
        """List the hardware classes that have a node now."""

    @abc.abstractmethod
    def run(
        self, jobs: Sequence[Job], files: dict[str, str], watcher: Watcher, more: MoreJobs = tuple
    ) -> Outcomes:
        """Yield each job, as the very object that was given, with its outcome, in any order.

        Where nodes can join, `more` is called now and then, and its jobs are run too.
        """

    def reaches(self, hardware: HardwareClass) -> bool:
        """Tell whether jobs can be sent to a class: it has a node, or one may come."""
        return any(seen.id == hardware.id for seen in self.classes())

    def ask_for(self, need: Need) -> Prospect:
        """Ask for nodes, without waiting for them."""
        return "none"

    def withdraw(self, need: Need) -> None:
        """Stop asking for nodes."""
        return

    def wait_for(
        self, needs: Sequence[Need], until: Callable[[], object], watcher: Watcher
    ) -> Prospect | None:
        """Ask for nodes, and wait until a condition holds. Return None if it does, or else why it does not."""
        return None if until() else "none"

    def wait_for_arrivals(self, watcher: Watcher) -> None:
        """Wait until the nodes that have joined have said what they are."""
        return

    def wait_for_first_node(self, watcher: Watcher) -> None:
        """Wait until there is a usable node, and raise `UserError` if none comes."""
        return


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
