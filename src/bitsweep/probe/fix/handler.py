"""The "fix" job: a series measured again, at every size and on fresh trials, under remedies."""

from __future__ import annotations

import shlex
import statistics
import time
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise

from bitsweep.core import ranges, records
from bitsweep.method import bits
from bitsweep.probe import snippets
from bitsweep.probe.explain import calls
from bitsweep.probe.fix import wrappers
from bitsweep.probe.measure import dependence
from bitsweep.probe.measure.cells import Cells, Mutated, stored_digest
from bitsweep.probe.serve import describe
from bitsweep.probe.session import Probe, Session
from bitsweep.probe.target.trial import Output
from bitsweep.protocol.fixing import Attempt, Request
from bitsweep.protocol.jobs import Job
from bitsweep.text import phrases

# Far past the numbers of the trials that found the thresholds and confirmed the crossings.
_FIRST_TRIAL = 1_000_000
_TIMED_FOR, _LEAST_CALLS = 0.05, 3
# A remedy this many times slower is dropped if measuring it would take this many seconds.
_HOPELESS, _PATIENCE = 5, 60
# Padding and tiling may move the result by rounding: this many epsilons, or times the series' own change.
_ORDINARY_EPS, _SLACK = 64, 16
_NO_GUARANTEE = "as observed only, since rounding from float64 makes a change rare and not impossible"


class _Fails(Exception):
    pass


def handle(job: Job, probe: Probe) -> list[Attempt]:
    request = records.decode(Request, job.payload["request"])
    with probe.session(job, range(_FIRST_TRIAL, _FIRST_TRIAL + job.trials)) as session:
        bench = _Bench(session, request)
        if request.changed:
            name = phrases.settings({name: job.settings[name] for name in request.changed})
            attempts = [bench.attempt(Attempt(name=name, code=_code(job, list(request.changed))))]
        else:
            attempts = bench.wrapped()
    if unverified := [name for name in request.changed if name in session.unverified]:
        caveat = f"{phrases.listed(unverified)} could not be shown to reach the computation"
        return [replace(attempts[0], caveat=caveat)]
    return attempts


def _code(job: Job, names: list[str]) -> str | None:
    variables = snippets.environment(job.settings, names)
    shell = [
        f"unset {k}" if text is None else f"export {k}={shlex.quote(text)}" for k, text in variables.items()
    ]
    lines = [
        *(f"{line}  # in the shell, before Python starts" for line in shell),
        *snippets.statements(job.settings, names),
    ]
    return "\n".join([*lines, *snippets.kernel_lines(job.settings, names)]) or None


class _Bench:
    def __init__(self, session: Session, request: Request) -> None:
        self._session, self._request = session, request
        self._first = session.trials[0]
        self._sizes = ranges.expand(request.sizes)
        self._timed = sorted({self._sizes[0], self._sizes[len(self._sizes) // 2], self._sizes[-1]})
        self._plain_seconds = request.seconds
        for trial in session.trials:
            trial.careful = False

    def wrapped(self) -> list[Attempt]:
        """The series with no remedy, and then with wrappers if that still shows what is to be mended."""
        plain = self.attempt(Attempt(name="no remedy"))
        self._plain_seconds = self._seconds()
        attempts = [replace(plain, seconds=self._plain_seconds, attends=self._attends())]
        if self._request.thresholds and not plain.failure:
            return attempts
        outputs = {size: self._first.keep(size) for size in self._timed}
        is_module = self._session.backend.is_module(self._first.workload.fn)
        for ladder in [] if self._first.iterates else wrappers.ladders(self._first, self._request):
            for wrapper in ladder:
                widens = wrapper.function == "widen"
                blank = Attempt(
                    name=wrapper.name, code=wrapper.code(is_module), caveat=_NO_GUARANTEE if widens else None
                )
                attempts.append(self.attempt(blank, wrapper, None if widens else outputs))
                if not attempts[-1].failure:
                    break
        return attempts

    def _attends(self) -> bool:
        if self._session.backend.name != "torch":
            return False
        from bitsweep.frameworks.torch.modes import Operators

        arguments = calls.arguments(self._first, self._sizes[0])
        with Operators() as seen:
            self._first.workload.fn(*arguments)
        return any("attention" in name for name in seen.names)

    def attempt(
        self, blank: Attempt, wrapper: wrappers.Wrapper | None = None, plain: dict[int, Output] | None = None
    ) -> Attempt:
        """`plain` are outputs that the remedy must come close to."""
        try:
            with wrapper.applied(self._session.trials) if wrapper else nullcontext():
                return self._measure(replace(blank, trials=len(self._session.trials)), plain or {})
        except Mutated:
            # As when a series is first measured: restoring before each call starts once it is seen to be needed.
            for trial in self._session.trials:
                trial.careful = True
            return self.attempt(blank, wrapper, plain)
        except _Fails as failure:
            return replace(blank, failure=str(failure))
        except Exception as error:
            self._session.raised = True
            return replace(blank, failure=f"it raised {describe(error)}")

    def _measure(self, blank: Attempt, plain: dict[int, Output]) -> Attempt:
        cells = Cells(self._session)
        for previous, size in self._request.thresholds:
            self._compare(cells, previous, size)
        self._check_meaning(plain)
        seconds = self._seconds()
        slowdown = sum(seconds.values()) / sum((self._plain_seconds or seconds).values())
        runs = len(self._sizes) * (len(self._session.trials) + 1)
        if slowdown > _HOPELESS and statistics.mean(seconds.values()) * runs > _PATIENCE:
            return replace(
                blank, failure=f"at {slowdown:.0f}× the time it is too slow to measure", measured=False
            )
        cells.measure(self._sizes[0])
        for previous, size in pairwise(self._sizes):
            self._compare(cells, previous, size)
        self._check(cells)
        position, others = (
            dependence.measure(self._session, self._sizes) if self._request.thresholds else (None, None)
        )
        if position or others:
            raise _Fails(f"a row's bits depend on {'its position' if position else 'the other rows'}")
        digests = {size: stored_digest(cells.hashed[size]) for size in self._sizes}
        return replace(blank, seconds=seconds, digests=digests)

    def _compare(self, cells: Cells, previous: int, size: int) -> None:
        if cells.differing(previous, size) or cells.errors or cells.unstable:
            self._check(cells)
            raise _Fails(f"the bits change at {self._first.workload.label} {size}")

    def _check(self, cells: Cells) -> None:
        cells.check_untouched()
        for size, error in cells.errors.items():
            raise _Fails(f"at {self._first.workload.label} {size} it raised {describe(error)}")
        for size in cells.unstable:
            raise _Fails(f"the bits do not repeat at {self._first.workload.label} {size}")

    def _check_meaning(self, plain: dict[int, Output]) -> None:
        """Padding that reaches the result would be steady, and wrong."""
        allowed = max(_ORDINARY_EPS, _SLACK * self._request.max_eps)
        for size, output in plain.items():
            self._session.tick(size, 0)
            change = bits.change(output, self._first.run(size))
            if change and (
                change.discrete or change.difference.nonfinite or (change.difference.max_eps or 0) > allowed
            ):
                raise _Fails("it changes the result by more than rounding")

    def _seconds(self) -> dict[int, float]:
        return {size: self._time(size) for size in self._timed}

    def _time(self, size: int) -> float:
        """The quickest of some calls, which is the least disturbed by whatever else the node does."""
        trial = self._first
        waits = trial.backend.device == "cpu" and trial.backend.name in ("torch", "numpy")
        # One thread's own time is not stretched by the other probes on the node.
        clock = time.thread_time if waits and trial.backend.threads() == 1 else time.perf_counter
        times: list[float] = []
        end = time.perf_counter() + _TIMED_FOR
        while len(times) < _LEAST_CALLS or time.perf_counter() < end:
            self._session.tick(size, 0)
            # Of an iteration, one step is timed.
            arguments = calls.arguments(trial, 1) if trial.iterates else trial.prepare(size)
            start = clock()
            output = trial.workload.fn(*arguments)
            if not waits:  # Only reading the output waits for a device.
                trial.reader.read(output, size)
            times.append(max(clock() - start, 1e-9))
        return min(times)
