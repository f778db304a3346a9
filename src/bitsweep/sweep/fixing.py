"""Trying remedies on each series whose bits change, with the size or across a setting."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bitsweep import axes
from bitsweep.core import records
from bitsweep.protocol.fixing import Attempt, Request
from bitsweep.protocol.jobs import Answer, Job
from bitsweep.protocol.journal import Fixed
from bitsweep.protocol.settings import Settings
from bitsweep.results import Crossing, Remedy, Series
from bitsweep.sweep import explaining
from bitsweep.sweep.engine import Sweep
from bitsweep.text import phrases

STAGE = "fixing"

Changes = dict[str, Any]

# Tried wherever the axis has a meaning and the value is not in force already.
_SETTINGS: tuple[Changes, ...] = (
    {"threads": 1},
    {"deterministic": True},
    {"autocast": "off"},
    {"tf32": False},
    {"cudnn.benchmark": False, "cudnn.deterministic": True},
    {"cudnn.enabled": False},
    {"mkldnn": False},
    {"sdpa": "math"},
    {"fma": False},
    *({"env.MKL_CBWR": mode} for mode in ("AUTO,STRICT", "COMPATIBLE")),
    *({"blas": name} for name in ("mkl", "openblas", "blis", "reference", "cublaslt")),
)
# A crossing along one of these is not a setting to pin.
_NOT_PINNED = (
    "hardware",
    "framework",
    "device",
    "driver",
    "python",
    "layout",
    "offset",
    "variant.",
    "threads",
)


def fix(sweep: Sweep) -> None:
    results = sweep.state.results()
    crossings: dict[str, list[Crossing]] = defaultdict(list)
    for crossing in results.crossings:
        for name in crossing.series if crossing.status == "differs" else ():
            crossings[name].append(crossing)
    changing = [
        one for one in results.series if one.thresholds or one.id in crossings or one.nondeterministic_from
    ]
    explaining.explain_thresholds(sweep, changing)
    due = {}
    for one in (sweep.state.series(one.id) for one in changing):
        if refusal := _refusal(sweep, one):
            _record_none(sweep, one, refusal)
        else:
            due[one.id] = one

    attempts: dict[str, list[Attempt]] = {}
    jobs = [sweep.job("fix", name, request=_request(one)) for name, one in due.items()]
    for job, answer in sweep.execute(jobs, STAGE):
        found = _attempts(answer, "no remedy")
        if not found[0].measured:
            _record_none(sweep, due[job.series], f"No remedy was tried: {found[0].failure}.")
        elif due[job.series].thresholds and not found[0].failure:
            _record_none(
                sweep, due[job.series], "Fresh trials do not show the change, so no remedy can be tested."
            )
        else:
            attempts[job.series] = found
    jobs = [
        job
        for name in attempts
        for job in _setting_jobs(sweep, due[name], attempts[name][0], crossings[name])
    ]
    order = {phrases.settings(changes): rank for rank, changes in enumerate(_SETTINGS)}
    answers = [(job.series, _attempts(answer, _name(job))[0]) for job, answer in sweep.execute(jobs, STAGE)]
    for name, attempt in sorted(answers, key=lambda pair: (order.get(pair[1].name, -1), pair[1].name)):
        attempts[name].append(attempt)
    for name in attempts:
        sweep.record(_judge(due, name, attempts, crossings[name]))


def _refusal(sweep: Sweep, one: Series) -> str | None:
    if one.verdict == "not_rounding":
        causes = (t.cause for t in one.thresholds if t.verdict == "not_rounding" and t.cause)
        where = next((c.details["parts"].get("where") for c in causes if "parts" in c.details), None)
        bug = "This is not rounding, so no numeric remedy is offered: mend the computation."
        return " ".join(filter(None, [bug, one.evidence, where and f"Where: {where}."]))
    if one.verdict == "nondeterministic":
        return f"No remedy can be tested until the same call repeats its own bits. {one.evidence}"
    return None if sweep.reaches(one.hardware) else f"No remedy was tried: {explaining.UNREACHABLE}."


def _record_none(sweep: Sweep, one: Series, why: str) -> None:
    sweep.record(Fixed(series=one.id, held=(), failed=(Remedy(summary=why),)))


def _request(one: Series) -> Request:
    layers = (layer for t in one.thresholds if t.cause for layer in t.cause.details.get("layers", ()))
    return Request(
        sizes=one.measured,
        thresholds=tuple((t.previous, t.size) for t in one.thresholds),
        period=one.pattern.period if one.pattern else None,
        max_eps=max((t.max_eps or 0 for t in one.thresholds), default=0),
        layers=tuple(dict.fromkeys(layers)),
    )


def _name(job: Job) -> str:
    return phrases.settings({name: job.settings[name] for name in job.payload["request"]["changed"]})


def _attempts(answer: Answer, name: str) -> list[Attempt]:
    if answer.status != "ok":
        return [Attempt(name=name, failure=answer.reason or answer.status, measured=False)]
    return [records.decode(Attempt, data) for data in answer.value]


def _is_news(one: Series, changes: Changes) -> bool:
    """Whether these settings mean something to a series, and are not in force."""
    framework, device = one.settings["framework"], one.settings["device"]
    for name, value in changes.items():
        axis = axes.lookup(name)
        if not (axis and axis.control(framework, device) and axis.belongs(value, device)):
            return False
        # Only torch can swap its BLAS, and only MKL reads its own variables.
        if (name == "blas" and framework != "torch") or (
            "MKL" in name and one.effective.get("blas") != "mkl"
        ):
            return False
    return any(one.effective.get(name, one.settings.get(name)) != value for name, value in changes.items())


def _candidates(crossings: list[Crossing]) -> list[Changes]:
    pins = [
        {c.axis: next(v for v in c.values if v is not None)}
        for c in crossings
        if not c.axis.startswith(_NOT_PINNED)
    ]
    return list({phrases.settings(changes): changes for changes in (*_SETTINGS, *pins)}.values())


def _setting_jobs(sweep: Sweep, one: Series, plain: Attempt, crossings: list[Crossing]) -> Iterator[Job]:
    for changes in _candidates(crossings):
        if _is_news(one, changes) and (plain.attends or "sdpa" not in changes or "sdpa" in one.settings):
            request = replace(_request(one), changed=tuple(changes), seconds=plain.seconds)
            yield replace(
                sweep.job("fix", one.id, request=request), settings=Settings(one.settings | changes)
            )


def _agree(a: Attempt | None, b: Attempt | None) -> bool | None:
    """None unless both were measured at a common size."""
    common = a.digests.keys() & b.digests.keys() if a and b else ()
    return all(a.digests[size] == b.digests[size] for size in common) if a and b and common else None


def _judge(
    series: dict[str, Series], name: str, attempts: dict[str, list[Attempt]], crossings: list[Crossing]
) -> Fixed:
    one, (plain, *tried) = series[name], attempts[name]
    settings = {phrases.settings(changes): changes for changes in _candidates(crossings)}
    held, failed = [], []
    for attempt in tried:
        across: dict[bool | None, list[str]] = defaultdict(list)
        for crossing in crossings:
            side = 1 - crossing.series.index(name)
            other = crossing.series[side]
            if other not in attempts or _agree(plain, attempts[other][0]):
                continue  # Fresh trials that agree with no remedy cannot test one.
            twin = next((found for found in attempts[other] if found.name == attempt.name), None)
            if attempt.name in settings and not _is_news(series[other], settings[attempt.name]):
                twin = attempts[other][0]
            across[_agree(attempt, twin)].append(f"{crossing.axis}={phrases.value(crossing.values[side])}")
        if not attempt.failure and not one.thresholds and not across[True]:
            reason = f"the bits still differ from {phrases.listed(across[False])}"
            attempt = replace(
                attempt,
                failure=reason if across[False] else "there is nothing to compare it with",
                measured=bool(across[False]),
            )
        if attempt.failure:
            outcome = "failed" if attempt.measured else "could not be tried"
            details = {"name": attempt.name, "measured": attempt.measured, "reason": attempt.failure}
            failed.append(Remedy(summary=f"{attempt.name} {outcome}: {attempt.failure}.", details=details))
        else:
            held.append(_held(one, attempt, plain, across[True], across[False]))
    return Fixed(
        series=name, held=tuple(sorted(held, key=lambda remedy: remedy.slowdown or 0)), failed=tuple(failed)
    )


def _held(one: Series, attempt: Attempt, plain: Attempt, agrees: list[str], differs: list[str]) -> Remedy:
    ratios = {size: seconds / plain.seconds[size] for size, seconds in attempt.seconds.items()}
    slowdown = statistics.geometric_mean(ratios.values())
    least, most = min(ratios.values()), max(ratios.values())
    spread = f" ({least:.1f}× to {most:.1f}× by size)"
    others = [setting for setting in agrees if setting != attempt.name]
    over = f"{one.label} {phrases.coverage(one.measured)} on {phrases.counted(attempt.trials, 'trial')}"
    parts = [
        f"held over {over}, at {slowdown:.1f}× the time" + spread * (most > 1.5 * least),
        others and f"the bits then equal those with {phrases.listed(others)}",
        differs and f"they still differ from {phrases.listed(differs)}",
        attempt.caveat,
    ]
    details = {
        "name": attempt.name,
        "trials": attempt.trials,
        "slowdowns": ratios,
        "agrees": agrees,
        "differs": differs,
    }
    return Remedy(
        summary=f"{attempt.name}: {'; '.join(str(part) for part in parts if part)}.",
        slowdown=slowdown,
        code=attempt.code,
        details=records.encode(details),
    )
