"""Running a series' trials at a size, and telling by digest whether two sizes agree.

A cell is one size of one series. Outputs can be large, so they are hashed and dropped. To compare size 8 with
size 7, the output at 8 is hashed in two steps: the digest after its first 7 rows must equal that of all of size 7.
At each new size the first trial also runs twice, since a difference means nothing if a call does not repeat itself.
"""

from __future__ import annotations

import logging
from typing import NamedTuple

from bitsweep.core.errors import TaskError
from bitsweep.method import bits, hashing
from bitsweep.method.bits import Change, Fields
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


def hash_output(fields: Fields, against: int | None = None) -> Hashed:
    """Hash an output and, in the same pass over its bytes, its first `against` rows."""
    whole, comparable, prefix = [], [], []
    for data, dtype, compare in fields.values():
        hasher, early = hashing.start(dtype), None
        if compare == "rows" and against:
            hasher.update(data[:against])
            early = hasher.intdigest()
            data = data[against:]
        hasher.update(data)
        whole.append(hasher.intdigest())
        if compare != "settings":
            comparable.append(whole[-1])
            prefix.append(whole[-1] if early is None else early)
    return Hashed(tuple(whole), tuple(comparable), tuple(prefix))


def stored_digest(trials: list[Hashed]) -> str:
    return hashing.join([digest for hashed in trials for digest in hashed.whole])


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
        self._shapes: tuple[int, dict[str, tuple[int, ...]]] | None = None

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
            self._check_shapes(output, size)
        hashed = hash_output(output, against)
        held_size, held = self._held.pop(trial, (0, {}))
        first = self.hashed[held_size][trial] if held_size == against else None
        # What was held is hashed again, since a workload that reuses its output buffer writes over it.
        if first and hashed.prefix != first.comparable and hash_output(held).whole == first.whole:
            sides = (bits.shared(side, held_size) for side in (held, output))
            self.changes[held_size, size, trial] = bits.change(*sides)
        if (
            self._changed >= _HOLD_AFTER
            and sum(field.data.nbytes for field in output.values()) <= _HOLD_UP_TO
        ):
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
                if a.comparable != b.prefix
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
        return changes

    def _check_shapes(self, output: Fields, size: int) -> None:
        """Check that what is compared has one shape at every size, give or take dimensions of length 1."""
        shapes = {
            name: tuple(length for length in field.data.shape[field.compare == "rows" :] if length != 1)
            for name, field in output.items()
            if field.compare != "settings"
        }
        self._shapes = first_size, first = self._shapes or (size, shapes)
        if shapes != first:
            name = next(name for name in (*shapes, *first) if shapes.get(name) != first.get(name))
            raise TaskError(
                f'what is compared of "{name}" is {first.get(name, "absent")} at size {first_size} and '
                f"{shapes.get(name, 'absent')} at size {size}, but only out_dims may follow the size: cut it to a "
                f'fixed shape, stack a list of rows into one array, or use compare={{"{name}": "ignore"}}'
            )
