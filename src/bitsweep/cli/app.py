"""The `bitsweep` command."""

from __future__ import annotations

import gc
import importlib
import itertools
import os
import re
import shlex
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

import typer

from bitsweep.cli import options, systems
from bitsweep.core import streams
from bitsweep.core.errors import UserError
from bitsweep.core.redaction import redact
from bitsweep.publish import terminal
from bitsweep.schedule import watchdog

app = typer.Typer(
    help="Find where floating-point results change bits, whether it matters, why, and how to stop it.",
    epilog='Completion in bash and zsh: eval "$(bitsweep -sc install=bash)". In fish: bitsweep -sc install=fish | source',
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS = ("run", "resume", "show", "explain", "fix", "compare", "list", "nodes", "ui")
_COMPLETION = ("-sc", "--shell-completion")
_RUNS_SCRIPTS = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|uv|bash|sh")
_RUNS_FLAGS = (
    *("-m", "--multirun", "-c", "--cfg", "-i", "--info", "--hydra-help"),
    *("-cn", "--config-name", "-cp", "--config-path", "-cd", "--config-dir"),
)


@app.callback()
def _root(version: options.Version = False) -> None:
    pass


def main() -> None:
    streams.protect()
    gc.set_threshold(50_000)  # Imports make many objects and free none, so collecting among them is wasted.
    try:
        _dispatch(sys.argv[1:])
    except UserError as error:
        terminal.say(f"bitsweep: {redact(str(error))}", error=True)
        _exit(options.BAD_USAGE)
    except SystemExit as ended:
        _exit(ended.code)


def _dispatch(arguments: list[str]) -> None:
    if any(flag in arguments[:2] for flag in _COMPLETION):
        from bitsweep.cli import completion

        asked = [word for word in arguments if word not in (*_COMPLETION, "run")]
        completion.answer(asked, _COMMANDS, _command)
        sys.exit(0)
    first = arguments[0] if arguments else ""
    starts_script = first == "--" and not set(arguments[1:2]) <= set(_COMMANDS)
    if "=" in first or first in _RUNS_FLAGS or starts_script:  # A Hydra application has no commands.
        raise UserError(f"a command comes first: bitsweep run {shlex.join(arguments)}")
    # Loading only the command that is asked for makes every start quicker.
    for name in [first] if first in _COMMANDS else _COMMANDS:
        app.command(name)(systems.checked(name, _command(name)))
    if first == "run" and "--" in arguments:
        # Click drops the first "--", and `run` needs to know where it stood.
        at = arguments.index("--")
        arguments = [*arguments[:at], "--", *arguments[at:]]
    elif first == "run" and (start := _start_of_script(arguments)):
        advised = shlex.join([*arguments[:start], "--", *arguments[start:]])
        raise UserError(f"a script's command line goes after --: bitsweep {advised}")
    app(arguments, prog_name="bitsweep")


def _start_of_script(arguments: list[str]) -> int | None:
    """Find a program such as python, with a script after it."""
    for at, word in enumerate(arguments):
        if _RUNS_SCRIPTS.fullmatch(os.path.basename(word)) and "=" not in word:
            pairs = itertools.pairwise(arguments[at:])
            if any(re.fullmatch(r"[^=]+\.(py|sh)", after) and flag != "--plan" for flag, after in pairs):
                return at
    return None


def _command(name: str) -> Callable[..., None]:
    module = importlib.import_module(f"bitsweep.cli.{'listing' if name == 'list' else name}")
    command: Callable[..., None] = module.command
    return command


def _exit(status: int | str | None) -> NoReturn:
    if failure := streams.failure(sys.stdout):
        terminal.say(f"bitsweep: cannot write standard output: {failure.strerror}", error=True)
        status = status or options.INCOMPLETE
    # Ray's exit handlers can wait a minute for its daemons, and a thread may be stuck in it.
    if isinstance(status, int) and (watchdog.is_guarding() or threading.active_count() > 1):
        watchdog.exit_now(status)
    gc.freeze()  # What was imported need not be collected at exit either.
    sys.exit(status)
