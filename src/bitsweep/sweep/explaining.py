"""The third pass: finding the cause of each threshold and crossing. What has one already is passed over.

One probe can run both sizes of a threshold, so it examines the threshold by itself. The two sides of a crossing
live in different probes, so the driver takes two rounds: it compares their traces to find the operator at which
they part, and then asks each side about that operator.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.method import parting, patterns
from bitsweep.protocol import reasons
from bitsweep.protocol.commands import Parted
from bitsweep.protocol.explaining import (
    Place,
    Side,
    SideFacts,
    SideQuestion,
    SideRequest,
    ThresholdFacts,
    ThresholdQuestion,
    ThresholdRequest,
    Trace,
    TraceRequest,
)
from bitsweep.protocol.journal import (
    CauseFacts,
    CrossingCause,
    Examined,
    NotExamined,
    PastLimit,
    SamePeriod,
    ThresholdCauses,
)
from bitsweep.protocol.outcomes import Ok
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.settings import RUNTIME, float_type
from bitsweep.results import Crossing, Series, Threshold
from bitsweep.store import folders
from bitsweep.store.state import SeriesPair
from bitsweep.sweep import commands
from bitsweep.sweep.engine import Sweep
from bitsweep.text import scripts

CAPTION = "explaining"
MOST_THRESHOLDS, MOST_IN_A_ROW = 12, 7
# An error this large is what a crossing is about, so the crossing is examined at that size.
LARGE_ERROR = 1e-5


def explain(sweep: Sweep) -> None:
    state = sweep.state
    if state.plan.command:
        commands.examine(sweep)  # That finds the causes with the verdicts, so only what it left is due.
        for crossing in state.unsettled_crossings():
            for name in crossing.series:
                sweep.leave_undone(
                    name, state.measured_crossings[crossing.series].failure or because("unreachable")
                )
        return
    explain_thresholds(sweep, [observation.series for observation in state.finished().values()])
    due = [c for c in state.differing_crossings() if _is_due(state.crossing_causes.get(c.series))]
    _explain_crossings(sweep, due)


def _is_due(cause: CauseFacts | Parted | None) -> bool:
    return cause is None or isinstance(cause, NotExamined)


def _trimmed(sides: Sequence[Side]) -> tuple[Side, ...]:
    """Of all the functions that were sampled, keep only those that one of the sides names."""
    named = {name for side in sides for name in side.kernel.names}
    return tuple(
        replace(
            side, kernel=replace(side.kernel, seen=tuple(name for name in side.kernel.seen if name in named))
        )
        for side in sides
    )


# Thresholds


def explain_thresholds(sweep: Sweep, candidates: Iterable[Series]) -> None:
    due, requests = {}, {}
    for series in candidates:
        known = sweep.state.threshold_causes.get(series.id, {})
        if not any(_is_due(known.get(threshold.size)) for threshold in series.thresholds):
            continue
        if sweep.reaches(series.hardware):
            due[series.id] = series
            requests[series.id] = ThresholdRequest(
                series=series.id,
                thresholds=_questions(series),
                sensitive=sweep.state.observations[series.id].footprint.sensitive,
            )
        else:
            _leave_unexamined(sweep, series, because("unreachable"))
    for name, outcome in sweep.ask(CAPTION, requests):
        if isinstance(outcome, Ok):
            sweep.record(_threshold_causes(sweep, due[name], outcome.reply))
        else:
            _leave_unexamined(sweep, due[name], reasons.for_outcome(outcome))


def _representatives(series: Series) -> dict[int, Threshold]:
    """Map each threshold's size to the first threshold that it repeats, which may be itself."""
    representatives = {threshold.size: threshold for threshold in series.thresholds}
    exact = [threshold for threshold in series.thresholds if threshold.previous == threshold.size - 1]
    for stretch in patterns.stretches([threshold.size for threshold in exact]):
        # A change at every size shows no period: each may have a cause of its own.
        firsts: dict[object, Threshold] = {}
        for t in exact:
            if stretch.period > 1 and stretch.first <= t.size <= stretch.last:
                # Where a pattern starts, each phase, and all rows or the last are each another event.
                phase = None if t.size == stretch.first else t.size % stretch.period
                event = (phase, patterns.last_rows(t, stretch.period), t.verdict, t.fields)
                representatives[t.size] = firsts.setdefault(event, t)
    return representatives


def _late_in_a_row(series: Series) -> set[int]:
    """Find the thresholds that follow many others of their verdict, one at every size."""
    verdicts = {threshold.size: threshold.verdict for threshold in series.thresholds}
    return {
        size
        for size, verdict in verdicts.items()
        if all(verdicts.get(size - back) == verdict for back in range(1, MOST_IN_A_ROW + 1))
    }


def _questions(series: Series) -> tuple[ThresholdQuestion, ...]:
    late = _late_in_a_row(series)
    distinct = [threshold for threshold in _representatives(series).values() if threshold.size not in late]
    # A difference that is not rounding must not be crowded out by those that are.
    ranked = {t.size: t for t in [*[t for t in distinct if t.verdict == "not_rounding"][:1], *distinct]}
    return tuple(
        ThresholdQuestion(previous=t.previous, size=t.size, may_be_rounding=t.verdict != "not_rounding")
        for t in sorted(list(ranked.values())[:MOST_THRESHOLDS], key=lambda t: t.size)
    )


def _leave_unexamined(sweep: Sweep, series: Series, reason: Reason) -> None:
    known = sweep.state.threshold_causes.get(series.id, {})
    due = [threshold.size for threshold in series.thresholds if _is_due(known.get(threshold.size))]
    sweep.record(ThresholdCauses(series=series.id, causes=dict.fromkeys(due, NotExamined(reason=reason))))
    sweep.leave_undone(series.id, reason)


def _threshold_causes(sweep: Sweep, series: Series, examined: dict[int, ThresholdFacts]) -> ThresholdCauses:
    causes: dict[int, CauseFacts] = {}
    late = _late_in_a_row(series)
    for size, first in _representatives(series).items():
        if facts := examined.get(size):
            text = facts.script and scripts.for_threshold(series, facts.script, (first.previous, size))
            path = (
                folders.write_script(sweep.folder, f"{series.task} {series.id[:6]} at {size}", text)
                if text
                else None
            )
            causes[size] = Examined(
                size=size,
                place=facts.place,
                sides=_trimmed(facts.sides),
                code=facts.code,
                batches=facts.batches,
                script=path,
                no_script=facts.no_script,
            )
        elif first.size in examined:
            causes[size] = SamePeriod(size=first.size)
        else:
            causes[size] = PastLimit(
                limit=MOST_IN_A_ROW if size in late else MOST_THRESHOLDS, in_a_row=size in late
            )
    return ThresholdCauses(series=series.id, causes=causes)


# Crossings


@dataclass(frozen=True)
class _OpenCrossing:
    """A crossing that is being explained, with what its sides will be asked and where their traces part."""

    crossing: Crossing
    sides: tuple[Series, Series]
    question: SideQuestion
    place: Place


def _explain_crossings(sweep: Sweep, due: list[Crossing]) -> None:
    opened = []
    for crossing in due:
        first, second = (sweep.state.observed(name).series for name in crossing.series)
        if sweep.reaches(first.hardware) and sweep.reaches(second.hardware):
            for size in dict.fromkeys([crossing.differs[0][0], _worst_size(crossing, (first, second))]):
                question = SideQuestion(size=size, field=next(iter(crossing.fields), None))
                if _have_other_runtimes((first, second)):
                    is_logic = crossing.verdict == "not_rounding" and size in crossing.judged[-1:]
                    question = replace(question, against_eager=True, may_be_rounding=not is_logic)
                opened.append(_OpenCrossing(crossing, (first, second), question, Place()))
        else:
            _give_up(sweep, crossing, because("unreachable"))
    traceable = [entry for entry in opened if _can_compare_traces(entry.sides)]
    others = [entry for entry in opened if not _can_compare_traces(entry.sides)]
    _ask_sides(sweep, [*_locate(sweep, traceable), *others])


def _give_up(sweep: Sweep, crossing: Crossing, reason: Reason) -> None:
    sweep.record(CrossingCause(series=crossing.series, cause=NotExamined(reason=reason)))
    if not any(map(sweep.state.is_offline, crossing.series)):
        for name in crossing.series:
            sweep.leave_undone(name, reason)


def _worst_size(crossing: Crossing, sides: tuple[Series, Series]) -> int:
    """Choose the size that gave the verdict or, for a long sum that has gone far wrong, that of its worst error."""
    # An iteration's rounding is explained by the step at which it starts, however far it grows.
    is_drift = sides[0].iterates and crossing.verdict == "rounding"
    judged = crossing.judged[-1] if crossing.judged and not is_drift else crossing.differs[0][0]
    errors = [
        (accuracy.max_rel, accuracy.size)
        for series in sides
        for accuracy in series.accuracy
        if ranges.contains(crossing.differs, accuracy.size)
    ]
    error, size = max(errors, default=(0.0, 0))
    summed = all(s.verdict == "not_compared" and float_type(s) == "float32" and not s.iterates for s in sides)
    return size if summed and error > LARGE_ERROR and crossing.verdict != "not_rounding" else judged


def _can_compare_traces(sides: tuple[Series, Series]) -> bool:
    first, second = (series.settings["framework"] for series in sides)
    return bool(first == second and catalog.frameworks()[first].traces and not _have_other_runtimes(sides))


def _have_other_runtimes(sides: tuple[Series, Series]) -> bool:
    first, second = (series.effective.get(RUNTIME) for series in sides)
    return None not in (first, second) and first != second


def _locate(sweep: Sweep, opened: list[_OpenCrossing]) -> list[_OpenCrossing]:
    """Find where the sides of each crossing part. A series in many crossings is traced once at each size."""
    sizes: dict[str, set[int]] = defaultdict(set)
    for entry in opened:
        for name in entry.crossing.series:
            sizes[name].add(entry.question.size)
    requests = {name: TraceRequest(series=name, sizes=tuple(sorted(own))) for name, own in sizes.items()}
    outcomes = dict(sweep.ask(CAPTION, requests))
    located = []
    for entry in opened:
        traces = []
        for outcome in (outcomes[name] for name in entry.crossing.series):
            if not isinstance(outcome, Ok):
                _give_up(sweep, entry.crossing, reasons.for_outcome(outcome))
                break
            traces.append(outcome.reply[entry.question.size])
        else:
            located.append(_with_place(entry, *traces))
    return located


def _with_place(entry: _OpenCrossing, first: tuple[Trace, ...], second: tuple[Trace, ...]) -> _OpenCrossing:
    """Compare the traces of a trial in which the sides differ."""
    trial = next(
        (k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a.output != b.output), None
    )
    if trial is None:
        return replace(entry, place=Place(reason=because("only_further_trials")))
    place = parting.locate(first[trial], second[trial])
    question = replace(entry.question, trial=trial, step=place.step if place.inputs_agree else None)
    return replace(entry, place=place, question=question)


def _ask_sides(sweep: Sweep, opened: list[_OpenCrossing]) -> None:
    questions: dict[str, list[SideQuestion]] = defaultdict(list)
    for entry in opened:
        for name in entry.crossing.series:
            if entry.question not in questions[name]:
                questions[name].append(entry.question)
    requests = {name: SideRequest(series=name, questions=tuple(own)) for name, own in questions.items()}
    entries: dict[SeriesPair, list[_OpenCrossing]] = defaultdict(list)
    for entry in opened:
        entries[entry.crossing.series].append(entry)
    pairs: dict[str, list[SeriesPair]] = defaultdict(list)
    for pair in entries:
        for name in pair:
            pairs[name].append(pair)
    answers: dict[str, dict[SideQuestion, SideFacts] | Reason] = {}
    for name, outcome in sweep.ask(CAPTION, requests):
        if isinstance(outcome, Ok):
            answers[name] = dict(zip(questions[name], outcome.reply, strict=True))
        else:
            answers[name] = reasons.for_outcome(outcome)
        for first, second in pairs[name]:
            if first in answers and second in answers:
                _conclude(sweep, entries[first, second], answers[first], answers[second])


def _conclude(
    sweep: Sweep, entries: list[_OpenCrossing], *sides: dict[SideQuestion, SideFacts] | Reason
) -> None:
    """Record the cause of one crossing, which was examined at one size or two."""
    crossing, answered = entries[0].crossing, []
    for side in sides:
        if isinstance(side, Reason):
            return _give_up(sweep, crossing, side)
        answered.append(side)
    *start, worst = (
        _crossing_facts(sweep, each, *(side[each.question] for side in answered)) for each in entries
    )
    return sweep.record(CrossingCause(series=crossing.series, cause=worst, start=next(iter(start), None)))


def _crossing_facts(sweep: Sweep, entry: _OpenCrossing, first: SideFacts, second: SideFacts) -> Examined:
    crossing, series, size = entry.crossing, entry.sides[0], entry.question.size
    sides = _trimmed([first.side, second.side]) if first.side and second.side else ()
    departures = (first.departure, second.departure) if first.departure and second.departure else ()
    facts = Examined(size=size, place=entry.place, sides=sides, departures=departures)
    if not (first.script and second.script):
        return replace(facts, no_script=first.no_script or second.no_script)
    by_seed = zip(first.script.digests, second.script.digests, strict=False)
    seed = next((seed for seed, (a, b) in enumerate(by_seed) if a != b), None)
    if seed is None:
        return replace(facts, no_script=because("script_shows_nothing"))
    text = scripts.for_crossing(series, crossing, (first.script, second.script), size, seed)
    ids = " ".join(name[:6] for name in crossing.series)
    where = "" if size == crossing.differs[0][0] else f" at {size}"
    return replace(
        facts,
        script=folders.write_script(sweep.folder, f"{series.task} {ids} across {crossing.axis}{where}", text),
    )
