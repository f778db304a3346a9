"""Finding where and why the two sides of a command's crossing part.

The digests give the step. Both sides then run again as far as that step, and record its operators (origins.py). If the
first difference is one operator's own, each side runs it again on its inputs, and the rules for any difference give the
verdict (judge.py). If something else differs too, or that operator does not account for the step's gap, the whole step
is judged (step_gaps.py). A first difference that is rounding may hide a later one, so a leap in the gap is looked at
too, as are a step at which the optimizers' numbers differ, and the files.

`Study.steps` is a generator: it yields the look that it needs of each side, and is sent what they saw.
"""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from bitsweep.method import bits, crossings, fields, judge, origins, step_gaps, verdicts
from bitsweep.method.bits import Change
from bitsweep.method.run_files import FilePair
from bitsweep.method.step_gaps import StepPair
from bitsweep.method.suspects import Pair
from bitsweep.protocol.commands import (
    Jump,
    Look,
    Looked,
    Origin,
    Parted,
    Replayed,
    RunFacts,
    Suspect,
    without_files,
)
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
_MOST_FILES = 64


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
        # The part of its output by which that operator differs, and whether that is of the output's own size.
        self._of_operator, self._is_gross = 0.0, False
        self._step_change: Change | None = None
        self._files = FilePair(self._series, self._runs)
        self._is_lined_up = True
        # With no optimizer, the weights at a later step hold what the script's own update made of earlier rounding.
        self._from_start = self.parted.step == 1 or a.step == "optimizer"

    def steps(self) -> Looks:
        step = self.parted.step
        a, b = (without_files(series.digests.get(step, "")) for series in self._series)
        first, second = (len(series.digests) for series in self._series)
        self.parted = replace(self.parted, lengths=None if first == second else (first, second))
        if not (a and b):
            self.evidence = Evidence("other_length")
        elif a == b:
            yield from self._only_files()
        else:
            yield from self._step()
            self._measure()
            yield from self._later()
        is_unfounded = verdicts.verdict_of(self.evidence) == "not_rounding" or not self._is_lined_up
        if is_unfounded and self._files.shared_agree and not any(c.stopped for c in self._commands):
            self.evidence = Evidence("files_agree")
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
        if pair and pair[1].misfit and pair[1].misfit.kind in ("step_other_weights", "step_not_lined_up"):
            # Each trace holds what leads to its own side's weights, so one may just seem to lack an operator.
            found = origins.Found(reason=found.reason or because("other_weights"))
        self._note(found, seen, pair)
        yield from self._replay(found.first, step)
        replay, first = self.parted.replay, found.first
        if pair is None:
            return
        at_sight = pair[1].at_sight(self._from_start)
        if self._is_gross and not _is_rounding(replay) and not at_sight and pair[1].is_ordinary(0):
            # The step does not show it, so the operator may return scratch memory.
            blank = Parted(step=step, no_origin=because("to_no_effect"), ranks=self.parted.ranks)
            self.parted = replace(blank, lengths=self.parted.lengths, gaps=self.parted.gaps)
            replay = self.replays = None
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
        pairs = enumerate(StepPair(a, b, may_be_sharded=self.parted.ranks != (1, 1)) for a, b in insides)
        return max(pairs, key=lambda entry: (bool(entry[1].misfit), entry[1].gap), default=None)

    def _note(
        self, found: origins.Found, seen: tuple[Looked, Looked], pair: tuple[int, StepPair] | None
    ) -> None:
        gaps = pair[1].gaps() if pair else {}
        kinds = {origin.kind for origin in found.suspects}
        other_order = bool(kinds or not found.every) and origins.other_order(
            seen[0].processes, seen[1].processes
        )
        workers = [any(inside.has_workers for inside in side.processes) for side in seen]
        is_lined_up = found.reason is None and "operators" not in kinds
        cleared: dict[Suspect, bool] = {
            "seed": "generator" not in kinds,
            "data": is_lined_up and not kinds & {"outside", "other_part", "generator"},
            "start": bool(pair and "start" in pair[1].pairs) and "start" not in gaps,
            "operators": found.same_operators,
        }
        at_sight = pair[1].at_sight(self._from_start) if pair else None
        self.parted = replace(
            self.parted,
            first=found.first,
            suspect=next(iter(found.suspects), None),
            no_origin=found.reason,
            ruled_out=tuple(name for name, is_cleared in cleared.items() if is_cleared),
            other_start=bool(at_sight and at_sight.kind == "other_start"),
            other_order=other_order,
            other_workers="outside" in kinds and workers[0] != workers[1],
            gaps=gaps,
        )
        self._is_lined_up = not (pair and pair[1].misfit and pair[1].misfit.kind != "step_nonfinite")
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
        self._is_gross = change.is_gross or bool(change.flipped)
        self._of_operator = change.relative if _is_rounding(evidence) else 0
        self.parted = replace(self.parted, difference=replace(difference, argmax_flips=None), replay=evidence)

    def _nudge(self, step: int, place: int, pair: StepPair) -> Looks:
        seen = yield _both(Look(step=step, nudge=pair.nudge))
        if seen and all(place < len(side.processes) for side in seen):
            nudged = StepPair(seen[0].processes[place], seen[1].processes[place])
            self.evidence = pair.under_nudge(nudged, self._of_operator)
        else:
            self.evidence = Evidence("step_unmoved", field=pair.leading)

    # Later steps

    def _later(self) -> Looks:
        """Look for whatever a first difference that is rounding may hide."""
        for jump in self._jumps():
            if _is_rounding(self.evidence):
                yield from self._leap(jump)
        if not _is_rounding(self.evidence):
            return
        if self.parted.lengths:
            self.evidence = Evidence("later_length", size=min(self.parted.lengths) + 1)
        elif far := self._files.far_off(max((gap for _, gap in self.crossing.gaps), default=0)):
            last = len(self._series[0].digests)
            self.evidence = Evidence("files_far_off", far[1], detail=far[0], size=last)

    def _jumps(self) -> list[Jump]:
        a, b = (fields.unpack(run.sketches)[0] if run.sketches else None for run in self._runs)
        if not (a and b):
            return []
        jumps = {}
        if step := step_gaps.other_numbers(a["numbers"].data, b["numbers"].data, self.parted.step):
            jumps[step] = Jump(step=step)
        if leap := step_gaps.jump(a["sums"].data, b["sums"].data, self.parted.step):
            jumps[leap[0]] = Jump(step=leap[0], factor=leap[1])
        return [jumps[step] for step in sorted(jumps)]

    def _leap(self, jump: Jump) -> Looks:
        seen = yield _both(Look(step=jump.step, trace=True))
        self.parted = replace(self.parted, jump=jump)
        unsettled = Evidence("gap_leaps" if jump.factor else "other_number", jump.factor, size=jump.step)
        if not (seen and (widest := self._widest(seen))):
            self.evidence = unsettled
            return
        pair, found = widest[1], origins.find(seen[0].processes, seen[1].processes)
        known = self.parted.suspect
        # The weights differ by now, so values that come from outside the step show nothing.
        new = (
            origin
            for origin in found.suspects
            if origin.kind != "outside"
            and not (origin.kind == "argument" and _is_one_number(origin, _CLOSE))
            and not (known and known.kind == origin.kind == "operators")
        )
        other_order = origins.other_order(seen[0].processes, seen[1].processes)
        jump = replace(jump, origin=next(new, None), other_order=other_order, looked=found.same_operators)
        self.parted = replace(self.parted, jump=jump)
        gaps = pair.gaps()
        is_large = pair.gap > bits.GROSS or not pair.is_ordinary(pair.gap)
        if at_sight := pair.at_sight(from_start=False):
            self.evidence = replace(at_sight, size=jump.step)
        elif is_large or jump.origin or not jump.factor or gaps.get("start", 0) > _CLOSE:
            before = self.evidence
            yield from self._nudge(jump.step, *widest)
            # Weights that are far apart already make any gap stay put.
            if (
                self.evidence.kind == "step_stays"
                and gaps.get("start", 0) <= _CLOSE
                and (is_large or not jump.factor)
            ):
                self.evidence = replace(self.evidence, size=jump.step)
            elif _is_rounding(self.evidence) and jump.factor and not jump.origin:
                self.evidence = before
            else:
                self.evidence = unsettled

    # The files

    def _only_files(self) -> Looks:
        """Every step agrees, so the difference comes from what follows the last, or from a command that has none."""
        files, change = self._files, self._files.change
        first, second = (own[:_MOST_FILES] for own in files.only)
        self.parted = replace(
            self.parted, files=tuple(files.unlike[:_MOST_FILES]), only_files=(first, second)
        )
        self._measure_files(self.parted.step)
        self.evidence = Evidence("other_files" if files.shared_agree else "only_files")
        if change and change.difference.shapes:
            self.evidence = Evidence("shape_changes", shapes=change.difference.shapes)
        if files.shared_agree:
            return
        if not all(run.uses_torch for run in self._runs):
            self.parted = replace(self.parted, no_origin=because("not_torch"))
        elif not any(command.stopped for command in self._commands):
            yield from self._after_the_last_step(change if files.is_all_measured else None)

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

    def _measure_files(self, step: int) -> None:
        if change := self._files.change:
            largest = change.difference.max_abs
            gaps = () if largest is None else ((step, largest),)
            self.crossing = replace(self.crossing, **vars(change.difference), gaps=gaps)

    def _measure(self) -> None:
        if not self._is_lined_up:  # The samples are of other things.
            return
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
        # A gap is between finite values, so it means little where one side has lost those.
        lost = {step for step, own in changes.items() if own and own[0].difference.nonfinite}
        self.crossing = replace(
            self.crossing, gaps=tuple(gap for gap in self.crossing.gaps if gap[0] not in lost)
        )
        if self._commands[0].step != "optimizer":  # One call's output does not lead to the next.
            self.crossing = replace(self.crossing, growth=None)


def nudge_for(looked: Looked) -> float:
    """Give the nudge that a step will be asked for, if the other side has its types."""
    return StepPair(looked.processes[0], looked.processes[0]).nudge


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
