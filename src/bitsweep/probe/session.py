"""The trials of one series, while its settings are in force."""

from __future__ import annotations

import logging
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bitsweep.probe.backend.base import Backend
from bitsweep.probe.target import inputs
from bitsweep.probe.target.trial import Trial

logger = logging.getLogger(__name__)


@dataclass
class Session:
    backend: Backend
    # `tick(size, cells done)` tells the supervisor that work goes on.
    tick: Callable[[int, int], None]
    # Those whose inputs are distinct, and their numbers.
    trials: list[Trial] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    # Filled in when the session ends.
    effective: dict[str, Any] = field(default_factory=dict)
    unverified: tuple[str, ...] = ()
    # A call raised, which can leave a device in a state that outlasts the series.
    raised: bool = False

    @property
    def inputs_digest(self) -> str:
        return inputs.join(trial.inputs.everything for trial in self.trials)

    @property
    def arguments_digest(self) -> str:
        return inputs.join(trial.inputs.given for trial in self.trials)

    def add(self, number: int, trial: Trial) -> None:
        if all(trial.inputs.everything != earlier.inputs.everything for earlier in self.trials):
            self.trials.append(trial)
            self.numbers.append(number)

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

    def restore_before_calls(self, on: bool) -> None:
        for trial in self.trials:
            trial.restore_before_calls(on)
