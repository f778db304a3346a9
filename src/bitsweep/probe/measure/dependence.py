"""Whether a row's bits depend on its position, or on the other rows. This is evidence, and never a verdict.

The rows are rolled by one place, and each is compared with itself. Then the second half of the rows is replaced
by the first, and the first half is compared with itself. Any workload whose rows can be rearranged is tried.
"""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np

from bitsweep.method import bits
from bitsweep.method.fields import Array, Fields
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Rearranging

logger = logging.getLogger(__name__)


class Dependence(NamedTuple):
    """None where that could not be tried."""

    on_position: bool | None = None
    on_other_rows: bool | None = None


def measure(session: Session, sizes: list[int], rounding_only: bool = False) -> Dependence:
    """With `rounding_only`, pass over a dependence that is far more than rounding, as a sequence's on its order."""

    def changes(rearranging: Rearranging, plain: Fields, batch: Array, watched: Array) -> bool:
        """Tell whether the `watched` positions of a rearranged batch differ from the same rows in the plain one."""
        before = _rows(plain, batch[watched])
        change = bits.change(before, _rows(rearranging.with_rows(batch).run(len(batch)), watched))
        return change is not None and not (rounding_only and change.is_gross)

    # A kernel's remainder loop shows only at a size that it does not divide.
    odd = [size for size in sizes if size % 2 and size > 1]
    position = others = None
    for size in dict.fromkeys(size for size in (*sizes[-1:], *odd[-1:]) if size > 1):
        every_row, half = np.arange(size), np.arange((size + 1) // 2)
        for trial in session.trials[:2]:
            session.tick(size, 0)
            rearranging = trial.rearranging
            if rearranging is None or not (plain := _rows(trial.keep(size), every_row)):
                return Dependence()
            try:
                position = position or changes(rearranging, plain, np.roll(every_row, 1), every_row)
                if rearranging.has_unlike_rows():
                    others = others or changes(rearranging, plain, np.resize(half, size), half)
            except Exception:  # Some inputs have a meaning only in their order, such as offsets.
                logger.debug("the rows could not be rearranged", exc_info=True)
                return Dependence()
    return Dependence(position, others)


def _rows(output: Fields, rows: Array) -> Fields:
    return {name: field.rows(rows) for name, field in output.items() if field.compare == "rows"}
