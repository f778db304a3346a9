"""Changes that only a few values show, such as a vectorised sigmoid's against its scalar tail.

Any number of random trials misses some of their sizes. But a row that has shown one such change is likely
to show the others, so a batch made of that row alone is a far more sensitive trial.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bitsweep.method import bits, fields
from bitsweep.probe.measure.cells import Cells
from bitsweep.probe.session import Session
from bitsweep.probe.target.trial import Trial

MOST_ROWS = 8


# A trial that repeats one row of another: that trial's index, and the row.
Sensitive = tuple[int, int]


def sharpen(
    cells: Cells, changes: list[tuple[int, int]], max_size: int
) -> tuple[Cells, tuple[Sensitive, ...]]:
    """Return `cells` itself, or the same sizes measured with sensitive trials after the series' own, and those trials."""
    trials = cells.session.trials
    rare = [pair for pair in changes if 2 * len(cells.differing(*pair)) <= len(trials)]
    if not rare or cells.unstable or trials[0].rearranging is None:
        return cells, ()
    # The rarest first, since they are the likeliest to have been missed elsewhere.
    rare.sort(key=lambda pair: len(cells.differing(*pair)))
    shown = [(pair, index) for pair in rare for index in cells.differing(*pair)][:MOST_ROWS]
    rows = ((index, _changed_row(trials[index], *pair)) for pair, index in shown)
    sensitive = tuple((index, row) for index, row in rows if row is not None)
    if not sensitive:
        return cells, ()
    sharper = Cells(with_sensitive(cells.session, sensitive, max_size))
    sharper.walk(sorted(cells.hashed))
    if sharper.hashed.keys() != cells.hashed.keys():  # The workload does not take a batch of one row.
        return cells, ()
    sharper.take_limits(cells)
    return sharper, sensitive


def with_sensitive(session: Session, sensitive: tuple[Sensitive, ...], max_size: int) -> Session:
    further = [
        rearranging.with_rows(np.full(max_size, row))
        for index, row in sensitive
        if (rearranging := session.trials[index].rearranging)
    ]
    return replace(session, trials=[*session.trials, *further])


def _changed_row(trial: Trial, smaller: int, larger: int) -> int | None:
    change = bits.change(
        *(fields.copied(fields.shared(trial.peek(size), smaller)) for size in (smaller, larger))
    )
    return change.rows[1] if change and change.rows else None
