"""A sweep in progress: what a pass uses to ask probes, and to record what it learns."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

from bitsweep.protocol.jobs import AnyRequest, Job
from bitsweep.protocol.journal import HardwareClass, Record
from bitsweep.protocol.outcomes import Ok, Outcome
from bitsweep.protocol.request import Reply, Request
from bitsweep.schedule.executor import Executor, Watcher
from bitsweep.store.journal import Journal

Key = TypeVar("Key")

logger = logging.getLogger(__name__)


class _Relay(Watcher):
    """What an executor reports to: progress is the user's to see, and what comes ahead is the pass's."""

    def __init__(self, watcher: Watcher, ahead: Callable[[Job, Any], None]) -> None:
        self._watcher, self._ahead = watcher, ahead

    def progress(self, job: Job, cells: int) -> None:
        self._watcher.progress(job, cells)

    def interim(self, job: Job, value: Any) -> None:
        self._ahead(job, value)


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
    def classes(self) -> list[HardwareClass]:
        """The hardware classes that jobs can be sent to. They are asked for late, since asking starts Ray."""
        return self._executor.classes()

    def record(self, record: Record) -> None:
        self._journal.append(record)

    def tell(self, text: str) -> None:
        """Say something now that should not wait for the summary."""
        self._watcher.note(text)

    def reaches(self, hardware: str | None) -> bool:
        """Tell whether jobs can be sent to a hardware class."""
        return any(seen.id == hardware for seen in self.classes)

    def ask(
        self,
        caption: str,
        requests: Mapping[Key, Request[Reply]],
        ahead: Callable[[Key, Any], None] = lambda key, value: None,
    ) -> Iterator[tuple[Key, Outcome[Reply]]]:
        """Send each request to a probe on its series' hardware class, and yield the outcomes as they come.

        The keys are the caller's own, to tell the outcomes apart. The caption is for the progress bar. `ahead` is
        given what a probe sends before its answer.
        """
        keys = {self._job(request): key for key, request in requests.items()}
        if not keys:
            return
        logger.info("%s: %d jobs", caption, len(keys))
        self._watcher.stage(caption, list(keys))
        relay = _Relay(self._watcher, lambda job, value: ahead(keys[job], value))
        for job, outcome in self._executor.run(list(keys), self._files, relay):
            if not isinstance(outcome, Ok):
                logger.info("%s: series %s is %s: %s", caption, job.series, outcome.status, outcome.reason)
            yield keys[job], outcome
            self._watcher.done(job)

    def _job(self, request: Request[Any]) -> Job:
        plan, slot = self.state.plan, self.state.slot(request.series)
        assert slot.hardware is not None
        measured = self.state.observations.get(request.series)
        compilations = measured.series.compilations if measured else ()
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
            compiled_at=tuple(dict.fromkeys(each.size for each in compilations)),
            restores=not measured or measured.footprint.restores,
            verbose=logger.isEnabledFor(logging.DEBUG),
        )
