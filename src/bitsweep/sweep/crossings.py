"""The second pass: repeat both sides of each crossing in other processes, measure it, and settle its edges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bitsweep.core import ranges, records
from bitsweep.method import bits, crossings
from bitsweep.method.edges import Edges
from bitsweep.protocol.journal import Examined, Repeat
from bitsweep.protocol.measuring import Ask, Sample
from bitsweep.results import Crossing
from bitsweep.store.state import SweepState
from bitsweep.sweep.engine import Sweep

STAGE = "repeating"
# Outputs are held until their crossing is measured, so crossings are examined in waves of bounded size.
WAVE_BYTES = 256 * 2**20
WAVE_CROSSINGS = 4096
GAPS_OF_AN_ITERATION = 32
ROUNDS = 12


def examine(sweep: Sweep) -> None:
    state = sweep.state
    # cuDNN's choice by timing can change with the process, whether or not another series disagrees.
    timed = {
        name: {found.series.measured[-1][1]}
        for name, found in state.observations.items()
        if found.series.digests and found.series.settings.get("cudnn.benchmark") and name not in state.repeats
    }
    repeat(sweep, timed, fetch=False)
    due = [c for c in state.crossings() if c.status == "differs" and c.series not in state.examined]
    for wave in _waves(state, due):
        _examine_wave(sweep, wave)


def _waves(state: SweepState, due: list[Crossing]) -> Iterator[list[tuple[Crossing, list[int]]]]:
    """Crossings with the sizes to fetch. Those of one problem stay together, since they share series."""

    def problem(crossing: Crossing) -> str:
        series = state.observations[crossing.series[0]].series
        return repr(
            [series.task, *(v for k, v in series.settings.items() if k == "dtype" or k.startswith("params."))]
        )

    wave: list[tuple[Crossing, list[int]]] = []
    fetched: set[tuple[str, int]] = set()
    total = 0
    for crossing in sorted(due, key=problem):
        sizes = _sizes_to_fetch(state, crossing)
        wave.append((crossing, sizes))
        for name, size in {(name, size) for name in crossing.series for size in sizes} - fetched:
            fetched.add((name, size))
            each = state.observations[name].footprint.output_bytes
            total += min(max(each, min(each * state.plan.trials, Ask.SMALL_OUTPUTS)), Ask.LARGEST_OUTPUT)
        if total > WAVE_BYTES or len(wave) >= WAVE_CROSSINGS:
            yield wave
            wave, fetched, total = [], set(), 0
    if wave:
        yield wave


def _sizes_to_fetch(state: SweepState, crossing: Crossing) -> list[int]:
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


def _sample(sweep: Sweep, asks: dict[str, list[Ask]], lost: set[str]) -> Iterator[tuple[str, Ask, Sample]]:
    """Answers to each series' asks. Series whose node is lost on the way are added to `lost`."""
    state = sweep.state
    hardware = {name: state.observations[name].series.hardware or "" for name in asks}
    reachable = [name for name in asks if sweep.reaches(hardware[name])]
    # A class that is only away for now leaves its crossings open for `resume`.
    lost.update(name for name in asks.keys() - reachable if not state.classes[hardware[name]].offline)
    for job, answer in sweep.execute(
        [sweep.job("sample", name, asks=asks[name]) for name in reachable], STAGE
    ):
        if answer.status == "lost":
            lost.add(job.series)
        for ask, data in zip(asks[job.series], answer.value or (), strict=False):
            yield job.series, ask, records.decode(Sample, data)


def repeat(
    sweep: Sweep, sizes: dict[str, set[int]], fetch: bool, lost: set[str] | None = None
) -> dict[str, dict[int, str]]:
    """Run series again at these sizes in other processes, record whether their bits held, and return the outputs."""
    state = sweep.state
    asks = {}
    for name, wanted in sizes.items():
        chosen = tuple(sorted(wanted))
        trials = state.observations[name].footprint.trials
        asks[name] = [
            Ask(sizes=chosen, trials=trials, max_size=state.plan.sizes[-1][1], fetch=chosen if fetch else ())
        ]
    outputs = {}
    for name, _, sample in _sample(sweep, asks, set() if lost is None else lost):
        series = state.observations[name].series
        if sample.inputs_digest == series.inputs_digest:
            held = {size for size, digest in sample.digests.items() if digest == series.digests[size]}
            sweep.record(
                Repeat(series=name, held=ranges.of(held), broke=ranges.of(sample.digests.keys() - held))
            )
            outputs[name] = sample.outputs
    return outputs


def _examine_wave(sweep: Sweep, wave: list[tuple[Crossing, list[int]]]) -> None:
    state = sweep.state
    wanted: dict[str, set[int]] = defaultdict(set)
    for crossing, sizes in wave:
        for name in crossing.series:
            wanted[name].update(sizes)
    lost: set[str] = set()
    outputs = repeat(sweep, wanted, fetch=True, lost=lost)
    edges = []
    for crossing, sizes in wave:
        repeats = [state.repeats.get(name, Repeat(series=name)) for name in crossing.series]
        if any(found.broke for found in repeats):
            continue
        sides = [outputs.get(found.series, found.outputs) for found in repeats]
        differing = [size for size in sizes if ranges.contains(crossing.differs, size)]
        repeated = any(all(ranges.contains(found.held, size) for found in repeats) for size in differing)
        observation = state.observations[crossing.series[0]]
        measured = _measured(
            replace(crossing, repeated=repeated), sizes, sides, observation.footprint.iterates
        )
        edges.append(Edges(measured, observation, state.plan))
    outputs.clear()
    _settle(sweep, edges, lost)
    for settled in edges:
        if lost.isdisjoint(settled.crossing.series):
            sweep.record(Examined(crossing=settled.result()))


def _measured(crossing: Crossing, sizes: list[int], sides: list[dict[int, str]], iterates: bool) -> Crossing:
    changes, gaps = [], []
    for size in sizes:
        if all(size in side for side in sides):
            trials = zip(*(bits.unpack(side[size]) for side in sides), strict=False)
            found = [change for a, b in trials if (change := bits.change(a, b))]
            changes += found
            if found:
                difference = bits.combine(found).difference
                eps = float("inf") if difference.nonfinite else difference.max_eps or 0.0
                gaps.append((size, difference.max_abs or 0.0, eps))
            elif not ranges.contains(crossing.differs, size):
                gaps.append((size, 0.0, 0.0))
    if not changes:
        return crossing
    measured = replace(
        crossing,
        **vars(bits.combine(changes).difference),
        gaps=tuple((size, gap) for size, gap, _ in gaps),
    )
    # An iteration's state is no set of scores, so its argmax means nothing.
    return replace(measured, growth=crossings.growth(gaps), argmax_flips=None) if iterates else measured


def _settle(sweep: Sweep, edges: list[Edges], lost: set[str]) -> None:
    hardware = {
        name: sweep.state.observations[name].series.hardware for one in edges for name in one.crossing.series
    }
    active = [one for one in edges if all(sweep.reaches(hardware[name]) for name in one.crossing.series)]
    for _ in range(ROUNDS):
        asking = [(one, ask) for one in active if (ask := one.next_ask())]
        asks: dict[str, list[Ask]] = defaultdict(list)
        for one, ask in asking:
            for name in one.crossing.series:
                if ask not in asks[name]:
                    asks[name].append(ask)
        samples = {(name, ask): sample for name, ask, sample in _sample(sweep, asks, lost)}
        active = []
        for one, ask in asking:
            a, b = (samples.get((name, ask)) for name in one.crossing.series)
            if a and b and crossings.same_inputs(one.crossing.axis, a, b):
                one.take(a, b)
                active.append(one)
