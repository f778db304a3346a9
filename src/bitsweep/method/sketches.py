"""A few numbers that stand for an output, to find the size at which a crossing is largest without fetching them all.

Each float field is folded into a few sums. Folding is linear, so the gap between two sketches is the folded gap.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from bitsweep.method import bits, fields, hashing, nudges
from bitsweep.method.fields import Fields
from bitsweep.method.gaps import largest_finite
from bitsweep.protocol.measuring import Sketch

_SUMS = 31  # A prime, so that the sums line up with no row.
# A size is as bad as the worst if its gap is within this factor; and it is fetched if it is this far above the rest.
_NEARLY, _ABOVE = 8, 4


def of(output: Fields) -> Sketch:
    form, sums = [], []
    for field in output.values():
        form.append(hashing.digest(np.array(fields.squeezed(field.data.shape), np.int64), "shape"))
        if not fields.is_float(field.data):
            form.append(hashing.digest(field.data, field.dtype))
            continue
        flat = nudges.real_view(field.data)
        if not (finite := np.isfinite(flat)).all():
            form.append(hashing.digest(finite, "bool"))
            flat = np.where(finite, flat, 0)
        whole = len(flat) // _SUMS * _SUMS
        folded = flat[:whole].reshape(-1, _SUMS).sum(0, np.float64)
        folded[: len(flat) - whole] += flat[whole:]
        sums.append((largest_finite(flat), *(folded / math.sqrt(len(flat) // _SUMS + 1)).tolist()))
    return Sketch(hashing.join(form), tuple(sums))


def _gap(a: Sketch, b: Sketch) -> float:
    """Estimate the largest difference in any field, as a part of that field's largest value."""
    return max(
        (
            max(abs(p - q) for p, q in zip(x, y, strict=True)) / (max(x[0], y[0]) or 1)
            for x, y in zip(a.floats, b.floats, strict=False)
        ),
        default=0.0,
    )


def worth_fetching(sides: Mapping[int, tuple[Sketch, Sketch]], fetched: list[int]) -> list[int]:
    """Choose the first size at which the form differs, and any that is much worse than those fetched."""
    chosen = set([size for size, (a, b) in sorted(sides.items()) if a.form != b.form][:1])
    gaps = {size: gap for size in sorted(sides) if (gap := _gap(*sides[size]))}
    if gaps:
        worst = max(gaps, key=gaps.__getitem__)
        if gaps[worst] > _ABOVE * max(gaps.get(size, 0) for size in fetched):
            chosen.add(worst)
        # Where it jumps, far above where it starts.
        if gaps[worst] > bits.ORDINARY_EPS * gaps[min(gaps)]:
            chosen.add(next(size for size, gap in gaps.items() if gap >= gaps[worst] / _NEARLY))
    return sorted(chosen - set(fetched))
