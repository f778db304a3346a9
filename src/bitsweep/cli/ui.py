"""`bitsweep ui`: the MLflow UI, on loopback, with links to a sweep's runs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from bitsweep.cli import options
from bitsweep.publish.terminal import say

_FOOTER = (
    "The token in these links lets anyone on this machine in, so keep it to yourself. Press Ctrl-C to stop."
)


def command(
    folder: options.Folder = None,
    other: Annotated[
        Path | None, typer.Argument(metavar="[OTHER]", help="A sweep to compare it with.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 5000, or any free one if that is taken.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Serve the MLflow UI on loopback, and print links to a sweep's runs. Only those links open it."""
    from bitsweep.driver import viewing

    selection = viewing.select(folder, other)
    if address := viewing.server_address(selection):
        say(viewing.links_text(selection, address))
        return
    server = viewing.local_server(selection, port, os.environ)
    say("Starting MLflow...", error=True)
    with server.running(lambda notice: say(notice, error=True)):
        say(f"{viewing.links_text(selection, server.address)}\n\n{_FOOTER}")
        server.wait()
