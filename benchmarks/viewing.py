"""What a large sweep costs to log to MLflow and to report. One series is measured, and copied for the rest."""

import resource
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks import common
from bitsweep.plan import build, sources
from bitsweep.publish import report
from bitsweep.publish.tracking import Tracker, stores
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store.journal import Journal
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.run import run_passes


def _plan(count: int, store: Path):
    widths = f"params.inputs=range(128,{128 + count})"
    return build.build(["task=linear", "size=1..64", widths, f"mlflow.uri=sqlite:///{store}"]).plan


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _costs(model, count: int, folder: Path) -> tuple[float, float, int]:
    """Return the CPU seconds to log into a new store and to render the report, and the report's length."""
    plan = _plan(count, folder / "mlflow.db")
    [seen], [observed] = model.classes.values(), model.observations.values()
    with closing(Journal.create(folder, plan)) as journal:
        journal.append(seen)
        for slot in journal.state.slots():
            series = replace(observed.series, id=slot.id, settings=slot.point.settings)
            journal.append(replace(observed, series=series))
    before = _children_cpu()
    with Tracker(folder, plan, common.environment()) as tracker:
        message = tracker.finish()
    if "did not finish" in message or len(stores.read_logged(folder).runs) != count:
        raise SystemExit(message)
    results, start = journal.state.results(), time.process_time()
    length = len(report.render(results))
    return _children_cpu() - before, time.process_time() - start, length


def run(counts: tuple[int, ...] = (1000, 10_000)) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        plan = _plan(1, Path(scratch, "unused.db"))
        with closing(Journal.create(Path(scratch), plan)) as model, closing(SerialExecutor()) as executor:
            run_passes(Sweep(model, executor, sources.load(plan.tasks.values()), Watcher()))
        costs = {count: _costs(model.state, count, Path(scratch, str(count))) for count in (1, *counts)}
    start_up = costs.pop(1)[0]
    rows = [
        [
            f"{count:,}",
            f"{1000 * (logged - start_up) / (count - 1):.0f} ms",
            f"{rendered:.1f} s",
            f"{length / 1e6:.1f} MB",
        ]
        for count, (logged, rendered, length) in costs.items()
    ]
    header = ["Series", f"MLflow CPU a series, after {start_up:.1f} s to start", "Report CPU", "report.html"]
    return common.table(header, rows)
