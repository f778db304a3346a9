"""From what a task returns to a trial."""

from __future__ import annotations

from typing import Any

from bitsweep.core.errors import TaskError
from bitsweep.probe import forks
from bitsweep.probe.target.function import trial as function
from bitsweep.probe.target.setup import Setup
from bitsweep.probe.target.trial import Trial
from bitsweep.workload import Steps, Workload


def build(made: object, setup: Setup, given: list[Any] | None) -> Trial:
    """`given` is what the trial's case handed out, or None if it had no case."""
    if forks.in_child():  # It has returned from the task, with whatever value.
        forks.end_child()
    if isinstance(made, Trial):
        return made
    if isinstance(made, (Workload, Steps)):
        return function.build(made, setup, given)
    what = "None" if made is None else f"a {type(made).__name__}"
    raise TaskError(
        f"the task returned {what}: end it with `return Workload(fn, *args)` or `return Steps(step, state)`"
    )
