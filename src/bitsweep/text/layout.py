"""Fitting text to a terminal's width."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest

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


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out cells in columns, the widest of which are wrapped. A row of one cell is a heading."""
    widths = [
        max(map(len, column)) or 1 for column in zip(*(row for row in rows if len(row) > 1), strict=True)
    ]
    room = WIDTH - 2 * (len(widths) - 1)
    limit = next((most for most in range(room, 0, -1) if sum(min(w, most) for w in widths) <= room), 1)
    widths = [min(width, limit) for width in widths]
    lines = []
    for row in rows:
        if len(row) == 1:
            lines += wrapped(row[0])
            continue
        cells = (
            textwrap.wrap(
                cell, width, subsequent_indent="    " if cell[:1] == " " else "  ", break_on_hyphens=False
            )
            for cell, width in zip(row, widths, strict=True)
        )
        for parts in zip_longest(*cells, fillvalue=""):
            lines.append("  ".join(map(str.ljust, parts, widths)).rstrip())
    return lines
