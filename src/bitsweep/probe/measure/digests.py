"""An output's digests."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from bitsweep.method import hashing
from bitsweep.method.fields import Array, Fields, Shape, squeezed
from bitsweep.method.hashing import Hasher
from bitsweep.method.pieces import Distant

Digests = tuple[int, ...]


class Hashed(NamedTuple):
    # Of every field, for crossings.
    whole: Digests
    # Of the fields that should not depend on the size: all of them, and their part in a smaller size.
    comparable: Digests
    prefix: Digests
    # The names and shapes of those fields, less their rows.
    form: tuple[tuple[str, Shape], ...]
    # For each of `whole`, whether its field is one that release 0.1.0 did not compare.
    added: tuple[bool, ...]

    def continues(self, smaller: Hashed) -> bool:
        return self.prefix == smaller.comparable and self.form == smaller.form


class Remembered:
    """One trial's last large outputs, left on their device with their hashers.

    Most sizes repeat the rows of the size before. That is checked on the device, and then only the new rows are
    copied to the host, where the hash goes on from its last state. The digest is that of all the bytes.
    """

    def __init__(self, trials: int) -> None:
        self._trials = trials
        self._last: dict[str, tuple[Distant, Hasher]] = {}

    def resume(self, name: str, data: Array | Distant, most: int | None) -> tuple[Hasher, int | None] | None:
        """Give a hasher that has taken in the start of `data`, and how many rows that is, or None for all of it."""
        last, hasher = self._last.get(name, (None, None))
        if last is None or hasher is None or not isinstance(data, Distant):
            return None
        if most is None:
            return (hasher.copy(), None) if data.equals(last) else None
        return (hasher.copy(), len(last)) if len(last) <= most and data[: len(last)].equals(last) else None

    def note(self, name: str, data: Array | Distant, hasher: Hasher, fields: int) -> None:
        self._last.pop(name, None)
        if not isinstance(data, np.ndarray) and data.has_room_for(self._trials * fields):
            self._last[name] = data.copy(), hasher


def hash_output(output: Fields, against: int | None = None, remembered: Remembered | None = None) -> Hashed:
    """Hash an output and, in the same pass over its bytes, its first `against` rows."""
    whole, comparable, prefix, form = [], [], [], []
    for name, field in output.items():
        data, early, has_rows = field.data, None, field.compare == "rows"
        known = remembered and remembered.resume(name, data, (against or len(data)) if has_rows else None)
        hasher, done = known or (hashing.start(field.dtype), 0)
        if has_rows and against:
            hashing.feed(hasher, data[done:against])
            early, done = hasher.intdigest(), against
        if done is not None:
            hashing.feed(hasher, data[done:] if done else data)
        whole.append(hasher.intdigest())
        if remembered:
            remembered.note(name, data, hasher, len(output))
        if field.compare != "settings":
            comparable.append(whole[-1])
            prefix.append(whole[-1] if early is None else early)
            form.append(_form(name, field.data.shape[has_rows:]))
    added = tuple(field.added for field in output.values())
    return Hashed(tuple(whole), tuple(comparable), tuple(prefix), tuple(form), added)


@functools.lru_cache(4096)
def _form(name: str, shape: Shape) -> tuple[str, Shape]:
    """Every cell keeps its forms, and nearly all are the same, so they share one."""
    return name, squeezed(shape)


def stored_digest(trials: list[Hashed]) -> str:
    pairs = [pair for hashed in trials for pair in zip(hashed.whole, hashed.added, strict=True)]
    return hashing.of_outputs([d for d, added in pairs if not added], [d for d, added in pairs if added])
