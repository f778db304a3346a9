"""The second pass: repeat both sides of each crossing in other processes, measure it, and settle its edges.

The first pass leaves digests, which show that two series differ but not by how much, nor that the axis is the
reason. So each side runs again at a few sizes in a new probe. If its bits come out as before, the difference is
not one between processes; and the outputs that come back give its size. Then the sizes at which the crossing
starts and stops are checked with more trials (method/edges.py).

A side that fails here leaves its crossing due, with the reason, so the sweep is incomplete and `resume` asks again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from bitsweep.core import ranges
from bitsweep.method import crossings
from bitsweep.method.edges import Edges
from bitsweep.protocol import reasons
from bitsweep.protocol.journal import CrossingMeasured, Repeat
from bitsweep.protocol.measuring import LARGEST_OUTPUT, SMALL_OUTPUTS, Sample, SamplePlan, SampleRequest
from bitsweep.protocol.outcomes import Ok
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.settings import PARAM
from bitsweep.results import Crossing, Series
from bitsweep.store.state import SweepState
from bitsweep.sweep.engine import Sweep

CAPTION = "repeating"
# Outputs are held until their crossing is measured, so crossings are examined in waves of bounded size.
WAVE_BYTES = 256 * 2**20
WAVE_CROSSINGS = 4096
GAPS_OF_AN_ITERATION = 32
ROUNDS = 12

# Packed outputs, by series and size.
Outputs = dict[str, dict[int, str]]


class _Due(NamedTuple):
    crossing: Crossing
    # The sizes whose outputs are fetched.
    sizes: list[int]


def examine(sweep: Sweep) -> None:
    state = sweep.state
    every_series = [observation.series for observation in state.finished().values()]
    repeat(sweep, {s.id: {s.measured[-1][1]} for s in every_series if state.needs_own_repeat(s)}, fetch=False)
    for wave in _waves(state, state.unsettled_crossings()):
        _examine_wave(sweep, wave)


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


def _sample(
    sweep: Sweep, plans: Mapping[str, list[SamplePlan]]
) -> Iterator[tuple[str, tuple[Sample, ...] | Reason]]:
    """Yield each series' samples, or why it gave none. Those of a machine that cannot join are left out."""
    requests = {}
    for name, own in plans.items():
        hardware = sweep.state.slot(name).hardware or ""
        if sweep.reaches(hardware):
            requests[name] = SampleRequest(series=name, plans=tuple(own))
        elif not sweep.state.classes[hardware].offline:
            yield name, because("unreachable")
    for name, outcome in sweep.ask(CAPTION, requests):
        yield name, outcome.reply if isinstance(outcome, Ok) else reasons.for_outcome(outcome)


def repeat(sweep: Sweep, sizes: Mapping[str, set[int]], fetch: bool) -> Outputs:
    """Run series again at these sizes in other processes, record whether their bits held, and return the outputs."""
    state = sweep.state
    plans = {}
    for name, wanted in sizes.items():
        chosen = tuple(sorted(wanted))
        trials = state.observations[name].footprint.trials
        plans[name] = [
            SamplePlan(
                sizes=chosen, trials=trials, max_size=state.plan.sizes[-1][1], fetch=chosen if fetch else ()
            )
        ]
    outputs = {}
    for name, reply in _sample(sweep, plans):
        series = state.observations[name].series
        if isinstance(reply, Reason):
            sweep.record(Repeat(series=name, failure=reply))
        elif reply[0].inputs_digest != series.inputs_digest:
            sweep.record(Repeat(series=name, failure=because("other_inputs")))
        else:
            sweep.record(_compare(series, reply[0]))
            outputs[name] = reply[0].outputs
    return outputs


def _compare(series: Series, sample: Sample) -> Repeat:
    """Compare a repeat with the first pass, at sizes that ran then: so none of them should raise now."""
    digests = {size: digest for size, digest in sample.digests.items() if size in series.digests}
    held = {size for size, digest in digests.items() if digest == series.digests[size]}
    raised = [
        because("raised_at_size", size=size, error=error)
        for size, error in sample.errors.items()
        if size in series.digests
    ]
    broke = ranges.of(digests.keys() - held)
    return Repeat(series=series.id, held=ranges.of(held), broke=broke, failure=next(iter(raised), None))


def _examine_wave(sweep: Sweep, wave: list[_Due]) -> None:
    state = sweep.state
    wanted: dict[str, set[int]] = defaultdict(set)
    for crossing, sizes in wave:
        for name in crossing.series:
            wanted[name].update(sizes)
    outputs = repeat(sweep, wanted, fetch=True)
    repeats = {name: state.repeats.get(name, Repeat(series=name)) for name in wanted}
    # A machine that cannot join cannot be asked again, so a failure there leaves nothing due.
    failures = {
        name: again.failure
        for name, again in repeats.items()
        if again.failure and not state.classes[state.slot(name).hardware or ""].offline
    }
    unsettled = []
    for crossing, sizes in wave:
        sides = [repeats[name] for name in crossing.series]
        if any(side.broke for side in sides):
            continue  # That side is nondeterministic now, and the crossing no longer differs.
        first, second = (outputs.get(side.series, side.outputs) for side in sides)
        differing = [size for size in sizes if ranges.contains(crossing.differs, size)]
        repeated = any(all(ranges.contains(side.held, size) for side in sides) for size in differing)
        observation = state.observations[crossing.series[0]]
        fetched = {size: (first[size], second[size]) for size in sizes if size in first and size in second}
        crossing = crossings.measured(
            replace(crossing, repeated=repeated), fetched, observation.footprint.iterates
        )
        unsettled.append(Edges(crossing, observation, state.plan))
    outputs.clear()
    failures |= _settle(
        sweep, [edges for edges in unsettled if failures.keys().isdisjoint(edges.crossing.series)]
    )
    for edges in unsettled:
        failure = next((failures[name] for name in edges.crossing.series if name in failures), None)
        sweep.record(CrossingMeasured(crossing=edges.result(), failure=failure))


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
        for name, reply in _sample(sweep, plans):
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
