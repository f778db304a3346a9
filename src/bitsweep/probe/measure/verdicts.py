"""The controls that decide whether a threshold is rounding. docs/method.md gives the reasoning."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bitsweep.method import bits
from bitsweep.method.bits import Array, Change, Fields
from bitsweep.probe.measure.cells import Cells, hash_output
from bitsweep.probe.serve import describe
from bitsweep.probe.target.trial import Trial
from bitsweep.text import phrases
from bitsweep.workload import Unsupported

_EPS = 2.0**-52
# A float64 difference of this many float64 epsilons is rounding at its ordinary size.
_ORDINARY = 64
# Rounding shrinks by the ratio of the epsilons, to within this factor.
_SLACK = 100
# Through a square root at zero it shrinks only by that ratio's root, which is still below this.
_SHRUNK = 1e-3
# Inputs are moved by enough to draw all rounding anew: float64's, or half precision's where a backend
# cannot widen the casts inside a workload.
_JITTER = {True: 2.0**-30, False: 2.0**-7}
# Once this many differences have survived the jitter, later ones that keep their size are not tried.
_ENOUGH = 8


class Judgement(NamedTuple):
    verdict: str
    evidence: str


@dataclass(frozen=True)
class _Pair:
    """One trial's shared entries at two sizes."""

    before: Fields
    after: Fields

    def gap(self, name: str) -> Array:
        """The signed differences, with 1 where the sides disagree and one is not finite."""
        a, b = self.before[name].data, self.after[name].data.reshape(self.before[name].data.shape)
        with np.errstate(invalid="ignore", over="ignore"):
            gap = bits.widen(b) - bits.widen(a)
        return np.where(np.isfinite(gap), gap, (a != b) & ~((a != a) & (b != b)))

    def scale(self, name: str) -> float:
        return bits.largest_finite(bits.widen(self.before[name].data))


class Judge:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._survived = 0
        self._already_wide = False

    def judge(
        self, index: int, sizes: tuple[int, int], outputs: tuple[Fields, Fields], change: Change
    ) -> Judgement:
        """`outputs` are the shared entries of trial `index`, and `change` is how they differ."""
        trial = self._cells.session.trials[index]
        if self._already_wide and not change.discrete and (change.difference.max_eps or 0) <= _ORDINARY:
            return _NO_WIDER_TYPE
        try:
            return self._compare(index, trial, sizes, _Pair(*outputs), change)
        except Exception as error:
            reason = str(error) if isinstance(error, Unsupported) else describe(error)
            return Judgement("undetermined", f"It could not be run in float64: {reason}.")

    def _widen(self, trial: Trial, sizes: tuple[int, int], jitter: float = 0.0) -> tuple[_Pair, bool, bool]:
        """The pair in float64, whether that widened anything, and whether the workload made a choice."""
        self._cells.session.tick(sizes[1], 0)
        (a, first), (b, second) = (trial.widened(size, jitter) for size in sizes)
        pair = _Pair(bits.shared(a, sizes[0]), bits.shared(b, sizes[0]))
        return pair, first.cast or second.cast, first.chose or second.chose

    def _compare(
        self, index: int, trial: Trial, sizes: tuple[int, int], narrow: _Pair, change: Change
    ) -> Judgement:
        wide, widened, chose = self._widen(trial, sizes)
        self._already_wide = not widened
        before = {name: bits.largest_finite(narrow.gap(name)) for name in wide.before}
        after = {name: bits.largest_finite(wide.gap(name)) for name in wide.before}
        left = [name for name in after if not _is_rounding(name, narrow, wide, before[name], after[name])]
        if left:
            name = max(left, key=lambda name: after[name] / (wide.scale(name) or 1))
            kept = after[name] > _SHRUNK * before[name]
            if (kept and self._survived >= _ENOUGH) or self._systematic(trial, sizes, wide, left):
                self._survived += 1
                return Judgement("not_rounding", _remains(before[name], after[name], widened))
            if widened and any(after[name] > _SHRUNK * before[name] for name in left):
                return Judgement(
                    "undetermined",
                    f"A difference of {after[name]:.2g} stays in float64, but changes when the inputs barely do, "
                    "as after a tie or a cast that could not be widened.",
                )
        if not widened:
            return _NO_WIDER_TYPE
        flipped = "An integer output" if change.discrete else chose and self._flipped(index, trial, sizes)
        if flipped:
            return Judgement(
                "undetermined", f"{flipped} flips here and not in float64, so a near tie decides it."
            )
        was, now = max(before.values()), max(after.values())
        if not was and bits.change(wide.before, wide.after):
            return Judgement("undetermined", "Only signs of zero or NaN payloads differ, in float64 too.")
        if change.difference.nonfinite:
            return Judgement("rounding", "In float64, NaNs and infinities no longer differ.")
        if not now:
            return Judgement("rounding", "The difference vanishes in float64.")
        return Judgement("rounding", f"The difference shrinks from {was:.2g} to {now:.2g} in float64.")

    def _systematic(self, trial: Trial, sizes: tuple[int, int], wide: _Pair, names: list[str]) -> bool:
        """Rounding is noise, drawn anew when the inputs move a little. A difference of logic stays put."""
        moved, _, _ = self._widen(trial, sizes, _JITTER[trial.backend.widens_casts])
        for name in names:
            gap = wide.gap(name)
            top = bits.largest_finite(gap)
            if np.linalg.norm(((moved.gap(name) - gap) / top).ravel()) < 0.25 * np.linalg.norm(
                (gap / top).ravel()
            ):
                return True
        return False

    def _flipped(self, index: int, trial: Trial, sizes: tuple[int, int]) -> str | None:
        """The operator that chose differently for a shared row, if tracing leaves the bits alone."""
        traces = []
        for size in sizes:
            with trial.backend.choices() as made:
                output = trial.call(size)
            if hash_output(trial.reader.read(output, size)).whole != self._cells.hashed[size][index].whole:
                return None
            traces.append(made)
        for (name, a), (other, b) in zip(*traces, strict=False):
            if name != other:
                break
            # Rows that are the batch's, or the batch's times a fixed count, in the same order.
            batched = a.shape[1:] == b.shape[1:] and len(a) * sizes[1] == len(b) * sizes[0]
            if batched and (a != b[: len(a)]).any():
                return f"The choice made by `{name}`"
        return None


_NO_WIDER_TYPE = Judgement("undetermined", phrases.NO_WIDER_TYPE)


def _is_rounding(name: str, narrow: _Pair, wide: _Pair, before: float, after: float) -> bool:
    """Whether what is left in float64 is no more than rounding would leave."""
    if not after:
        return True
    if not bits.is_float(wide.before[name].data):
        return False
    coarser = max(bits.epsilon(side[name].dtype) for side in (narrow.before, narrow.after))
    expected = before * _SLACK * _EPS / coarser if coarser > _EPS else 0
    return after <= max(expected, _ORDINARY * _EPS * wide.scale(name))


def _remains(before: float, after: float, widened: bool) -> str:
    if not widened:
        return f"The difference, {after:.2g}, stays the same when the inputs move a little, and rounding would not."
    if after > before / 2:
        return f"The difference keeps its size in float64 ({before:.2g}, then {after:.2g})."
    return f"Of a difference of {before:.2g}, {after:.2g} stays in float64 and is not noise."
