"""Whether a row's bits depend on its position, or on the other rows. This is evidence, and never a verdict.

The rows are rolled by one place, and each is compared with itself. Then the second half of the rows is replaced
by the first, and the first half is compared with itself. Any workload whose rows can be rearranged is tried.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from bitsweep.method import bits
from bitsweep.method.fields import Array, Fields
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Trial


class Dependence(NamedTuple):
    """None where that could not be tried."""

    on_position: bool | None = None
    on_other_rows: bool | None = None


def measure(session: Session, sizes: list[int], rounding_only: bool = False) -> Dependence:
    """With `rounding_only`, pass over a dependence that is far more than rounding, as a sequence's on its order."""

    # A kernel's remainder loop shows only at a size that it does not divide.
    odd = [size for size in sizes if size % 2 and size > 1]
    found = Dependence()
    for size in dict.fromkeys(size for size in (*sizes[-1:], *odd[-1:]) if size > 1):
        for trial in session.trials[:2]:
            # Some inputs have a meaning only in their order, such as offsets.
            more = session.optional(
                "a rearranged run", size, functools.partial(_add, found, trial, size, rounding_only)
            )
            if more is None:
                return Dependence()
            found = more
    return found


def _add(found: Dependence, trial: Trial, size: int, rounding_only: bool) -> Dependence | None:
    rearranging, every_row, half = trial.rearranging, np.arange(size), np.arange((size + 1) // 2)
    if rearranging is None or not (plain := _rows(trial.peek(size), every_row)):
        return None

    def changes(batch: Array, watched: int) -> bool:
        """Tell whether the first rows of a rearranged batch differ from the same rows in the plain one."""
        after = _rows(rearranging.with_rows(batch).peek(size), slice(watched))
        change = bits.change(_rows(plain, batch[:watched]), after)
        return change is not None and not (rounding_only and change.is_gross)

    position, others = found.on_position or changes(np.roll(every_row, 1), size), found.on_other_rows
    if rearranging.has_unlike_rows():
        others = others or changes(np.resize(half, size), len(half))
    return Dependence(position, others)


def _rows(output: Fields, rows: Array | slice) -> Fields:
    return {name: field.rows(rows) for name, field in output.items() if field.compare == "rows"}
