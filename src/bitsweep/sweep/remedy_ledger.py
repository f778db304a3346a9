"""Judging the attempts of `fix` as they come, and recording each series' remedies as soon as they change.

A remedy for a crossing holds only if it makes both sides agree, so an attempt on one series can also change what
is said of the series that it crosses. A remedy that has held is given up only for a measurement that shows otherwise.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.protocol.fixing import Attempt, NewSettings, Wrapper
from bitsweep.protocol.journal import TriedRemedies, TriedRemedy, WordedRemedies
from bitsweep.protocol.reasons import Reason, because
from bitsweep.results import Crossing, Series
from bitsweep.sweep.engine import Sweep


@dataclass
class Tried:
    """One series, and its attempts so far."""

    series: Series
    crossings: list[Crossing]
    baseline: Attempt
    operators: tuple[str, ...]
    attempts: list[tuple[Wrapper | NewSettings, Attempt]]

    @property
    def partners(self) -> list[str]:
        return [name for crossing in self.crossings for name in crossing.series if name != self.series.id]

    def under(self, remedy: Wrapper | NewSettings) -> Attempt | None:
        """Give the attempt under a remedy. Settings that would change nothing here leave the baseline."""
        if isinstance(remedy, NewSettings) and not would_change(self.series, remedy):
            return self.baseline
        return next((attempt for tried, attempt in self.attempts if tried == remedy), None)


class Ledger:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.tried: dict[str, Tried] = {}
        # The series that still wait for attempts.
        self.open: set[str] = set()

    def record_with_partners(self, name: str) -> None:
        for each in dict.fromkeys([name, *self.tried[name].partners]):
            if each in self.tried:
                self.record(each)

    def record(self, name: str) -> None:
        own, earlier = self.tried[name], self._sweep.state.remedies.get(name)
        partner_is_open = not self.open.isdisjoint(own.partners)
        judged = []
        for remedy, attempt in sorted(own.attempts, key=lambda each: _place_in_list(each[0])):
            entry = judge(own, remedy, attempt, self.tried)
            # It failed only by its crossings, and the other side may yet agree.
            if not (entry.failure and not attempt.failure and partner_is_open):
                judged.append(entry)
        is_whole = not any(each in self.open or each in self._sweep.undone for each in (name, *own.partners))
        if isinstance(earlier, WordedRemedies):
            if earlier.held and not is_whole:
                return
        elif earlier:
            judged = _keeping_what_held(earlier, judged, is_whole)
        if judged or name not in self.open:
            self._record_if_new(TriedRemedies(series=name, tried=tuple(judged)))

    def refuse(self, name: str, reason: Reason) -> None:
        self._record_if_new(TriedRemedies(series=name, refusal=reason))

    def could_not_try(self, name: str, reason: Reason) -> None:
        """Record why nothing was tried, unless that would take the place of remedies that were measured before."""
        earlier = self._sweep.state.remedies.get(name)
        if earlier is None or (isinstance(earlier, TriedRemedies) and earlier.refusal):
            self.refuse(name, reason)

    def _record_if_new(self, record: TriedRemedies) -> None:
        if records.encode(record) != records.encode(self._sweep.state.remedies.get(record.series)):
            self._sweep.record(record)


def _place_in_list(remedy: Wrapper | NewSettings) -> str:
    """Keep wrappers first and in their order, and sort settings, whose probes answer in any."""
    return repr(remedy.changes) if isinstance(remedy, NewSettings) else ""


def _keeping_what_held(
    earlier: TriedRemedies, judged: list[TriedRemedy], is_whole: bool
) -> list[TriedRemedy]:
    """Put back each remedy that held before and could not be tried now or, unless `is_whole`, has not been yet."""
    held = [entry for entry in earlier.tried if not entry.failure]
    merged = [
        entry if entry.measured else next((old for old in held if old.remedy == entry.remedy), entry)
        for entry in judged
    ]
    untried = [old for old in held if not is_whole and all(old.remedy != entry.remedy for entry in judged)]
    return [*merged, *untried]


def would_change(series: Series, remedy: NewSettings) -> bool:
    """Tell whether these settings can take effect in a series, and are not in force already."""
    framework, device = series.settings["framework"], series.settings["device"]
    for name, value in remedy.changes.items():
        axis, control = catalog.axis(name), catalog.control(name, framework, device)
        if not (axis and control and axis.belongs(value, device) and control.can_change(series.effective)):
            return False
        if not catalog.reaches(name, series.settings):
            return False
    return any(
        series.effective.get(name, series.settings.get(name)) != v for name, v in remedy.changes.items()
    )


def agree(a: Attempt, b: Attempt | None) -> bool | None:
    """Compare two attempts' bits; None unless both were measured at a common size."""
    common = a.digests.keys() & b.digests.keys() if b else ()
    return all(a.digests[size] == b.digests[size] for size in common) if b and common else None


def judge(
    own: Tried, remedy: Wrapper | NewSettings, attempt: Attempt, tried: dict[str, Tried]
) -> TriedRemedy:
    sides: dict[bool | None, list[tuple[str, Any]]] = defaultdict(list)
    for crossing in own.crossings:
        side = 1 - crossing.series.index(own.series.id)
        other = tried.get(crossing.series[side])
        # Trials that agree with no remedy cannot test one.
        if other and not agree(own.baseline, other.baseline):
            sides[agree(attempt, other.under(remedy))].append((crossing.axis, crossing.values[side]))
    judged = TriedRemedy(
        remedy=remedy,
        code=attempt.code,
        failure=attempt.failure,
        measured=attempt.measured,
        trials=attempt.trials,
        slowdowns={size: seconds / own.baseline.seconds[size] for size, seconds in attempt.seconds.items()},
        unverified=attempt.unverified,
        uncovered=attempt.uncovered,
        still_changes_at=attempt.still_changes_at,
        agrees=tuple(sides[True]),
        differs=tuple(sides[False]),
    )
    if judged.failure or own.series.thresholds or own.series.nondeterministic_from or judged.agrees:
        return judged
    if judged.differs:
        return replace(judged, failure=because("still_differs", others=judged.differs))
    return replace(judged, failure=because("nothing_to_compare"), measured=False)
