"""A sweep in progress: what a pass uses to ask probes, and to record what it learns."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from bitsweep.protocol import placeholders
from bitsweep.protocol.jobs import AnyRequest, Job
from bitsweep.protocol.journal import Record
from bitsweep.protocol.outcomes import Ok, Outcome
from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.request import Reply, Request
from bitsweep.schedule.executor import Executor, MoreJobs, Outcomes, Watcher
from bitsweep.store.journal import Journal

Key = TypeVar("Key")

logger = logging.getLogger(__name__)


class _Relay(Watcher):
    """What an executor reports to: progress is the user's to see, and what comes ahead is the pass's."""

    def __init__(self, watcher: Watcher, ahead: Callable[[Job, Any], None]) -> None:
        self._watcher, self._ahead = watcher, ahead

    def progress(self, job: Job, cells: int) -> None:
        self._watcher.progress(job, cells)

    def note(self, text: str) -> None:
        self._watcher.note(text)

    def interim(self, job: Job, value: Any) -> None:
        self._ahead(job, value)


class Sweep:
    def __init__(self, journal: Journal, executor: Executor, files: dict[str, str], watcher: Watcher) -> None:
        """`files` holds the tasks' files as base64, by their SHA-256."""
        self.folder = journal.folder
        self.state = journal.state
        self._journal = journal
        # Asking it anything starts Ray, so a pass does so only when it has work.
        self.executor = executor
        self.watcher = watcher
        self._files = files
        self._reached: set[str] = set()
        # What `explain` or `fix` was due to do and could not, as reasons by the series.
        self.undone: dict[str, Reason] = {}

    def record(self, record: Record) -> None:
        self._journal.append(record)

    def tell(self, text: str) -> None:
        """Say something now that should not wait for the summary."""
        self.watcher.note(text)

    def reaches(self, hardware: str | None) -> bool:
        """Tell whether jobs can be sent to a hardware class.

        A yes stands: if the class goes, its jobs come back as lost, and a pass then knows that it was cut short.
        """
        known = self.state.classes.get(hardware or "")
        if known and not known.offline and known.id not in self._reached and self.executor.reaches(known):
            self._reached.add(known.id)
        return hardware in self._reached

    def leave_undone(self, series: str, reason: Reason) -> None:
        """Note that a series got no answer, which the same command can ask for again. An offline machine gives none."""
        if not self.state.is_offline(series):
            self.undone[series] = reason

    def ask(
        self,
        caption: str,
        requests: Mapping[Key, Request[Reply]],
        ahead: Callable[[Key, Any], None] = lambda key, value: None,
        more: Callable[[], Mapping[Key, Request[Reply]]] = dict,
    ) -> Iterator[tuple[Key, Outcome[Reply]]]:
        """Send each request to a probe on its series' hardware class, and yield the outcomes as they come.

        The keys are the caller's own, to tell the outcomes apart. The caption is for the progress bar. `ahead` is
        given what a probe sends before its answer. `more` is called now and then, for requests that new nodes have made due.
        """
        keys = {self._job(request): key for key, request in requests.items()}
        if not keys:
            return
        logger.info("%s: %d jobs", caption, len(keys))
        self.watcher.stage(caption, list(keys))
        relay = _Relay(self.watcher, lambda job, value: ahead(keys[job], value))

        def more_jobs() -> list[Job]:
            added = {self._job(request): key for key, request in more().items()}
            keys.update(added)
            self.watcher.added(list(added))
            return list(added)

        for job, outcome in self._run(list(keys), relay, more_jobs):
            if not isinstance(outcome, Ok):
                logger.info("%s: series %s is %s: %s", caption, job.series, outcome.status, outcome.reason)
            yield keys[job], outcome
            self.watcher.done(job)

    def _run(self, jobs: list[Job], relay: Watcher, more: MoreJobs) -> Outcomes:
        command = self.state.plan.command
        if not command or placeholders.OUT in placeholders.names(command):
            yield from self.executor.run(jobs, self._files, relay, more)
            return
        # It may write anywhere, and nodes may share a disk whose locks do not hold between them.
        while jobs:
            yield from self.executor.run([jobs.pop(0)], self._files, relay)
            jobs += more()

    def _job(self, request: Request[Any]) -> Job:
        plan, slot = self.state.plan, self.state.slot(request.series)
        assert slot.hardware is not None
        measured = self.state.observations.get(request.series)
        compilations = measured.series.compilations if measured else ()
        self.reaches(slot.hardware)  # The executor learns of a class that has no node now.
        return Job(
            request=cast(AnyRequest, request),
            hardware=slot.hardware,
            task=plan.tasks[slot.point.task],
            settings=request.settings(slot.point.settings),
            sizes=plan.sizes,
            search=plan.search,
            trials=plan.trials,
            seed=plan.seed,
            timeout=plan.timeout,
            started_in=plan.started_in,
            inputs_digest=measured.series.inputs_digest if measured and request.needs_same_inputs else None,
            compiled_at=tuple(dict.fromkeys(each.size for each in compilations)),
            restores=not measured or measured.footprint.restores,
            verbose=logger.isEnabledFor(logging.DEBUG),
        )
