"""A probe's lasting state: its framework, and whether a series has left the process fit for the next."""

from __future__ import annotations

import gc
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from bitsweep.core import system
from bitsweep.core.errors import TaskError
from bitsweep.method import draws
from bitsweep.probe import tasks
from bitsweep.probe.backend import settings
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.backend.runner import Course
from bitsweep.probe.channel import Channel
from bitsweep.probe.session import Progress, Session
from bitsweep.probe.target import kinds
from bitsweep.probe.target.case import SharedByTrials, TrialCase
from bitsweep.probe.target.modules import SeriesModules
from bitsweep.probe.target.setup import Setup
from bitsweep.protocol.jobs import Job
from bitsweep.workload import Unsupported

logger = logging.getLogger(__name__)

_REUSED_BYTES = 8 * 2**20


class Probe:
    def __init__(self, channel: Channel, backend: Backend) -> None:
        """The backend has been opened under the first job's settings."""
        self.channel = channel
        self.backend = backend
        # glibc maps a block afresh, and the system clears it, unless it has seen a larger one freed. With sizes that
        # only rise, that would be every block.
        np.empty(_REUSED_BYTES, np.uint8)
        settings.apply(self.backend)
        self._loader = tasks.Loader()
        self._raised = False

    def begin(self, job: Job, files: dict[str, str]) -> None:
        self._files = files
        self._function: Callable[..., Any] | None = None
        self._before: object = None
        self.backend.begin(job.settings)
        self._before = self._state()

    def _state(self) -> object:
        flushes = system.flushes_subnormals()
        return settings.read(self.backend, computing=False), self.backend.state(), dict(os.environ), flushes

    def unchanged(self) -> bool:
        """Tell whether the next series would find this process as a new one."""
        gc.collect()  # A probe that waits should not hold a finished series' inputs.
        try:
            return self._before is None or (not self._raised and self._state() == self._before)
        except Exception:
            logger.debug("the state of the process could not be read", exc_info=True)
            return False

    @contextmanager
    def session(
        self, job: Job, numbers: Iterable[int] | None = None, max_size: int | None = None
    ) -> Iterator[Session]:
        """Build the trials with these numbers, by default the series' own, and hold its settings."""
        backend, max_size = self.backend, max_size or job.sizes[-1][1]
        session = Session(backend, Progress(self.channel.at))
        course = Course(
            sizes=job.sizes, max_size=max_size, compiled_at=job.compiled_at, run_trials=session.run_trials
        )
        with ExitStack() as stack:
            stack.enter_context(backend.running(course))
            setup = self._build(job, session, range(job.trials) if numbers is None else numbers, max_size)
            session.restore_before_calls(job.restores)
            first = session.trials[0]
            stack.enter_context(settings.in_force(backend, first.needs_autograd))
            # Read before the run to fail early, and after it because the workload may have changed one.
            settings.verify(backend, settings.read(backend, first))
            try:
                yield session
            except Unsupported:  # After any other error the probe ends, and its device may be unusable.
                self._leave(session, setup)
                raise
            self._leave(session, setup)
            session.effective = settings.read(backend, first)
            session.unverified = settings.verify(backend, session.effective)

    def _leave(self, session: Session, setup: Setup) -> None:
        self._raised = self._raised or (session.progress.raised and self.backend.device != "cpu")
        setup.modules.close()

    def _build(self, job: Job, session: Session, numbers: Iterable[int], max_size: int) -> Setup:
        backend = self.backend
        self.channel.setting_up()
        function = self._function = self._function or self._loader.load(job.task, self._files, job.started_in)
        keywords = self._loader.keywords(job.task, job.settings.keywords)
        _check_keywords(function, keywords)
        setup = Setup(backend, max_size, SeriesModules(backend), self._loader.root or job.task.root)
        turns = setup.modules.turns
        shared = SharedByTrials(shelf=turns.shelf)
        for number in numbers:
            self.channel.setting_up()
            kind = draws.randn_kind(backend.drawn_in, number)
            case = TrialCase(backend, draws.trial_seed(job.seed, number), max_size, shared, kind)
            session.seed(case.seed)
            mark, redrawn = setup.modules.mark(), len(shared.redrawn)
            if not session.add(number, kinds.build(function(case, **keywords), setup, case.take_given())):
                setup.modules.forget_since(mark)
                turns.pass_over()
            elif len(shared.redrawn) > redrawn and not shared.loaded and backend.device == "cpu":
                turns.take(None)  # The next trial will draw weights of its own, and needs the room.
            if job.inputs_digest and number == job.trials - 1 and session.inputs_digest != job.inputs_digest:
                raise TaskError(
                    "the task now makes other inputs than were measured; put its data back, or start a new sweep"
                )
        return setup


def _check_keywords(function: Callable[..., Any], keywords: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(None, **keywords)
    except TypeError as error:
        raise TaskError(
            f"the task cannot be called as {getattr(function, '__name__', 'task')}(case, ...): {error}. "
            "Its first parameter is the case; give each other one a default, or set it with params.NAME="
        ) from None
