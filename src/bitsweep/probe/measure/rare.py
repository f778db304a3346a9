"""Changes that only a few values show, such as a vectorised sigmoid's against its scalar tail.

Any number of random trials misses some of their sizes. But a row that has shown one such change is likely
to show the others, so a batch made of that row alone is a far more sensitive trial.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bitsweep.method import bits
from bitsweep.probe.measure.cells import Cells
from bitsweep.probe.target.trial import Trial

MOST_ROWS = 8


def sharpen(cells: Cells, changes: list[tuple[int, int]], max_size: int) -> Cells:
    """Return `cells` itself, or the same sizes measured with sensitive trials after the series' own."""
    trials = cells.session.trials
    rare = [pair for pair in changes if 2 * len(cells.differing(*pair)) <= len(trials)]
    if not rare or cells.unstable or trials[0].rearranging is None:
        return cells
    # The rarest first, since they are the likeliest to have been missed elsewhere.
    rare.sort(key=lambda pair: len(cells.differing(*pair)))
    shown = [(pair, index) for pair in rare for index in cells.differing(*pair)][:MOST_ROWS]
    sensitive = list(filter(None, (_sensitive(trials[index], *pair, max_size) for pair, index in shown)))
    if not sensitive:
        return cells
    sharper = Cells(replace(cells.session, trials=[*trials, *sensitive]))
    sizes = sorted(cells.hashed)
    sharper.walk(sizes)
    if sharper.errors:  # The workload does not take a batch of one row.
        return cells
    sharper.errors = cells.errors
    return sharper


def _sensitive(trial: Trial, smaller: int, larger: int, max_size: int) -> Trial | None:
    change = bits.change(*(bits.shared(trial.keep(size), smaller) for size in (smaller, larger)))
    if not (change and change.rows and trial.rearranging):
        return None
    return trial.rearranging.with_rows(np.full(max_size, change.rows[1]))
