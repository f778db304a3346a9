"""Whether a row's bits depend on its position, or on the other rows. Evidence, and never a verdict."""

from __future__ import annotations

import numpy as np

from bitsweep.method import bits
from bitsweep.method.bits import Array
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Output, Trial


def measure(session: Session, sizes: list[int]) -> tuple[bool | None, bool | None]:
    """(on position, on the other rows), or None where the workload has no rows that can be rearranged."""
    first = session.trials[0]
    if first.workload.label != "batch size" or not first.arguments.only_arrays_follow:
        return None, None
    # A kernel's remainder loop shows only at a size that it does not divide.
    odd = [size for size in sizes if size % 2 and size > 1]
    position = others = None
    for size in dict.fromkeys(size for size in (*sizes[-1:], *odd[-1:]) if size > 1):
        for trial in session.trials[:2]:
            session.tick(size, 0)
            plain = _rows(trial.keep(size), np.arange(size))
            if not plain:
                return None, None
            rolled = np.roll(np.arange(size), 1)
            half = np.arange((size + 1) // 2)
            try:
                position = position or _changes(trial, size, rolled, np.arange(size), plain)
                if _rows_differ(trial):
                    others = others or _changes(trial, size, np.resize(half, size), half, plain)
            except Exception:  # Some inputs have a meaning only in their order, such as offsets.
                return None, None
    return position, others


def _rows(output: Output, rows: Array) -> Output:
    return {name: f._replace(data=f.data[rows]) for name, f in output.items() if f.compare == "rows"}


def _changes(trial: Trial, size: int, batch: Array, watched: Array, plain: Output) -> bool:
    """Whether the `watched` positions of a rearranged batch differ from the same rows in the plain one."""
    return (
        bits.change(_rows(plain, batch[watched]), _rows(trial.with_rows(batch).run(size), watched))
        is not None
    )


def _rows_differ(trial: Trial) -> bool:
    """Replacing rows shows nothing if they are all the same."""
    for source in trial.arguments.sources:
        if source.axis is not None:
            data = np.moveaxis(source.backend.to_host(source.array)[0], source.axis, 0)
            if (data != data[:1]).any():
                return True
    return False
