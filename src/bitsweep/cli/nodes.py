"""`bitsweep nodes`."""

from __future__ import annotations

from bitsweep.cli import options


def command(as_json: options.Json = False) -> None:
    """Show the hardware classes, and what each can and cannot run."""
    raise NotImplementedError
