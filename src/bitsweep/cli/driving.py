"""What every command that measures does around its work: the journal, Ray, MLflow, the files and the exit."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from bitsweep import records
from bitsweep.cli import options
from bitsweep.errors import UserError
from bitsweep.observations import Plan
from bitsweep.plan import sources
from bitsweep.publish import terminal
from bitsweep.publish.progress import Bar
from bitsweep.publish.tracking import Tracker
from bitsweep.results import Results
from bitsweep.schedule import connection, watchdog
from bitsweep.store import folders
from bitsweep.store.journal import Journal
from bitsweep.sweep import crossings
from bitsweep.sweep.engine import Sweep

if TYPE_CHECKING:
    from bitsweep.schedule.dispatch import RayExecutor


def finish(sweep: Sweep) -> None:
    """Run whatever the sweep still lacks."""
    sweep.measure()
    crossings.examine(sweep)
    if sweep.log.plan.explain:
        from bitsweep.sweep import explaining

        explaining.explain(sweep)


def drive(folder: Path, work: Callable[[Sweep], None], *, as_json: bool, new: Plan | None = None) -> NoReturn:
    """Do `work` on the sweep in `folder`, which is made first if its plan is `new`. Ends the process."""
    journal = Journal.create(folder, new) if new else Journal(folder)
    plan = journal.log.plan
    files = sources.load(plan.tasks.values())
    scratch = connection.scratch_folder()
    with watchdog.guard(scratch), Tracker(folder, plan) as tracker:
        status = 0
        try:
            with Bar() as bar:
                work(Sweep(journal, _executor(plan, scratch), files, bar))
        except KeyboardInterrupt:
            status = options.INTERRUPTED
        except UserError as error:
            terminal.say(f"bitsweep: {error}", error=True)
            status = options.BAD_USAGE
        except OSError as error:
            terminal.say(f"bitsweep: cannot write in {folder}: {error.strerror}", error=True)
            status = options.INCOMPLETE
        if status != options.BAD_USAGE:
            folders.remember(folder)
            results = journal.log.results()
            _publish(results, folder, plan, tracker, as_json)
            status = status or (0 if results.complete else options.INCOMPLETE)
    # The watchdog has ended Ray's processes, so there is nothing for Ray's slow exit handlers to do.
    sys.stdout.flush()
    os._exit(status)


def _executor(plan: Plan, scratch: str) -> RayExecutor:
    connection.connect(plan.cluster, scratch)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    from bitsweep.schedule.dispatch import RayExecutor

    return RayExecutor(plan.cluster["wait"], None if connection.address(plan.cluster) else scratch)


def _publish(results: Results, folder: Path, plan: Plan, tracker: Tracker, as_json: bool) -> None:
    from bitsweep.publish import report, summary

    document = json.dumps(records.encode(results))
    text = summary.text(results, folder)
    folders.write_aside(folder / folders.RESULTS, document + "\n")
    folders.write_aside(folder / "report.html", report.render(results))
    folders.write_aside(folder / "config.yaml", plan.config)
    folders.write_aside(folder / "summary.txt", terminal.plain(text) + "\n")
    print(document, flush=True) if as_json else terminal.say(text)
    terminal.say(tracker.finish(), error=as_json)
