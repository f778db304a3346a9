"""Settling where a crossing starts and stops.

Two small outputs often agree by chance, which moves an edge or opens a false gap, so agreeing sizes next
to differing ones get more trials. And under an adaptive search, an edge is narrowed to neighbouring sizes.
Every budget is a count and not a time, so that a sweep gives the same result on a busy machine.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from bitsweep.core import ranges
from bitsweep.method import search
from bitsweep.protocol.measuring import Observation, Sample, SamplePlan
from bitsweep.protocol.plan import Plan
from bitsweep.results import Crossing

SMALL_OUTPUT = 64  # values
MORE_TRIALS = 64
MORE_TRIALS_UP_TO = 4 * 2**20  # bytes of input in one trial
REACH = 6  # agreeing sizes on each side of a differing one
CONFIRMED_SIZES = 128
NARROWED_EDGES = 8
PARTS = 16


class Edges:
    """One crossing's sizes while they are settled. Call `next_plan` and `take` in turn, and then `result`."""

    def __init__(self, crossing: Crossing, observation: Observation, plan: Plan) -> None:
        self.crossing = crossing
        self._plan = plan
        self._footprint = footprint = observation.footprint
        output = observation.series.output
        varied = len(footprint.trials) == plan.trials and not footprint.iterates
        self._by_chance = varied and output is not None and output.values <= SMALL_OUTPUT
        self._differs = dict.fromkeys(ranges.expand(crossing.compared), False)
        self._differs |= dict.fromkeys(ranges.expand(crossing.differs), True)
        self._asked: set[int] = set()
        self._confirmed = 0

    def _cheap(self, size: int) -> bool:
        """Tell whether agreeing at this size may be chance, and its inputs are small enough for more trials."""
        sliced = self._footprint.sliced_bytes
        fixed = max(self._footprint.input_bytes - sliced, 0)
        return self._by_chance and fixed + sliced * size / self._plan.sizes[-1][1] <= MORE_TRIALS_UP_TO

    def next_plan(self) -> SamplePlan | None:
        """Choose what both sides run next; None when the edges are settled or the budget is spent."""
        sizes = sorted(self._differs)
        doubtful = [
            size
            for index, size in enumerate(sizes)
            if not self._differs[size] and size not in self._asked and self._cheap(size)
            if any(self._differs[near] for near in sizes[max(index - REACH, 0) : index + REACH + 1])
        ][: CONFIRMED_SIZES - self._confirmed]
        self._confirmed += len(doubtful)
        chosen = doubtful or self._cuts(sizes)
        if not chosen:
            return None
        cheap = [size for size in chosen if self._cheap(size)]
        chosen = cheap or chosen
        self._asked.update(chosen)
        trials = tuple(range(max(MORE_TRIALS, 2 * self._plan.trials))) if cheap else self._footprint.trials
        # Drawn values do not depend on max_size, so large inputs are made no longer than they must be.
        largest = chosen[-1] if self._footprint.sliced_bytes > 2**20 else self._plan.sizes[-1][1]
        return SamplePlan(sizes=tuple(chosen), trials=trials, max_size=largest)

    def _cuts(self, sizes: list[int]) -> list[int]:
        """Pick unmeasured sizes between one that agrees and one that differs."""
        if self._plan.search != "adaptive":
            return []
        edges = [(a, b) for a, b in pairwise(sizes) if self._differs[a] != self._differs[b]]
        # A period has edges without end. Those at neighbouring sizes count, so it is not chased.
        cuts = [
            cut for a, b in edges[:NARROWED_EDGES] for cut in search.between(self._plan.sizes, a, b, PARTS)
        ]
        return [cut for cut in cuts if cut not in self._asked]

    def take(self, a: Sample, b: Sample) -> None:
        for size in a.digests.keys() & b.digests.keys():
            self._differs[size] = a.digests[size] != b.digests[size]

    def result(self) -> Crossing:
        differs = ranges.of(size for size, differ in self._differs.items() if differ)
        return replace(self.crossing, compared=ranges.of(self._differs), differs=differs)
