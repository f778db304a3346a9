"""Fitting text to a terminal's width."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable

WIDTH = 110


def wrapped(text: str, indent: str = "  ") -> list[str]:
    """Break text at spaces only, so that a path or a setting stays whole. Further lines get `indent`."""
    return textwrap.wrap(
        text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def columns(rows: Iterable[tuple[str, str]], name_width: int, indent: str = "  ") -> list[str]:
    """Lay out (name, text) in two columns, the second wrapped under itself. A longer name gets its own line.

    A table of Rich's would pad every line with spaces, and cannot give a long name a line of its own.
    """
    margin = " " * (len(indent) + name_width + 2)
    lines = []
    for name, text in rows:
        if len(name) > name_width:
            lines += wrapped(indent + name, indent * 2)
            name = ""
        start = f"{indent}{name:{name_width}}  "
        lines += textwrap.wrap(
            text, WIDTH, initial_indent=start, subsequent_indent=margin, break_on_hyphens=False
        )
    return lines
