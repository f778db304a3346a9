"""`bitsweep resume`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import typer

from bitsweep.cli import options
from bitsweep.core.errors import UserError
from bitsweep.store import folders

_OVERRIDE = re.compile(r"\+*[\w.]+=")


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DIR] [key=value ...]",
            help="A sweep's folder, the latest by default; then a new timeout=, which implies --retry, or cluster.KEY=.",
            show_default=False,
        ),
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Run the series that failed again.")] = False,
    add: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Take in what a `run --plan` file measured, as one more hardware class."
        ),
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Finish an interrupted sweep, or run its failed series again."""
    overrides = [text for text in arguments or () if _is_override(text)]
    named = [Path(text) for text in arguments or () if text not in overrides]
    if len(named) > 1:
        raise UserError(f'resume takes one folder, and "{named[1]}" is neither that nor a key=value')
    folder = folders.find(named[0] if named else None)

    from bitsweep.cli.driving import drive
    from bitsweep.plan import amendments

    amendment = amendments.parse(overrides)
    retry = retry or amendment.timeout is not None
    drive(folder, as_json, lambda driver: driver.resume(add or [], amendment, retry))


def _is_override(text: str) -> bool:
    """A folder may be named like one, as in `--out threads=2`."""
    return bool(_OVERRIDE.match(text)) and not any(
        folders.holds_sweep(folder) for folder in (folders.lasting(Path(text)), folders.runs() / text)
    )
