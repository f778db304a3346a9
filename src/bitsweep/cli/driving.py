"""Printing what the driver reports, and the exit status for how its work ended."""

from __future__ import annotations

import contextlib
import os
import shlex
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import typer

from bitsweep.cli import options
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.driver.publishing import Findings
from bitsweep.driver.sweeps import Driver, Ending
from bitsweep.protocol.reasons import Reason
from bitsweep.publish import terminal
from bitsweep.schedule.cluster import ClusterLost
from bitsweep.store.folders import CannotWrite
from bitsweep.text import phrases
from bitsweep.text.reasons import clause

_MOST_REASONS = 3


def drive(folder: Path, as_json: bool, work: Callable[[Driver], Ending], again: str = "resume") -> None:
    """Give `work` a driver for the sweep in `folder`, and end the command with the status that fits.

    `again` is the command that goes on where this one stops.
    """
    with reporting_errors():
        ending = work(
            Driver(
                folder,
                os.environ,
                _Printer(f"{terminal.program()} {again} {shlex.quote(str(folder))}", as_json),
            )
        )
    if ending.error:
        raise typer.Exit(_status(ending.error))
    raise typer.Exit(0 if ending.complete else options.INCOMPLETE)


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    """Turn whatever the block raises, Ctrl-C included, into a message and an exit status."""
    try:
        yield
    except BaseException as error:
        _report(error)
        raise typer.Exit(_status(error)) from None


def warn_of_nodes(left_out: Mapping[str, str]) -> None:
    for address, why in left_out.items():
        terminal.say(f"bitsweep: the node at {address} was left out, since {why}", error=True)


class _Printer:
    """The driver's listener. With `--json`, standard output gets the results and nothing else."""

    def __init__(self, again: str, as_json: bool) -> None:
        self._again = again
        self._as_json = as_json

    def already_added(self, file: Path) -> None:
        terminal.say(f"This sweep has the observations in {file} already.", error=True)

    def edited(self, files: Sequence[Path]) -> None:
        terminal.say(
            f"{phrases.listed(files)} changed after this sweep began, so it goes on with its own copy from then. "
            "To measure the change, start a new sweep.",
            error=True,
        )

    def stopped(self, error: BaseException) -> None:
        _report(error, f"\nNothing that finished is lost: `{self._again}` goes on from here.")

    def nodes_left_out(self, reasons: Mapping[str, str]) -> None:
        warn_of_nodes(reasons)

    def findings(self, findings: Findings) -> None:
        if self._as_json:
            print(findings.json, flush=True)
        else:
            terminal.say(findings.summary)

    def undone(self, reasons: Mapping[str, Reason]) -> None:
        for why, count in Counter(map(clause, reasons.values())).most_common(_MOST_REASONS):
            terminal.say(
                f"bitsweep: {phrases.counted(count, 'series')} got no answer, since {why}", error=True
            )
        terminal.say(f"What was found before is kept, and `{self._again}` asks again.", error=True)

    def tracked(self, message: str) -> None:
        terminal.say(message, error=self._as_json)


def _status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return options.INTERRUPTED
    return options.BAD_USAGE if isinstance(error, UserError) else options.INCOMPLETE


def _report(error: BaseException, advice: str = "") -> None:
    if isinstance(error, KeyboardInterrupt):
        message = f"bitsweep: interrupted{advice}"
    elif isinstance(error, UserError):
        message = f"bitsweep: {error}"
    elif isinstance(error, (CannotWrite, ClusterLost)):
        message = f"bitsweep: {error}{advice}"
    else:
        details = redact("".join(traceback.format_exception(error)))
        message = f"{details}bitsweep: stopped by the unexpected error above{advice}"
    terminal.say(message, error=True)
