"""From two sizes whose digests differ to a confirmed and measured threshold."""

from __future__ import annotations

from bitsweep import patterns, ranges
from bitsweep.analysis import bits
from bitsweep.analysis.bits import Change, Fields
from bitsweep.probe import hashing
from bitsweep.probe.cells import Cells, hash_output
from bitsweep.probe.verdicts import Judge
from bitsweep.ranges import Ranges
from bitsweep.results import Pattern, Threshold

# Each further bit class costs one more cell, and a map can show only so many.
MOST_BIT_CLASSES = 6


def examine(cells: Cells, judge: Judge, previous: int, size: int) -> Threshold | None:
    """Run both sides again in each trial that differs. None if either does not repeat its bits."""
    changes = []
    worst: tuple[int, tuple[Fields, Fields], Change] | None = None
    for index in cells.differing(previous, size):
        trial = cells.session.trials[index]
        cells.session.tick(size, 0)
        before, after = trial.keep(previous), trial.keep(size)
        if not all(
            cells.confirm(n, index, hash_output(output)) for n, output in ((previous, before), (size, after))
        ):
            return None
        outputs = bits.shared(before, previous), bits.shared(after, previous)
        change = bits.change(*outputs)
        assert change is not None
        changes.append(change)
        if worst is None or _severity(change) > _severity(worst[2]):
            worst = (index, outputs, change)
    assert worst is not None
    judgement = judge.judge(worst[0], (previous, size), *worst[1:])
    total = bits.combine(changes)
    return Threshold(
        size=size, previous=previous, rows=total.rows, **judgement._asdict(), **vars(total.difference)
    )


def _severity(change: Change) -> tuple[bool, bool, float]:
    return change.discrete, change.difference.nonfinite is not None, change.difference.max_eps or 0


def pattern(found: list[Threshold]) -> Pattern | None:
    exact = {threshold.size: threshold for threshold in found if threshold.previous == threshold.size - 1}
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


def bit_classes(cells: Cells, sizes: list[int], found: list[Threshold]) -> tuple[Ranges, ...]:
    """The sizes that agree with the largest, then those that agree with the largest of the rest, and so on."""
    classes: list[Ranges] = []
    left = sizes
    while left and len(classes) < MOST_BIT_CLASSES:
        unbroken = not any(left[0] < threshold.size <= left[-1] for threshold in found)
        members = set(left) if unbroken else _agreeing(cells, left)
        classes.append(ranges.of(members))
        left = [size for size in left if size not in members]
    return tuple(classes)


def _agreeing(cells: Cells, sizes: list[int]) -> set[int]:
    """The sizes whose outputs are the start of the last one's."""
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
