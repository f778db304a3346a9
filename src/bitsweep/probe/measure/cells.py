"""Running a series' trials at a size, and telling by digest whether two sizes agree.

A cell is one size of one series. Outputs can be large, so they are hashed and dropped. To compare size 8 with
size 7, the output at 8 is hashed in two steps: the digest after its first 7 rows must equal that of all of size 7.
At each new size the first trial also runs twice, since a difference means nothing if a call does not repeat itself.
"""

from __future__ import annotations

import functools
import logging
import math
from typing import NamedTuple

from bitsweep.core.errors import TaskError
from bitsweep.method import bits, fields, hashing
from bitsweep.method.bits import Change
from bitsweep.method.fields import Fields, Shape, squeezed
from bitsweep.probe.measure.shapes import ShapeCheck
from bitsweep.probe.session import Session
from bitsweep.workload import Unsupported

logger = logging.getLogger(__name__)

Digests = tuple[int, ...]

# After this many changes more are likely, and holding the last outputs is cheaper than running them again.
_HOLD_AFTER = 4
_HOLD_UP_TO = 8 * 2**20  # bytes in one trial's output


class Mutated(Exception):
    """A call wrote to something that was not being restored, so the series must start again."""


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


def hash_output(output: Fields, against: int | None = None) -> Hashed:
    """Hash an output and, in the same pass over its bytes, its first `against` rows."""
    whole, comparable, prefix, form = [], [], [], []
    for name, field in output.items():
        data, hasher, early = field.data, hashing.start(field.dtype), None
        if field.compare == "rows" and against:
            hasher.update(data[:against])
            early = hasher.intdigest()
            data = data[against:]
        hasher.update(data)
        whole.append(hasher.intdigest())
        if field.compare != "settings":
            comparable.append(whole[-1])
            prefix.append(whole[-1] if early is None else early)
            form.append(_form(name, field.data.shape[field.compare == "rows" :]))
    added = tuple(field.added for field in output.values())
    return Hashed(tuple(whole), tuple(comparable), tuple(prefix), tuple(form), added)


@functools.lru_cache(4096)
def _form(name: str, shape: Shape) -> tuple[str, Shape]:
    """Every cell keeps its forms, and nearly all are the same, so they share one."""
    return name, squeezed(shape)


def stored_digest(trials: list[Hashed]) -> str:
    pairs = [pair for hashed in trials for pair in zip(hashed.whole, hashed.added, strict=True)]
    return hashing.of_outputs([d for d, added in pairs if not added], [d for d, added in pairs if added])


class Cells:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.hashed: dict[int, list[Hashed]] = {}
        self.errors: dict[int, Exception] = {}
        # Sizes at which the same call gave other bits.
        self.unstable: set[int] = set()
        # How a trial differs between two sizes, by (smaller, larger, trial), where that was seen in passing.
        self.changes: dict[tuple[int, int, int], Change | None] = {}
        self._held: dict[int, tuple[int, Fields]] = {}
        self._changed = 0
        self._differing: dict[tuple[int, int], list[int]] = {}
        self.shapes = ShapeCheck()

    def measure(self, size: int, against: int | None = None) -> list[Hashed] | None:
        """Run every trial and, at a new size, one of them twice. None if the size raises."""
        if size in self.errors:
            return None
        trials = self.session.trials
        self.session.tick(size, len(self.hashed) + len(self.errors))
        try:
            digests = [self._run(index, size, against) for index in range(len(trials))]
            if size not in self.hashed:
                again = hash_output(trials[0].rerun(size))
                self.hashed[size] = digests
                self.confirm(size, 0, again)
        except Unsupported:
            raise
        except Exception as error:
            # A model that squeezes its output is right at every size but 1.
            if isinstance(error, TaskError) and size > 1:
                raise
            logger.debug("size %d raised", size, exc_info=not self.errors)
            self.session.raised = True
            self.errors[size] = error if not self.errors else error.with_traceback(None)
            self.hashed.pop(size, None)
            return None
        for index, hashed in enumerate(digests):
            self.confirm(size, index, hashed)
        if len(self.hashed) == 1:
            self.check_untouched()
        return digests

    def _run(self, trial: int, size: int, against: int | None) -> Hashed:
        output = self.session.trials[trial].run(size)
        if not trial:
            self.shapes.note(output, size)
        hashed = hash_output(output, against)
        held_size, held = self._held.pop(trial, (0, {}))
        first = self.hashed[held_size][trial] if held_size == against else None
        # What was held is hashed again, since a workload that reuses its output buffer writes over it.
        if first and not hashed.continues(first) and hash_output(held).whole == first.whole:
            sides = (fields.shared(side, held_size) for side in (held, output))
            self.changes[held_size, size, trial] = bits.change(*sides)
        if self._changed >= _HOLD_AFTER and fields.size_in_bytes(output) <= _HOLD_UP_TO:
            self._held[trial] = (size, output)
        return hashed

    def confirm(self, size: int, trial: int, hashed: Hashed) -> bool:
        """Tell whether another run of a trial gave the bits that it gave at first."""
        if hashed.whole == self.hashed[size][trial].whole:
            return True
        if not self.unstable:
            self.check_untouched()
        self.unstable.add(size)
        return False

    def values(self, size: int) -> int:
        """Count the values that are compared at a measured size, taking every field to have rows."""
        return size * sum(math.prod(shape) for _, shape in self.hashed[size][0].form)

    def check_untouched(self) -> None:
        if any(trial.has_changed() for trial in self.session.trials):
            raise Mutated

    def differing(self, smaller: int, larger: int) -> list[int]:
        """List the trials whose shared entries differ between two sizes. None do if either raises."""
        pair = (smaller, larger)
        if pair not in self._differing:
            before = self.hashed.get(smaller) or self.measure(smaller)
            after = self.measure(larger, smaller) if before else None
            self._differing[pair] = [
                index
                for index, (a, b) in enumerate(zip(before or (), after or (), strict=False))
                if not b.continues(a)
            ]
            self._changed += bool(self._differing[pair])
        return self._differing[pair]

    def walk(self, sizes: list[int]) -> list[tuple[int, int]]:
        """Measure rising sizes, and return the neighbours that differ. A size that raises is passed over."""
        changes = []
        previous = None
        for size in sizes:
            if previous is None:
                self.hashed.get(size) or self.measure(size)
            elif self.differing(previous, size):
                changes.append((previous, size))
            if size in self.hashed:
                previous = size
        self.shapes.finish()
        return changes
