"""Reading what release 0.1.0 stored in another form than today's."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from bitsweep.method import blame
from bitsweep.protocol.journal import CauseFacts, CrossingCause, NotExamined, ThresholdCauses, WordedCause
from bitsweep.protocol.reasons import because
from bitsweep.results import Cause, Results


@dataclass(frozen=True, kw_only=True)
class WordedCauses:
    """A journal's "cause" line: a series' thresholds by size or, with `other`, its crossing with that series."""

    series: str
    thresholds: dict[int, Cause] = field(default_factory=dict)
    other: str | None = None
    crossing: Cause | None = None

    def upgraded(self) -> ThresholdCauses | CrossingCause:
        if self.other and self.crossing:
            return CrossingCause(series=(self.series, self.other), cause=_facts(self.crossing))
        return ThresholdCauses(
            series=self.series, causes={size: _facts(cause) for size, cause in self.thresholds.items()}
        )


def _facts(cause: Cause) -> CauseFacts:
    """Recover what `explain` and `fix` act on. The rest stays in the words that it was stored in."""
    if "unexamined" in cause.details:
        return NotExamined(reason=because("told", message=cause.details["unexamined"]))
    return WordedCause(cause=cause, layers=tuple(cause.details.get("layers", ())))


def with_later_fields(results: Results, document: dict[str, Any]) -> Results:
    """Fill in `iterates` and `blamed` where the results.json that `results` was decoded from lacks them."""
    series = tuple(
        # Only the label marked an iteration, and an iteration's sizes are never compared with each other.
        decoded
        if "iterates" in stored
        else replace(decoded, iterates=decoded.label == "step" and not decoded.bit_classes)
        for decoded, stored in zip(results.series, document["series"], strict=True)
    )
    crossings = tuple(
        decoded if "blamed" in stored else replace(decoded, blamed=blame.is_blamed(decoded))
        for decoded, stored in zip(results.crossings, document["crossings"], strict=True)
    )
    return replace(results, series=series, crossings=crossings)
