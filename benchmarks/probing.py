"""Measuring through real probes, without Ray or MLflow, where their time is not what is asked."""

import contextlib
import tempfile
from pathlib import Path

from bitsweep.plan import build, sources
from bitsweep.results import Results
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store.journal import Journal
from bitsweep.sweep import fixing
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes


def measure(*arguments: str, fix: bool = False) -> Results:
    plan = build.build(arguments).plan
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(SerialExecutor()) as executor:
        journal = Journal.create(Path(folder), plan)
        sweep = Sweep(journal, executor, sources.load(plan.tasks.values()), Watcher())
        run_passes(sweep)
        if fix:
            fixing.fix(sweep)
        return journal.state.results()
