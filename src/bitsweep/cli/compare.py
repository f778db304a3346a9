"""`bitsweep compare`: what moved between two sweeps."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from bitsweep.cli import options
from bitsweep.method.compare import ComparisonStatus, compare
from bitsweep.publish.terminal import say
from bitsweep.store import reading
from bitsweep.text import comparison

_EXIT: dict[ComparisonStatus, int] = {
    "same": 0,
    "differs": options.DIFFERENT,
    "cannot_tell": options.INCOMPLETE,
}


def command(
    a: Annotated[Path, typer.Argument(metavar="A", help="The baseline: a sweep's folder or a results file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The sweep to compare with it.")],
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Report what moved between two sweeps. Exits 1 on a difference, and 3 if it cannot tell."""
    first, second = reading.load(a), reading.load(b)
    compared = compare(first, second)
    if as_json:
        options.print_json(comparison.document(compared))
    else:
        say(comparison.text(compared, first, second))
    raise typer.Exit(_EXIT[compared.status])
