"""Arguments and options that several commands share."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from bitsweep.core.version import __version__
from bitsweep.publish import terminal


def be_verbose(asked: bool) -> None:
    if asked:
        from bitsweep.publish import verbose

        verbose.turn_on()


def _version(asked: bool) -> None:
    if asked:
        terminal.say(f"bitsweep {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")]
Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", callback=be_verbose, help="Say what is being done, on standard error."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Folder = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="A sweep's folder; the latest by default.", show_default=False),
]

DIFFERENT = 1
BAD_USAGE = 2
INCOMPLETE = 3
INTERRUPTED = 130


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2), flush=True)
