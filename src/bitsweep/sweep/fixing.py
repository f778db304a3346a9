"""The fourth pass: trying remedies on each series whose bits change, with the size or across a setting.

The invariant switch is tried first. Each series is then measured again with no remedy (its baseline), and under each
wrapper that suits it, all in one probe. Remedies that are settings come from the axes' declarations, and each takes a
probe of its own. Each answer is journalled as it comes, and only what the journal lacks is asked for.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.core.version import __version__
from bitsweep.method import magnitudes
from bitsweep.protocol import reasons
from bitsweep.protocol.fixing import (
    SWITCH_ON,
    Attempt,
    NewSettings,
    SettingsRequest,
    Symptoms,
    Wrapper,
    WrapperAttempts,
    WrapperRequest,
)
from bitsweep.protocol.journal import Examined, SettingsAttempted, WordedCause, WrappersAttempted
from bitsweep.protocol.outcomes import Lost, Ok, Outcome, Unsupported
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Crossing, Series
from bitsweep.store.state import SweepState
from bitsweep.sweep import explaining
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.remedy_ledger import Ledger, Tried, agree, judge, would_change
from bitsweep.text import names, remedies

CAPTION = "fixing"
_MOST_TOLD = 3


class _Herald:
    """Tells of the first remedy that holds for each of a few series, since trying the rest can take minutes."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._told: set[str] = set()

    def of_attempt(
        self, name: str, remedy: Wrapper | NewSettings, attempt: Attempt, baseline: Attempt
    ) -> None:
        state = self._sweep.state
        series = state.observed(name).series
        # For a crossing, or for what varies by process, it holds only once another probe agrees.
        if (
            attempt.failure
            or not _must_show(state, series)
            or name in self._told
            or len(self._told) == _MOST_TOLD
        ):
            return
        self._told.add(name)
        tried = judge(Tried(series, [], baseline, (), []), remedy, attempt, {})
        namer = names.Namer((point.task, point.settings) for point in state.plan.points)
        self._sweep.tell(remedies.first_to_hold(tried, series, namer(series, len(state.classes) > 1)))


def fix(sweep: Sweep) -> None:
    crossings: dict[str, list[Crossing]] = defaultdict(list)
    for crossing in sweep.state.differing_crossings():
        for name in crossing.series:
            crossings[name].append(crossing)
    every_series = [observation.series for observation in sweep.state.finished().values()]
    changing = [s for s in every_series if s.thresholds or s.id in crossings or s.nondeterministic_from]
    # No numeric remedy makes two computations agree.
    for listed in crossings.values():
        listed[:] = [crossing for crossing in listed if crossing.verdict != "not_rounding"]
    explaining.explain_thresholds(sweep, changing)
    fixer = _Fixer(sweep, crossings)
    fixer.try_wrappers(changing)
    fixer.try_settings()


class _Fixer:
    def __init__(self, sweep: Sweep, crossings: dict[str, list[Crossing]]) -> None:
        self._sweep, self._state, self._crossings = sweep, sweep.state, crossings
        self._ledger, self._herald = Ledger(sweep), _Herald(sweep)
        # How many settings each series still waits for.
        self._unanswered: Counter[str] = Counter()

    def try_wrappers(self, changing: list[Series]) -> None:
        requests = {}
        for series in changing:
            name, symptoms = series.id, _symptoms(self._state, series)
            only_crossings = not (series.thresholds or series.nondeterministic_from)
            stored = self._state.wrappers_attempted.get(name)
            if series.command:
                self._ledger.refuse(name, because("fix_command"))
            elif series.verdict == "not_rounding" or (only_crossings and not self._crossings[name]):
                self._ledger.refuse(name, because("not_rounding"))
            elif self._state.is_offline(name):
                self._ledger.could_not_try(name, because("fix_offline"))
            elif stored and stored.symptoms == _identify(symptoms):
                self._take_wrappers(name, stored.found)
            elif self._sweep.reaches(series.hardware):
                requests[name] = WrapperRequest(series=name, symptoms=symptoms)
                self._ledger.open.add(name)
            else:
                self._give_up(name, because("unreachable"))
        self._try_the_switch(requests)
        for name, outcome in self._sweep.ask(CAPTION, requests, self._take_interim):
            if isinstance(outcome, Ok):
                asked = _identify(requests[name].symptoms)
                self._sweep.record(WrappersAttempted(series=name, symptoms=asked, found=outcome.reply))
                if self._take_wrappers(name, outcome.reply):
                    self._ledger.record_with_partners(name)
                    if attempt := self._switch_attempt(name):
                        self._herald.of_attempt(name, SWITCH_ON, attempt, outcome.reply.baseline)
            else:
                self._ledger.tried.pop(name, None)
                self._give_up(name, because("told", message=outcome.reason))

    def _try_the_switch(self, coming: dict[str, WrapperRequest]) -> None:
        """Try it where wrappers are about to be. A series that is left out gets it with the other settings."""
        requests = {}
        for name, request in coming.items():
            series = self._state.observed(name).series
            offered = catalog.remedies(series.settings["framework"], series.settings["device"])
            is_due = SWITCH_ON.changes in offered and would_change(series, SWITCH_ON)
            if is_due and not _by_process(self._state, series) and not self._switch_attempt(name):
                requests[name] = SettingsRequest(
                    series=name, symptoms=request.symptoms, remedy=SWITCH_ON, baseline_seconds={}
                )
        for name, outcome in self._sweep.ask(CAPTION, requests):
            if isinstance(outcome, (Ok, Unsupported)):
                attempt, asked = _attempt(outcome), _identify(requests[name].symptoms)
                self._sweep.record(
                    SettingsAttempted(series=name, remedy=SWITCH_ON, attempt=attempt, ahead_of=asked)
                )

    def _switch_attempt(self, name: str) -> Attempt | None:
        """Find the attempt that was journalled ahead of a series' wrappers, for its present symptoms."""
        asked = _identify(_symptoms(self._state, self._state.observed(name).series))
        made = self._state.settings_attempted.get(name, ())
        return next((each.attempt for each in made if each.ahead_of == asked), None)

    def _give_up(self, name: str, reason: Reason) -> None:
        self._ledger.open.discard(name)
        self._ledger.could_not_try(name, reason)
        self._sweep.leave_undone(name, reason)

    def _tried(self, name: str, found: WrapperAttempts) -> Tried:
        series = self._state.observed(name).series
        return Tried(series, self._crossings[name], found.baseline, found.operators, list(found.attempts))

    def _take_interim(self, name: str, encoded: Any) -> None:
        """Keep a remedy that has held, while a probe tries the other wrappers."""
        so_far = records.decode(WrapperAttempts, encoded)
        own = self._ledger.tried[name] = self._tried(name, so_far)
        if first := self._switch_attempt(name):
            own.attempts.insert(0, (SWITCH_ON, first))
        self._ledger.record(name)
        for remedy, attempt in own.attempts:
            self._herald.of_attempt(name, remedy, attempt, so_far.baseline)

    def _take_wrappers(self, name: str, found: WrapperAttempts) -> bool:
        """Take in a series' journalled attempts, and tell whether they can test a remedy."""
        own = self._tried(name, found)
        if _must_show(self._state, own.series) and not found.baseline.failure:
            self._ledger.open.discard(name)
            self._ledger.could_not_try(name, because("fresh_trials_agree"))
            return False
        own.attempts += [(each.remedy, each.attempt) for each in self._state.settings_attempted[name]]
        self._ledger.tried[name] = own
        self._ledger.open.add(name)
        return True

    def try_settings(self) -> None:
        ledger, requests = self._ledger, []
        for name, own in ledger.tried.items():
            due = [remedy for remedy in _settings_to_try(own) if own.under(remedy) is None]
            if due and not self._sweep.reaches(own.series.hardware):
                self._sweep.leave_undone(name, because("unreachable"))
                continue
            symptoms, seconds = _symptoms(self._state, own.series), own.baseline.seconds
            requests += [
                SettingsRequest(series=name, symptoms=symptoms, remedy=remedy, baseline_seconds=seconds)
                for remedy in due
            ]
        self._unanswered = Counter(request.series for request in requests)
        ledger.open = set(self._unanswered)
        for name in ledger.tried:
            ledger.record(name)
        # What varies between processes is mended only if a second process agrees.
        to_repeat = {}
        for position, outcome in self._sweep.ask(CAPTION, dict(enumerate(requests))):
            request, attempt = requests[position], _attempt(outcome)
            if not attempt.failure and _by_process(self._state, ledger.tried[request.series].series):
                to_repeat[position] = attempt
            else:
                self._take_settings(request, outcome, attempt)
        twice = {position: replace(requests[position], apart=True) for position in to_repeat}
        for position, outcome in self._sweep.ask(CAPTION, twice):
            attempt, again = to_repeat[position], _attempt(outcome)
            if again.failure or not agree(attempt, again):
                attempt = replace(again, failure=again.failure or because("differs_by_process"))
            self._take_settings(requests[position], outcome, attempt)

    def _take_settings(self, request: SettingsRequest, outcome: Outcome[Attempt], attempt: Attempt) -> None:
        """One whose probe failed or was lost is shown as that and not journalled, so the next `fix` asks again."""
        name, own = request.series, self._ledger.tried[request.series]
        if isinstance(outcome, (Ok, Unsupported)):
            self._sweep.record(SettingsAttempted(series=name, remedy=request.remedy, attempt=attempt))
        elif isinstance(outcome, Lost):
            self._sweep.leave_undone(name, reasons.for_outcome(outcome))
        own.attempts.append((request.remedy, attempt))
        self._unanswered[name] -= 1
        if not self._unanswered[name]:
            self._ledger.open.discard(name)
        if not (attempt.failure and self._unanswered[name]):
            self._ledger.record_with_partners(name)
        self._herald.of_attempt(name, request.remedy, attempt, own.baseline)


def _identify(symptoms: Symptoms) -> str:
    """Name what a series' attempts were made for. Another release may have other remedies to try."""
    return records.identify([symptoms, __version__])


def _symptoms(state: SweepState, series: Series) -> Symptoms:
    causes = [cause for _, cause in sorted(state.threshold_causes.get(series.id, {}).items())]
    layers = (
        layer for cause in causes if isinstance(cause, (Examined, WordedCause)) for layer in cause.layers
    )
    return Symptoms(
        sizes=series.measured,
        thresholds=tuple((threshold.previous, threshold.size) for threshold in series.thresholds),
        period=series.pattern.period if series.pattern else None,
        largest=max((magnitudes.relative(threshold, series) for threshold in series.thresholds), default=0),
        flips=any(threshold.flip for threshold in series.thresholds),
        sensitive=state.observations[series.id].footprint.sensitive,
        varies_at=_varying_sizes(series, state.observed(series.id).variation),
        layers=tuple(dict.fromkeys(layers)),
    )


def _varying_sizes(series: Series, facts: VariationFacts | None) -> tuple[int, ...]:
    return tuple(sorted(filter(None, {series.nondeterministic_from, facts.size if facts else None})))


def _by_process(state: SweepState, series: Series) -> bool:
    facts = state.observed(series.id).variation
    return bool(facts and facts.between_processes)


def _must_show(state: SweepState, series: Series) -> bool:
    """Tell whether one probe can see the series' fault, so that a baseline without it can test nothing."""
    return not _by_process(state, series) if series.nondeterministic_from else bool(series.thresholds)


def _attempt(outcome: Outcome[Attempt]) -> Attempt:
    if isinstance(outcome, Ok):
        return outcome.reply
    return Attempt(failure=because("told", message=outcome.reason), measured=False)


def _settings_to_try(own: Tried) -> Iterator[NewSettings]:
    """Yield the axes' own remedies, then one value of each axis across which the series differs."""
    settings = own.series.settings
    candidates = [dict(changes) for changes in catalog.remedies(settings["framework"], settings["device"])]
    for crossing in own.crossings:
        axis = catalog.axis(crossing.axis)
        pinned = {crossing.axis: next(value for value in crossing.values if value is not None)}
        if axis and axis.can_be_pinned and pinned not in candidates:
            candidates.append(pinned)
    for remedy in map(NewSettings, candidates):
        if would_change(own.series, remedy) and all(_is_used(own, name) for name in remedy.changes):
            yield remedy


def _is_used(own: Tried, name: str) -> bool:
    """Tell whether the workload runs the operator that an axis is about, if it is about one."""
    settings = own.series.settings
    control = catalog.control(name, settings["framework"], settings["device"])
    needed = control.operator if control and name not in settings else None
    return needed is None or any(needed in operator for operator in own.operators)
