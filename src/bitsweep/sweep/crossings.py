"""The second pass: repeat both sides of each crossing in other processes, measure and judge it, and settle its edges.

The first pass leaves digests, which show that two series differ but not by how much, nor that the axis is the
reason. So each side runs again at a few sizes in a new probe. If its bits come out as before, the difference is
not one between processes; and the outputs that come back give its size. Sketches of the other sizes show whether
it is larger elsewhere (method/sketches.py). Then the controls give it a verdict (method/inquiry.py), and the sizes
at which it starts and stops are checked with more trials (method/edges.py).

A side that fails here leaves its crossing due, with the reason, so the sweep is incomplete and `resume` asks again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bitsweep.core import ranges
from bitsweep.method import bits, crossings, inquiry, sketches, verdicts
from bitsweep.method.edges import Edges
from bitsweep.method.inquiry import Gathered, Inquiry
from bitsweep.protocol.journal import CrossingMeasured, Repeat
from bitsweep.protocol.measuring import LARGEST_OUTPUT, SMALL_OUTPUTS, Sample, SamplePlan
from bitsweep.protocol.reasons import Reason
from bitsweep.protocol.settings import PARAM, float_type
from bitsweep.results import Crossing
from bitsweep.store.state import SweepState
from bitsweep.sweep import judging, repeating, variation
from bitsweep.sweep.engine import Sweep
from bitsweep.sweep.repeating import Order

# Outputs are held until their crossing is measured, so crossings are examined in waves of bounded size.
WAVE_BYTES = 256 * 2**20
WAVE_CROSSINGS = 4096
GAPS_OF_AN_ITERATION = 32
MOST_SKETCHES = 256
ROUNDS = 12
# The experiments that come with a size's outputs take this many times one trial's bytes.
_AHEAD = 4


class _Due(NamedTuple):
    crossing: Crossing
    # The sizes whose outputs are fetched.
    sizes: list[int]


def examine(sweep: Sweep) -> None:
    state = sweep.state
    every_series = [observation.series for observation in state.finished().values()]
    repeating.repeat(sweep, {s.id: Order(set(s.digests)) for s in every_series if state.needs_own_repeat(s)})
    for wave in _waves(state, state.unsettled_crossings()):
        _examine_wave(sweep, wave)
    variation.examine(sweep)


def _waves(state: SweepState, due: list[Crossing]) -> Iterator[list[_Due]]:
    """Split crossings into waves. Those of one problem stay together, since they share series."""

    def problem(crossing: Crossing) -> str:
        point = state.slot(crossing.series[0]).point
        params = [value for name, value in point.settings.items() if name.startswith(PARAM)]
        return repr([point.task, point.settings.dtype, *params])

    wave: list[_Due] = []
    fetched: set[tuple[str, int]] = set()
    total = 0
    for crossing in sorted(due, key=problem):
        sizes = _sizes_to_fetch(state, crossing)
        wave.append(_Due(crossing, sizes))
        for name, size in {(name, size) for name in crossing.series for size in sizes} - fetched:
            fetched.add((name, size))
            each = state.observations[name].footprint.output_bytes
            total += min(max(each, min(each * state.plan.trials, SMALL_OUTPUTS)), LARGEST_OUTPUT)
            total += min(each, LARGEST_OUTPUT) * _AHEAD * (size in (sizes[0], sizes[-1]))
        if total > WAVE_BYTES or len(wave) >= WAVE_CROSSINGS:
            yield wave
            wave, fetched, total = [], set(), 0
    if wave:
        yield wave


def _sizes_to_fetch(state: SweepState, crossing: Crossing) -> list[int]:
    """Choose the first and last size that differ or, for an iteration, steps spread on a log scale."""
    differing = ranges.expand(crossing.differs)
    footprint = state.observations[crossing.series[0]].footprint
    if footprint.iterates:
        steps = [step for step in ranges.expand(crossing.compared) if step >= differing[0]]
        count = max(2, min(GAPS_OF_AN_ITERATION, WAVE_BYTES // 2 // max(footprint.output_bytes, 1)))
        return sorted({steps[round(len(steps) ** (k / (count - 1))) - 1] for k in range(count)})
    # A machine that cannot join has sent the few outputs that it will ever send.
    sent = [size for name in crossing.series if name in state.repeats for size in state.repeats[name].outputs]
    return sorted(
        {differing[0], differing[-1], *(size for size in sent if ranges.contains(crossing.differs, size))}
    )


def _sizes_to_sketch(state: SweepState, crossing: Crossing) -> list[int]:
    """Choose every size that differs or, of very many, a spread and those at which a side's own logic changes."""
    sides = [state.observations[name] for name in crossing.series]
    differing = ranges.expand(crossing.differs)
    if sides[0].footprint.iterates or len(differing) <= 2:
        return []
    odd = [
        t.size
        for side in sides
        for t in side.series.thresholds
        if t.verdict != "rounding" and t.size in differing
    ]
    return [*differing[:: -(-len(differing) // MOST_SKETCHES)], differing[-1], *odd[:MOST_SKETCHES]]


def _gather(sweep: Sweep, wave: list[_Due], gathered: dict[str, Gathered], sketch: bool) -> None:
    state = sweep.state
    orders: dict[str, Order] = defaultdict(lambda: Order(fetch=True))
    for crossing, sizes in wave:
        for name in crossing.series:
            observation = state.observations[name]
            orders[name].sizes.update(sizes)
            orders[name].sketch.update(_sizes_to_sketch(state, crossing) if sketch else ())
            for size in (sizes[0], sizes[-1]) if observation.footprint.iterates else sizes:
                orders[name].experiments += inquiry.ahead(
                    observation.footprint, float_type(observation.series), size
                )
    for name, sample in repeating.repeat(sweep, orders).items():
        gathered[name].outputs |= sample.outputs
        gathered[name].sketches |= sample.sketches
        gathered[name].answers |= {answer.wanted: answer for answer in sample.answers}


def _fetch(sweep: Sweep, wave: list[_Due]) -> dict[str, Gathered]:
    """Fetch each crossing's outputs, and then those of any size that is worse. That size joins its `sizes`."""
    gathered = {}
    for name in {name for due in wave for name in due.crossing.series}:
        sent = sweep.state.repeats.get(name, Repeat(series=name))
        gathered[name] = Gathered(
            dict(sent.outputs), answers={answer.wanted: answer for answer in sent.answers}
        )
    _gather(sweep, wave, gathered, sketch=True)
    worse = []
    for crossing, sizes in wave:
        first, second = (gathered[name].sketches for name in crossing.series)
        both = {
            n: (first[n], second[n])
            for n in first.keys() & second.keys()
            if ranges.contains(crossing.differs, n)
        }
        if more := sketches.worth_fetching(both, sizes):
            worse.append(_Due(crossing, more))
            sizes[:] = sorted(sizes + more)
    _gather(sweep, worse, gathered, sketch=False)
    return gathered


def _examine_wave(sweep: Sweep, wave: list[_Due]) -> None:
    state = sweep.state
    gathered = _fetch(sweep, wave)
    repeats = {name: state.repeats.get(name, Repeat(series=name)) for name in gathered}
    # A machine that cannot join cannot be asked again, so a failure there leaves nothing due.
    failures = {
        name: again.failure for name, again in repeats.items() if again.failure and not state.is_offline(name)
    }
    measured, inquiries, totals = {}, {}, {}
    for crossing, sizes in wave:
        sides = [repeats[name] for name in crossing.series]
        if any(side.broke for side in sides):
            continue  # That side is nondeterministic now, and the crossing no longer differs.
        first, second = (gathered[name] for name in crossing.series)
        differing = [size for size in sizes if ranges.contains(crossing.differs, size)]
        repeated = any(all(ranges.contains(side.held, size) for side in sides) for size in differing)
        observation = state.observations[crossing.series[0]]
        footprint, key = observation.footprint, crossing.series
        changes = {
            n: crossings.changes(first.outputs[n], second.outputs[n])
            for n in sizes
            if n in first.outputs and n in second.outputs
        }
        measured[key] = crossings.measured(replace(crossing, repeated=repeated), changes, footprint.iterates)
        if failures.keys().isdisjoint(key):
            to_judge = crossings.to_judge(changes, footprint.iterates)
            inquiries[key] = Inquiry((first, second), to_judge, footprint, float_type(observation.series))
            totals[key] = [change for by_trial in changes.values() for change in by_trial.values()]
    failures |= judging.run_experiments(sweep, inquiries, gathered)
    evidence = {key: own.evidence for key, own in inquiries.items() if failures.keys().isdisjoint(key)}
    for key, own in evidence.items():
        crossing = replace(measured[key], verdict=verdicts.verdict_of(own), judged=inquiries[key].sizes)
        if totals[key]:
            figures = verdicts.figures(bits.combine(totals[key]), own)
            crossing = replace(crossing, **vars(replace(figures, argmax_flips=crossing.argmax_flips)))
        measured[key] = crossing
    for side in gathered.values():
        side.clear()
    unsettled = [
        Edges(crossing, state.observations[key[0]], state.plan) for key, crossing in measured.items()
    ]
    failures |= _settle(
        sweep, [edges for edges in unsettled if failures.keys().isdisjoint(edges.crossing.series)]
    )
    for edges in unsettled:
        key = edges.crossing.series
        failure = next((failures[name] for name in key if name in failures), None)
        sweep.record(CrossingMeasured(crossing=edges.result(), evidence=evidence.get(key), failure=failure))


def _settle(sweep: Sweep, unsettled: list[Edges]) -> dict[str, Reason]:
    """Run the samples that the edges ask for, round by round. Returns the series that gave none, with why."""
    active = [
        edges
        for edges in unsettled
        if all(sweep.reaches(sweep.state.slot(name).hardware) for name in edges.crossing.series)
    ]
    failures = {}
    for _ in range(ROUNDS):
        asking = [(edges, plan) for edges in active if (plan := edges.next_plan())]
        plans: dict[str, list[SamplePlan]] = defaultdict(list)
        for edges, plan in asking:
            for name in edges.crossing.series:
                if plan not in plans[name]:
                    plans[name].append(plan)
        samples: dict[tuple[str, SamplePlan], Sample] = {}
        for name, reply in repeating.sample(sweep, plans):
            if isinstance(reply, Reason):
                failures[name] = reply
            else:
                samples |= {(name, plan): sample for plan, sample in zip(plans[name], reply, strict=True)}
        active = []
        for edges, plan in asking:
            a, b = (samples.get((name, plan)) for name in edges.crossing.series)
            if a and b and crossings.same_inputs(edges.crossing.axis, a, b):
                edges.take(a, b)
                active.append(edges)
    return failures
