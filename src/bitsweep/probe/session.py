"""The trials of one series, while its settings are in force."""

from __future__ import annotations

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from bitsweep.probe import failures
from bitsweep.probe.backend.base import Backend
from bitsweep.probe.target import inputs
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.setbacks import Setback

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class Progress:
    """Where a series is. The copies of a session share it."""

    # Given a size, the cells done and the experiment. None where no supervisor could start another probe.
    report: Callable[[int, int, str | None], None] | None = None
    # What ended earlier probes.
    setbacks: tuple[Setback, ...] = ()
    size: int = 0
    during: str | None = None
    # A call raised, which can leave a device in a state that outlasts the series.
    raised: bool = False


@dataclass
class Session:
    backend: Backend
    progress: Progress = field(default_factory=Progress)
    # Those whose inputs are distinct, and their numbers.
    trials: list[Trial] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    # Filled in when the session ends.
    effective: dict[str, Any] = field(default_factory=dict)
    unverified: tuple[str, ...] = ()

    @property
    def inputs_digest(self) -> str:
        return inputs.join(trial.inputs.everything for trial in self.trials)

    @property
    def arguments_digest(self) -> str:
        return inputs.join(trial.inputs.given for trial in self.trials)

    def add(self, number: int, trial: Trial) -> bool:
        """Add a trial, unless an earlier one has its inputs."""
        is_new = all(trial.inputs.everything != earlier.inputs.everything for earlier in self.trials)
        if is_new:
            self.trials.append(trial)
            self.numbers.append(number)
        return is_new

    def tick(self, size: int, done: int = 0) -> None:
        """Tell the supervisor that work goes on."""
        self.progress.size = size
        if self.progress.report:
            self.progress.report(size, done, self.progress.during)

    def note_error(self, error: BaseException, good_size: int | None = None) -> None:
        """Take in an error that is passed over. Raises `Poisoned` if the device, or a size that ran, now fails."""
        progress = self.progress
        progress.raised = True
        failures.let_go(error)
        if self.backend.is_out_of_memory(error):
            self.backend.free_memory()
        elif progress.report and not self._still_runs(good_size):
            message = failures.describe(error)
            setback = Setback(kind="poisoned", size=progress.size, during=progress.during, message=message)
            raise failures.Poisoned(setback) from error

    def _still_runs(self, size: int | None) -> bool:
        try:
            self.backend.to_host(self.backend.from_host(np.ones(1, np.float32), None))
            if size:
                self.trials[0].run(size)
        except Exception:
            logger.debug("what ran before raises now", exc_info=True)
            return False
        return True

    def optional(self, name: str, size: int, experiment: Callable[[], T]) -> T | None:
        """Make an experiment that no workload has promised to stand. None if it raises, or ended an earlier probe."""
        progress = self.progress
        if any(s.during == name and (s.kind == "poisoned" or s.size <= size) for s in progress.setbacks):
            return None
        outer, progress.during = progress.during, name
        try:
            self.tick(size)
            return experiment()
        except Exception as error:
            logger.debug("%s raised at size %d", name, size, exc_info=True)
            self.note_error(error)
            return None
        finally:
            progress.during = outer

    def seed(self, seed: int) -> None:
        """Seed the global generators of Python, NumPy and the framework."""
        random.seed(seed)
        np.random.seed(seed)
        self.backend.seed(seed)

    def run_trials(self, size: int) -> None:
        """Run every trial at a size, for the sake of what that compiles."""
        self.tick(size, 0)
        for trial in self.trials:
            try:
                trial.run(size)
            except Exception:  # Whoever asks for this size itself will meet the error.
                logger.debug("size %d raised on the way to another", size, exc_info=True)

    def uncovered(self, sizes: Sequence[int]) -> tuple[str, ...]:
        """List what `bitsweep.invariant()`, if it is on, does not cover at the first and the last of some sizes."""
        return self.backend.uncovered(lambda: [self.trials[0].run(size) for size in {sizes[0], sizes[-1]}])

    def restore_before_calls(self, on: bool) -> None:
        for trial in self.trials:
            trial.restore_before_calls(on)
