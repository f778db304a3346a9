"""Changes in integers and text, which have no size: where the first is, and how close a call it was.

A generated sequence depends on its own earlier entries. Once a token has flipped, the scores that follow it belong
to two different texts, and their difference says nothing of arithmetic. So floats that line up with a sequence of
integers are compared up to its first flip, and no further.

Floats line up with integers of shape (rows, steps) if their shape starts with that, or with fewer steps and one
more dimension (scores for the new tokens alone), or if they are a tuple with one (rows, scores) array a step.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bitsweep.method.fields import Array, Field, Fields, is_float
from bitsweep.results import Flip

Index = tuple[int, ...]

# A flip quotes at most this many characters of each text, around the first that differs.
_LONGEST_TEXT = 2000
_NUMBERED = re.compile(r"(.+)\.(\d+)")


class _LinedUp(NamedTuple):
    name: str
    # The integers' steps that the floats belong to: a slice if they have that dimension too, and else one step.
    steps: slice | int


def _is_sequence(field: Field) -> bool:
    return (
        field.data.dtype.kind in "iu" and field.text is None and field.data.ndim > (field.compare == "rows")
    )


def _lined_up(output: Fields, shape: Index) -> Iterator[_LinedUp]:
    floats = {name: field.data for name, field in output.items() if is_float(field.data)}
    numbered = {name: match for name in floats if (match := _NUMBERED.fullmatch(name))}
    counts = Counter(match[1] for match in numbered.values())
    *rows, steps = shape
    for name, data in floats.items():
        if list(data.shape[: len(rows)]) != rows or data.ndim < len(shape):
            continue
        own = data.shape[len(rows)]
        if own == steps or (own < steps and data.ndim > len(shape)):
            yield _LinedUp(name, slice(steps - own, None))
        elif (
            data.ndim == len(shape)
            and (match := numbered.get(name))
            and int(match[2]) < counts[match[1]] <= steps
        ):
            yield _LinedUp(name, steps - counts[match[1]] + int(match[2]))


def _earlier_flips(differs: Array) -> Array:
    return np.asarray(np.cumsum(differs, -1) > differs)


def computed_after(outputs: Sequence[Fields]) -> dict[str, Array]:
    """Mark, by field, the floats that follow a step at which any of these outputs has another integer."""
    first, marks = outputs[0], dict[str, Array]()
    for name, field in first.items():
        if not _is_sequence(field):
            continue
        others = [o[name].data for o in outputs[1:] if name in o and o[name].data.shape == field.data.shape]
        differs = np.any([other != field.data for other in others], axis=0)
        if not differs.any():
            continue
        later = _earlier_flips(differs)
        for floats, steps in _lined_up(first, field.data.shape):
            part, shape = later[..., steps], first[floats].data.shape
            part = np.broadcast_to(part.reshape(part.shape + (1,) * (len(shape) - part.ndim)), shape)
            marks[floats] = marks[floats] | part if floats in marks else part
    return marks


def first_of_each_row(a: Field, b: Field) -> Array:
    """Mark the entries that differ and, in a sequence, follow no other that does."""
    differs = np.asarray(a.data != b.data.reshape(a.data.shape))
    return differs & ~_earlier_flips(differs) if _is_sequence(a) else differs


def margins(before: Fields, after: Fields, name: str, index: Index) -> tuple[float, float] | None:
    """Give each side's gap between its top two scores, if the output holds scores whose argmax this entry is."""
    shape = before[name].data.shape
    places = [(floats, index) for floats, field in before.items() if field.data.shape[:-1] == shape]
    for floats, steps in _lined_up(before, shape) if shape else ():
        if steps == index[-1]:
            places.append((floats, index[:-1]))
        elif isinstance(steps, slice) and steps.start <= index[-1]:
            places.append((floats, (*index[:-1], index[-1] - steps.start)))
    for floats, place in places:
        if floats in after and after[floats].data.shape == before[floats].data.shape:
            first, second = (
                _margin(side[floats].data[place], side[name].data.reshape(shape)[index])
                for side in (before, after)
            )
            if first is not None and second is not None:
                return first, second
    return None


def _margin(scores: Array, chosen: Any) -> float | None:
    if scores.ndim != 1 or scores.dtype.kind != "f" or not 0 <= chosen < len(scores) or len(scores) < 2:
        return None
    second, best = np.partition(scores, -2)[-2:]
    return float(best) - float(second) if scores[int(chosen)] == best and np.isfinite(best) else None


def parting(a: str, b: str) -> int:
    """Find the first character at which two texts differ."""
    return next((k for k, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def first(before: Fields, after: Fields, name: str) -> Flip | None:
    a, b = before[name], after[name]
    places = np.flatnonzero(first_of_each_row(a, b))
    if not places.size:
        return None
    index = tuple(map(int, np.unravel_index(places[0], a.data.shape)))
    if a.text is not None and b.text is not None:
        x, y = (str(side.flat[places[0]]) for side in (a.text, b.text))
        start = max(0, parting(x, y) - _LONGEST_TEXT + 100)
        return Flip(field=name, index=index, values=(x[start:][:_LONGEST_TEXT], y[start:][:_LONGEST_TEXT]))
    values = a.data.flat[places[0]].item(), b.data.flat[places[0]].item()
    scored = a.data.dtype.kind in "iu" and a.text is None
    return Flip(
        field=name,
        index=index,
        values=values,
        margins=margins(before, after, name, index) if scored else None,
    )
