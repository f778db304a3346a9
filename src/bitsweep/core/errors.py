"""Errors that are the user's to mend, and help with wording them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import NoReturn


class UserError(ValueError):
    """Bad usage, config or file. The command line prints the message alone and exits 2."""


class TaskError(ValueError):
    """A task or workload breaks the task interface. The message says what to change."""


def never(unhandled: NoReturn) -> NoReturn:
    """End a `match` with this, and mypy reports any case that it leaves out."""
    raise AssertionError(f"nothing handles {unhandled!r}")


def suggest(wrong: object, known: Iterable[str], cutoff: float = 0.5) -> str:
    """Name the nearest known word, or all of them where none is near."""
    words = list(known)
    by_lower = {word.lower(): word for word in words}
    nearest = difflib.get_close_matches(str(wrong).lower(), by_lower, n=1, cutoff=cutoff)
    if nearest:
        return f'did you mean "{by_lower[nearest[0]]}"?'
    return f"choose from {', '.join(words)}" if words else "there are none to choose from"
