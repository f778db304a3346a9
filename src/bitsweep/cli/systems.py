"""What the commands that start processes need of the operating system."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from bitsweep.core import system
from bitsweep.core.errors import UserError
from bitsweep.publish import terminal

_ANYWHERE = ("show", "compare", "list")


def checked(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Make a command say what it needs before it does anything."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if name not in _ANYWHERE and not (arguments.get("dry_run") or arguments.get("cfg")):
            _check(name, starts_ray=name != "ui" and not arguments.get("plan"))
        command(**arguments)

    return run


def _check(name: str, starts_ray: bool) -> None:
    if system.is_windows():
        raise UserError(
            f"`bitsweep {name}` needs Linux: run it under WSL 2, or on a Linux machine. On Windows itself there are "
            "`show`, `compare`, `list` and `run --dry-run`, and `bitsweep.load` and `bitsweep.check` in Python"
        )
    # Nothing is known to fail there, and `resume --add` is the only way to read what a Mac's GPU measured.
    if system.is_macos() and starts_ray:
        terminal.say(
            f"bitsweep: `bitsweep {name}` needs Linux to make sure that Ray's processes end with it, and is untested "
            "on macOS. For device=mps, use `bitsweep.check` or a file from `bitsweep run --plan`.",
            error=True,
        )
