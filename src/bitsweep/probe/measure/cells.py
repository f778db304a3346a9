"""Running a series' trials at a size, and telling by digest whether two sizes agree.

A cell is one size of one series. Outputs can be large, so they are hashed and dropped. To compare size 8 with
size 7, the output at 8 is hashed in two steps: the digest after its first 7 rows must equal that of all of size 7.
At each new size the first trial also runs twice, since a difference means nothing if a call does not repeat itself.
"""

from __future__ import annotations

import logging
import math
from typing import NamedTuple

from bitsweep.core.errors import TaskError
from bitsweep.method import bits, crowds, fields
from bitsweep.method.bits import Change
from bitsweep.method.fields import Fields
from bitsweep.probe.failures import Recalled
from bitsweep.probe.measure.digests import Hashed, Remembered, hash_output
from bitsweep.probe.measure.shapes import ShapeCheck
from bitsweep.probe.session import Session
from bitsweep.protocol.setbacks import MOST_POISONED, Setback
from bitsweep.workload import Unsupported

logger = logging.getLogger(__name__)


# After this many changes more are likely, and holding the last outputs is cheaper than running them again.
_HOLD_AFTER = 4
_HOLD_UP_TO = 8 * 2**20  # bytes in one trial's output


class Mutated(Exception):
    """A call wrote to something that was not being restored, so the series must start again."""


class _Passing(NamedTuple):
    """One trial's outputs at two neighbouring sizes, which differ, while both are at hand."""

    trial: int
    before: Fields
    after: Fields


class Cells:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.hashed: dict[int, list[Hashed]] = {}
        self.errors: dict[int, Exception] = {}
        # Sizes at which the same call gave other bits.
        self.unstable: set[int] = set()
        # How a trial differs between two sizes, by (smaller, larger, trial), where that was seen in passing.
        self.changes: dict[tuple[int, int, int], Change | None] = {}
        # In a crowd of changes only the worst trial's is kept: its index, and the change.
        self.worst: dict[tuple[int, int], tuple[int, Change]] = {}
        self._passing: list[_Passing] = []
        self._held: dict[int, tuple[int, Fields]] = {}
        self._changed = 0
        self._differing: dict[tuple[int, int], list[int]] = {}
        self.shapes = ShapeCheck()
        # The smallest size that ran out of memory. No larger one is tried.
        self.too_large: int | None = None
        self._highest = math.inf
        self._remembered = [Remembered(len(session.trials)) for _ in session.trials]
        self._recall([setback for setback in session.progress.setbacks if setback.during is None])

    def _recall(self, setbacks: list[Setback]) -> None:
        """Step around the sizes that ended earlier probes."""
        poisoned = sorted((s for s in setbacks if s.kind == "poisoned"), key=lambda setback: setback.size)
        for count, setback in enumerate(poisoned, 1):
            sequel = "the series went on in a new process"
            if count == MOST_POISONED:
                sequel, self._highest = "no larger size was tried", setback.size
            self.errors[setback.size] = Recalled(
                f"{setback.message} (it left the device unusable, and {sequel})"
            )
        for setback in setbacks:
            if setback.kind == "killed":
                killed = f"killed at size {setback.size}, most likely for running out of memory"
                self.end_rise(setback.size, Recalled(killed))

    def end_rise(self, size: int, error: Exception) -> None:
        """Forget the sizes from one that does not fit."""
        if self.too_large is None or size < self.too_large:
            self.too_large, self._highest = size, min(size, self._highest)
            self.hashed = {n: hashed for n, hashed in self.hashed.items() if n < size}
            self.errors = {n: other for n, other in self.errors.items() if n < size} | {size: error}
            self.unstable = {n for n in self.unstable if n < size}
            self._differing = {pair: trials for pair, trials in self._differing.items() if pair[1] < size}
            self._held = {}

    def take_limits(self, other: Cells) -> None:
        self.errors, self.too_large, self._highest = other.errors, other.too_large, other._highest

    def measure(self, size: int, against: int | None = None) -> list[Hashed] | None:
        """Run every trial and, at a new size, one of them twice. None if the size raises."""
        if size in self.errors or size > self._highest:
            return None
        trials = self.session.trials
        self.session.tick(size, len(self.hashed) + len(self.errors))
        try:
            self._passing = []
            digests = [self._run(index, size, against) for index in range(len(trials))]
            self._note_changes(against or 0, size, digests)
            if size not in self.hashed:
                again = hash_output(trials[0].peek(size, again=True), None, self._remembered[0])
                self.hashed[size] = digests
                self.confirm(size, 0, again)
        except Unsupported:
            raise
        except Exception as error:
            # A model that squeezes its output is right at every size but 1.
            if isinstance(error, TaskError) and size > 1:
                raise
            logger.debug("size %d raised", size, exc_info=not self.errors)
            self.hashed.pop(size, None)
            self.note_error(size, error)
            return None
        for index, hashed in enumerate(digests):
            self.confirm(size, index, hashed)
        if len(self.hashed) == 1:
            self.check_untouched()
        return digests

    def note_error(self, size: int, error: Exception) -> None:
        is_out_of_memory = self.session.backend.is_out_of_memory(error)
        if is_out_of_memory:
            self._remembered = [Remembered(len(self._remembered)) for _ in self._remembered]
        self.session.note_error(error, good_size=min(self.hashed, default=None))
        kept = error.with_traceback(None) if self.errors else error
        if is_out_of_memory:
            self.end_rise(size, kept)
        else:
            self.errors[size] = kept

    def _run(self, trial: int, size: int, against: int | None) -> Hashed:
        output = self.session.trials[trial].peek(size)
        if not trial:
            self.shapes.note(output, size)
        hashed = hash_output(output, against, self._remembered[trial])
        held_size, held = self._held.pop(trial, (0, {}))
        if (
            held_size == against
            and held_size in self.hashed
            and not hashed.continues(self.hashed[held_size][trial])
        ):
            self._passing.append(_Passing(trial, held, output))
        if self._changed >= _HOLD_AFTER and fields.size_in_bytes(output) <= _HOLD_UP_TO:
            self._held[trial] = (size, output)
        return hashed

    def _note_changes(self, smaller: int, larger: int, digests: list[Hashed]) -> None:
        def shared(each: _Passing) -> tuple[Fields, Fields]:
            return fields.shared(each.before, smaller), fields.shared(each.after, smaller)

        def change(each: _Passing) -> Change | None:
            # Both are hashed again, since a workload that reuses its output buffer writes over them.
            wanted = self.hashed[smaller][each.trial].whole, digests[each.trial].whole
            is_intact = (hash_output(each.before).whole, hash_output(each.after).whole) == wanted
            return bits.change(*shared(each)) if is_intact else None

        passing, self._passing = self._passing, []
        if passing and not crowds.is_sampled(self._changed):
            worst = max(passing, key=lambda each: crowds.glance(*shared(each)))
            if found := change(worst):
                self.worst[smaller, larger] = worst.trial, found
        else:
            self.changes |= {(smaller, larger, each.trial): change(each) for each in passing}

    def repeats(self, size: int, trial: int, output: Fields) -> bool:
        return self.confirm(size, trial, hash_output(output, None, self._remembered[trial]))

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
