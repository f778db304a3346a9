"""Sweeps through real probes, one after another, without the cost of starting Ray and MLflow."""

import contextlib
import tempfile
from pathlib import Path

from bitsweep.plan import sources
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store.journal import Journal
from bitsweep.sweep import explaining
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes


@contextlib.contextmanager
def running(plan, folder=None):
    """Run the plan's passes, and yield its `Sweep`, which can take more jobs."""
    with contextlib.ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        journal = stack.enter_context(contextlib.closing(Journal.create(folder, plan)))
        executor = stack.enter_context(contextlib.closing(SerialExecutor()))
        finished = Sweep(journal, executor, sources.load(plan.tasks.values()), Watcher())
        run_passes(finished)
        yield finished


def plan_of(*arguments):
    from bitsweep.plan import build  # Hydra is not on every machine that runs these helpers.

    return build.build([str(argument) for argument in arguments]).plan


def sweep(*arguments, folder=None):
    """Return the results of `bitsweep run ARGUMENTS`."""
    with running(plan_of(*arguments), folder) as finished:
        return finished.state.results()


def explained(folder, *arguments):
    with running(plan_of(*arguments), folder) as finished:
        explaining.explain(finished)
        before = (folder / "journal.jsonl").read_bytes()
        explaining.explain(finished)
        assert (folder / "journal.jsonl").read_bytes() == before, "explaining again must have nothing to do"
        return finished.state.results()


def only(results, task=None, **settings):
    """Pick the single series with these settings. Write `params.n` as `params_n`."""
    [match] = [
        series
        for series in results.series
        if task in (None, series.task)
        and all(
            {k.replace(".", "_"): v for k, v in series.settings.items()}.get(k) == v
            for k, v in settings.items()
        )
    ]
    return match
