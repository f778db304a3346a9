"""Finding where and why the two sides of a command's crossing part.

The digests give the step. Both sides then run again as far as that step, and record its operators (origins.py). If the
first difference is one operator's own, each side runs it again on its inputs, and the rules for any difference give the
verdict (judge.py). If something else differs too, or that operator does not account for the step's gap, the whole step
is judged (step_gaps.py). A first difference that is rounding may hide a later one, so a leap in the gap is looked at too.

`Study.steps` is a generator: it yields the look that it needs of each side, and is sent what they saw.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from bitsweep.method import bits, crossings, fields, judge, origins, step_gaps, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.step_gaps import StepPair
from bitsweep.method.suspects import Pair
from bitsweep.protocol.commands import Jump, Look, Looked, Origin, Parted, Replayed, RunFacts, Suspect
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment
from bitsweep.protocol.measuring import Observation
from bitsweep.protocol.reasons import because
from bitsweep.results import Crossing

# None where a side cannot take the look: it is on a machine that cannot join, or its command failed under a nudge.
Seen = tuple[Looked, Looked] | None
Looks = Generator[tuple[Look, Look], Seen, None]

# Two numbers that differ by less than this part may be one number, rounded in two ways.
_SAME_NUMBER = 1e-6
# Before a leap, weights that are closer than this should give gradients that are close too.
_CLOSE = 1e-4


def _both(look: Look) -> tuple[Look, Look]:
    return look, look


class Study:
    """Run `steps` to its end. Then read `crossing`, `evidence`, `parted` and `replays`."""

    def __init__(self, crossing: Crossing, first: Observation, second: Observation) -> None:
        self._series = first.series, second.series
        self._runs = first.run or RunFacts(), second.run or RunFacts()
        a, b = (series.command for series in self._series)
        assert a and b
        self._commands = a, b
        self.crossing = replace(crossing, repeated=True)
        self.evidence = Evidence("step_not_seen")
        self.parted = Parted(step=crossing.differs[0][0], ranks=(a.ranks, b.ranks), ruled_out=("seed",))
        # What each side saw as it ran the first operator again.
        self.replays: Seen = None
        # The part of its output by which that operator differs.
        self._of_operator = 0.0
        self._step_change: Change | None = None

    def steps(self) -> Looks:
        step = self.parted.step
        a, b = (series.digests.get(step, "").partition("+")[0] for series in self._series)
        if not (a and b):
            lengths = len(self._series[0].digests), len(self._series[1].digests)
            self.parted, self.evidence = replace(self.parted, lengths=lengths), Evidence("other_length")
        elif a == b:
            yield from self._files()
        else:
            yield from self._step()
            if verdicts.verdict_of(self.evidence) == "rounding":
                yield from self._later()
            self._measure()
        if not self.parted.files:
            self.evidence = replace(self.evidence, size=self.evidence.size or step)
        judged = tuple(dict.fromkeys([step, self.evidence.size or step]))
        self.crossing = replace(self.crossing, verdict=verdicts.verdict_of(self.evidence), judged=judged)

    # The first step that differs

    def _step(self) -> Looks:
        step = self.parted.step
        seen = yield _both(Look(step=step, trace=True))
        if not seen:
            self.parted = replace(self.parted, no_origin=because("offline_step"))
            self.evidence = Evidence("cannot_be_asked")
            return
        found = origins.find(seen[0].processes, seen[1].processes)
        pair = self._widest(seen)
        self._note(found, seen, pair)
        yield from self._replay(found.first, step)
        replay, first = self.parted.replay, found.first
        if pair is None:
            return
        at_sight = pair[1].at_sight()
        if replay and verdicts.verdict_of(replay) == "not_rounding":
            self.evidence = replay
        elif at_sight:
            self.evidence = at_sight
        elif (
            _is_rounding(replay) and replay and not found.suspects and pair[1].is_ordinary(self._of_operator)
        ):
            self.evidence = replay
        else:
            yield from self._nudge(step, *pair)
        is_other_number = first and first.kind == "argument" and not _is_one_number(first)
        if _is_rounding(self.evidence) and is_other_number and found.same_operators:
            self.evidence = Evidence("other_number")

    def _widest(self, seen: tuple[Looked, Looked]) -> tuple[int, StepPair] | None:
        """Pair the sides rank by rank, or else their lowest ranks. Give the pair that differs most, with its place."""
        same_ranks = self.parted.ranks[0] == self.parted.ranks[1]
        insides = list(zip(seen[0].processes, seen[1].processes, strict=False))[: None if same_ranks else 1]
        pairs = enumerate(StepPair(a, b, same_ranks) for a, b in insides)
        return max(pairs, key=lambda entry: (bool(entry[1].misfit), entry[1].gap), default=None)

    def _note(
        self, found: origins.Found, seen: tuple[Looked, Looked], pair: tuple[int, StepPair] | None
    ) -> None:
        gaps = pair[1].gaps() if pair else {}
        kinds = {origin.kind for origin in found.suspects}
        other_order = bool(kinds or not found.every) and origins.other_order(
            seen[0].processes, seen[1].processes
        )
        is_lined_up = found.reason is None and "operators" not in kinds
        cleared: dict[Suspect, bool] = {
            "seed": "generator" not in kinds,
            "data": is_lined_up and not kinds & {"outside", "other_part", "generator"},
            "start": bool(pair and "start" in pair[1].pairs) and "start" not in gaps,
            "operators": found.same_operators,
        }
        at_sight = pair[1].at_sight() if pair else None
        self.parted = replace(
            self.parted,
            first=found.first,
            suspect=next(iter(found.suspects), None),
            no_origin=found.reason,
            ruled_out=tuple(name for name, is_cleared in cleared.items() if is_cleared),
            other_start=bool(at_sight and at_sight.kind == "other_start"),
            other_order=other_order,
            gaps=gaps,
        )
        if pair and not pair[1].misfit:
            self._step_change = pair[1].change()

    def _replay(self, origin: Origin | None, step: int) -> Looks:
        if not (origin and origin.kind == "arithmetic"):
            return
        first, second = (Look(step=step, replay=(origin.rank, index)) for index in origin.index)
        self.replays = yield first, second
        if self.replays is None:
            self.parted = replace(self.parted, no_script=because("offline_operator"))
            return
        a, b = map(replayed, self.replays)
        change = a and b and bits.change(*(fields.unpack(side.output)[0] for side in (a, b)))
        if not (a and b and change):
            self.parted, self.replays = replace(self.parted, no_script=because("not_reproduced")), None
            return
        evidence = _judged(a, b)
        difference = verdicts.figures(change, evidence) if evidence else change.difference
        self._of_operator = change.relative if _is_rounding(evidence) else 0
        self.parted = replace(self.parted, difference=replace(difference, argmax_flips=None), replay=evidence)

    def _nudge(self, step: int, place: int, pair: StepPair) -> Looks:
        seen = yield _both(Look(step=step, nudge=pair.nudge))
        if seen and all(place < len(side.processes) for side in seen):
            nudged = StepPair(seen[0].processes[place], seen[1].processes[place], same_ranks=True)
            self.evidence = pair.under_nudge(nudged, self._of_operator)
        else:
            self.evidence = Evidence("step_unmoved", field=pair.leading)

    # Later steps

    def _later(self) -> Looks:
        a, b = (fields.unpack(run.sketches)[0]["sums"].data if run.sketches else None for run in self._runs)
        if a is not None and b is not None and (leap := step_gaps.jump(a, b, self.parted.step)):
            yield from self._leap(Jump(step=leap[0], factor=leap[1]))
        lengths = len(self._series[0].digests), len(self._series[1].digests)
        if lengths[0] != lengths[1]:
            self.parted = replace(self.parted, lengths=lengths)
            if _is_rounding(self.evidence):
                self.evidence = Evidence("later_length", size=min(lengths) + 1)

    def _leap(self, jump: Jump) -> Looks:
        seen = yield _both(Look(step=jump.step, trace=True))
        self.parted = replace(self.parted, jump=jump)
        if not (seen and (widest := self._widest(seen))):
            self.evidence = Evidence("gap_leaps", jump.factor, size=jump.step)
            return
        pair, found = widest[1], origins.find(seen[0].processes, seen[1].processes)
        known = self.parted.suspect
        # The weights differ by now, so values that come from outside the step show nothing.
        new = (
            origin
            for origin in found.suspects
            if origin.kind != "outside"
            and not (origin.kind == "argument" and _is_one_number(origin, _CLOSE))
            and not (known and (known.kind, known.step) == (origin.kind, origin.step))
        )
        other_order = origins.other_order(seen[0].processes, seen[1].processes)
        jump = replace(jump, origin=next(new, None), other_order=other_order, looked=found.same_operators)
        self.parted = replace(self.parted, jump=jump)
        gaps = pair.gaps()
        is_large = pair.gap > bits.GROSS or not pair.is_ordinary(pair.gap)
        if at_sight := pair.at_sight(from_start=False):
            self.evidence = replace(at_sight, size=jump.step)
        elif is_large or jump.origin or gaps.get("start", 0) > _CLOSE:
            before = self.evidence
            yield from self._nudge(jump.step, *widest)
            # Weights that are far apart already make any gap stay put.
            if self.evidence.kind == "step_stays" and gaps.get("start", 0) <= _CLOSE and is_large:
                self.evidence = replace(self.evidence, size=jump.step)
            elif _is_rounding(self.evidence) and not jump.origin:
                self.evidence = before
            else:
                self.evidence = Evidence("gap_leaps", jump.factor, size=jump.step)

    # The files

    def _files(self) -> Looks:
        """Every step agrees, so the difference comes from what follows the last, or from a command that has none."""
        a, b = (run.file_digests for run in self._runs)
        names = crossings.unlike_files(self._series, (a, b))
        self.parted = replace(self.parted, files=tuple(names[:64]))
        samples = [fields.unpack(run.files)[0] if run.files else {} for run in self._runs]
        compared = [name for name in names if name in a and name in b and all(name in own for own in samples)]
        change = bits.change(*({name: own[name] for name in compared} for own in samples))
        if change:
            gaps = (
                () if change.difference.max_abs is None else ((self.parted.step, change.difference.max_abs),)
            )
            # A sample's places are not the file's.
            difference = replace(change.difference, argmax_flips=None, flip=None)
            self.crossing = replace(self.crossing, **vars(difference), gaps=gaps)
        self.evidence = Evidence("only_files")
        if change and change.difference.shapes:
            self.evidence = Evidence("shape_changes", shapes=change.difference.shapes)
        if not all(run.uses_torch for run in self._runs):
            self.parted = replace(self.parted, no_origin=because("not_torch"))
        elif not any(command.stopped for command in self._commands):
            yield from self._after_the_last_step(change if compared == names else None)

    def _after_the_last_step(self, change: Change | None) -> Looks:
        step = self.parted.step + (self._commands[0].step != "run")
        seen = yield _both(Look(step=step, trace=True))
        if not seen:
            self.parted = replace(self.parted, no_origin=because("offline_step"))
            return
        found = origins.find(seen[0].processes, seen[1].processes)
        self._note(found, seen, None)
        yield from self._replay(found.first, step)
        replay = self.parted.replay
        most = max(bits.ORDINARY_EPS * bits.epsilon("float32"), step_gaps.PASSED_ON * self._of_operator)
        is_small = change and not (change.is_gross or change.flipped) and change.relative <= most
        # Not every operator here need lead to the files, so only a gap of its own size is put down to it.
        if replay and _is_rounding(replay) and is_small and not found.suspects:
            self.evidence = replay

    # How far apart

    def _measure(self) -> None:
        first, second = (run.samples for run in self._runs)
        changes: dict[int, dict[int, Change]] = {}
        for step in sorted(first.keys() & second.keys()):
            a, b = (fields.unpack(side[step])[0] for side in (first, second))
            if [(name, np.shape(own.data)) for name, own in a.items()] == [
                (n, np.shape(o.data)) for n, o in b.items()
            ]:
                change = bits.change(a, b)
                changes[step] = {0: change} if change else {}
        if not any(changes.values()) and self._step_change:
            changes = {self.parted.step: {0: self._step_change}}
        self.crossing = crossings.measured(self.crossing, changes, iterates=True)
        if self._commands[0].step != "optimizer":  # One call's output does not lead to the next.
            self.crossing = replace(self.crossing, growth=None)


def nudge_for(looked: Looked) -> float:
    """Give the nudge that a step will be asked for, if the other side has its types."""
    return StepPair(looked.processes[0], looked.processes[0], same_ranks=True).nudge


def replayed(looked: Looked) -> Replayed | None:
    return next((inside.replayed for inside in looked.processes if inside.replayed), None)


def _is_rounding(evidence: Evidence | None) -> bool:
    return evidence is not None and verdicts.verdict_of(evidence) == "rounding"


def _is_one_number(origin: Origin, within: float = _SAME_NUMBER) -> bool:
    try:
        a, b = map(float, origin.values or ())
    except ValueError:
        return False
    return abs(a - b) <= within * abs(a)


def _judged(first: Replayed, second: Replayed) -> Evidence | None:
    """Judge an operator from the experiments that each side made of it. None if their samples miss the difference."""
    a, b = dict(first.experiments), dict(second.experiments)

    def run(experiment: Experiment) -> Pair | None:
        plain = Experiment() if experiment.kind == "watched" else experiment
        x, y = a.get(plain), b.get(plain)
        return (
            Pair(fields.unpack(x)[0], fields.unpack(y)[0], first.seen.merged(second.seen))
            if x and y
            else None
        )

    plain = run(Experiment())
    change = plain and bits.change(plain.before, plain.after)
    return judge.judge(plain, change, run, first.dtype, rows=1) if plain and change else None
