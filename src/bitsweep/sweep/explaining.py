"""Filling in the cause of each threshold and crossing. What has one already is passed over."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from bitsweep.core import ranges, records
from bitsweep.method import patterns
from bitsweep.protocol.explaining import Account, Place, Question, Step, ThresholdFacts, Trace
from bitsweep.protocol.jobs import Answer
from bitsweep.protocol.journal import Explained
from bitsweep.results import Cause, Crossing, Fingerprint, Series, Threshold
from bitsweep.store import folders
from bitsweep.sweep.engine import Sweep
from bitsweep.text import explanations, phrases, scripts

T = TypeVar("T")

STAGE = "explaining"
MOST_THRESHOLDS = 12
# An error this large is what a crossing is about, so the crossing is examined at that size.
LARGE_ERROR = 1e-5
UNREACHABLE = "no node of its hardware class is in the cluster"


def explain(sweep: Sweep) -> None:
    results = sweep.state.results()
    explain_thresholds(sweep, results.series)
    due = [c for c in results.crossings if c.status == "differs" and _lacks(c.cause)]
    _explain_crossings(sweep, due, {one.id: one for one in results.series})


def _lacks(cause: Cause | None) -> bool:
    return cause is None or "unexamined" in cause.details


def _write_script(sweep: Sweep, name: str, text: str) -> str:
    path = f"scripts/{re.sub(r'[^A-Za-z0-9]+', '_', name)}.py"
    (sweep.folder / "scripts").mkdir(exist_ok=True)
    folders.write_aside(sweep.folder / path, text)
    return path


def _failure(answer: Answer) -> str:
    return f"the probe {'was lost' if answer.status == 'lost' else 'failed'} ({answer.reason})"


def _representatives(one: Series) -> dict[int, Threshold]:
    """For each threshold's size, the first threshold that it repeats, which may be itself."""
    found = {t.size: t for t in one.thresholds}
    for stretch in patterns.fold([t.size for t in one.thresholds if t.previous == t.size - 1]):
        firsts: dict[Any, Threshold] = {}
        for t in one.thresholds:
            if stretch.period and stretch.first <= t.size <= stretch.last and t.previous == t.size - 1:
                # Where a pattern starts, odd and even sizes, and all rows or the last are each another event.
                phase = None if t.size == stretch.first else t.size % max(2, stretch.period)
                kind = (phase, patterns.last_rows(t, stretch.period), t.verdict, t.fields)
                found[t.size] = firsts.setdefault(kind, t)
    return found


def explain_thresholds(sweep: Sweep, series: Iterable[Series]) -> None:
    due = {one.id: one for one in series if any(_lacks(t.cause) for t in one.thresholds)}
    jobs = []
    for one in due.values():
        if not sweep.reaches(one.hardware):
            _record_unexamined(sweep, one, UNREACHABLE)
            continue
        distinct = list({t.size: t for t in _representatives(one).values()}.values())
        # A difference that is not rounding must not be crowded out by those that are.
        chosen = [*[t for t in distinct if t.verdict == "not_rounding"][:1], *distinct]
        asked = {t.size: (t.previous, t.size, t.verdict != "not_rounding") for t in chosen}
        jobs.append(sweep.job("explain", one.id, thresholds=sorted(list(asked.values())[:MOST_THRESHOLDS])))
    for job, answer in sweep.execute(jobs, STAGE):
        one = due[job.series]
        if answer.status != "ok":
            _record_unexamined(sweep, one, _failure(answer))
            continue
        causes = {}
        for (previous, size, _), data in zip(job.payload["thresholds"], answer.value, strict=True):
            facts = records.decode(ThresholdFacts, data)
            script = facts.script and _write_script(sweep, f"{one.task} {one.id[:6]} at {size}", facts.script)
            names = (f"at {one.label} {previous}", f"at {size}")
            causes[size] = explanations.cause(facts.place, facts.sides, names, script)
        for size, first in _representatives(one).items():
            causes.setdefault(size, _borrowed(one, causes.get(first.size), first.size))
        sweep.record(Explained(series=one.id, thresholds=causes))


def _record_unexamined(sweep: Sweep, one: Series, reason: str) -> None:
    sweep.record(
        Explained(series=one.id, thresholds={t.size: explanations.unexamined(reason) for t in one.thresholds})
    )


def _borrowed(one: Series, cause: Cause | None, size: int) -> Cause:
    if cause is None or "parts" not in cause.details:
        reason = f"only the first {MOST_THRESHOLDS} distinct thresholds of a series are"
        return Cause(summary=f"Not examined: {reason}.", details={"skipped": reason})
    summary = (
        f"It fits the same period as the threshold at {one.label} {size}, which was examined in its place."
    )
    return Cause(summary=summary, details={"repeats": size})


@dataclass
class _Inquiry:
    crossing: Crossing
    sides: tuple[Series, Series]
    question: Question
    place: Place
    failure: str | None = None


def _size(crossing: Crossing, sides: tuple[Series, Series], iterates: bool) -> int:
    errors = [
        (a.max_rel, a.size)
        for one in sides
        for a in one.accuracy
        if ranges.contains(crossing.differs, a.size)
    ]
    error, size = max(errors, default=(0.0, 0))
    summed = all(one.verdict == "not_compared" and one.settings["dtype"] == "float32" for one in sides)
    return size if summed and not iterates and error > LARGE_ERROR else crossing.differs[0][0]


def _explain_crossings(sweep: Sweep, due: list[Crossing], series: dict[str, Series]) -> None:
    inquiries = []
    for crossing in due:
        sides = series[crossing.series[0]], series[crossing.series[1]]
        iterates = sweep.state.observations[sides[0].id].footprint.iterates
        question = Question(size=_size(crossing, sides, iterates), field=next(iter(crossing.fields), None))
        failure = None if all(sweep.reaches(one.hardware) for one in sides) else UNREACHABLE
        inquiries.append(_Inquiry(crossing, sides, question, Place(), failure))

    traced = [i for i in inquiries if all(one.settings["framework"] == "torch" for one in i.sides)]
    for inquiry, traces in _ask(sweep, traced, "traces", lambda i: i.question.size, tuple[Trace, ...]):
        _locate(inquiry, *traces)
    answered = _ask(sweep, inquiries, "questions", lambda i: i.question, Account)
    causes = {
        inquiry.crossing.series: _crossing_cause(sweep, inquiry, accounts) for inquiry, accounts in answered
    }
    for inquiry in inquiries:
        name, other = inquiry.crossing.series
        cause = causes.get((name, other)) or explanations.unexamined(inquiry.failure or "no probe answered")
        sweep.record(Explained(series=name, other=other, crossing=cause))


def _ask(
    sweep: Sweep, inquiries: list[_Inquiry], topic: str, asked: Any, kind: type[T]
) -> list[tuple[_Inquiry, list[T]]]:
    """Both sides' answers to `asked(inquiry)`. A series in many crossings is asked each thing once."""
    inquiries = [inquiry for inquiry in inquiries if not inquiry.failure]
    asks: dict[str, dict[Any, None]] = defaultdict(dict)
    for inquiry in inquiries:
        for name in inquiry.crossing.series:
            asks[name][asked(inquiry)] = None
    answers, failures = {}, {}
    jobs = [sweep.job("explain", name, **{topic: list(wanted)}) for name, wanted in asks.items()]
    for job, answer in sweep.execute(jobs, STAGE):
        if answer.status != "ok":
            failures[job.series] = _failure(answer)
        for ask, data in zip(asks[job.series], answer.value or (), strict=False):
            answers[job.series, ask] = records.decode(kind, data)
    for inquiry in inquiries:
        inquiry.failure = next((failures[name] for name in inquiry.crossing.series if name in failures), None)
    return [(i, [answers[name, asked(i)] for name in i.crossing.series]) for i in inquiries if not i.failure]


def _locate(inquiry: _Inquiry, first: tuple[Trace, ...], second: tuple[Trace, ...]) -> None:
    """Compare the traces of a trial in which the sides differ."""
    differing = [k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a.output != b.output]
    if not differing:
        inquiry.place = Place(reason="only further trials show the difference")
        return
    a, b = first[differing[0]], second[differing[0]]
    inquiry.place = Place(reason=a.reason or b.reason) if a.reason or b.reason else _part(a, b)
    step = inquiry.place.step if inquiry.place.inputs_agree else None
    inquiry.question = replace(inquiry.question, trial=differing[0], step=step)


def _part(a: Trace, b: Trace) -> Place:
    ours, theirs = ({traced.step: traced for traced in trace.steps} for trace in (a, b))
    step = next((s for s in ours if s in theirs and ours[s].outputs != theirs[s].outputs), None)
    if step and ours[step].inputs == theirs[step].inputs:
        return Place(step=step, inputs_agree=True)

    def only(own: list[Step], other: Iterable[Step]) -> tuple[Step, ...]:
        return tuple(s for s in own[: own.index(step) if step else None] if s not in other)[-4:]

    unmatched = only(list(ours), theirs), only(list(theirs), ours)
    reason = None if step or any(unmatched) else "no torch operator shows the difference"
    return Place(step=step, only=unmatched, reason=reason)


def _arithmetic(sides: tuple[Series, Series], names: explanations.Names) -> str | None:
    """How the measured fingerprints of the two sides differ."""
    verbs = {
        "fuses": "fuses a*b+c",
        "flushes_subnormals": "flushes subnormals",
        "reassociates": "reorders sums",
    }
    parts = []
    for field in fields(Fingerprint):
        a, b = (getattr(one.fingerprint, field.name, None) for one in sides)
        if None in (a, b) or a == b:
            continue
        if field.name in verbs:
            parts.append(
                f"a test expression {verbs[field.name]} {names[0 if a else 1]} and not {names[1 if a else 0]}"
            )
        else:
            parts.append(f"products keep {a} mantissa bits {names[0]} and {b} {names[1]}")
    return "; ".join(parts) or None


def _crossing_cause(sweep: Sweep, inquiry: _Inquiry, accounts: list[Account]) -> Cause:
    crossing, size, one = inquiry.crossing, inquiry.question.size, inquiry.sides[0]
    first, second = (f"{crossing.axis}={phrases.value(value)}" for value in crossing.values)
    a, b = (account.listing for account in accounts)
    script = None
    if a and b:
        seed = next((k for k, (x, y) in enumerate(zip(a.digests, b.digests, strict=False)) if x != y), None)
        if seed is not None:
            versions = phrases.listed(f"{name} {version}" for name, version in one.libraries.items())
            title = (
                f"{one.task}: at {one.label} {size}, the same values get other bits with {first} and {second}. "
                f"Seen with {versions}."
            )
            text = scripts.for_crossing(title, {first: a, second: b}, size, seed, crossing.axis != "hardware")
            ids = " ".join(name[:6] for name in crossing.series)
            script = _write_script(sweep, f"{one.task} {ids} across {crossing.axis}", text)
    names = (f"with {first}", f"with {second}")
    sides = [account.side for account in accounts]
    cause = explanations.cause(inquiry.place, sides, names, script, _arithmetic(inquiry.sides, names))
    return Cause(summary=f"At {one.label} {size}. {cause.summary}", details=cause.details | {"size": size})
