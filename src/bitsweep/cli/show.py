"""`bitsweep show`: a sweep again, as its summary, JSON, CSV or Markdown."""

from __future__ import annotations

import enum
import json
from pathlib import Path
from typing import Annotated

import typer

from bitsweep.cli import options
from bitsweep.core import records
from bitsweep.core.errors import UserError
from bitsweep.publish.terminal import say
from bitsweep.store import reading


class Format(str, enum.Enum):
    TEXT = "text"
    CSV = "csv"
    MARKDOWN = "markdown"


def command(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="A sweep's folder or a results file; the latest by default."),
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="CSV has a row for each threshold.")
    ] = Format.TEXT,
    full: Annotated[bool, typer.Option("--full", help="Print every size, cause and remedy.")] = False,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Print a sweep again, or export it."""
    from bitsweep.publish import export, summary

    if as_json and form is not Format.TEXT:
        raise UserError(f"--json and --format {form.value} are two formats: give one")
    if full and (as_json or form is not Format.TEXT):
        raise UserError("--full is for the text format. Drop it, or the other format")
    location = reading.locate(path)
    results = reading.load(location)
    if as_json:
        print(json.dumps(records.encode(results)))
    elif form is Format.TEXT:
        say((summary.full if full else summary.text)(results, location if location.is_dir() else None))
    else:
        say(export.table(results) if form is Format.CSV else export.markdown(results))
