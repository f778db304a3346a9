"""Fitting a task's name for its size into a sentence.

A label is any text: "batch size", "rows", "seq_len", "T". Only one that ends in a noun known to be singular is
used as a word. Any other is written as a variable is, so "at rows=4" and never "at every rows".
"""

from __future__ import annotations

_NOUNS = frozenset({"size", "length", "count", "step", "side", "width", "height", "depth", "rank"})


def _is_noun(label: str) -> bool:
    return label.rpartition(" ")[2] in _NOUNS


def at(label: str, sizes: object) -> str:
    """Put a label before a size or a list of them: "batch size 4", or "rows=4"."""
    return f"{label} {sizes}" if _is_noun(label) else f"{label}={sizes}"


def noun(label: str) -> str:
    """Give a word that can follow "every" and take an "s"."""
    return label if _is_noun(label) else "size"


def the(label: str) -> str:
    return f"the {label}" if _is_noun(label) else f"the size ({label})"
