"""A series measured again, at every size and on fresh trials, under remedies.

A remedy holds only if no size changes the bits, no row's rounding depends on its position or on the other rows,
and the result is still the same but for rounding. The known thresholds are tried first, since a remedy that
fails usually does so there, and that saves measuring the other sizes.
"""

from __future__ import annotations

import functools
import logging
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import pairwise

from bitsweep.axes import snippets
from bitsweep.core import ranges
from bitsweep.method import bits, verdicts
from bitsweep.method.bits import Fields
from bitsweep.probe.failures import describe
from bitsweep.probe.measure import dependence
from bitsweep.probe.measure.cells import Cells, Mutated, stored_digest
from bitsweep.probe.process import Probe
from bitsweep.probe.session import Session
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


def _fresh_session(job: Job, probe: Probe) -> AbstractContextManager[Session]:
    return probe.session(job, range(_FIRST_TRIAL, _FIRST_TRIAL + job.trials))


def try_settings(request: SettingsRequest, job: Job, probe: Probe) -> Attempt:
    """Measure under the job's settings, which hold the remedy's."""
    changed = list(request.remedy.changes)
    with _fresh_session(job, probe) as session:
        attempt = _Attempts(session, request.symptoms, request.baseline_seconds).make()
    unverified = tuple(name for name in changed if name in session.unverified)
    return replace(attempt, code=snippets.to_paste(job.settings, changed), unverified=unverified)


def try_wrappers(request: WrapperRequest, job: Job, probe: Probe) -> WrapperAttempts:
    with _fresh_session(job, probe) as session:
        first, symptoms = session.trials[0], request.symptoms
        attempts = _Attempts(session, symptoms, {})
        baseline = attempts.baseline()
        operators = tuple(sorted(first.tracing.operators(symptoms.sizes[0][0]))) if first.tracing else ()
        # With nothing left to mend, a wrapper would seem to hold.
        shows = baseline.failure or not symptoms.thresholds
        return WrapperAttempts(
            baseline=baseline, operators=operators, attempts=attempts.wrapped() if shows else ()
        )


class _Attempts:
    def __init__(self, session: Session, symptoms: Symptoms, baseline_seconds: dict[int, float]) -> None:
        self._session, self._symptoms, self._baseline_seconds = session, symptoms, baseline_seconds
        self._first = session.trials[0]
        self._sizes = ranges.expand(symptoms.sizes)
        self._timed = sorted({self._sizes[0], self._sizes[len(self._sizes) // 2], self._sizes[-1]})
        session.restore_before_calls(False)

    def baseline(self) -> Attempt:
        """Measure with no remedy. It is timed even if it fails, as it usually does."""
        attempt = self.make()
        self._baseline_seconds = self._seconds()
        return replace(attempt, seconds=self._baseline_seconds)

    def wrapped(self) -> tuple[tuple[Wrapper, Attempt], ...]:
        wrapping = self._first.wrapping
        if wrapping is None:
            return ()
        plain = {size: self._first.keep(size) for size in self._timed}
        attempts = []
        for kind in wrapping.candidates(self._symptoms):
            for wrapper in kind:
                applied = functools.partial(wrapping.applied, wrapper, self._session.trials)
                # Widening rightly moves the result, by as much as it was wrong.
                attempt = self.make(applied, {} if wrapper.function == "widen" else plain)
                attempts.append((wrapper, replace(attempt, code=wrapping.code(wrapper))))
                if not attempt.failure:
                    break
        return tuple(attempts)

    def make(
        self,
        applied: Callable[[], AbstractContextManager[None]] = nullcontext,
        plain: dict[int, Fields] | None = None,
    ) -> Attempt:
        """Make one attempt inside `applied()`. `plain` holds outputs, by size, that it must come close to."""
        try:
            with applied():
                return self._measure(plain or {})
        except Mutated:
            # As when a series is first measured, restoring starts once it is seen to be needed.
            self._session.restore_before_calls(True)
            return self.make(applied, plain)
        except NoFinding as failure:
            return Attempt(failure=failure.reason)
        except Exception as error:
            logger.debug("an attempt raised", exc_info=True)
            self._session.raised = True
            return Attempt(failure=because("raised", error=describe(error)))

    def _measure(self, plain: dict[int, Fields]) -> Attempt:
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
        digests = {size: stored_digest(cells.hashed[size]) for size in self._sizes}
        return Attempt(trials=trials, seconds=seconds, digests=digests)

    def _check_meaning(self, plain: dict[int, Fields]) -> None:
        """Refuse a remedy that changes the result. Padding that reaches it would be steady, and wrong."""
        allowed = max(verdicts.ORDINARY_EPS, _SLACK * self._symptoms.max_eps)
        for size, output in plain.items():
            self._session.tick(size, 0)
            change = bits.change(output, self._first.run(size))
            if change and (
                change.discrete or change.difference.nonfinite or (change.difference.max_eps or 0) > allowed
            ):
                raise NoFinding(because("changes_result"))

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
