"""What every command that measures does around its work: the journal, Ray, MLflow, the files and the exit."""

from __future__ import annotations

import contextlib
import json
import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from bitsweep.cli import background, options
from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.plan import sources
from bitsweep.protocol.plan import Plan
from bitsweep.publish import terminal
from bitsweep.publish.progress import Bar
from bitsweep.publish.tracking import Tracker
from bitsweep.results import Results
from bitsweep.schedule import connection
from bitsweep.store import folders
from bitsweep.store import journal as journals
from bitsweep.store.journal import Journal
from bitsweep.sweep import crossings
from bitsweep.sweep.engine import Sweep
from bitsweep.text import phrases

# Seconds that MLflow has to catch up with a sweep that was cut short. `resume` logs the rest.
_LOGGING_WHEN_STOPPED = 10.0


def finish(sweep: Sweep) -> None:
    """Run whatever the sweep still lacks."""
    state = sweep.state
    own = [name for name, seen in state.classes.items() if not seen.offline]
    if own and state.missing() and not any(map(sweep.reaches, own)):
        raise UserError(
            f"this sweep began on {phrases.listed(own)}, and no node here is of such a hardware class: set "
            "RAY_ADDRESS to its cluster, or put back the libraries and variables that `bitsweep show --json` lists"
        )
    if not own or state.missing():
        sweep.measure()
    crossings.examine(sweep)
    if state.plan.explain:
        from bitsweep.sweep import explaining

        explaining.explain(sweep)


def drive(
    folder: Path,
    work: Callable[[Sweep], None],
    *,
    as_json: bool,
    new: Plan | None = None,
    first: Callable[[Journal], None] = lambda journal: None,
) -> NoReturn:
    """Do `work` on the sweep in `folder`, which is made if its plan is `new`. Ends the process.

    `first` may add to the journal before Ray or MLflow looks at it.
    """

    def command() -> int:
        journal = Journal.create(folder, new) if new else Journal(folder)
        files = sources.load(journal.state.plan.tasks.values())
        first(journal)
        return _drive(journal, files, work, as_json, new is not None)

    background.exit_after(command)


def _drive(
    journal: Journal, files: dict[str, str], work: Callable[[Sweep], None], as_json: bool, new: bool
) -> int:
    folder, state, plan = journal.folder, journal.state, journal.state.plan
    advice = (
        f"\nNothing that finished is lost: `bitsweep resume {shlex.quote(str(folder))}` goes on from here."
    )
    with background.on(plan.cluster) as running, contextlib.ExitStack() as stack:
        tracker, stopped = None, None

        def track() -> Tracker:
            if new:
                folders.remember(folder)
            return stack.enter_context(Tracker(folder, plan))

        try:
            with Bar() as bar:
                running.start(lambda: work(Sweep(journal, running.cluster, files, bar)))
                # MLflow is slow to load, so it starts beside Ray, unless the sweep may yet be refused.
                if new and (plan.hardware or connection.address(plan.cluster)):
                    running.wait(until=lambda: state.classes)
                tracker = track()
                running.wait()
        except BaseException as error:
            stopped = error
        journal.seal()
        status = background.report(stopped, advice) if stopped else 0
        if status == options.BAD_USAGE:
            if new and not tracker:
                journal.discard()
            return status
        running.warn_of_nodes_left_out()
        tracker = tracker or track()
        # Work that was cut short may still be using the state.
        results = (journals.read(folder) if stopped else state).results()
        try:
            _publish(results, folder, plan, as_json)
        except folders.CannotWrite as error:
            return status or background.report(error, advice)
        terminal.say(tracker.finish(_LOGGING_WHEN_STOPPED if stopped else math.inf), error=as_json)
        return status or (0 if results.complete else options.INCOMPLETE)


def _publish(results: Results, folder: Path, plan: Plan, as_json: bool) -> None:
    """The findings are printed even if the files cannot be written."""
    from bitsweep.publish import report, summary

    document = json.dumps(records.encode(results))
    text = summary.text(results, folder)
    try:
        folders.write_aside(folder / folders.RESULTS, document + "\n")
        folders.write_aside(folder / "config.yaml", plan.config)
        folders.write_aside(folder / "summary.txt", terminal.plain(text) + "\n")
        folders.write_aside(folder / "report.html", report.render(results))
    except folders.CannotWrite:
        text = summary.text(results)
        raise
    finally:
        with contextlib.suppress(BrokenPipeError):
            print(document, flush=True) if as_json else terminal.say(text)
