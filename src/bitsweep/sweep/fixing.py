"""The fourth pass: trying remedies on each series whose bits change, with the size or across a setting.

Each series is first measured again with no remedy (its baseline), and then under each wrapper
that suits it, all in one probe. Remedies that are settings come from the axes' declarations, and each takes a
probe of its own. Last, the driver compares the series of each crossing under the same remedy, since a remedy
for a crossing holds only if it makes both sides agree.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from bitsweep.axes import catalog
from bitsweep.core import records
from bitsweep.method import bits
from bitsweep.protocol.fixing import (
    Attempt,
    NewSettings,
    SettingsRequest,
    Symptoms,
    Wrapper,
    WrapperAttempts,
    WrapperRequest,
)
from bitsweep.protocol.journal import Examined, TriedRemedies, TriedRemedy, WordedCause
from bitsweep.protocol.outcomes import Ok, Outcome
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.settings import float_type
from bitsweep.protocol.variation import VariationFacts
from bitsweep.results import Crossing, Series, Threshold
from bitsweep.store.state import SweepState
from bitsweep.sweep import explaining
from bitsweep.sweep.engine import Sweep
from bitsweep.text import names, remedies

CAPTION = "fixing"
_MOST_TOLD = 3


@dataclass
class _Tried:
    """One series, and its attempts so far."""

    series: Series
    crossings: list[Crossing]
    baseline: Attempt
    operators: tuple[str, ...]
    attempts: list[tuple[Wrapper | NewSettings, Attempt]]

    def under(self, remedy: Wrapper | NewSettings) -> Attempt | None:
        """Give the attempt under a remedy. Settings that would change nothing here leave the baseline."""
        if isinstance(remedy, NewSettings) and not _would_change(self.series, remedy):
            return self.baseline
        return next((attempt for tried, attempt in self.attempts if tried == remedy), None)


class _Herald:
    """Tells of the first remedy that holds for each of a few series, since trying the rest can take minutes."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._told: set[str] = set()

    def of_wrappers(self, name: str, encoded: Any) -> None:
        so_far = records.decode(WrapperAttempts, encoded)
        self.of_attempt(name, *so_far.attempts[-1], so_far.baseline)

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
        tried = _judge(_Tried(series, [], baseline, (), []), remedy, attempt, {})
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
    herald = _Herald(sweep)
    tried = _try_wrappers(sweep, changing, crossings, herald)
    _try_settings(sweep, tried, herald)
    for name, own in tried.items():
        judged = tuple(_judge(own, remedy, attempt, tried) for remedy, attempt in own.attempts)
        sweep.record(TriedRemedies(series=name, tried=judged))


def _refuse(sweep: Sweep, series: Series, reason: Reason) -> None:
    sweep.record(TriedRemedies(series=series.id, refusal=reason))


def _could_not_try(sweep: Sweep, series: Series, reason: Reason) -> None:
    """Record why no probe answered, unless that would take the place of remedies that were measured before."""
    earlier = sweep.state.remedies.get(series.id)
    if earlier is None or (isinstance(earlier, TriedRemedies) and earlier.refusal):
        _refuse(sweep, series, reason)


def _symptoms(state: SweepState, series: Series) -> Symptoms:
    causes = [cause for _, cause in sorted(state.threshold_causes.get(series.id, {}).items())]
    layers = (
        layer for cause in causes if isinstance(cause, (Examined, WordedCause)) for layer in cause.layers
    )
    return Symptoms(
        sizes=series.measured,
        thresholds=tuple((threshold.previous, threshold.size) for threshold in series.thresholds),
        period=series.pattern.period if series.pattern else None,
        largest=max((_relative(threshold, series) for threshold in series.thresholds), default=0),
        flips=any(threshold.flip for threshold in series.thresholds),
        sensitive=state.observations[series.id].footprint.sensitive,
        varies_at=_varying_sizes(series, state.observed(series.id).variation),
        layers=tuple(dict.fromkeys(layers)),
    )


def _relative(threshold: Threshold, series: Series) -> float:
    """Give a threshold's change as a part of its field's largest value."""
    own = (
        [dtype for name, dtype in series.output.dtypes.items() if name in threshold.fields]
        if series.output
        else []
    )
    types = [threshold.computed_in, *(threshold.dtypes or ()), *own]
    epsilon = max(
        (bits.epsilon(dtype) for dtype in types if dtype and "float" in dtype),
        default=bits.epsilon(float_type(series)),
    )
    return (threshold.max_eps or 0) * epsilon


def _varying_sizes(series: Series, facts: VariationFacts | None) -> tuple[int, ...]:
    return tuple(sorted(filter(None, {series.nondeterministic_from, facts.size if facts else None})))


def _by_process(state: SweepState, series: Series) -> bool:
    facts = state.observed(series.id).variation
    return bool(facts and facts.between_processes)


def _try_wrappers(
    sweep: Sweep, changing: list[Series], crossings: dict[str, list[Crossing]], herald: _Herald
) -> dict[str, _Tried]:
    requests = {}
    for series in changing:
        only_crossings = not (series.thresholds or series.nondeterministic_from)
        if series.verdict == "not_rounding" or (only_crossings and not crossings[series.id]):
            _refuse(sweep, series, because("not_rounding"))
        elif not sweep.reaches(series.hardware):
            is_offline = sweep.state.classes[series.hardware or ""].offline
            _could_not_try(sweep, series, because("fix_offline" if is_offline else "unreachable"))
        else:
            requests[series.id] = WrapperRequest(series=series.id, symptoms=_symptoms(sweep.state, series))
    tried = {}
    for name, outcome in sweep.ask(CAPTION, requests, herald.of_wrappers):
        series = sweep.state.observed(name).series
        if not isinstance(outcome, Ok):
            _could_not_try(sweep, series, because("told", message=outcome.reason))
        elif _must_show(sweep.state, series) and not outcome.reply.baseline.failure:
            _refuse(sweep, series, because("fresh_trials_agree"))
        else:
            reply = outcome.reply
            tried[name] = _Tried(
                series, crossings[name], reply.baseline, reply.operators, list(reply.attempts)
            )
    return tried


def _must_show(state: SweepState, series: Series) -> bool:
    """Tell whether one probe can see the series' fault, so that a baseline without it can test nothing."""
    return not _by_process(state, series) if series.nondeterministic_from else bool(series.thresholds)


def _try_settings(sweep: Sweep, tried: dict[str, _Tried], herald: _Herald) -> None:
    requests = [
        SettingsRequest(
            series=name,
            symptoms=_symptoms(sweep.state, own.series),
            remedy=remedy,
            baseline_seconds=own.baseline.seconds,
        )
        for name, own in tried.items()
        for remedy in _settings_to_try(own)
    ]
    attempts = {}
    for position, outcome in sweep.ask(CAPTION, dict(enumerate(requests))):
        name, remedy, attempts[position] = (
            requests[position].series,
            requests[position].remedy,
            _attempt(outcome),
        )
        herald.of_attempt(name, remedy, attempts[position], tried[name].baseline)
    # What varies between processes is mended only if a second process agrees.
    twice = {
        position: replace(request, apart=True)
        for position, request in enumerate(requests)
        if not attempts[position].failure and _by_process(sweep.state, tried[request.series].series)
    }
    for position, outcome in sweep.ask(CAPTION, twice):
        again = _attempt(outcome)
        if again.failure or not _agree(attempts[position], again):
            attempts[position] = replace(again, failure=again.failure or because("differs_by_process"))
    for position, request in enumerate(requests):
        tried[request.series].attempts.append((request.remedy, attempts[position]))


def _attempt(outcome: Outcome[Attempt]) -> Attempt:
    if isinstance(outcome, Ok):
        return outcome.reply
    return Attempt(failure=because("told", message=outcome.reason), measured=False)


def _settings_to_try(own: _Tried) -> Iterator[NewSettings]:
    """Yield the axes' own remedies, then one value of each axis across which the series differs."""
    settings = own.series.settings
    candidates = [dict(changes) for changes in catalog.remedies(settings["framework"], settings["device"])]
    for crossing in own.crossings:
        axis = catalog.axis(crossing.axis)
        pinned = {crossing.axis: next(value for value in crossing.values if value is not None)}
        if axis and axis.can_be_pinned and pinned not in candidates:
            candidates.append(pinned)
    for remedy in map(NewSettings, candidates):
        if _would_change(own.series, remedy) and all(_is_used(own, name) for name in remedy.changes):
            yield remedy


def _would_change(series: Series, remedy: NewSettings) -> bool:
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


def _is_used(own: _Tried, name: str) -> bool:
    """Tell whether the workload runs the operator that an axis is about, if it is about one."""
    settings = own.series.settings
    control = catalog.control(name, settings["framework"], settings["device"])
    needed = control.operator if control and name not in settings else None
    return needed is None or any(needed in operator for operator in own.operators)


def _agree(a: Attempt, b: Attempt | None) -> bool | None:
    """Compare two attempts' bits; None unless both were measured at a common size."""
    common = a.digests.keys() & b.digests.keys() if b else ()
    return all(a.digests[size] == b.digests[size] for size in common) if b and common else None


def _judge(
    own: _Tried, remedy: Wrapper | NewSettings, attempt: Attempt, tried: dict[str, _Tried]
) -> TriedRemedy:
    sides: dict[bool | None, list[tuple[str, Any]]] = defaultdict(list)
    for crossing in own.crossings:
        side = 1 - crossing.series.index(own.series.id)
        other = tried.get(crossing.series[side])
        # Trials that agree with no remedy cannot test one.
        if other and not _agree(own.baseline, other.baseline):
            sides[_agree(attempt, other.under(remedy))].append((crossing.axis, crossing.values[side]))
    judged = TriedRemedy(
        remedy=remedy,
        code=attempt.code,
        failure=attempt.failure,
        measured=attempt.measured,
        trials=attempt.trials,
        slowdowns={size: seconds / own.baseline.seconds[size] for size, seconds in attempt.seconds.items()},
        unverified=attempt.unverified,
        still_changes_at=attempt.still_changes_at,
        agrees=tuple(sides[True]),
        differs=tuple(sides[False]),
    )
    if judged.failure or own.series.thresholds or own.series.nondeterministic_from or judged.agrees:
        return judged
    if judged.differs:
        return replace(judged, failure=because("still_differs", others=judged.differs))
    return replace(judged, failure=because("nothing_to_compare"), measured=False)
