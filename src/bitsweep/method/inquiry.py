"""Judging a crossing, whose two sides live in different probes.

The rules are those for a threshold (judge.py), which ask for each experiment as they need it. Here an experiment
that has not come back yet interrupts them. It is then asked for, with others that are likely to follow, and the
rules start again.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bitsweep.method import bits, fields, judge, ladder, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.suspects import Pair
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment
from bitsweep.protocol.measuring import Answer, Footprint, Sketch, Wanted
from bitsweep.results import VERDICTS

# Experiments are asked for ahead only while one trial's output, and its input, are within these, in bytes.
AHEAD_OUTPUT, _AHEAD_INPUT = 8 * 2**20, 64 * 2**20
_ALL_AHEAD_OUTPUT = 2**20
# The first trial's experiments come with its outputs, so it stands for any whose gap is within this factor.
_AS_BAD = 4


@dataclass
class Gathered:
    """What has come back from one series."""

    # Packed, by size.
    outputs: dict[int, str] = field(default_factory=dict)
    sketches: dict[int, Sketch] = field(default_factory=dict)
    answers: dict[Wanted, Answer] = field(default_factory=dict)

    def clear(self) -> None:
        self.outputs, self.sketches, self.answers = {}, {}, {}


class _NotYet(Exception):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__(wanted)
        self.wanted = wanted


class _Judged(NamedTuple):
    evidence: Evidence
    change: Change


def ahead(footprint: Footprint, dtype: str, size: int) -> list[Wanted]:
    """List the experiments to ask for with a size's outputs."""
    if footprint.output_bytes > AHEAD_OUTPUT:
        return []
    return [Wanted(size, footprint.trials[0], experiment) for experiment in judge.first_experiments(dtype)]


class Inquiry:
    """Call `advance` until it wants nothing more, or `give_up`. Then read `evidence`."""

    def __init__(
        self,
        sides: tuple[Gathered, Gathered],
        changes: Mapping[int, dict[int, Change]],
        footprint: Footprint,
        dtype: str,
    ) -> None:
        """`changes` holds, for each size to judge, how the sides differ in each trial, by its index."""
        self._sides, self._changes, self._footprint, self._dtype = sides, changes, footprint, dtype
        self._judged: dict[int, _Judged] = {}

    def advance(self) -> list[Wanted]:
        wanted = []
        for size in self._changes.keys() - self._judged.keys():
            try:
                self._judge(size, self._trial(size))
            except _NotYet as missing:
                wanted += self._with_companions(missing.wanted)
        return wanted

    def give_up(self) -> None:
        """Judge what is left on any trial whose experiments are at hand."""
        for size in self._changes.keys() - self._judged.keys():
            for trial, change in self._changes[size].items():
                try:
                    self._judge(size, trial)
                    break
                except _NotYet:
                    self._judged[size] = _Judged(Evidence("cannot_be_asked"), change)

    @property
    def evidence(self) -> Evidence:
        """That of the size with the worst verdict; of several, the first, unless a later one is far larger."""
        if not self._judged:
            return Evidence("too_large_to_fetch")
        start = self._judged[min(self._judged)].change.relative

        def rank(size: int) -> tuple[int, int, bool]:
            evidence, change = self._judged[size]
            notable = max(verdicts.severity(evidence), verdicts.severity(Evidence("shrinks")))
            return (
                VERDICTS.index(verdicts.verdict_of(evidence)),
                notable,
                change.relative > bits.ORDINARY_EPS * start,
            )

        size = max(sorted(self._judged), key=rank)
        return replace(self._judged[size].evidence, size=size)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Those that were judged, with the one that gave the evidence last."""
        deciding = self.evidence.size
        return tuple(sorted(self._judged, key=lambda size: (size == deciding, size)))

    def _plain(self, size: int, trial: int) -> Pair:
        first, second = (fields.unpack(side.outputs[size], trial + 1)[trial] for side in self._sides)
        return Pair(first, second)

    def _trial(self, size: int) -> int:
        changes = self._changes[size]
        values = sum(field.data.size for field in self._plain(size, 0).before.values())
        worst = verdicts.worst_first(changes, values)[0]

        def kind(change: Change) -> tuple[object, ...]:
            return (
                bool(change.difference.nonfinite),
                bool(change.difference.shapes),
                bool(change.flipped),
                change.is_gross,
            )

        is_alike = 0 in changes and kind(changes[0]) == kind(changes[worst])
        return 0 if is_alike and changes[0].relative * _AS_BAD >= changes[worst].relative else worst

    def _judge(self, size: int, trial: int) -> None:
        plain = self._plain(size, trial)
        run = functools.partial(self._pair, size, self._footprint.trials[trial])
        change = self._changes[size][trial]
        self._judged[size] = _Judged(judge.judge(plain, change, run, self._dtype, rows=1), change)

    def _pair(self, size: int, trial: int, experiment: Experiment) -> Pair | None:
        wanted = Wanted(size, trial, experiment)
        a, b = (side.answers.get(wanted) for side in self._sides)
        if (a and a.output is None) or (b and b.output is None):
            return None
        if not (a and a.output and b and b.output):
            raise _NotYet(wanted)
        return Pair(fields.unpack(a.output)[0], fields.unpack(b.output)[0], a.seen.merged(b.seen))

    def _with_companions(self, wanted: Wanted) -> list[Wanted]:
        experiment, footprint = wanted.experiment, self._footprint
        likely = [
            *(ladder.both_ways(experiment) if experiment.kind == "nudged" else [experiment]),
            Experiment("watched"),
        ]
        if experiment.mixed_signs:
            likely += judge.with_mixed_signs(self._dtype, experiment.wide)[:3]
        if footprint.output_bytes <= AHEAD_OUTPUT:
            likely += judge.first_experiments(self._dtype)
        if footprint.output_bytes <= _ALL_AHEAD_OUTPUT and footprint.input_bytes <= _AHEAD_INPUT:
            likely += judge.further_experiments(
                self._dtype, rows=1, wide=experiment.wide and experiment.kind != "plain"
            )
        return [replace(wanted, experiment=each) for each in dict.fromkeys(likely)]
