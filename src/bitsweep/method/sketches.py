"""A few numbers that stand for an output, to find the size at which a crossing is largest without fetching them all.

Each float field is folded into a few sums. Folding is linear, so the gap between two sketches is the folded gap.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from bitsweep.method import bits, fields, hashing, nudges
from bitsweep.method.fields import Field, Fields

_SUMS = 61  # A prime, so that the sums line up with no row.
# A size is as bad as the worst if its gap is within this factor; and it is fetched if it is this far above the rest.
_NEARLY, _ABOVE = 8, 4


def of(output: Fields) -> dict[str, Field]:
    sketch = {}
    for name, field in output.items():
        form = hashing.digest(np.array(fields.squeezed(field.data.shape), np.int64), "shape")
        if fields.is_float(field.data):
            flat = nudges.real_view(field.data)
            whole = len(flat) // _SUMS * _SUMS
            with np.errstate(all="ignore"):
                sums = flat[:whole].reshape(-1, _SUMS).sum(0, np.float64)
                sums[: len(flat) - whole] += flat[whole:]
            sketch[name] = Field(
                np.append(sums / math.sqrt(len(flat) // _SUMS + 1), bits.largest_finite(flat)), "float64"
            )
        else:
            form ^= hashing.digest(field.data, field.dtype)
        sketch[f"{name} form"] = Field(np.array([form], np.uint64), "uint64")
    return sketch


def worth_fetching(sides: Mapping[int, tuple[str, str]], fetched: list[int]) -> list[int]:
    """Choose sizes that are much worse than those fetched: the worst, the first like it, and the first of each kind."""
    changes = {size: bits.change(*(fields.unpack(side)[0] for side in sides[size])) for size in sorted(sides)}
    differing = {size: change for size, change in changes.items() if change}
    chosen = set()
    for sizes in (
        [size for size, change in differing.items() if change.flipped or change.difference.shapes],
        [size for size, change in differing.items() if change.difference.nonfinite],
    ):
        chosen.update(sizes[:1])
    gaps = {size: change.relative for size, change in differing.items()}
    worst = max(gaps, key=gaps.__getitem__, default=None)
    if worst is not None:
        if gaps[worst] > _ABOVE * max(gaps.get(size, 0) for size in fetched):
            chosen.add(worst)
        # Where it jumps, far above where it starts.
        if gaps[worst] > bits.ORDINARY_EPS * gaps[min(gaps)]:
            chosen.add(next(size for size, gap in gaps.items() if gap >= gaps[worst] / _NEARLY))
    return sorted(chosen - set(fetched))
