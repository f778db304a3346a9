"""Choosing the rows of a very large output on which a threshold is judged.

The controls keep a dozen outputs of each side. So of a large one they follow only the rows with the largest gaps:
in the series' own type, and in float64, where a difference of logic stands out however small it is.
"""

from __future__ import annotations

import numpy as np

from bitsweep.method import fields, pieces
from bitsweep.method.fields import Array, Fields
from bitsweep.method.suspects import Pair

MOST_VALUES = 2**21
LEAST_ROWS = 4


def gaps_by_row(pair: Pair | None, rows: int) -> Array:
    """Give each row its largest gap, as a part of its field's largest gap. Integers and NaNs that differ come first."""
    sizes = np.zeros(rows)
    for name, a in pair.before.items() if pair else ():
        if pair and a.compare == "rows" and pair.matches(pair, name):
            b, own = pair.after[name].data.reshape(a.data.shape), np.zeros(rows)
            for index in pieces.indices(a.data.shape):
                part = own[index[0]]
                np.maximum(part, _largest_gaps(np.asarray(a.data[index]), np.asarray(b[index])), out=part)
            sizes = np.maximum(sizes, own / (own[np.isfinite(own)].max(initial=0) or 1))
    return sizes


def _largest_gaps(x: Array, y: Array) -> Array:
    with np.errstate(all="ignore"):
        gaps = np.abs(x - y) if fields.is_float(x) else np.full(x.shape, np.inf)
    gaps[np.isnan(gaps)] = np.inf
    gaps[(x == y) | ((x != x) & (y != y))] = 0
    return np.asarray(gaps.reshape(len(gaps), -1).max(axis=1))


def choose(narrow: Array, wide: Array, values: int) -> Array:
    """Choose rows by their gaps, out of an output of this many values."""
    each = max(LEAST_ROWS, MOST_VALUES * len(narrow) // values) // 2
    return np.union1d(*(np.argsort(gaps, kind="stable")[-each:] for gaps in (narrow, wide)))


def take(output: Fields, rows: Array) -> Fields:
    """Copy those rows to the host, with the fields that have none."""
    return fields.on_host({name: f.rows(rows) if f.compare == "rows" else f for name, f in output.items()})
