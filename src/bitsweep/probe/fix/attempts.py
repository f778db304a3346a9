"""A series measured again under remedies, at every size: on the trials that found its fault, and on fresh ones.

A remedy holds only if no size changes the bits, no row's rounding depends on its position or on the other rows,
and the result is still the same but for rounding. The known thresholds are tried first, since a remedy that
fails usually does so there, and that saves measuring the other sizes.

For a series that does not repeat its bits, a remedy holds if many calls in a row agree.
"""

from __future__ import annotations

import functools
import logging
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from bitsweep.axes import snippets
from bitsweep.core import ranges
from bitsweep.method import bits, fields
from bitsweep.method.bits import Change
from bitsweep.method.fields import Fields
from bitsweep.probe.failures import describe
from bitsweep.probe.measure import controls, dependence, rare, variation
from bitsweep.probe.measure.cells import Cells, Mutated
from bitsweep.probe.measure.digests import stored_digest
from bitsweep.probe.process import Probe
from bitsweep.probe.session import Session
from bitsweep.protocol.experiments import Experiment
from bitsweep.protocol.fixing import (
    Attempt,
    SettingsRequest,
    Symptoms,
    Wrapper,
    WrapperAttempts,
    WrapperRequest,
)
from bitsweep.protocol.jobs import Job
from bitsweep.protocol.reasons import NoFinding, because

logger = logging.getLogger(__name__)

# Far past the numbers of the trials that found the thresholds and confirmed the crossings.
_FIRST_TRIAL = 1_000_000
_TIMED_FOR, _LEAST_CALLS = 0.05, 3
# A remedy this many times slower is dropped if measuring it would take this many seconds.
_HOPELESS, _PATIENCE = 5, 60
# Padding and tiling may move the result by ordinary rounding, or by this many times the series' own change.
_SLACK = 16


def _session(job: Job, probe: Probe) -> AbstractContextManager[Session]:
    fresh = range(_FIRST_TRIAL, _FIRST_TRIAL + -(-job.trials // 2))
    return probe.session(job, [*range(job.trials), *fresh])


def try_settings(request: SettingsRequest, job: Job, probe: Probe) -> Attempt:
    """Measure under the job's settings, which hold the remedy's."""
    changed = list(request.remedy.changes)
    with _session(job, probe) as session:
        attempt = _Attempts(session, job, request.symptoms, request.baseline_seconds).make()
        if not attempt.failure or attempt.failure.kind not in ("raised", "raised_at_size"):
            attempt = replace(attempt, uncovered=session.uncovered(ranges.expand(request.symptoms.sizes)))
    unverified = tuple(name for name in changed if name in session.unverified)
    return replace(attempt, code=snippets.to_paste(job.settings, changed), unverified=unverified)


def try_wrappers(request: WrapperRequest, job: Job, probe: Probe) -> WrapperAttempts:
    with _session(job, probe) as session:
        first, symptoms = session.trials[0], request.symptoms
        attempts = _Attempts(session, job, symptoms, {})
        baseline = attempts.baseline()
        operators = tuple(sorted(first.tracing.operators(symptoms.sizes[0][0]))) if first.tracing else ()
        # With nothing left to mend, a wrapper would seem to hold.
        shows = (baseline.failure or not symptoms.thresholds) and not symptoms.varies_at
        found = WrapperAttempts(baseline=baseline, operators=operators)
        if shows:
            probe.channel.interim(found)
        for wrapper, attempt in attempts.wrapped() if shows else ():
            found = replace(found, attempts=(*found.attempts, (wrapper, attempt)))
            if not attempt.failure:
                probe.channel.interim(found)
        return found


class _Plain(NamedTuple):
    """One size's output with no remedy; and in float64, if it has integers or text and can be widened."""

    output: Fields
    wide: Fields | None


class _Attempts:
    def __init__(
        self, session: Session, job: Job, symptoms: Symptoms, baseline_seconds: dict[int, float]
    ) -> None:
        self._own, self._symptoms, self._baseline_seconds = session, symptoms, baseline_seconds
        self._session = rare.with_sensitive(session, symptoms.sensitive, job.sizes[-1][1])
        self._first = session.trials[0]
        self._sizes = ranges.expand(symptoms.sizes)
        self._timed = sorted({self._sizes[0], self._sizes[len(self._sizes) // 2], self._sizes[-1]})
        self._session.restore_before_calls(False)

    def baseline(self) -> Attempt:
        """Measure with no remedy. It is timed even if it fails, as it usually does."""
        attempt = self.make()
        self._baseline_seconds = self._seconds()
        return replace(attempt, seconds=self._baseline_seconds)

    def wrapped(self) -> Iterator[tuple[Wrapper, Attempt]]:
        wrapping = self._first.wrapping
        if wrapping is None:
            return
        plain = {size: _Plain(self._first.keep(size), self._in_float64(size)) for size in self._timed}
        for kind in wrapping.candidates(self._symptoms, self._own.trials):
            for wrapper in kind:
                applied = functools.partial(wrapping.applied, wrapper, self._session.trials)
                # Widening rightly moves the result, by as much as it was wrong.
                attempt = self.make(applied, {} if wrapper.function == "widen" else plain)
                logger.debug("%s: %s", wrapper, attempt.failure or "held")
                yield wrapper, replace(attempt, code=wrapping.code(wrapper))
                if not attempt.failure:
                    break

    def make(
        self,
        applied: Callable[[], AbstractContextManager[None]] = nullcontext,
        plain: dict[int, _Plain] | None = None,
    ) -> Attempt:
        """Make one attempt inside `applied()`. `plain` holds outputs, by size, that it must come close to."""
        try:
            with applied():
                self._session.backend.runner.start_over(self._sizes)
                return self._measure(plain or {})
        except Mutated:
            # As when a series is first measured, restoring starts once it is seen to be needed.
            self._session.restore_before_calls(True)
            return self.make(applied, plain)
        except NoFinding as failure:
            return Attempt(failure=failure.reason)
        except Exception as error:
            logger.debug("an attempt raised", exc_info=True)
            self._own.note_error(error)
            return Attempt(failure=because("raised", error=describe(error)))

    def _measure_repeats(self) -> Attempt:
        for size in self._symptoms.varies_at:
            if variation.change_between_calls(self._session, size):
                Cells(self._session).check_untouched()
                raise NoFinding(because("does_not_repeat", size=size))
        cells = Cells(self._session)
        left = cells.walk(self._sizes)
        _check(cells)
        return replace(self._held(cells, self._seconds()), still_changes_at=left[0][1] if left else None)

    def _held(self, cells: Cells, seconds: dict[int, float]) -> Attempt:
        # Two series have different sensitive trials, so those are no part of what they are compared by.
        digests = {size: stored_digest(cells.hashed[size][: len(self._own.trials)]) for size in self._sizes}
        return Attempt(trials=len(self._session.trials), seconds=seconds, digests=digests)

    def _measure(self, plain: dict[int, _Plain]) -> Attempt:
        if self._symptoms.varies_at:
            return self._measure_repeats()
        cells, trials = Cells(self._session), len(self._session.trials)
        for previous, size in self._symptoms.thresholds:
            _compare(cells, previous, size)
        self._check_meaning(plain)
        seconds = self._seconds()
        slowdown = sum(seconds.values()) / sum((self._baseline_seconds or seconds).values())
        if (
            slowdown > _HOPELESS
            and statistics.mean(seconds.values()) * len(self._sizes) * (trials + 1) > _PATIENCE
        ):
            return Attempt(
                failure=because("too_slow_to_measure", slowdown=slowdown), measured=False, trials=trials
            )
        cells.measure(self._sizes[0])
        for previous, size in pairwise(self._sizes):
            _compare(cells, previous, size)
        _check(cells)
        if self._symptoms.thresholds:
            depends = dependence.measure(self._session, self._sizes, rounding_only=True)
            if any(depends):
                raise NoFinding(
                    because("depends_on_position" if depends.on_position else "depends_on_other_rows")
                )
        return self._held(cells, seconds)

    def _in_float64(self, size: int) -> Fields | None:
        if all(fields.is_float(field.data) for field in self._first.run(size).values()):
            return None
        runs = controls.run(self._session, self._first, Experiment(wide=True), [size])
        return runs[0].output if runs else None

    def _check_meaning(self, plain: dict[int, _Plain]) -> None:
        """Refuse a remedy that changes the result. Padding that reaches it would be steady, and wrong."""
        own = bits.epsilon(self._session.backend.dtype)
        for size, (output, wide) in plain.items():
            self._session.tick(size, 0)
            change = bits.change(output, self._first.run(size))
            if change is None:
                continue
            is_far = any(
                part
                > max(
                    bits.ORDINARY_EPS * epsilon,
                    min(bits.ORDINARY_EPS * own, bits.GROSS),
                    _SLACK * self._symptoms.largest,
                )
                for _, part, epsilon in change.floats
            )
            if (
                is_far
                or change.difference.nonfinite
                or change.difference.shapes
                or not self._is_near_tie(change, size, wide)
            ):
                raise NoFinding(because("changes_result", size=size))

    def _is_near_tie(self, change: Change, size: int, wide: Fields | None) -> bool:
        """Tell whether a flip, if there is one, is rounding's. A remedy that stops tokens flipping must change some."""
        flip = change.difference.flip
        if flip is None or (flip.margins and any(flip.margins)):
            return True
        if wide and (now := self._in_float64(size)):
            widened = bits.change(wide, now)
            if not (widened and widened.flipped):
                return True
            if controls.watch(self._session, size).all_visible:
                return False
        return self._symptoms.flips

    def _seconds(self) -> dict[int, float]:
        return {size: self._time(size) for size in self._timed}

    def _time(self, size: int) -> float:
        """Take the quickest of some calls, which is the least disturbed by whatever else the node does."""
        times: list[float] = []
        end = time.perf_counter() + _TIMED_FOR
        while len(times) < _LEAST_CALLS or time.perf_counter() < end:
            self._session.tick(size, 0)
            times.append(max(self._first.seconds(size), 1e-9))
        return min(times)


def _compare(cells: Cells, previous: int, size: int) -> None:
    if cells.differing(previous, size) or cells.errors or cells.unstable:
        _check(cells)
        raise NoFinding(because("bits_change", size=size))


def _check(cells: Cells) -> None:
    cells.check_untouched()
    for size, error in cells.errors.items():
        raise NoFinding(because("raised_at_size", size=size, error=describe(error)))
    for size in cells.unstable:
        raise NoFinding(because("does_not_repeat", size=size))
