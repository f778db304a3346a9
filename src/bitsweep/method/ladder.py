"""Nudging by larger and larger amounts, until each suspect difference is drawn anew or the ladder ends.

One small nudge is not enough. Rounding to bfloat16 inside a float32 function does not notice a nudge of a few
float32 epsilons, and neither does a long sum. The rung at which a gap is drawn anew hints at the precision in use.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from bitsweep.method import bits
from bitsweep.method.suspects import Pair, Suspects, Values
from bitsweep.protocol.experiments import Experiment

# Gives None for an experiment that does not apply, or that raised.
Run = Callable[[Experiment], Pair | None]

RUNGS = (2.0**-50, 2.0**-36, 2.0**-21, 2.0**-14, 2.0**-10, 2.0**-7)
_MORE_DRAWS = 3
# For a side whose steps are far wider than its type's, because a large value was added and taken away.
_STAIRS = (2.0**-4, 2.0**-2)


def nudges(dtype: str, base: Experiment) -> list[Experiment]:
    """List the upward nudges in order. The first leaves the weights alone, since most differences end there."""
    amounts = [rung for rung in RUNGS if rung >= bits.epsilon("float64" if base.wide else dtype)] or [
        RUNGS[-1]
    ]
    return [
        replace(base, kind="nudged", amount=amount, draw=draw, weights=draw > 0)
        for draw, amount in enumerate([*amounts, *amounts[-1:] * _MORE_DRAWS])
    ]


def both_ways(nudge: Experiment) -> tuple[Experiment, Experiment]:
    return nudge, replace(nudge, amount=-nudge.amount)


class Ladder:
    def __init__(self, run: Run, suspects: list[Suspects], steps: list[Experiment], fine: float) -> None:
        self.suspects = suspects
        # A nudge changed something in the output.
        self.reached = False
        # A nudge of the weights reached the sides unequally, so each side holds a copy of its own.
        self.own_copies = False
        self._run, self._steps, self._fine = run, steps, fine
        self._done = 0
        self._with_weights = True

    def climb(self, steps: int | None = None) -> None:
        """Go on up to this many steps from the start, or to the end."""
        for step in self._steps[self._done : steps]:
            is_repeat = self._done > 1 and step.amount == self._steps[self._done - 1].amount
            waiting = [
                s for s in self.suspects if s.state != "redrawn" and (s.needs_more_draws or not is_repeat)
            ]
            if not waiting:
                return
            self._done += 1
            self._take(replace(step, weights=step.weights and self._with_weights), waiting)

    def climb_stairs(self) -> None:
        for amount in _STAIRS:
            if waiting := [
                s for s in self.suspects if isinstance(s, Values) and s.is_stepped and s.state != "redrawn"
            ]:
                self._take(replace(self._steps[0], amount=amount), list(waiting))

    def _take(self, step: Experiment, waiting: list[Suspects]) -> None:
        up, down = map(self._run, both_ways(step))
        if up is None or down is None:
            return
        plain, is_first = waiting[0].plain, not self.reached
        self.reached = self.reached or any(plain.moves(up))
        waiting = [s for s in waiting if plain.matches(up, s.name) and plain.matches(down, s.name)]
        for suspects in waiting:
            suspects.observe(up, down, step.amount, step.amount <= self._fine)
        values = [s for s in waiting if isinstance(s, Values)]
        if is_first and self.reached:
            self.suspects += filter(None, (s.overlooked(up, down) for s in values))
        self.own_copies = self.own_copies or (step.weights and any(s.unequal for s in values))
        if step.weights and (swamped := [s for s in values if s.swamped]):
            self._with_weights = False
            self._take(replace(step, weights=False), list(swamped))
