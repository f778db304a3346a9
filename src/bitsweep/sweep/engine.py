"""A sweep in progress, and its first pass: measuring every series that is due."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from bitsweep.core import records
from bitsweep.core.errors import UserError, suggest
from bitsweep.protocol.jobs import Answer, Job
from bitsweep.protocol.journal import HardwareClass, Record
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.settings import Settings
from bitsweep.results import Series
from bitsweep.schedule.executor import Executor, Watcher
from bitsweep.store.journal import Journal


class Sweep:
    def __init__(self, journal: Journal, executor: Executor, files: dict[str, str], watcher: Watcher) -> None:
        """`files` holds the tasks' files as base64, by their SHA-256."""
        self.folder = journal.folder
        self.state = journal.state
        self._journal = journal
        self._executor = executor
        self._files = files
        self._watcher = watcher

    @functools.cached_property
    def _classes(self) -> list[HardwareClass]:
        """Asked for late, since asking starts Ray."""
        return self._executor.classes()

    def record(self, record: Record) -> None:
        self._journal.append(record)

    def reaches(self, hardware: str | None) -> bool:
        """Whether jobs can be sent to a hardware class."""
        return any(seen.id == hardware for seen in self._classes)

    def job(self, kind: str, series: str, **payload: Any) -> Job:
        """A job about a series that has been measured."""
        one = self.state.observations[series].series
        return self._job(kind, series, one.task, one.settings, one.hardware, payload)

    def _job(
        self,
        kind: str,
        series: str,
        task: str,
        settings: dict[str, Any],
        hardware: str | None,
        payload: dict[str, Any],
    ) -> Job:
        plan = self.state.plan
        assert hardware is not None
        return Job(
            kind=kind,
            series=series,
            hardware=hardware,
            task=plan.tasks[task],
            settings=Settings(settings),
            sizes=plan.sizes,
            search=plan.search,
            trials=plan.trials,
            seed=plan.seed,
            timeout=plan.timeout,
            payload=records.encode(payload),
        )

    def execute(self, jobs: Sequence[Job], stage: str) -> Iterator[tuple[Job, Answer]]:
        """Answers as they come."""
        if jobs:
            self._watcher.stage(stage, jobs)
            for job, outcome in self._executor.run(jobs, self._files, self._watcher):
                fields = {"value" if name == "reply" else name: x for name, x in vars(outcome).items()}
                yield job, Answer(**fields)
                self._watcher.done(job)

    def measure(self) -> None:
        for seen in self._chosen_classes():
            if self.state.classes.get(seen.id) != seen:
                self.record(seen)
        jobs = [
            self._job("measure", slot.id, slot.point.task, slot.point.settings, slot.hardware, {})
            for slot in self.state.missing()
        ]
        for job, answer in self.execute(jobs, "measuring"):
            self.record(_observation(job, answer))

    def _chosen_classes(self) -> list[HardwareClass]:
        """Those that `hardware=` names, by any part of their id, CPU or GPU."""

        def matches(name: str, seen: HardwareClass) -> bool:
            return name.lower() in f"{seen.id}\n{seen.hardware.cpu}\n{seen.hardware.gpu or ''}".lower()

        names = self.state.plan.hardware
        known = [*self._classes, *self.state.classes.values()]
        for name in names:
            if not any(matches(name, seen) for seen in known):
                raise UserError(
                    f'hardware: no class matches "{name}"; {suggest(name, (seen.id for seen in known))}'
                )
        return [seen for seen in self._classes if not names or any(matches(name, seen) for name in names)]


def _observation(job: Job, answer: Answer) -> Observation:
    if answer.status == "ok":
        return records.decode(Observation, answer.value)
    series = Series(
        id=job.series,
        task=job.task.name,
        hardware=job.hardware,
        settings=job.settings,
        search=job.search,
        status="unsupported" if answer.status == "unsupported" else "failed",
        reason=answer.reason,
        traceback=answer.traceback,
    )
    return Observation(series=series, lost=answer.status == "lost")
