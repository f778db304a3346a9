"""`bitsweep resume`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from bitsweep.cli import options
from bitsweep.store import folders


def command(
    folder: options.Folder = None,
    add: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Take in what a `run --plan` file measured, as one more hardware class."
        ),
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Finish an interrupted sweep."""
    folder = folders.find(folder)

    from bitsweep.cli.driving import drive

    drive(folder, as_json, lambda driver: driver.resume(add or []))
