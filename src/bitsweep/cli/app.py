"""The `bitsweep` command."""

from __future__ import annotations

import gc
import importlib
import os
import sys
import threading
from typing import Annotated, NoReturn

import typer

from bitsweep.cli import options, systems
from bitsweep.core import streams
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.core.version import __version__
from bitsweep.publish import terminal

app = typer.Typer(
    help="Find where floating-point results change bits, whether it matters, why, and how to stop it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS = ("run", "resume", "show", "explain", "fix", "compare", "list", "nodes", "ui")


def _version(asked: bool) -> None:
    if asked:
        terminal.say(f"bitsweep {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    streams.protect()
    gc.set_threshold(50_000)  # Imports make many objects and free none, so collecting among them is wasted.
    # Loading only the command that is asked for makes every start quicker.
    for name in [name for name in _COMMANDS if [name] == sys.argv[1:2]] or _COMMANDS:
        module = importlib.import_module(f"bitsweep.cli.{'listing' if name == 'list' else name}")
        app.command(name)(systems.checked(name, module.command))
    try:
        app(prog_name="bitsweep")
    except UserError as error:
        terminal.say(f"bitsweep: {redact(str(error))}", error=True)
        _exit(options.BAD_USAGE)
    except SystemExit as ended:
        _exit(ended.code)


def _exit(status: int | str | None) -> NoReturn:
    if failure := streams.failure(sys.stdout):
        terminal.say(f"bitsweep: cannot write standard output: {failure.strerror}", error=True)
        status = status or options.INCOMPLETE
    # Ray's exit handlers wait a minute for processes that the watchdog has ended, and a thread may be stuck in it.
    if isinstance(status, int) and ("ray" in sys.modules or threading.active_count() > 1):
        os._exit(status)
    gc.freeze()  # What was imported need not be collected at exit either.
    sys.exit(status)
