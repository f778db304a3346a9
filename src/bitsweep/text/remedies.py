"""The remedies that were tried on a series, in words."""

from __future__ import annotations

import statistics
from typing import Any, NamedTuple

from bitsweep.core import records
from bitsweep.core.errors import unhandled
from bitsweep.protocol.fixing import SWITCH_ON, NewSettings, Wrapper
from bitsweep.protocol.journal import TriedRemedies, TriedRemedy, WordedRemedies
from bitsweep.protocol.reasons import Reason
from bitsweep.results import Remedy, Series
from bitsweep.text import details, labels, phrases, reasons
from bitsweep.text.details import RemedyDetails

_NO_GUARANTEE = "as observed only, since rounding from float64 makes a change rare and not impossible"


class Worded(NamedTuple):
    # In the order of `_rank`.
    held: tuple[Remedy, ...]
    failed: tuple[Remedy, ...]


def worded(record: TriedRemedies | WordedRemedies, series: Series) -> Worded:
    if isinstance(record, WordedRemedies):
        return Worded(record.held, record.failed)
    if record.refusal:
        return Worded((), (Remedy(summary=_refusal(record.refusal, series)),))
    held = [_held(tried, series) for tried in sorted((t for t in record.tried if not t.failure), key=_rank)]
    failed = [_failed(tried, tried.failure, series) for tried in record.tried if tried.failure]
    return Worded(tuple(held), tuple(failed))


def _rank(tried: TriedRemedy) -> tuple[bool, float]:
    """Put the cheapest first. But one trial, as with fixed prompts, shows little of other inputs, so there the
    invariant switch leads if it covers everything."""
    leads = tried.remedy == SWITCH_ON and not tried.uncovered and tried.trials == 1
    return not leads, statistics.geometric_mean(tried.slowdowns.values())


def first_to_hold(tried: TriedRemedy, series: Series, series_name: str) -> str:
    held = _held(tried, series)
    code = (f"    {line}" for line in (held.code or "").splitlines())
    return "\n".join([f"A remedy for {series_name}, while others are tried. {held.summary}", *code])


def name(remedy: Wrapper | NewSettings) -> str:
    if isinstance(remedy, NewSettings):
        return phrases.settings(remedy.changes)
    layers = [f"{len(remedy.layers)} layers"] if len(remedy.layers) > 1 else map(phrases.layer, remedy.layers)
    padding = f"texts padded to a fixed {remedy.text_length} tokens" if remedy.text_length else ""
    return ", in ".join(filter(None, [padding, " in ".join([_wrapper(remedy), *layers])]))


def _wrapper(wrapper: Wrapper) -> str:
    match wrapper.function:
        case None:
            return ""
        case "pad":
            least, multiple = wrapper.counts.get("minimum"), wrapper.counts.get("multiple")
            return f"pad to at least {least}" if least else f"pad to a multiple of {multiple}"
        case "tile":
            return f"tiles of {wrapper.counts['rows']} rows"
        case "row_by_row":
            return "row by row"
        case "widen":
            return "float64"
        case _:
            raise unhandled(wrapper.function)


def _refusal(reason: Reason, series: Series) -> str:
    clause = reasons.clause(reason, series.label)
    if reason.kind not in ("not_rounding", "fresh_trials_agree"):
        return f"No remedy was tried: {clause}."
    sentences = [f"{clause.capitalize()}.", series.evidence if series.verdict == "not_rounding" else None]
    if reason.kind == "not_rounding":
        causes = (t.cause for t in series.thresholds if t.verdict == "not_rounding" and t.cause)
        parts = next(filter(None, (details.of_cause(cause).parts for cause in causes)), None)
        sentences.append(f"Where: {parts['where']}." if parts and "where" in parts else None)
    return " ".join(filter(None, sentences))


def _failed(tried: TriedRemedy, failure: Reason, series: Series) -> Remedy:
    called, why = name(tried.remedy), reasons.clause(failure, series.label)
    why += f", and {phrases.uncovered(tried.uncovered)}" if tried.uncovered else ""
    return Remedy(
        summary=f"{called} {'failed' if tried.measured else 'could not be tried'}: {why}.",
        details=details.written(RemedyDetails(name=called, measured=tried.measured, reason=why)),
    )


def _settings(sides: tuple[tuple[str, Any], ...]) -> list[str]:
    return [phrases.settings({axis: value}) for axis, value in sides]


def _held(tried: TriedRemedy, series: Series) -> Remedy:
    remedy, called = tried.remedy, name(tried.remedy)
    slowdown = statistics.geometric_mean(tried.slowdowns.values())
    least, most = min(tried.slowdowns.values()), max(tried.slowdowns.values())
    spread = f" ({least:.1f}× to {most:.1f}× by size)" if most > 1.5 * least else ""
    # That threads=1 agrees with threads=1 goes without saying.
    others = _settings(tuple(side for side in tried.agrees if remedy != NewSettings(dict([side]))))
    over = f"{phrases.covered(series.label, series.measured)} on {phrases.counted(tried.trials, 'trial')}"
    parts = [
        f"held over {over}, at {slowdown:.1f}× the time{spread}",
        others and f"the bits then equal those with {phrases.listed(others)}",
        tried.differs and f"they still differ from {phrases.listed(_settings(tried.differs))}",
        tried.still_changes_at
        and f"the bits then repeat, but still change at {labels.at(series.label, tried.still_changes_at)}",
        tried.unverified
        and f"{phrases.listed(tried.unverified)} could not be shown to reach the computation",
        tried.uncovered and phrases.uncovered(tried.uncovered),
        isinstance(remedy, Wrapper) and remedy.function == "widen" and _NO_GUARANTEE,
    ]
    more = {
        "trials": tried.trials,
        "slowdowns": tried.slowdowns,
        "agrees": _settings(tried.agrees),
        "differs": _settings(tried.differs),
    }
    return Remedy(
        summary=f"{called}: {'; '.join(str(part) for part in parts if part)}.",
        slowdown=slowdown,
        code=tried.code,
        details=details.written(RemedyDetails(name=called)) | records.encode(more),
    )
