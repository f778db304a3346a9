"""The verdict on a whole step of two runs, from a sample of its gradients, weights and optimizer's state.

It is for steps whose operators cannot be lined up, or whose first differing operator does not account for the gap.
A wrong scale shows at once, as one side being a multiple of the other. Otherwise both sides take the step again from
weights that were moved a little. Rounding is then drawn anew, value by value, and a difference of logic stays put.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bitsweep.method import bits, fields, nudges, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.fields import Array, Field
from bitsweep.protocol.commands import Inside
from bitsweep.protocol.evidence import Evidence

_FLOAT32 = bits.epsilon("float32")
# In epsilons: the gap that one value must pass to count, and the most that rounding gives a whole step. A half type
# is computed in float32 and rounded once, so it has less.
_COUNTS, _COUNTS_IN_A_HALF = 16, 2
_MOST, _MOST_IN_A_HALF = 1024, 16
# A weight is rounded to its last place. Its update and the optimizer's state can be off by far more, and steadily,
# since a constant such as 1 - 0.999 may be worked out in float32.
_OF_A_WEIGHT, _OF_AN_UPDATE = 4, 1024
# A step's gap may be this many times that of the operator at which it starts.
PASSED_ON = 100
_LEAST_SCALE = 1e-3
_FEW = 8
# Of the values that count: the part that stays put under logic, and at most under rounding.
_STAYS, _BY_CHANCE = 0.75, 0.45
_WITHIN = 0.2
# A gap that grows this many times in one step is worth a look.
_LEAP = 100


class _Pair(NamedTuple):
    """One tensor's sample on both sides, in float64. Of the weights it is the update, with the weights as `base`."""

    a: Array
    b: Array
    dtype: str
    base: Array | None = None


def _norm(values: Array) -> float:
    return math.sqrt(float(np.square(values).sum()))


def _typical(values: Array) -> float:
    return _norm(values) / math.sqrt(max(values.size, 1))


class StepPair:
    """One step on both sides. `misfit` says why they cannot be compared, if they cannot."""

    def __init__(self, first: Inside, second: Inside, may_be_sharded: bool = False) -> None:
        a, b = (
            {name: fields.unpack(packed)[0] for name, packed in side.values.items()}
            for side in (first, second)
        )
        self.sides = a, b
        self.misfit = _misfit(a, b, may_be_sharded)
        self.pairs = (
            {} if self.misfit else {quantity: _paired(a, b, quantity) for quantity in a if quantity in b}
        )
        own = [pair.dtype for tensors in self.pairs.values() for pair in tensors.values()]
        seen = [dtype for side in (first, second) for call in side.trace or () for dtype in call.types]
        # The narrowest float type that took part.
        self.dtype = max((t for t in {*own, *seen} if "float" in t), key=bits.epsilon, default="float32")

    @property
    def nudge(self) -> float:
        return max(2.0**-10, min(bits.epsilon(self.dtype), 2.0**-7))

    def gaps(self) -> dict[str, float]:
        """For each quantity that differs: the root mean square of the difference over that of the values."""
        gaps = {}
        for quantity, tensors in self.pairs.items():
            apart = math.hypot(*(_norm(pair.a - pair.b) for pair in tensors.values()))
            size = math.hypot(
                *(_norm(pair.a if pair.base is None else pair.base) for pair in tensors.values())
            )
            if apart:
                gaps[quantity] = apart / (size or apart)
        return gaps

    @property
    def leading(self) -> str | None:
        return next(filter(self.gaps().__contains__, ("output", "gradients", "weights", "state")), None)

    @property
    def gap(self) -> float:
        """That of the first result that differs. An optimizer may blow a gradient's rounding up, as Adam does."""
        return self.gaps().get(self.leading or "", 0)

    def change(self) -> Change | None:
        """Measure how the first result that differs does."""
        first, second = (side.get(self.leading or "", {}) for side in self.sides)
        names = [
            name for name in first if name in second and first[name].data.shape == second[name].data.shape
        ]
        changes = (
            bits.change({self.leading or "": first[n]}, {self.leading or "": second[n]}) for n in names
        )
        return max(filter(None, changes), key=lambda change: change.difference.max_abs or 0, default=None)

    def is_ordinary(self, of_operator: float) -> bool:
        """Tell whether the gap is no more than an operator's own, as a part of its output, is likely to lead to."""
        return (
            self.gap <= max(_COUNTS * _FLOAT32, PASSED_ON * of_operator)
            and not self.counted_beyond_gradients()
        )

    def counted_beyond_gradients(self) -> bool:
        """Tell whether most values of some update differ, which the rounding of gradients does not bring about."""
        marks = [self._counted("weights", pair) for pair in self.pairs.get("weights", {}).values()]
        return sum(int(own.sum()) for own in marks) > _BY_CHANCE * sum(own.size for own in marks)

    def at_sight(self, from_start: bool = True) -> Evidence | None:
        """Give the evidence that needs no further run, if there is any."""
        if self.misfit:
            return self.misfit
        starts = self.pairs.get("start", {}) if from_start else {}
        # A bias that starts at zero may hold nothing but rounding.
        least = _LEAST_SCALE * max((_typical(pair.a) for pair in starts.values()), default=0) or 1
        for name, pair in starts.items():
            part = _typical(pair.a - pair.b) / max(_typical(pair.a), _typical(pair.b), least)
            if part > min(_MOST * bits.epsilon(pair.dtype), bits.GROSS):
                return Evidence("other_start", part, detail=name)
        for quantity in ("output", "gradients", "weights"):
            for weight, pair in self._whole_and_parts(quantity):
                if (scale := self._scale(pair)) is not None:
                    return Evidence("other_scale", scale, field=quantity, detail=weight)
        return None

    def _whole_and_parts(self, quantity: str) -> Iterator[tuple[str | None, _Pair]]:
        tensors = self.pairs.get(quantity)
        if tensors:
            a, b = (np.concatenate([pair[side] for pair in tensors.values()]) for side in (0, 1))
            whole = _Pair(a, b, self.dtype)
            yield None, whole
            for name, pair in tensors.items():
                # A gradient that is zero but for rounding may be any multiple of another.
                if np.count_nonzero(pair.a) >= _FEW and _typical(pair.a) > _LEAST_SCALE * _typical(whole.a):
                    yield name, pair

    def _scale(self, pair: _Pair) -> float | None:
        size = _norm(pair.a)
        if not size or np.count_nonzero(pair.a) < 2:
            return None
        scale = float((pair.a * pair.b).sum()) / size**2
        is_far = abs(scale - 1) > max(_LEAST_SCALE, _COUNTS_IN_A_HALF * bits.epsilon(self.dtype))
        fits = _norm(pair.b - scale * pair.a) <= 0.1 * min(abs(scale - 1), abs(scale) or 1) * size
        return scale if is_far and fits else None

    def _counted(self, quantity: str, pair: _Pair) -> Array:
        """Mark the values whose gap is more than a constant's rounding could steadily give."""
        size = np.maximum(np.abs(pair.a), _typical(pair.a))
        epsilon = bits.epsilon(self.dtype)
        least = size * epsilon * (_COUNTS if epsilon <= _FLOAT32 else _COUNTS_IN_A_HALF)
        if quantity in ("weights", "state"):
            least = np.maximum(least, size * _OF_AN_UPDATE * min(epsilon, _FLOAT32))
        if pair.base is not None:
            least = np.maximum(least, np.abs(pair.base) * _OF_A_WEIGHT * bits.epsilon(pair.dtype))
        return np.asarray(np.abs(pair.a - pair.b) > least)

    def under_nudge(self, nudged: StepPair, of_operator: float = 0) -> Evidence:
        """Judge the step beside the same one taken from moved weights."""
        leading = self.leading
        if not leading:
            return Evidence("step_not_seen")
        moved = nudged.pairs.get(leading, {})
        lined_up = all(
            name in nudged.pairs.get(quantity, {}) and nudged.pairs[quantity][name].a.shape == pair.a.shape
            for quantity, tensors in self.pairs.items()
            for name, pair in tensors.items()
        )
        if not lined_up or all(
            np.array_equal(pair.a, moved[name].a) for name, pair in self.pairs[leading].items()
        ):
            return Evidence("step_unmoved", field=leading)
        found = [self._of_quantity(quantity, nudged) for quantity in self.pairs if quantity != "start"]
        if worst := max(filter(None, found), key=verdicts.severity, default=None):
            return worst
        epsilon = bits.epsilon(self.dtype)
        most = max(epsilon * (_MOST if epsilon <= _FLOAT32 else _MOST_IN_A_HALF), PASSED_ON * of_operator)
        # A near tie, such as a ReLU's, makes a large gap that the nudge does away with.
        if min(self.gap, nudged.gap) > most:
            return Evidence("step_too_large", self.gap, field=leading)
        return Evidence("step_redrawn", field=leading, nudge=self.nudge)

    def _of_quantity(self, quantity: str, nudged: StepPair) -> Evidence | None:
        """Give the evidence against rounding, if one quantity holds any."""
        counts = {}
        for name, pair in self.pairs[quantity].items():
            counted, again = self._counted(quantity, pair), nudged.pairs[quantity][name]
            before, after = (pair.a - pair.b)[counted], (again.a - again.b)[counted]
            counts[name] = int((np.abs(after - before) <= _WITHIN * np.abs(before)).sum()), before.size
        steady = [name for name, (stay, count) in counts.items() if stay >= max(_FEW, _STAYS * count)]
        stay, count = (sum(each[place] for each in counts.values()) for place in (0, 1))
        is_gross = self.gaps().get(quantity, 0) > _LEAST_SCALE and quantity in ("output", "gradients")
        if steady or (0 < stay == count and (is_gross or count >= _FEW // 2)):
            return Evidence("step_stays", field=quantity, detail=steady[0] if len(steady) == 1 else None)
        is_unclear = any(
            stay > _BY_CHANCE * count and count >= 4 * _FEW
            for stay, count in (*counts.values(), (stay, count))
        )
        return Evidence("step_unclear", field=quantity) if is_unclear else None


Values = dict[str, dict[str, Field]]


def _misfit(a: Values, b: Values, may_be_sharded: bool) -> Evidence | None:
    if not (a and b):
        return Evidence("step_not_seen")
    quantity = "output" if "output" in a else "weights"
    if quantity not in b:
        return Evidence("step_not_lined_up")
    first, second = ({name: own.shape for name, own in side[quantity].items()} for side in (a, b))
    name = next((name for name in first | second if first.get(name) != second.get(name)), None)
    if name is None:
        return _nonfinite(a, b)
    is_renamed = first.keys() - second.keys() and second.keys() - first.keys()
    if quantity == "output":
        return Evidence("step_other_outputs")
    if is_renamed or may_be_sharded:
        return Evidence("step_not_lined_up")
    if name not in first or name not in second:
        return Evidence("step_other_weights", detail=name)
    return Evidence("shape_changes", field=name, shapes=(first[name], second[name]))


def _nonfinite(a: Values, b: Values) -> Evidence | None:
    for quantity in ("output", "gradients", "weights"):
        first, second = (bits.count_nonfinite(side.get(quantity, {})) for side in (a, b))
        if first != second:
            return Evidence("step_nonfinite", field=quantity)
    return None


def _wide(own: Field) -> Array:
    return np.nan_to_num(np.asarray(nudges.real_view(own.data), np.float64), nan=0, posinf=0, neginf=0)


def _paired(a: Values, b: Values, quantity: str) -> dict[str, _Pair]:
    pairs = {}
    for name, own in (b[quantity] | a[quantity]).items():
        x, y = a[quantity].get(name), b[quantity].get(name)
        # A weight that has no gradient has one of zero. The state of two optimizers may go by other names.
        if quantity != "gradients" and not (x and y):
            continue
        first, second = (_wide(each) if each else np.zeros_like(_wide(own)) for each in (x, y))
        if first.shape != second.shape:
            continue
        types = (each.dtype for each in (x, y) if each and fields.is_float(each.data))
        dtype = max(types, key=bits.epsilon, default="float64")
        pairs[name] = _Pair(first, second, dtype)
        if quantity == "weights" and all(name in side.get("start", {}) for side in (a, b)):
            starts = [_wide(side["start"][name]) for side in (a, b)]
            pairs[name] = _Pair(first - starts[0], second - starts[1], dtype, base=first)
    return pairs


def jump(first: Array, second: Array, parted_at: int) -> tuple[int, float] | None:
    """From two runs' sketches, find the first later step at which the gap leaps. Give it with the factor."""
    count = min(len(first), len(second))
    with np.errstate(all="ignore"):
        size = float(np.median(np.linalg.norm(first[:count], axis=1))) or 1.0
        gaps = np.linalg.norm(first[:count] - second[:count], axis=1)[parted_at - 1 :] / size
        factors = gaps[1:] / np.maximum(np.maximum.accumulate(gaps)[:-1], _FLOAT32)
    leaps = np.flatnonzero(factors > _LEAP)
    return (parted_at + 1 + int(leaps[0]), float(factors[leaps[0]])) if leaps.size else None


def other_numbers(first: Array, second: Array, parted_at: int) -> int | None:
    """Find the first later step at which two optimizers' folded numbers differ. A warm-up hides a rate at step 1."""
    count = min(len(first), len(second))
    unlike = np.flatnonzero(np.abs(first[:count] - second[:count])[parted_at:] > _LEAST_SCALE)
    return parted_at + 1 + int(unlike[0]) if unlike.size else None
