"""Outputs on the host, and how two of them differ, bit for bit."""

from __future__ import annotations

import base64
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bitsweep.results import Difference

Array = np.ndarray[Any, Any]

_EPSILON = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}


class Field(NamedTuple):
    """One array of an output, in C order. Under `compare="rows"` its rows are its first dimension.

    NumPy has no bfloat16, so `data` holds those values as float32 and `dtype` keeps the true name.
    """

    data: Array
    dtype: str
    compare: str = "whole"


Fields = Mapping[str, Field]


@dataclass(frozen=True)
class Change:
    """How two outputs differ: the figures for results.json, and what the method needs beside them."""

    difference: Difference
    # The first and last row that changed; None if no field that has rows did.
    rows: tuple[int, int] | None
    # An integer or boolean field changed.
    discrete: bool


def shared(fields: Fields, size: int) -> dict[str, Field]:
    """Cut out the part of an output that should equal the output at the smaller `size`."""
    return {
        name: field._replace(data=field.data[:size]) if field.compare == "rows" else field
        for name, field in fields.items()
        if field.compare != "settings"
    }


def copied(fields: Fields) -> dict[str, Field]:
    return {name: field._replace(data=field.data.copy()) for name, field in fields.items()}


def is_float(data: Array) -> bool:
    return data.dtype.kind in "fc"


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
    for name in dict.fromkeys([*before, *after]):
        a, b = before.get(name), after.get(name)
        if a is None or b is None or a.data.size != b.data.size:
            changes.append(Change(Difference(fields=(name,)), None, discrete=True))
        elif in_field := _field_change(name, a, b._replace(data=b.data.reshape(a.data.shape))):
            changes.append(in_field)
    return combine(changes) if changes else None


def combine(changes: Sequence[Change]) -> Change:
    """Merge the changes of several fields, trials or sizes, keeping the largest of each figure."""
    parts = [c.difference for c in changes]

    def largest(name: str) -> Any:
        return max((getattr(part, name) for part in parts if getattr(part, name) is not None), default=None)

    rows = [row for c in changes for row in c.rows or ()]
    difference = Difference(
        fields=tuple(dict.fromkeys(name for part in parts for name in part.fields)),
        **{
            name: largest(name)
            for name in ("max_abs", "max_eps", "max_ulp", "argmax_flips", "dtypes", "nonfinite")
        },
    )
    return Change(difference, (min(rows), max(rows)) if rows else None, any(c.discrete for c in changes))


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
    x, y = a.data[mask], b.data[mask]
    finite = np.isfinite(x) & np.isfinite(y)
    with np.errstate(over="ignore"):
        gap = float(np.abs(widen(x[finite]) - widen(y[finite])).max(initial=0))
    if not (is_float(a.data) and is_float(b.data)):
        return Change(replace(difference, max_abs=gap), rows, discrete=True)
    scale = max(largest_finite(whole[0].data), largest_finite(y))
    before, after = (0 if finite.all() else count_nonfinite({name: side}) for side in whole)
    in_steps = a.dtype == b.dtype and a.dtype in _EPSILON
    difference = replace(
        difference,
        max_abs=gap,
        max_eps=gap / scale / max(epsilon(a.dtype), epsilon(b.dtype)) if scale else 0.0,
        max_ulp=_ulps(x[finite], y[finite], a.dtype) if in_steps else None,
        argmax_flips=_argmax_flips(a, b, mask),
        nonfinite=(before, after) if before != after else None,
    )
    return Change(difference, rows, discrete=False)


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


def pack(outputs: Iterable[Fields]) -> str:
    """Turn several trials' outputs into text for a JSON line."""
    trials = list(outputs)
    index = [[(name, field.dtype, field.compare) for name, field in fields.items()] for fields in trials]
    stream = io.BytesIO()
    stream.write(json.dumps(index).encode() + b"\n")
    for fields in trials:
        for field in fields.values():
            np.save(stream, field.data, allow_pickle=False)
    return base64.b64encode(stream.getvalue()).decode()


def unpack(text: str) -> list[dict[str, Field]]:
    stream = io.BytesIO(base64.b64decode(text))
    return [
        {name: Field(np.load(stream, allow_pickle=False), dtype, compare) for name, dtype, compare in fields}
        for fields in json.loads(stream.readline())
    ]
