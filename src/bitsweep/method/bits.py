"""Outputs on the host, and how two of them differ, bit for bit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitsweep.method import flips, logprobs
from bitsweep.method.fields import Array, Field, Fields, is_float, squeezed
from bitsweep.results import Difference

_EPSILON = {
    "bfloat16": 2.0**-7,
    "float16": 2.0**-10,
    "float32": 2.0**-23,
    "float64": 2.0**-52,
    "complex32": 2.0**-10,
}
# Beyond this part of an array's largest value, a difference is of the size of the output.
GROSS = 2.0**-4
# A difference of this many epsilons is rounding at its ordinary size.
ORDINARY_EPS = 64


@dataclass(frozen=True)
class Change:
    """How two outputs differ: the figures for results.json, and what the method needs beside them."""

    difference: Difference
    # The first and last row that changed; None if no field that has rows did.
    rows: tuple[int, int] | None = None
    # How many integers, booleans or texts changed.
    flipped: int = 0
    # For each float field that changed: its largest difference over its largest magnitude, and its epsilon.
    floats: tuple[tuple[str, float, float], ...] = ()

    @property
    def relative(self) -> float:
        return max((part for _, part, _ in self.floats), default=0.0)

    @property
    def is_gross(self) -> bool:
        return bool(self.difference.shapes or self.difference.nonfinite) or self.relative > GROSS

    def in_eps_of(self, dtype: str | None) -> Difference:
        """Give the figures, in eps of the type that computed the output if that is narrower than its own."""
        coarser = epsilon(dtype) if dtype else 0
        if all(own >= coarser for _, _, own in self.floats):
            return self.difference
        floats = tuple((name, part, max(own, coarser)) for name, part, own in self.floats)
        return replace(self.difference, computed_in=dtype, **_in_eps(floats))


def count_nonfinite(fields: Fields) -> int:
    return sum(int(f.data.size - np.isfinite(f.data).sum()) for f in fields.values() if is_float(f.data))


def unequal(a: Array, b: Array) -> Array:
    """Mark the elements that differ in their bits: -0.0 from 0.0 does, a NaN from the same NaN does not."""
    if a.dtype != b.dtype:
        return np.ones(a.shape, bool)
    word = f"u{a.itemsize}" if a.itemsize in (1, 2, 4, 8) else f"V{a.itemsize}"
    return np.asarray(a.view(word) != b.view(word))


def change(before: Fields, after: Fields) -> Change | None:
    """Measure how two outputs differ; None if every bit agrees."""
    changes = []
    after_flips = flips.computed_after([before, after]) if len(before) > 1 else {}
    for name in dict.fromkeys([*before, *after]):
        a, b = before.get(name), after.get(name)
        if (
            a is None
            or b is None
            or (a.compare, squeezed(a.data.shape)) != (b.compare, squeezed(b.data.shape))
        ):
            first, second = (f and (f.data.shape if f.shape is None else f.shape) for f in (a, b))
            changes.append(Change(Difference(fields=(name,), shapes=(first, second))))
            continue
        b = b._replace(data=b.data.reshape(a.data.shape))
        if name in after_flips:
            b = b._replace(data=np.where(after_flips[name], a.data, b.data).astype(b.data.dtype))
        if in_field := _field_change(name, a, b):
            changes.append(_with_tokens(in_field, before, after, name))
    return combine(changes) if changes else None


def _with_tokens(in_field: Change, before: Fields, after: Fields, name: str) -> Change:
    """Add to one field's change the figures that need other fields too."""
    more: dict[str, Any] = {}
    if in_field.flipped and (flip := flips.first(before, after, name)):
        moved, texts = flips.moved_before(before, after, flip), flips.texts(before, after, flip)
        more = {"flip": flip, "moved_before_flip": moved, "texts": texts}
    elif gaps := logprobs.gaps(before, after, name):
        more = {"logprobs": gaps}
    return replace(in_field, difference=replace(in_field.difference, **more)) if more else in_field


def combine(changes: Sequence[Change]) -> Change:
    """Merge the changes of several fields, trials or sizes: the largest of each figure, and the first flip."""
    if len(changes) == 1:
        return changes[0]
    parts = [c.difference for c in changes]

    def given(name: str) -> list[Any]:
        return [getattr(part, name) for part in parts if getattr(part, name) is not None]

    rows = [row for c in changes for row in c.rows or ()]
    by_size = sorted((entry for c in changes for entry in c.floats), key=lambda entry: entry[1])
    floats = tuple(sorted({entry[0]: entry for entry in by_size}.values()))
    largest: dict[str, Any] = {
        name: max(given(name), default=None)
        for name in ("max_abs", "max_ulp", "argmax_flips", "dtypes", "nonfinite")
    }
    # A token with its margins or its texts says more than the text that it is in.
    flipped = min(
        (p for p in parts if p.flip),
        key=lambda p: (not (p.flip and p.flip.margins), not p.texts),
        default=Difference(),
    )
    difference = Difference(
        fields=tuple(dict.fromkeys(name for part in parts for name in part.fields)),
        **largest,
        **_in_eps(floats),
        shapes=next(iter(given("shapes")), None),
        flip=flipped.flip,
        moved_before_flip=flipped.moved_before_flip,
        texts=flipped.texts,
        logprobs=max(given("logprobs"), key=lambda gaps: gaps.largest, default=None),
    )
    return Change(
        difference, (min(rows), max(rows)) if rows else None, max(c.flipped for c in changes), floats
    )


def _in_eps(floats: tuple[tuple[str, float, float], ...]) -> dict[str, Any]:
    by_field = {name: part / own for name, part, own in floats}
    return {
        "max_eps": max(by_field.values(), default=None),
        "eps_by_field": by_field if len(by_field) > 1 else None,
    }


def widen(data: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A signalling NaN raises the flag when it is cast.
        return data.astype(np.complex128 if data.dtype.kind == "c" else np.float64)


def epsilon(dtype: str) -> float:
    if dtype in _EPSILON:
        return _EPSILON[dtype]
    return float(np.finfo(dtype).eps) if dtype.startswith(("complex", "float128")) else 2.0**-3


def largest_finite(data: Array) -> float:
    if data.dtype.kind == "f":
        ends = [float(data.max(initial=0)), -float(data.min(initial=0))]
        if math.isfinite(ends[0]) and math.isfinite(ends[1]):
            return max(ends)
    size = np.abs(data)
    return float(size[np.isfinite(size)].max(initial=0))


def _field_change(name: str, a: Field, b: Field) -> Change | None:
    mask = unequal(a.data, b.data)
    rows, whole = None, (a, b)
    if (
        a.compare == "rows"
        and mask.size
        and (changed := np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))).size
    ):
        # Often only the last few rows differ, and the rest need no second look.
        rows = (int(changed[0]), int(changed[-1]))
        span = slice(rows[0], rows[1] + 1)
        a, b, mask = a._replace(data=a.data[span]), b._replace(data=b.data[span]), mask[span]
    elif a.dtype == b.dtype and not mask.any():
        return None
    difference = Difference(fields=(name,), dtypes=(a.dtype, b.dtype) if a.dtype != b.dtype else None)
    if not (is_float(a.data) and is_float(b.data)):
        return Change(difference, rows, flipped=int((a.data != b.data).sum()))
    x, y = a.data[mask], b.data[mask]
    finite = np.isfinite(x) & np.isfinite(y)
    with np.errstate(over="ignore"):
        gap = float(np.abs(widen(x[finite]) - widen(y[finite])).max(initial=0))
    scale = max(largest_finite(whole[0].data), largest_finite(y))
    before, after = (0 if finite.all() else count_nonfinite({name: side}) for side in whole)
    in_steps = a.dtype == b.dtype and a.dtype in _EPSILON and a.data.dtype.kind == "f"
    floats = ((name, gap / scale if scale else 0.0, max(epsilon(a.dtype), epsilon(b.dtype))),)
    difference = replace(
        difference,
        max_abs=gap,
        **_in_eps(floats),
        max_ulp=_ulps(x[finite], y[finite], a.dtype) if in_steps else None,
        argmax_flips=_argmax_flips(a, b, mask),
        nonfinite=(before, after) if before != after else None,
    )
    return Change(difference, rows, floats=floats)


def _ulps(x: Array, y: Array, dtype: str) -> int:
    """Find the largest distance between corresponding values, in units in the last place."""
    sign = np.uint64(1 << (8 * x.itemsize - 1))

    def ordered(values: Array) -> Array:
        words = values.view(f"u{values.itemsize}").astype(np.uint64)
        size = words & ~sign
        return np.where(words & sign, sign - size, sign + size)

    p, q = ordered(x), ordered(y)
    distance = int((np.maximum(p, q) - np.minimum(p, q)).max(initial=0))
    return distance >> 16 if dtype == "bfloat16" else distance


def _argmax_flips(a: Field, b: Field, mask: Array) -> bool | None:
    """Tell whether an argmax along the last dimension moves. None if that is the rows, or holds no choice."""
    if a.data.ndim < (2 if a.compare == "rows" else 1) or a.data.shape[-1] < 2 or a.data.dtype.kind == "c":
        return None
    touched = mask.any(axis=-1)
    return bool((a.data[touched].argmax(axis=-1) != b.data[touched].argmax(axis=-1)).any())
