"""From two sizes whose digests differ to a confirmed and measured threshold."""

from __future__ import annotations

import functools
from typing import NamedTuple

from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges
from bitsweep.method import bits, hashing, patterns, verdicts
from bitsweep.method.bits import Change, Fields
from bitsweep.probe.measure.cells import Cells, hash_output
from bitsweep.probe.measure.controls import Judge
from bitsweep.protocol.evidence import Evidence
from bitsweep.results import Pattern, Threshold

# Each further bit class costs one more cell, and a map can show only so many.
MOST_BIT_CLASSES = 6


class Judged(NamedTuple):
    threshold: Threshold
    evidence: Evidence


def examine(cells: Cells, judge: Judge, previous: int, size: int) -> Judged | None:
    """Measure the change in each trial that shows it, and judge the worst. None if a side does not repeat."""

    @functools.lru_cache(1)
    def again(index: int) -> tuple[Fields, Fields] | None:
        cells.session.tick(size, 0)
        outputs = {n: cells.session.trials[index].keep(n) for n in (previous, size)}
        if not all(cells.confirm(n, index, hash_output(output)) for n, output in outputs.items()):
            return None
        return bits.shared(outputs[previous], previous), bits.shared(outputs[size], previous)

    changes = {}
    for index in cells.differing(previous, size):
        change = cells.changes.pop((previous, size, index), None)
        if change is None and (outputs := again(index)):
            change = bits.change(*outputs)
        if change is None:
            return None
        changes[index] = change
    worst = max(changes, key=lambda index: _severity(changes[index]))
    if (outputs := again(worst)) is None:
        return None
    evidence = judge.judge(worst, (previous, size), verdicts.Pair(*outputs), changes[worst])
    total = bits.combine(list(changes.values()))
    verdict = verdicts.verdict_of(evidence)
    threshold = Threshold(
        size=size, previous=previous, rows=total.rows, verdict=verdict, **vars(total.difference)
    )
    return Judged(threshold, evidence)


def _severity(change: Change) -> tuple[bool, bool, float]:
    return change.discrete, change.difference.nonfinite is not None, change.difference.max_eps or 0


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
        output = bits.shared(trial.run(sizes[-1]), sizes[-1])
        for position, (data, dtype, compare) in enumerate(output.values()):
            hasher, done = hashing.start(dtype), 0
            if compare != "rows":
                hasher.update(data)
            for size in sizes[:-1]:
                if compare == "rows":
                    hasher.update(data[done:size])
                    done = size
                if hasher.intdigest() != cells.hashed[size][index].comparable[position]:
                    members.discard(size)
    return members
