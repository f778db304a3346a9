"""The rules that decide whether a difference is rounding. docs/method.md gives the reasoning.

Rounding error scales with the float type's epsilon, and is noise: move the inputs a little, and it is drawn
anew. A difference of logic does neither. So a threshold's two sizes are run again in float64 (widened) and, if
a difference remains, once more with the inputs moved (nudged). Say a float32 output differs by 1e-6. If 2e-15
remains, that is rounding. If 1e-6 remains and is the same after the nudge, it is not. If it remains but
changes with the nudge, as after a near tie, the verdict is undetermined.

The functions here only judge outputs. probe/measure/controls.py runs the experiments.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bitsweep.core import ranges
from bitsweep.method import bits
from bitsweep.method.bits import Array, Change, Fields
from bitsweep.protocol.evidence import Evidence, EvidenceKind, Hint, HintKind
from bitsweep.results import VERDICTS, Series, Verdict

_EPS = 2.0**-52
# A float64 difference of this many float64 epsilons is rounding at its ordinary size.
ORDINARY_EPS = 64
# Rounding shrinks by the ratio of the epsilons, to within this factor.
_SLACK = 100
# Through a square root at zero it shrinks only by that ratio's root, which is still below this.
_SHRUNK = 1e-3
# A difference stays put if a nudge changes it by less than this part of itself.
_UNMOVED = 0.25
# Beyond this part of an array's largest value, a difference is more than any rounding gives.
GROSS = 2.0**-4

_VERDICTS: dict[EvidenceKind, Verdict] = {
    "vanishes": "rounding",
    "shrinks": "rounding",
    "nonfinite_vanishes": "rounding",
    "keeps_its_size": "not_rounding",
    "partly_stays": "not_rounding",
    "survives_nudging": "not_rounding",
    "call_does_not_repeat": "nondeterministic",
    "process_does_not_repeat": "nondeterministic",
}
_HINTS_AT: dict[HintKind, Verdict] = {
    "no_running_statistics": "not_rounding",
    "batch_norm_in_training": "not_rounding",
    "dropout_in_training": "nondeterministic",
    "padding": "not_rounding",
    "mixes_rows": "not_rounding",
}


def verdict_of(evidence: Evidence) -> Verdict:
    return _VERDICTS.get(evidence.kind, "undetermined")


@dataclass(frozen=True)
class Pair:
    """One trial's shared entries at two sizes."""

    before: Fields
    after: Fields

    def gap(self, name: str) -> Array:
        """Subtract one field's sides, giving 1 where they disagree and one is not finite."""
        a, b = self.before[name].data, self.after[name].data.reshape(self.before[name].data.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            gap = bits.widen(b) - bits.widen(a)
        return np.where(np.isfinite(gap), gap, (a != b) & ~((a != a) & (b != b)))

    def scale(self, name: str) -> float:
        return bits.largest_finite(bits.widen(self.before[name].data))


class Remainder:
    """What is left of a difference in float64. `cast` says whether widening found any narrower float to widen."""

    def __init__(self, narrow: Pair, wide: Pair, cast: bool) -> None:
        self._narrow, self._wide, self._cast = narrow, wide, cast
        self._before = {name: bits.largest_finite(narrow.gap(name)) for name in wide.before}
        self._after = {name: bits.largest_finite(wide.gap(name)) for name in wide.before}
        # The fields in which more is left than rounding would leave.
        self.fields = [name for name in self._after if not self._is_rounding(name)]

    def _is_rounding(self, name: str) -> bool:
        if not self._after[name]:
            return True
        if not bits.is_float(self._wide.before[name].data):
            return False
        coarser = max(bits.epsilon(side[name].dtype) for side in (self._narrow.before, self._narrow.after))
        expected = self._before[name] * _SLACK * _EPS / coarser if coarser > _EPS else 0
        return self._after[name] <= max(expected, ORDINARY_EPS * _EPS * self._wide.scale(name))

    @property
    def worst_field(self) -> str:
        return max(self.fields, key=lambda name: self._after[name] / (self._wide.scale(name) or 1))

    def did_not_shrink(self, name: str) -> bool:
        return self._after[name] > _SHRUNK * self._before[name]

    def stays_put(self, nudged: Pair) -> bool:
        """Tell whether some field's difference is the same after a nudge, as rounding would not be."""
        for name in self.fields:
            gap = self._wide.gap(name)
            top = bits.largest_finite(gap)
            moved = np.linalg.norm(((nudged.gap(name) - gap) / top).ravel())
            if moved < _UNMOVED * np.linalg.norm((gap / top).ravel()):
                return True
        return False

    def as_evidence(self, kind: EvidenceKind) -> Evidence:
        return Evidence(kind, self._before[self.worst_field], self._after[self.worst_field])

    def as_logic(self) -> Evidence:
        """Give the evidence of a difference that stays put."""
        if not self._cast:
            return self.as_evidence("survives_nudging")
        halved = self._after[self.worst_field] <= self._before[self.worst_field] / 2
        return self.as_evidence("partly_stays" if halved else "keeps_its_size")

    def as_rounding(self, change: Change) -> Evidence:
        """Give the evidence of a difference that has shrunk. `change` is how the narrow outputs differ."""
        before, after = max(self._before.values()), max(self._after.values())
        if not before and bits.change(self._wide.before, self._wide.after):
            return Evidence("signs_only")
        if change.difference.nonfinite:
            return Evidence("nonfinite_vanishes")
        return Evidence("shrinks" if after else "vanishes", before, after)


def is_empty(output: Fields) -> bool:
    """Tell whether an output has no value but NaNs, so that its agreeing with another shows nothing."""
    return all(
        not field.data.size or (bits.is_float(field.data) and np.isnan(field.data).all())
        for field in output.values()
    )


def is_gross(change: Change, output: Fields) -> bool:
    """Tell whether `change`, in this output, is far more than any rounding."""
    scale = max(bits.largest_finite(bits.widen(output[name].data)) for name in change.difference.fields)
    return bool(change.difference.nonfinite) or (change.difference.max_abs or 0) > GROSS * scale


def of_series(
    series: Series, threshold_evidence: dict[int, Evidence], comparable: Fields, hints: list[Hint]
) -> tuple[Verdict, Evidence | None]:
    """Judge a series by its worst threshold.

    `comparable` is the part of its output that should not depend on the size, and `hints` are its layers'.
    """
    if series.nondeterministic_from is not None:
        evidence = Evidence("call_does_not_repeat", size=series.nondeterministic_from)
    elif series.thresholds:
        worst = max(series.thresholds, key=lambda t: (VERDICTS.index(t.verdict), t.max_eps or 0))
        evidence = replace(threshold_evidence[worst.size], size=worst.size)
        # An output that should stay whole as its inputs grow has taken in what was added to them.
        if any(comparable[name].compare == "whole" for name in worst.fields if name in comparable):
            hints = [*hints, Hint("padding")]
        if series.depends_on_other_rows:
            hints = [*hints, Hint("mixes_rows")]
    elif not comparable:
        return "not_compared", None
    elif ranges.count(series.measured) == 1:
        evidence = Evidence("one_size")
    elif is_empty(comparable):
        evidence = Evidence("empty_output")
    else:
        return "no_change", None
    verdict = verdict_of(evidence)
    hint = next((hint for hint in hints if _HINTS_AT[hint.kind] == verdict), None)
    return verdict, replace(evidence, hint=hint)
