"""The size axis as the user types it."""

from __future__ import annotations

from bitsweep.axes import values

LARGEST = 10**12

_size = values.count(1, LARGEST)


def parse(text: str) -> tuple[int, int]:
    """One size, or an inclusive range such as 1..64."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    try:
        span = _size(first), _size(last if dots else first)
    except ValueError as error:
        raise ValueError(f"{error}; write a size such as 8, or a range such as 1..64") from None
    if span[0] > span[1]:
        raise ValueError(f'"{text}" is an empty range; write {span[1]}..{span[0]}')
    return span
