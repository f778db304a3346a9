"""Sweeps through real probes, one after another, without the cost of starting Ray and MLflow."""

import contextlib
import tempfile
from pathlib import Path

from bitsweep.plan import sources
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store.journal import Journal
from bitsweep.sweep import crossings
from bitsweep.sweep.engine import Sweep


@contextlib.contextmanager
def running(plan, folder=None):
    """A `Sweep` of this plan that has been measured and examined, and can take more jobs."""
    with contextlib.ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        journal = stack.enter_context(contextlib.closing(Journal.create(folder, plan)))
        executor = stack.enter_context(contextlib.closing(SerialExecutor()))
        found = Sweep(journal, executor, sources.load(plan.tasks.values()), Watcher())
        found.measure()
        crossings.examine(found)
        yield found


def plan_of(*arguments):
    from bitsweep.plan import build  # Hydra is not on every machine that runs these helpers.

    return build.build([str(argument) for argument in arguments]).plan


def sweep(*arguments, folder=None):
    """The results of `bitsweep run ARGUMENTS`."""
    with running(plan_of(*arguments), folder) as found:
        return found.state.results()


def only(results, task=None, **settings):
    """The one series with these settings. Write `params.n` as `params_n`."""
    [series] = [
        one
        for one in results.series
        if task in (None, one.task)
        and all(
            {k.replace(".", "_"): v for k, v in one.settings.items()}.get(k) == v for k, v in settings.items()
        )
    ]
    return series
