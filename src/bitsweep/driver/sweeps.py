"""Driving a sweep: all that `run`, `resume`, `explain` and `fix` do around their passes.

The passes run on the cluster's thread, and write only the journal. The main thread starts the tracker, which
follows the journal into MLflow, and waits. However the passes end, the journal is sealed and what it holds is
published. Last, the tracker is given time to catch up, so that a slow MLflow never delays the findings.
"""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bitsweep.core.errors import UserError
from bitsweep.driver import background, publishing
from bitsweep.plan import sources
from bitsweep.protocol.journal import Amendment
from bitsweep.protocol.plan import Plan
from bitsweep.protocol.reasons import Reason
from bitsweep.publish.progress import Bar
from bitsweep.publish.tracking import Tracker
from bitsweep.store import folders, task_copies
from bitsweep.store import journal as journals
from bitsweep.store.journal import Journal
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes

if TYPE_CHECKING:
    from bitsweep.publish.summary import Part

logger = logging.getLogger(__name__)

# Seconds that MLflow has to catch up with a sweep that was cut short. `resume` logs the rest.
_TRACKING_WHEN_STOPPED = 10.0


class Listener(Protocol):
    """Is told what the user should hear, as soon as it is known and in the order of these methods."""

    def already_added(self, file: Path) -> None:
        """Hear that the sweep has the observations in an offline machine's file already."""

    def edited(self, files: Sequence[Path]) -> None:
        """Hear that the sweep goes on with its own copies of these files, which have changed since it began."""

    def stopped(self, error: BaseException) -> None:
        """Hear what cut the work short. If the files could not be written, that comes after the findings."""

    def nodes_left_out(self, reasons: Mapping[str, str]) -> None:
        """Hear why nodes were not used, by their addresses."""

    def findings(self, findings: publishing.Findings) -> None:
        """Hear the results so far."""

    def undone(self, reasons: Mapping[str, Reason]) -> None:
        """Hear why `explain` or `fix` got no answer for some series, by their ids."""

    def tracked(self, message: str) -> None:
        """Hear where the MLflow runs are, or why they are not there."""


@dataclass(frozen=True)
class Ending:
    """How a command's work ended. The listener has heard of the error."""

    error: BaseException | None
    complete: bool = False


class Driver:
    """Does one command's work on the sweep in a folder. A process can do so once."""

    def __init__(self, folder: Path, environment: Mapping[str, str], listener: Listener) -> None:
        """`environment` is the user's own. It is copied, since the process's gains Ray's variables."""
        self._folder = folder
        self._environment = dict(environment)
        self._listener = listener

    def start(self, plan: Plan, tracking_uri: str | None) -> Ending:
        """Make the folder and run a new sweep. `tracking_uri` is the config's, with any password."""
        files = sources.load(plan.tasks.values())
        journal = Journal.create(self._folder, replace(plan, started_in=str(Path.cwd())), files)
        return self._drive(journal, files, run_passes, is_new=True, tracking_uri=tracking_uri)

    def resume(self, additions: Sequence[Path], amendment: Amendment, retry: bool) -> Ending:
        """Take in the files that offline machines wrote, and run what the sweep lacks; with `retry`, what failed too."""
        from bitsweep.driver import offline

        journal = Journal(self._folder)
        files = self._task_files(journal)
        for file in additions:
            if not offline.take_in(journal, file):
                self._listener.already_added(file)
        if retry:
            amendment = replace(amendment, retry=tuple(journal.state.failed()))
        if amendment != Amendment():
            journal.append(amendment)
        return self._drive(journal, files, lambda sweep: run_passes(sweep, retry=retry))

    def add_pass(self, work: Callable[[Sweep], None], adds: Part) -> Ending:
        """Run one further pass over a sweep. The listener hears only of the part that it `adds`."""
        journal = Journal(self._folder)
        return self._drive(journal, self._task_files(journal), work, adds=adds)

    def _task_files(self, journal: Journal) -> dict[str, str]:
        tasks = journal.state.plan.tasks.values()
        files = sources.load(tasks, task_copies.read(self._folder))
        if edited := sources.edited(tasks):
            self._listener.edited(edited)
        return files

    def _drive(
        self,
        journal: Journal,
        files: dict[str, str],
        work: Callable[[Sweep], None],
        *,
        is_new: bool = False,
        tracking_uri: str | None = None,
        adds: Part | None = None,
    ) -> Ending:
        state, plan = journal.state, journal.state.plan
        logger.info("sweep %s, in %s", plan.id, self._folder)
        thread = background.cluster_thread(plan, self._environment)
        with contextlib.ExitStack() as stack:
            tracker, error, bar = None, None, Bar()
            sweep = Sweep(journal, thread.cluster, files, bar)

            def start_tracker() -> Tracker:
                if is_new:
                    folders.remember(self._folder)
                return stack.enter_context(Tracker(self._folder, plan, self._environment, tracking_uri))

            try:
                with bar:
                    thread.start(lambda: work(sweep))
                    # MLflow is slow to load, so it starts beside Ray, unless the sweep may yet be refused.
                    if is_new and (plan.hardware or not thread.cluster.is_embedded):
                        thread.wait(until=lambda: state.classes)
                    tracker = start_tracker()
                    thread.wait()
            except BaseException as caught:
                logger.debug("the passes were cut short by %r", caught)
                error = caught
            journal.seal()
            if error:
                self._listener.stopped(error)
            if isinstance(error, UserError):
                if is_new and not tracker:
                    journal.discard()
                return Ending(error)
            self._listener.nodes_left_out(thread.cluster.left_out)
            return self._publish(journal, tracker or start_tracker(), error, dict(sweep.undone), adds)

    def _publish(
        self,
        journal: Journal,
        tracker: Tracker,
        error: BaseException | None,
        undone: Mapping[str, Reason],
        adds: Part | None,
    ) -> Ending:
        # Work that was cut short may still be using the state.
        results = (journals.read(self._folder) if error else journal.state).results()
        try:
            publishing.publish(
                results, self._folder, journal.state.plan.config, self._listener.findings, adds
            )
        except folders.CannotWrite as write_error:
            if error is None:
                self._listener.stopped(write_error)
            return Ending(error or write_error)
        if undone and not error:
            self._listener.undone(undone)
        self._listener.tracked(tracker.finish(_TRACKING_WHEN_STOPPED if error else math.inf))
        return Ending(error, results.complete and not undone)
