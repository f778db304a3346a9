"""`bitsweep run`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bitsweep.cli import options
from bitsweep.core import ranges
from bitsweep.publish import terminal
from bitsweep.store import folders

if TYPE_CHECKING:
    from bitsweep.plan.build import Planned
    from bitsweep.protocol.plan import Plan


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SWEEP] [key=value ...]",
            help="A bundled sweep or a YAML file, then overrides such as task=linear size=1..64 threads=1,2.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The sweep's folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run, and run nothing.")] = False,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one runnable file for a machine with no Ray.")
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
    multirun: Annotated[bool, typer.Option("-m", "--multirun", hidden=True)] = False,
) -> None:
    """Run a sweep."""
    from bitsweep.plan import build

    planned = build.build(arguments or [])
    folder = folders.lasting(out) if out else folders.runs() / planned.plan.id
    folders.check_free(folder)
    if dry_run:
        from bitsweep.publish import preview

        if as_json:
            options.print_json(preview.document(planned))
        else:
            terminal.say(preview.text(planned))
    elif plan:
        _write_plan(planned.plan, folder, folders.lasting(plan), as_json)
    else:
        _run(planned, folder, as_json)


def _run(planned: Planned, folder: Path, as_json: bool) -> None:
    from bitsweep.cli.driving import drive

    if planned.plan.search == "adaptive":
        count = ranges.count(planned.plan.sizes)
        terminal.say(f"Searching {count:,} sizes adaptively, from {planned.sizes:,} a series.", error=True)
    drive(folder, as_json, lambda driver: driver.start(planned.plan, planned.tracking_uri))


def _write_plan(plan: Plan, folder: Path, file: Path, as_json: bool) -> None:
    from bitsweep.driver import offline

    offline.write_plan(plan, folder, file)
    if as_json:
        options.print_json({"id": plan.id, "folder": str(folder), "file": str(file)})
    else:
        terminal.say(
            f"Wrote {file}. Nothing has been measured.\n"
            f"On the other machine:  python {shlex.quote(file.name)}   (add --fix for causes and remedies)\n"
            f"Then here:             bitsweep resume {shlex.quote(str(folder))} --add OBSERVATIONS.jsonl.gz"
        )
