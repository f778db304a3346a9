"""Errors that are the user's to mend, and help with wording them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import NoReturn


class UserError(ValueError):
    """Bad usage, config or file. The command line prints the message alone and exits 2."""


class TaskError(ValueError):
    """A task or workload breaks the task interface. The message says what to change."""


def unhandled(value: NoReturn) -> AssertionError:
    """Raise this in the last case of a `match`, and mypy reports any case that the others leave out."""
    return AssertionError(f"nothing handles {value!r}")


def nearest(wrong: object, known: Iterable[str], cutoff: float = 0.5) -> str | None:
    by_lower = {word.lower(): word for word in known}
    matches = difflib.get_close_matches(str(wrong).lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def suggest(wrong: object, known: Iterable[str]) -> str:
    """Name the nearest known word, or all of them where none is near."""
    words = list(known)
    if word := nearest(wrong, words):
        return f'did you mean "{word}"?'
    return f"choose from {', '.join(words)}" if words else "there are none to choose from"
