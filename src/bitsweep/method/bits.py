"""Outputs on the host, and how two of them differ, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitsweep.method import flips, gaps, logprobs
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
    return sum(gaps.count_nonfinite(f.data) for f in fields.values() if is_float(f.data))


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
        if in_field := _field_change(name, a, b, after_flips.get(name)):
            changes.append(_with_tokens(in_field, before, after, name))
    return combine(changes) if changes else None


def _with_tokens(in_field: Change, before: Fields, after: Fields, name: str) -> Change:
    """Add to one field's change the figures that need other fields too."""
    more: dict[str, Any] = {}
    if in_field.flipped and (flip := flips.first(before, after, name)):
        moved, texts = flips.moved_before(before, after, flip), flips.texts(before, after, flip)
        more = {"flip": flip, "moved_before_flip": moved, "texts": texts}
    elif in_logprobs := logprobs.gaps(before, after, name):
        more = {"logprobs": in_logprobs}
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
        logprobs=max(given("logprobs"), key=lambda each: each.largest, default=None),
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


def epsilon(dtype: str) -> float:
    if dtype in _EPSILON:
        return _EPSILON[dtype]
    return float(np.finfo(dtype).eps) if dtype.startswith(("complex", "float128")) else 2.0**-3


def _field_change(name: str, a: Field, b: Field, skipped: Array | None) -> Change | None:
    difference = Difference(fields=(name,), dtypes=(a.dtype, b.dtype) if a.dtype != b.dtype else None)
    if not (is_float(a.data) and is_float(b.data)):
        return _integer_change(difference, a, b)
    # An argmax along the last dimension is no choice if that is the rows.
    has_choice = a.data.ndim > (a.compare == "rows") and a.data.shape[-1] > 1 and a.data.dtype.kind != "c"
    gap = gaps.Gap(a.data, b.data, skipped, has_choice)
    if not gap.differs and a.dtype == b.dtype:
        return None
    before = gaps.count_nonfinite(a.data) if gap.more_nonfinite else 0
    floats = ((name, gap.largest / gap.scale if gap.scale else 0.0, max(epsilon(a.dtype), epsilon(b.dtype))),)
    in_steps = a.dtype == b.dtype and a.dtype in _EPSILON and a.data.dtype.kind == "f"
    difference = replace(
        difference,
        max_abs=gap.largest,
        **_in_eps(floats),
        max_ulp=(gap.ulps >> 16 if a.dtype == "bfloat16" else gap.ulps) if in_steps else None,
        argmax_flips=gap.argmax_flips,
        nonfinite=(before, before + gap.more_nonfinite) if gap.more_nonfinite else None,
    )
    return Change(difference, gap.span if a.compare == "rows" else None, floats=floats)


def _integer_change(difference: Difference, a: Field, b: Field) -> Change | None:
    first, second = np.asarray(a.data), np.asarray(b.data)
    mask = gaps.unequal(first, second)
    if a.dtype == b.dtype and not mask.any():
        return None
    span = None
    if a.compare == "rows" and mask.size:
        rows = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
        span = (int(rows[0]), int(rows[-1])) if rows.size else None
    return Change(difference, span, flipped=int(np.count_nonzero(first != second)))
