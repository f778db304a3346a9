"""The far end of `run --plan`: measuring a sweep on a machine that cannot join the cluster.

The file that `--plan` writes unpacks bitsweep there and calls `main`. It leaves a parcel to be copied back.
"""

from __future__ import annotations

import contextlib
import json
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bitsweep.core import records, streams, system
from bitsweep.core.errors import UserError
from bitsweep.method import judge
from bitsweep.method.edges import SMALL_OUTPUT
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.journal import Repeat
from bitsweep.protocol.measuring import Observation, Wanted
from bitsweep.protocol.plan import Plan
from bitsweep.protocol.settings import float_type
from bitsweep.schedule.executor import Watcher
from bitsweep.schedule.serial import SerialExecutor
from bitsweep.store import folders, parcel
from bitsweep.store.journal import Journal
from bitsweep.sweep import commands, explaining, fixing, repeating
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.repeating import Order
from bitsweep.sweep.run import run_passes
from bitsweep.text import phrases

# It keeps the class apart from a like series that can be reached, so the two are crossed and not merged.
SUFFIX = "-offline"
# Bytes of whole outputs that come back, to measure crossings with other classes.
MOST_OUTPUTS = 64 * 2**20
MOST_SIZES = 6


class _ProgressLines(Watcher):
    """Prints a line now and then, since the machine may have no Rich."""

    def stage(self, caption: str, jobs: Sequence[Job]) -> None:
        self._caption, self._total, self._done, self._last_line = caption, len(jobs), 0, time.monotonic()

    def done(self, job: Job) -> None:
        self._done += 1
        if self._done == self._total or time.monotonic() - self._last_line > 5:
            self._last_line = time.monotonic()
            print(f"{self._caption}: {self._done:,}/{self._total:,} series", file=sys.stderr)

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)


def main(request: str, fix: bool = False) -> int:
    """Measure the sweep in the file `request`, which holds a plan and its tasks. Return the exit status."""
    streams.protect()
    if system.is_windows():
        print("bitsweep: this file needs Linux or macOS: run it under WSL 2", file=sys.stderr)
        return 2
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    given = json.loads(Path(request).read_bytes())
    try:
        import numpy  # noqa: F401

        with contextlib.closing(SerialExecutor(SUFFIX)) as executor:
            return _run(records.decode(Plan, given["plan"]), given["files"], executor, fix)
    except ModuleNotFoundError as error:
        problem, status = f"{sys.executable} lacks {error.name}: pip install {error.name}", 2
    except UserError as error:
        problem, status = str(error), 2
    except OSError as error:
        problem, status = f"{error}; run this again to go on", 3
    except KeyboardInterrupt:
        problem, status = "interrupted; run this again to go on", 130
    print(f"bitsweep: {problem}", file=sys.stderr)
    return status


def _run(plan: Plan, files: dict[str, str], executor: SerialExecutor, fix: bool) -> int:
    name = f"{plan.id}-{executor.here.id}"
    folder, file = Path(f"{name}.partial"), Path(f"{name}.jsonl.gz")
    is_measured = fix and file.exists()
    if is_measured and not folders.holds_sweep(folder):
        _unpack(file, folder)
    journal = Journal(folder) if folders.holds_sweep(folder) else Journal.create(folder, plan)
    sweep = Sweep(journal, executor, files, _ProgressLines())
    prepare = commands.look_ahead if plan.command else _prepare_for_crossing
    run_passes(sweep, after_crossings=None if is_measured else prepare)
    if fix:
        explaining.explain(sweep)
        fixing.fix(sweep)
    parcel.write(folder, file)
    shutil.rmtree(folder)
    results = sweep.state.results()
    for reason in dict.fromkeys(
        f"{series.status}: {series.reason}" for series in results.series if series.status != "ok"
    ):
        print(reason, file=sys.stderr)
    ran = sum(series.status == "ok" for series in results.series)
    print(f"Measured {ran:,} of {phrases.counted(len(results.series), 'series')} into {file}")
    if fix:
        tried = [series for series in results.series if series.remedies or series.failed_remedies]
        print(
            f"A remedy held for {sum(bool(s.remedies) for s in tried):,} of the {len(tried):,} whose bits change."
        )
    print(f"Copy it back, and there run: bitsweep resume DIR --add {shlex.quote(str(file))}")
    return 0 if results.complete else 3


def _unpack(file: Path, folder: Path) -> None:
    sent = parcel.read(file)
    folder.mkdir(exist_ok=True)
    sent.write_scripts(folder)
    folders.write_aside(folder / folders.JOURNAL, b"".join(line + b"\n" for line in sent.journal_lines))


def _prepare_for_crossing(sweep: Sweep) -> None:
    """Repeat every size and keep the outputs likeliest to be wanted, since nobody can ask this machine later."""
    measured = {
        name: observation
        for name, observation in sweep.state.observations.items()
        if observation.series.digests
    }
    repeating.repeat(
        sweep, {name: Order(set(observation.series.digests)) for name, observation in measured.items()}
    )
    share = MOST_OUTPUTS // max(len(measured), 1)
    orders = {
        name: _likely_wanted(observation, share)
        for name, observation in measured.items()
        if observation.footprint.output_bytes <= share
    }
    for name, sample in repeating.repeat(sweep, orders).items():
        sweep.record(Repeat(series=name, outputs=sample.outputs, answers=sample.answers))


def _likely_wanted(observation: Observation, share: int) -> Order:
    """Choose sizes, and then experiments at them, whose outputs fit in about twice `share` bytes."""
    series, footprint = observation.series, observation.footprint
    sizes, each, dtype = sorted(series.digests), max(footprint.output_bytes, 1), float_type(series)
    likeliest = dict.fromkeys(
        [sizes[-1], sizes[0], *(threshold.size for threshold in series.thresholds), *sizes]
    )
    chosen = list(likeliest)[: max(1, min(MOST_SIZES, share // (each * len(footprint.trials))))]
    first, further = judge.first_experiments(dtype), judge.further_experiments(dtype, rows=1)
    # A small output may agree by chance in the first trial.
    trials = (
        footprint.trials if series.output and series.output.values <= SMALL_OUTPUT else footprint.trials[:1]
    )
    wanted = [
        *(Wanted(size, trial, experiment) for trial in trials for size in chosen for experiment in first),
        *(Wanted(size, trials[0], experiment) for size in chosen for experiment in further),
    ]
    return Order(set(chosen), fetch=True, experiments=wanted[: share // each])
