"""A sweep in progress, and its first pass: measuring every series that is due."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from bitsweep import records
from bitsweep.errors import UserError, suggest
from bitsweep.observations import Answer, ClassSeen, Job, Observation, Record
from bitsweep.results import Series
from bitsweep.schedule.executor import Executor, Watcher
from bitsweep.store.journal import Journal

# A repeat must not run where its series was measured, but an explanation may follow it in its probe.
_SHARES_PROBES = {"explaining": "repeating"}


class Sweep:
    def __init__(self, journal: Journal, executor: Executor, files: dict[str, str], watcher: Watcher) -> None:
        """`files` holds the tasks' files as base64, by their SHA-256."""
        self.folder = journal.folder
        self.log = journal.log
        self._journal = journal
        self._executor = executor
        self._files = files
        self._watcher = watcher

    @functools.cached_property
    def _classes(self) -> list[ClassSeen]:
        """Asked for late, since asking starts Ray."""
        return self._executor.classes()

    def record(self, record: Record) -> None:
        self._journal.append(record)

    def reaches(self, hardware: str | None) -> bool:
        """Whether jobs can be sent to a hardware class."""
        return any(seen.id == hardware for seen in self._classes)

    def job(self, kind: str, series: str, **payload: Any) -> Job:
        """A job about a series that has been measured."""
        one = self.log.observations[series].series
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
        plan = self.log.plan
        assert hardware is not None
        return Job(
            kind=kind,
            series=series,
            hardware=hardware,
            task=plan.tasks[task],
            settings=settings,
            sizes=plan.sizes,
            search=plan.search,
            trials=plan.trials,
            seed=plan.seed,
            timeout=plan.timeout,
            payload=records.encode(payload),
        )

    def execute(self, jobs: Sequence[Job], stage: str) -> Iterator[tuple[Job, Answer]]:
        """Answers as they come. Jobs of different stages do not share a probe, but for `_SHARES_PROBES`."""
        if jobs:
            self._watcher.stage(stage, jobs)
            for job, answer in self._executor.run(
                jobs, _SHARES_PROBES.get(stage, stage), self._files, self._watcher
            ):
                yield job, answer
                self._watcher.done(job)

    def measure(self) -> None:
        for seen in self._chosen_classes():
            if self.log.classes.get(seen.id) != seen:
                self.record(seen)
        jobs = [
            self._job("measure", slot.id, slot.point.task, slot.point.settings, slot.hardware, {})
            for slot in self.log.missing()
        ]
        for job, answer in self.execute(jobs, "measuring"):
            self.record(_observation(job, answer))

    def _chosen_classes(self) -> list[ClassSeen]:
        """Those that `hardware=` names, by any part of their id, CPU or GPU."""

        def matches(name: str, seen: ClassSeen) -> bool:
            return name.lower() in f"{seen.id}\n{seen.hardware.cpu}\n{seen.hardware.gpu or ''}".lower()

        names = self.log.plan.hardware
        known = [*self._classes, *self.log.classes.values()]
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
