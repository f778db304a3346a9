"""From experiments on two sides to the evidence for a verdict. The sides are two sizes, or two series.

Rounding error shrinks with the float type's epsilon, and is noise: move the inputs a little, and it is drawn anew.
A difference of logic does neither. Each test alone can mislead, so they are read together:

    in float64     under nudges    which is
    it is gone     drawn anew      rounding
    it is gone     stays put       a bug in code that runs only in the narrow type
    it stays       drawn anew      rounding, in code that widening did not reach
    it stays       stays put       logic, even if it is far below the narrow type's rounding

Some rounding does stay put, and a further experiment must account for it: the last bit of a constant, a long sum
whose terms have one sign, an overflow. Some logic is drawn anew, as is a scale taken from the other rows.

The functions here only read outputs. They ask for each experiment when they need it, and most differences need
only the float64 run and the first nudge.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from bitsweep.method import bits, fields, ladder, other_rows, precision, suspects, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.ladder import Ladder, Run
from bitsweep.method.suspects import FINE, Choices, NonFinite, Pair, Suspects, Values
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment, Seen

_EPS = bits.epsilon("float64")
# Rounding shrinks by the ratio of the epsilons, to within this factor.
_SLACK = 100
# A steady gap of this many epsilons can come from a rounded constant or a library's own exp. The half types are
# computed in float32 and rounded once, so they have less.
_LAST_PLACE, _LAST_PLACE_OF_A_HALF = 3, 0.75
_OF_HALF_COPIES = 4
_LEAST_TERMS = 16
# Up to this many epsilons, a steady gap may be the rounding of values that no nudge reaches.
_UNREACHED = 1024
_SCALES = (2.0**-10, 2.0**10)


def first_experiments(dtype: str) -> list[Experiment]:
    """List those that settle a difference of ordinary rounding."""
    return [
        Experiment(wide=True),
        *ladder.both_ways(ladder.nudges(dtype, Experiment())[0]),
        Experiment("watched"),
    ]


def with_mixed_signs(dtype: str, wide: bool) -> list[Experiment]:
    """List those that tell whether a gap is a long sum's."""
    base = Experiment(mixed_signs=True, wide=wide)
    return [base, *(way for nudge in ladder.nudges(dtype, base)[-3:] for way in ladder.both_ways(nudge))]


def further_experiments(dtype: str, rows: int, wide: bool = False) -> list[Experiment]:
    """List those that other differences are likely to need, for a caller that must ask ahead."""
    return [
        *(way for nudge in ladder.nudges(dtype, Experiment(wide=wide)) for way in ladder.both_ways(nudge)),
        Experiment("loud_rows", rows=rows, wide=wide),
        *with_mixed_signs(dtype, wide),
        *(Experiment("directed", amount, wide=wide) for amount in (0, 1, -1)),
        *(Experiment("scaled", scale, wide=wide) for scale in _SCALES),
    ]


def left_in_float64(part: float, epsilon: float) -> float:
    """Give the most that rounding leaves in float64 of a gap in a type. Both are parts of the largest value."""
    return max(bits.ORDINARY_EPS * _EPS, part * _SLACK * _EPS / epsilon if epsilon > _EPS else 0)


def judge(plain: Pair, change: Change, run: Run, dtype: str, rows: int) -> Evidence:
    """`dtype` is the series'. To test the other rows, the first `rows` are kept as they are."""
    if change.difference.shapes:
        return Evidence("shape_changes", shapes=change.difference.shapes)
    with np.errstate(all="ignore"):
        return _Judge(plain, change, functools.cache(run), dtype, rows).evidence()


class _Judge:
    def __init__(self, plain: Pair, change: Change, run: Run, dtype: str, rows: int) -> None:
        self._plain, self._change, self._run, self._dtype, self._rows = plain, change, run, dtype, rows
        # In float64 no more is left than rounding would leave.
        self._cleared = False

    @property
    def _seen(self) -> Seen:
        watched = self._run(Experiment("watched"))
        return watched.seen if watched else Seen()

    def evidence(self) -> Evidence:
        narrow = list(suspects.find(self._plain))
        if not narrow:
            return Evidence("same_values" if self._change.difference.dtypes else "signs_only")
        if wide := self._widened():
            # A real error may flip only what is nearly tied, and then no flip in the output tells it from rounding.
            only_flips = all(
                isinstance(s, Choices) and s.plain.before[s.name].compare == "rows" for s in narrow
            )
            if only_flips and wide.seen.scores_differ and self._seen.all_visible:
                return Evidence("scores_differ")
            left = list(suspects.find(wide, self._allowances(wide)))
            self._cleared = not left
            if left and verdicts.verdict_of(evidence := self._read(left, wide=True)) == "not_rounding":
                return self._kept_in_float64(evidence, wide)
        evidence = self._read(narrow, wide=False)
        if wide and self._cleared:
            evidence = self._gone_in_float64(evidence, wide)
        if verdicts.verdict_of(evidence) != "rounding" or not precision.is_coarse(self._change, evidence):
            return evidence
        return precision.with_type(evidence, self._plain, self._change, self._seen, self._dtype)

    # Widening

    def _widened(self) -> Pair | None:
        """Give the float64 run, if it changed something and is still the same computation."""
        plain, wide = self._plain, self._run(Experiment(wide=True))
        if wide is None or not all(plain.matches(wide, name) for name in plain.before):
            return None
        moves = plain.moves(wide)
        # Native code that takes float64 bytes for float32 gives rubbish on both sides.
        return wide if (max(moves) and min(moves) <= bits.GROSS) or self._seen.all_visible else None

    def _allowances(self, wide: Pair) -> dict[str, float]:
        changed = {name: (part, epsilon) for name, part, epsilon in self._change.floats}
        return {
            name: left_in_float64(*changed.get(name, (0, _EPS))) * wide.scale(name)
            for name, field in wide.before.items()
            if fields.is_float(field.data)
        }

    def _kept_in_float64(self, evidence: Evidence, wide: Pair) -> Evidence:
        if evidence.kind != "survives_nudging" or evidence.field is None:
            return evidence
        before, after = (pair.largest_gap(evidence.field) for pair in (self._plain, wide))
        return Evidence(
            "partly_stays" if after <= before / 2 else "keeps_its_size", before, after, field=evidence.field
        )

    def _gone_in_float64(self, evidence: Evidence, wide: Pair) -> Evidence:
        names = [name for name, _, _ in self._change.floats]
        before, after = (max(map(pair.largest_gap, names), default=0.0) for pair in (self._plain, wide))
        shrunk = Evidence("shrinks" if after else "vanishes", before, after, field=evidence.field)
        if evidence.kind == "redrawn":
            return shrunk
        if evidence.kind == "nothing_moved" and self._is_ordinary() and not self._change.flipped:
            return shrunk
        if evidence.kind in ("survives_nudging", "flip_stays", "nonfinite_stays"):
            # A gap of as many epsilons in both types is set by the type.
            in_proportion = after > before * _EPS / bits.epsilon(self._dtype) / 2
            is_rounding = evidence.kind == "survives_nudging" and in_proportion and self._is_ordinary()
            return (
                shrunk if is_rounding else replace(evidence, kind="only_in_narrow_type", detail=self._dtype)
            )
        return evidence

    def _is_ordinary(self) -> bool:
        own = bits.epsilon(self._dtype)
        return not self._change.difference.nonfinite and all(
            part <= bits.ORDINARY_EPS * max(epsilon, own) for _, part, epsilon in self._change.floats
        )

    # Nudging

    def _fine(self, wide: bool) -> float:
        return FINE if wide else max(FINE, bits.epsilon(self._dtype))

    def _read(self, followed: list[Suspects], wide: bool) -> Evidence:
        """Nudge the suspects, and give the evidence of the worst."""
        steps = Ladder(
            self._run, followed, ladder.nudges(self._dtype, Experiment(wide=wide)), self._fine(wide)
        )
        steps.climb(1)
        summed = [s for s in steps.suspects if s.state != "redrawn" and self._adds_up(s, wide)]
        steps.suspects = [s for s in steps.suspects if s not in summed]
        # Where widening reaches everything, no coarser type is left whose rounding needs a larger nudge.
        steps.climb(3)
        was_followed = steps.reached or all(isinstance(s, Choices) for s in steps.suspects)
        if not (wide and was_followed and self._seen.all_visible):
            steps.climb()
            steps.climb_stairs()
        found = [self._of(s, steps, wide) for s in steps.suspects]
        found += [Evidence("accumulates", s.largest, field=s.name) for s in summed if isinstance(s, Values)]
        # Scores that rounding moves by this much account for a choice that is as close.
        if any(e.kind == "redrawn" and (e.nudge or 0) > FINE for e in found):
            found = [
                replace(e, kind="near_tie") if e.kind == "close_call" and not e.before else e for e in found
            ]
        return max(found, key=verdicts.severity)

    def _of(self, followed: Suspects, steps: Ladder, wide: bool) -> Evidence:
        if followed.state == "redrawn":
            evidence = self._redrawn(followed, wide)
        elif isinstance(followed, NonFinite):
            evidence = self._nonfinite(followed, steps, wide)
        elif isinstance(followed, Values) and followed.state == "steady":
            evidence = self._steady(followed, steps, wide)
        elif isinstance(followed, Choices) and self._responds(followed, steps, wide):
            evidence = Evidence("flip_stays")
        else:
            evidence = self._unmoved(followed, steps, wide)
        return replace(evidence, field=followed.name)

    def _redrawn(self, followed: Suspects, wide: bool) -> Evidence:
        largest = followed.largest if isinstance(followed, Values) else None
        epsilon = max(suspects.epsilon_of(self._plain, followed.name), bits.epsilon(self._dtype))
        is_coarse = followed.rung >= FINE and not self._cleared
        if is_coarse and other_rows.set_the_result(followed, self._run, self._rows, wide, epsilon):
            return Evidence("other_rows", largest)
        if isinstance(followed, Values) and (followed.is_near_zero or not followed.is_gross):
            return Evidence("redrawn", largest, nudge=followed.rung)
        is_stepped = isinstance(followed, Values) and followed.is_stepped
        if followed.rung > self._fine(wide) and not (self._cleared or is_stepped):
            return Evidence("close_call", largest, nudge=followed.rung)
        is_choice = not isinstance(followed, (Values, NonFinite))
        return Evidence("near_tie" if is_choice else "amplified", largest, nudge=followed.rung)

    def _steady(self, followed: Values, steps: Ladder, wide: bool) -> Evidence:
        if followed.steady_part <= self._last_place(followed):
            return Evidence("last_place", followed.largest)
        if followed.is_coarse and followed.steady_part <= bits.epsilon("bfloat16"):
            return Evidence("truncates", followed.largest)
        if followed.is_absorbed:
            return Evidence("absorbed", followed.largest)
        own = bits.epsilon(self._dtype)
        # In a half type itself, noise alone makes a nudge seem to reach one side.
        of_copies = bits.ORDINARY_EPS if own < FINE else _OF_HALF_COPIES * wide
        if steps.own_copies and followed.relative <= of_copies * own:
            return Evidence("own_copies", followed.largest)
        seen, is_long = self._seen, self._is_long_sum(followed)
        if wide and seen.all_visible:
            return Evidence("survives_nudging", followed.largest)
        if is_long or followed.relative <= min(_UNREACHED * max(own, bits.epsilon("float32")), bits.GROSS):
            again = Values(followed.plain, followed.name, followed.places)
            if self._direct(again, wide) and again.state == "redrawn":
                return Evidence("accumulates" if is_long else "redrawn", followed.largest, nudge=0)
        # What differs may have been computed elsewhere, before the weights that were nudged come in.
        if (seen.other_process or seen.other_runtime) and not (seen.has_float_argument or followed.is_gross):
            return Evidence("nothing_moved", followed.largest, detail=seen.other_process)
        return Evidence("survives_nudging", followed.largest)

    def _last_place(self, followed: Values) -> float:
        epsilon = suspects.epsilon_of(followed.plain, followed.name)
        if self._cleared:
            epsilon = max(epsilon, *map(bits.epsilon, (self._dtype, *self._seen.types)))
        return epsilon * (_LAST_PLACE_OF_A_HALF if epsilon > FINE else _LAST_PLACE)

    # What accounts for a difference that stays put

    def _is_long_sum(self, followed: Values) -> bool:
        """Tell whether there are enough terms for the rounding of a sum to be this large, and of one sign."""
        # A function of float64 arguments may add in float32.
        epsilon = max(
            suspects.epsilon_of(self._plain, followed.name),
            *map(bits.epsilon, ("float32", self._dtype, *self._seen.types)),
        )
        terms = self._seen.terms
        is_widened = followed.plain is not self._plain and self._seen.all_visible
        return (
            not is_widened
            and terms >= _LEAST_TERMS
            and terms * epsilon >= max(precision.LONG_SUM, followed.relative)
        )

    def _adds_up(self, followed: Suspects, wide: bool) -> bool:
        """Tell whether the output is a sum of terms of one sign, whose gap is plain rounding once the signs are mixed."""
        if not (isinstance(followed, Values) and self._is_long_sum(followed)):
            return False
        base, name = Experiment(mixed_signs=True, wide=wide), followed.name
        mixed = self._run(base)
        if not (
            mixed
            and mixed.matches(self._plain, name)
            and 0 < mixed.scale(name) < followed.plain.scale(name) / 4
        ):
            return False
        left = [s for s in suspects.find(mixed) if s.name == name]
        steps = Ladder(self._run, left, ladder.nudges(self._dtype, base)[-3:], self._fine(wide))
        steps.climb()
        return all(s.state == "redrawn" for s in steps.suspects)

    def _nonfinite(self, followed: NonFinite, steps: Ladder, wide: bool) -> Evidence:
        if self._cleared and precision.narrower_types(self._plain, self._seen, self._dtype):
            return Evidence("overflows")
        if self._cleared or followed.may_be_overflow:
            scaled = (self._run(Experiment("scaled", scale, wide=wide)) for scale in _SCALES)
            if any(map(followed.are_gone_from, scaled)):
                return Evidence("overflows")
        return Evidence("nonfinite_stays") if steps.reached else self._unmoved(followed, steps, wide)

    # Where nudges show nothing

    def _responds(self, followed: Choices, steps: Ladder, wide: bool) -> bool:
        """Tell whether the nudges can be taken to have reached a choice, though they may not have changed it."""
        if followed.state == "steady" or (steps.reached and not self._seen.other_process):
            return True
        shakes = Experiment(mixed_signs=True, wide=wide), Experiment("nudged", 0.5, weights=True, wide=wide)
        return any(
            pair and pair.matches(followed.plain, followed.name) and followed.responds(pair)
            for pair in map(self._run, shakes)
        )

    def _direct(self, followed: Suspects, wide: bool) -> Pair | None:
        """Nudge every operation, by having the CPU round up and then down. Return the run that rounds to nearest."""
        if self._seen.other_process:
            return None
        nearest = self._run(Experiment("directed", 0, wide=wide))
        if nearest is None or any(followed.plain.moves(nearest)):
            return None
        up, down = (self._run(Experiment("directed", amount, wide=wide)) for amount in (1, -1))
        if up and down and all(followed.plain.matches(pair, followed.name) for pair in (up, down)):
            followed.observe(up, down, 0, is_fine=True)
        return nearest

    def _unmoved(self, followed: Suspects, steps: Ladder, wide: bool) -> Evidence:
        nearest = self._direct(followed, wide)
        if followed.state == "redrawn":
            return self._redrawn(followed, wide)
        largest = followed.largest if isinstance(followed, Values) else None
        if not isinstance(followed, Values) or followed.is_gross:
            if steps.reached and not self._seen.other_process:
                return Evidence("survives_nudging", largest)
            if nearest and nearest.seen.exact and not self._seen.other_runtime:
                return Evidence("nothing_is_rounded", largest)
        return Evidence("nothing_moved", largest, detail=self._seen.other_process)
