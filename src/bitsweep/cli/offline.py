"""`bitsweep run --plan` and `bitsweep resume --add`: the home end of a machine that cannot join."""

from __future__ import annotations

import contextlib
import shlex
from pathlib import Path

from bitsweep.cli import options
from bitsweep.core.errors import UserError
from bitsweep.plan import sources
from bitsweep.protocol.plan import Plan
from bitsweep.publish import terminal
from bitsweep.store import folders
from bitsweep.store.journal import Journal
from bitsweep.sweep import offline


def write_plan(plan: Plan, folder: Path, file: Path, as_json: bool) -> None:
    text = offline.script(plan, sources.load(plan.tasks.values()))
    if file.exists() and not (file.is_file() and offline.is_script(file)):
        raise UserError(f"--plan {file} exists, and is not a file that --plan wrote: choose another name")
    with contextlib.closing(Journal.create(folder, plan)) as journal:
        try:
            folders.write_aside(file, text)
        except folders.CannotWrite as error:
            journal.discard()
            raise UserError(str(error)) from None
    folders.remember(folder)
    if as_json:
        options.print_json({"id": plan.id, "folder": str(folder), "file": str(file)})
    else:
        terminal.say(
            f"Wrote {file}. Nothing has been measured.\n"
            f"On the other machine:  python {shlex.quote(file.name)}\n"
            f"Then here:             bitsweep resume {shlex.quote(str(folder))} --add OBSERVATIONS.jsonl.gz"
        )


def take_in(journal: Journal, files: list[Path]) -> None:
    for file in files:
        found = offline.read(file, journal.state)
        for record in found:
            journal.append(record)
        if not found:
            terminal.say(f"This sweep has the observations in {file} already.", error=True)
