"""From two sizes whose digests differ to a confirmed and measured threshold."""

from __future__ import annotations

import functools
from typing import NamedTuple

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges
from bitsweep.method import bits, crowds, excerpts, fields, hashing, patterns, verdicts
from bitsweep.method.crowds import Crowd
from bitsweep.method.suspects import Pair
from bitsweep.probe.measure import controls
from bitsweep.probe.measure.cells import Cells
from bitsweep.protocol.evidence import Evidence
from bitsweep.protocol.experiments import Experiment
from bitsweep.results import Pattern, Threshold

# Each further bit class costs one more cell.
MOST_BIT_CLASSES = 6
MOST_TRIALS = 3


class Judged(NamedTuple):
    threshold: Threshold
    evidence: Evidence
    # The index of the trial that was judged.
    trial: int


def examine(cells: Cells, crowd: Crowd, previous: int, size: int) -> Judged | None:
    """Measure and judge the change between two sizes. None if a side does not repeat its bits."""
    trial, change = cells.worst.pop((previous, size), (0, None))
    if change and crowd.takes_in(change):
        session, sizes = cells.session, (previous, size)
        wide = controls.at_threshold(
            session, session.trials[trial], Experiment(wide=True), sizes, fields.on_host
        )
        if wide and (evidence := crowds.gone_in_float64(change, wide)):
            return _judged(previous, size, change, evidence, trial)
    return _examine_thoroughly(cells, crowd, previous, size)


def _examine_thoroughly(cells: Cells, crowd: Crowd, previous: int, size: int) -> Judged | None:
    """Measure the change in each trial that shows it, and judge the worst."""

    def again(index: int) -> Pair | None:
        sides = []
        for n in (previous, size):
            cells.session.tick(size)
            output = cells.session.trials[index].peek(n)
            if not cells.repeats(n, index, output):
                return None
            sides.append(fields.copied(fields.shared(output, previous)))
            del output
        return Pair(sides[0], sides[1])

    if cells.values(previous) <= excerpts.MOST_VALUES:
        again = functools.lru_cache(1)(again)

    def change_in(index: int) -> bits.Change | None:
        pair = again(index)
        return bits.change(pair.before, pair.after) if pair else None

    changes = {}
    for index in cells.differing(previous, size):
        change = cells.changes.pop((previous, size, index), None) or change_in(index)
        if change is None:
            return None
        changes[index] = change
    for trial in verdicts.worst_first(changes, cells.values(previous))[:MOST_TRIALS]:
        plain = functools.partial(again, trial)
        if not (evidence := controls.judge_threshold(cells, trial, (previous, size), plain, changes[trial])):
            return None
        # A choice may be close by chance in one trial, and clear in the next.
        if evidence.kind != "close_call":
            break
    assert evidence is not None
    total = bits.combine([changes.pop(trial), *changes.values()])
    crowd.note(total, evidence)
    return _judged(previous, size, total, evidence, trial)


def _judged(previous: int, size: int, total: bits.Change, evidence: Evidence, trial: int) -> Judged:
    figures = vars(verdicts.figures(total, evidence))
    verdict = verdicts.verdict_of(evidence)
    return Judged(
        Threshold(size=size, previous=previous, rows=total.rows, verdict=verdict, **figures), evidence, trial
    )


def pattern(thresholds: list[Threshold]) -> Pattern | None:
    exact = {
        threshold.size: threshold for threshold in thresholds if threshold.previous == threshold.size - 1
    }
    stretch = patterns.longest(list(exact))
    if stretch is None:
        return None
    inside = [threshold for size, threshold in exact.items() if stretch.first <= size <= stretch.last]
    return Pattern(
        period=stretch.period,
        offsets=stretch.offsets,
        first=stretch.first,
        last=stretch.last,
        last_rows_only=all(patterns.last_rows(threshold, stretch.period) for threshold in inside),
    )


def bit_classes(cells: Cells, sizes: list[int], thresholds: list[Threshold]) -> tuple[Ranges, ...]:
    """Group the sizes: those that agree with the largest, then those that agree with the largest of the rest, and so on."""
    classes: list[Ranges] = []
    left = sizes
    while left and len(classes) < MOST_BIT_CLASSES:
        unbroken = not any(left[0] < threshold.size <= left[-1] for threshold in thresholds)
        members = set(left) if unbroken else _agreeing(cells, left)
        classes.append(ranges.of(members))
        left = [size for size in left if size not in members]
    return tuple(classes)


def _agreeing(cells: Cells, sizes: list[int]) -> set[int]:
    """Find the sizes whose outputs are the start of the last one's."""
    members = set(sizes)
    for index, trial in enumerate(cells.session.trials):
        cells.session.tick(sizes[-1], 0)
        output = fields.shared(trial.peek(sizes[-1]), sizes[-1])
        form = cells.hashed[sizes[-1]][index].form
        members -= {size for size in sizes if cells.hashed[size][index].form != form}
        for position, (data, dtype, compare, *_) in enumerate(output.values()):
            hasher, done = hashing.start(dtype), 0
            if compare != "rows":
                hashing.feed(hasher, data)
            for size in sizes[:-1]:
                if compare == "rows":
                    hashing.feed(hasher, data[done:size])
                    done = size
                if size in members and hasher.intdigest() != cells.hashed[size][index].comparable[position]:
                    members.discard(size)
    return members
