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


class _Scores(NamedTuple):
    name: str
    # Where in that field one entry's scores are, and each side's gap between its top two.
    place: Index
    margins: tuple[float, float]


def _scores(before: Fields, after: Fields, name: str, index: Index) -> _Scores | None:
    """Find the scores whose argmax an entry is."""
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
                _margin(np.asarray(side[floats].data[place]), side[name].data.reshape(shape)[index])
                for side in (before, after)
            )
            if first is not None and second is not None:
                return _Scores(floats, place, (first, second))
    return None


def margins(before: Fields, after: Fields, name: str, index: Index) -> tuple[float, float] | None:
    """Give each side's gap between its top two scores, if the output holds scores whose argmax this entry is."""
    scores = _scores(before, after, name, index)
    return scores.margins if scores else None


def moved_before(before: Fields, after: Fields, flip: Flip) -> float | None:
    """Measure how far the scores of a flip's row are apart, over its steps up to the flip's own."""
    scores = _scores(before, after, flip.field, flip.index) if flip.margins else None
    if scores is None:
        return None
    parts: list[tuple[str, tuple[Any, ...]]] = [(scores.name, scores.place)]
    if _is_sequence(before[flip.field]) and len(scores.place) == len(flip.index):
        parts = [(scores.name, (*scores.place[:-1], slice(scores.place[-1] + 1)))]
    elif match := _NUMBERED.fullmatch(scores.name):
        names = (f"{match[1]}.{step}" for step in range(int(match[2]) + 1))
        parts += [(name, scores.place) for name in names if name in before and name in after]
    with np.errstate(invalid="ignore"):
        gaps = [np.abs(np.asarray(before[n].data[k], float) - np.asarray(after[n].data[k])) for n, k in parts]
    return max(float(gap[np.isfinite(gap)].max(initial=0)) for gap in gaps)


def texts(before: Fields, after: Fields, flip: Flip) -> tuple[str, str] | None:
    """Give both texts of the row in which a token flipped, from the first field of text that differs there."""
    tokens = before[flip.field]
    for name, a in before.items() if _is_sequence(tokens) else ():
        b = after.get(name)
        if (
            a.text is None
            or b is None
            or b.text is None
            or not a.text.shape == b.text.shape == tokens.data.shape[:-1]
        ):
            continue
        x, y = (str(side[flip.index[:-1]]) for side in (a.text, b.text))
        if x != y:
            return _quoted(x, y)
    return None


def _quoted(a: str, b: str) -> tuple[str, str]:
    start = max(0, parting(a, b) - _LONGEST_TEXT + 100)
    return a[start:][:_LONGEST_TEXT], b[start:][:_LONGEST_TEXT]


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
        return Flip(field=name, index=index, values=_quoted(x, y))
    values = a.data.flat[places[0]].item(), b.data.flat[places[0]].item()
    scored = a.data.dtype.kind in "iu" and a.text is None
    return Flip(
        field=name,
        index=index,
        values=values,
        margins=margins(before, after, name, index) if scored else None,
    )
