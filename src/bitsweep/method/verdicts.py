"""The verdict that each kind of evidence gives, and a series' verdict from its thresholds'."""

from __future__ import annotations

from dataclasses import replace
from typing import get_args

import numpy as np

from bitsweep.core import ranges
from bitsweep.method import bits, fields, pieces
from bitsweep.method.bits import Change
from bitsweep.method.fields import Fields
from bitsweep.protocol import evidence as kinds
from bitsweep.protocol.evidence import Evidence, EvidenceKind
from bitsweep.results import VERDICTS, Difference, Series, Threshold, Verdict

_KINDS: dict[Verdict, tuple[EvidenceKind, ...]] = {
    "rounding": get_args(kinds.OfRounding),
    "undetermined": get_args(kinds.OfNeither),
    "not_rounding": get_args(kinds.OfLogic),
    "nondeterministic": get_args(kinds.OfVariation),
}
_VERDICTS = {kind: verdict for verdict, own in _KINDS.items() for kind in own}
_ORDER = {kind: place for place, kind in enumerate(_VERDICTS)}
# The largest of fewer values than this is small by chance in some trials, and the gap then looks large beside it.
_FEW_VALUES = 16


def verdict_of(evidence: Evidence) -> Verdict:
    return _VERDICTS[evidence.kind]


def severity(evidence: Evidence) -> int:
    """Rank evidence by its verdict and, within that, by how much it matters to a reader."""
    return _ORDER[evidence.kind]


def worst_first(changes: dict[int, Change], values: int) -> list[int]:
    """Order trials by how likely their change, in an output of this many values, is to be more than rounding."""
    few = values < _FEW_VALUES

    def key(trial: int) -> tuple[object, ...]:
        difference = changes[trial].difference
        size = (difference.max_abs or 0) if few else changes[trial].relative
        return bool(difference.shapes), bool(difference.nonfinite), bool(changes[trial].flipped), size

    return sorted(changes, key=key, reverse=True)


def figures(change: Change, evidence: Evidence) -> Difference:
    """Give a change's figures, with what its controls showed."""
    is_amplified = evidence.kind == "amplified" or (
        evidence.kind == "near_tie" and change.relative > bits.GROSS
    )
    return replace(change.in_eps_of(evidence.computed_in), amplified=is_amplified)


def is_empty(output: Fields) -> bool:
    """Tell whether an output has no value but NaNs, so that its agreeing with another shows nothing."""
    parts = (part for field in output.values() for part in pieces.on_host(field.data))
    return all(not part.size or (fields.is_float(part) and np.isnan(part).all()) for part in parts)


def worst_threshold(thresholds: tuple[Threshold, ...]) -> Threshold:
    return max(
        thresholds, key=lambda t: (VERDICTS.index(t.verdict), t.amplified, t.flip is not None, t.max_eps or 0)
    )


def of_series(
    series: Series, threshold_evidence: dict[int, Evidence], comparable: bool, empty: bool
) -> tuple[Verdict, Evidence | None]:
    """Judge a series by its worst threshold. Some of its output is `comparable` across sizes, and that may be `empty`."""
    if series.nondeterministic_from is not None:
        evidence = Evidence("call_does_not_repeat", size=series.nondeterministic_from)
    elif series.thresholds:
        size = worst_threshold(series.thresholds).size
        evidence = replace(threshold_evidence[size], size=size)
    elif not comparable:
        return "not_compared", None
    elif ranges.count(series.measured) == 1:
        evidence = Evidence("one_size")
    elif empty:
        evidence = Evidence("empty_output")
    else:
        return "no_change", None
    return verdict_of(evidence), evidence


def without_own_reference(series: Series) -> Series:
    """Drop the errors against a float64 run. That run repeats a difference of logic, and so is no judge of it."""
    return replace(series, accuracy=tuple(error for error in series.accuracy if error.reference != "float64"))
