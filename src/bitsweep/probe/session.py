"""A probe's framework, and the trials of one series with its settings in force."""

from __future__ import annotations

import gc
import inspect
import os
import pkgutil
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bitsweep import axes
from bitsweep.axes.frameworks import FRAMEWORKS
from bitsweep.core.errors import TaskError
from bitsweep.probe import draws, settings, tasks
from bitsweep.probe.backend.base import Backend, ModuleState
from bitsweep.probe.case import Shared, TrialCase
from bitsweep.probe.target import inputs, trial
from bitsweep.probe.target.inputs import Digester, Inputs
from bitsweep.probe.target.trial import Trial
from bitsweep.protocol.jobs import Job
from bitsweep.workload import Unsupported

if TYPE_CHECKING:
    from bitsweep.probe.serve import Channel


@dataclass
class Session:
    """The distinct trials of one series. `tick(size, done)` tells the supervisor that work goes on."""

    backend: Backend
    tick: Callable[[int, int], None]
    trials: list[Trial] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    inputs: list[Inputs] = field(default_factory=list)
    # Filled in when the session ends.
    effective: dict[str, Any] = field(default_factory=dict)
    unverified: tuple[str, ...] = ()
    # A call raised, which can leave a device in a state that outlasts the series.
    raised: bool = False

    @property
    def inputs_digest(self) -> str:
        return inputs.join(found.everything for found in self.inputs)

    @property
    def arguments_digest(self) -> str:
        return inputs.join(found.given for found in self.inputs)

    def add(self, number: int, made: Trial, digester: Digester) -> None:
        found = digester.of(made)
        made.given = made.held = []  # Only the digest needed them.
        if all(found.everything != earlier.everything for earlier in self.inputs):
            self.trials.append(made)
            self.numbers.append(number)
            self.inputs.append(found)


class Probe:
    def __init__(self, channel: Channel, first: dict[str, Any]) -> None:
        self.channel = channel
        framework = FRAMEWORKS[first["framework"]]
        # A framework's import makes a great many lasting objects, which every collection would walk again.
        gc.disable()
        try:
            make = pkgutil.resolve_name(framework.backend)
        except ModuleNotFoundError as error:
            if error.name != framework.module:
                raise
            raise Unsupported(f"{framework.module} is not installed: {framework.install}") from None
        finally:
            gc.freeze()
            gc.enable()
        self.backend: Backend = make(first)
        settings.apply(self.backend)
        self.loader = tasks.Loader()
        self._raised = False

    def begin(self, job: Job, files: dict[str, str]) -> None:
        self._files = files
        self._function: Callable[..., Any] | None = None
        self._before = None
        self.backend.begin(job.settings)
        self._before = self._state()

    def _state(self) -> Any:
        lasting = {
            name: v for name, v in settings.read(self.backend).items() if name not in ("layout", "offset")
        }
        flushes = sys.float_info.min / 2 == 0
        return lasting, self.backend.state(), dict(os.environ), flushes

    def unchanged(self) -> bool:
        """Whether the next series would find this process as a new one."""
        gc.collect()  # A probe that waits should not hold a finished series' inputs.
        try:
            return self._before is None or (not self._raised and self._state() == self._before)
        except Exception:
            return False

    @contextmanager
    def session(
        self, job: Job, numbers: Iterable[int] | None = None, max_size: int | None = None
    ) -> Iterator[Session]:
        """Build the trials with these numbers, by default the series' own, and hold its settings."""
        backend = self.backend
        self.channel.setting_up()
        function = self._function = self._function or self.loader.load(job.task, self._files)
        keywords = _keywords(function, job.settings)
        session = Session(backend, self.channel.at)
        shared = Shared()
        modules: dict[int, ModuleState] = {}
        digester = Digester(modules)
        largest = max_size or job.sizes[-1][1]
        for number in range(job.trials) if numbers is None else numbers:
            self.channel.setting_up()
            kind = draws.randn_kind(backend.dtype, number)
            case = TrialCase(backend, draws.trial_seed(job.seed, number), largest, shared, kind)
            random.seed(case.seed)
            np.random.seed(case.seed)
            backend.seed(case.seed)
            made = function(case, **keywords)
            session.add(number, trial.build(backend, made, largest, modules, case.take_given()), digester)
        first = session.trials[0]
        backend.arranged = first.arguments.arrangement()
        with settings.in_force(backend, first.workload.grad):
            # Read before the run to fail early, and after it because the workload may have changed one.
            settings.verify(backend, settings.read(backend))
            try:
                yield session
            finally:
                self._raised = self._raised or (session.raised and backend.device != "cpu")
                # A module can outlive the series, in a library's cache.
                for module in modules.values():
                    module.close()
            session.effective = settings.read(backend)
            session.unverified = settings.verify(backend, session.effective)


def _keywords(function: Callable[..., Any], requested: dict[str, Any]) -> dict[str, Any]:
    keywords = {name.partition(".")[2]: v for name, v in requested.items() if name.startswith(axes.KEYWORDS)}
    try:
        inspect.signature(function).bind(None, **keywords)
    except TypeError as error:
        raise TaskError(
            f"the task cannot be called as {getattr(function, '__name__', 'task')}(case, ...): {error}. "
            "Its first parameter is the case; give each other one a default, or set it with params.NAME="
        ) from None
    return keywords
