"""Which differences count, in a search for where a runtime parts from eager code."""

from __future__ import annotations

from collections.abc import Callable

from bitsweep.method import bits
from bitsweep.method.fields import Fields


def test(eager: Fields, own: Fields, may_be_rounding: bool) -> Callable[[Fields, Fields], bool]:
    """Make the test of two values. Where the outputs differ by more than rounding, it passes over what is far smaller."""
    whole = bits.change(eager, own)
    least = min((whole.relative if whole else 0) / 10 or bits.GROSS, bits.GROSS)

    def departs(a: Fields, b: Fields) -> bool:
        change = bits.change(a, b)
        if change is None or may_be_rounding:
            return change is not None
        return change.is_gross or change.relative >= least or bool(change.flipped and not change.floats)

    return departs
