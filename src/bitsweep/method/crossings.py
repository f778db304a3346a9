"""What two series' digests say about the one setting in which they differ."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Any, NamedTuple, TypeVar

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.core.ranges import Ranges
from bitsweep.method import bits, fields, hashing
from bitsweep.method.bits import Change
from bitsweep.protocol.commands import without_files
from bitsweep.protocol.measuring import Observation, Sample
from bitsweep.protocol.reasons import Reason, because
from bitsweep.protocol.settings import VARIANT
from bitsweep.results import Crossing, Growth, Series

T = TypeVar("T")

ALL_PAIRS_UP_TO = 8


def pairs(values: Sequence[T]) -> Iterator[tuple[T, T]]:
    """Choose the values of an axis to cross: every pair, or neighbours where there are many."""
    return combinations(values, 2) if len(values) <= ALL_PAIRS_UP_TO else pairwise(values)


def same_inputs(axis: str, a: Observation | Sample, b: Observation | Sample) -> bool:
    """Compare the inputs. Two variants may hold their weights differently, so only their arguments count."""

    def digest(side: Observation | Sample) -> str | None:
        if axis.startswith(VARIANT):
            return side.arguments_digest if isinstance(side, Sample) else side.footprint.arguments_digest
        return side.inputs_digest if isinstance(side, Sample) else side.series.inputs_digest

    return digest(a) == digest(b)


class Drawn(NamedTuple):
    crossing: Crossing
    # Why it is "not_compared".
    reason: Reason | None = None


def draw(axis: str, values: tuple[Any, Any], a: Observation, b: Observation) -> Drawn:
    """Compare two series by their digests. They are "same" only where agreeing shows something."""
    first, second = a.series, b.series
    crossing = Crossing(axis=axis, values=values, series=(first.id, second.id), status="not_compared")
    for value, side in zip(values, (first, second), strict=True):
        if side.status != "ok":
            return Drawn(crossing, because("side_did_not_run", setting={axis: value}, status=side.status))
    declared = catalog.axis(axis)
    moved = (axis, *(declared.moves if declared else ()))
    others = tuple(
        name
        for name, value in first.effective.items()
        if name not in moved and second.effective.get(name, value) != value
    )
    crossing = replace(
        crossing, also_differs=others, unverified=axis in (*first.unverified, *second.unverified)
    )
    if first.nondeterministic_from is not None or second.nondeterministic_from is not None:
        return Drawn(replace(crossing, status="nondeterministic"))
    if not same_inputs(axis, a, b):
        return Drawn(replace(crossing, status="inputs_differ"))
    shared = first.digests.keys() & second.digests.keys()
    # A sweep that release 0.1.0 began may hold a series whose digests cover fewer fields.
    is_older = any(side.output and side.output.passed_over is None for side in (first, second))
    agree = hashing.agree if is_older else operator.eq
    differs = ranges.of(size for size in shared if not agree(first.digests[size], second.digests[size]))
    if a.run and b.run:
        shared, differs = first.digests.keys() | second.digests.keys(), _unlike_steps(a, b)
    if differs:
        return Drawn(replace(crossing, status="differs", compared=ranges.of(shared), differs=differs))
    if not shared:
        return Drawn(crossing, because("no_shared_size"))
    if a.footprint.vacuous:
        return Drawn(crossing, because("empty_output"))
    if axis in first.effective and first.effective[axis] == second.effective.get(axis):
        return Drawn(crossing, because("same_effective_value", setting={axis: first.effective[axis]}))
    return Drawn(replace(crossing, status="same", compared=ranges.of(shared)))


def unlike_files(sides: tuple[Series, Series], digests: tuple[dict[str, str], dict[str, str]]) -> list[str]:
    """List the entries of a command's files that differ, less those that vary from run to run on either side."""
    unsteady = {name for side in sides if side.command for name in side.command.unsteady}
    a, b = digests
    return [name for name in a | b if a.get(name) != b.get(name) and name not in unsteady]


def _unlike_steps(a: Observation, b: Observation) -> Ranges:
    """A step that only one run of a command takes differs. So does the last step, if the files do."""
    assert a.run and b.run
    first, second = ({step: without_files(d) for step, d in side.series.digests.items()} for side in (a, b))
    steps = [step for step in first | second if first.get(step) != second.get(step)]
    files = unlike_files((a.series, b.series), (a.run.file_digests, b.run.file_digests))
    return ranges.of([*steps, *[len(first | second)] * bool(files)])


class Gap(NamedTuple):
    """How far apart two outputs are at one size."""

    size: int
    largest: float
    in_eps: float


def changes(first: str, second: str) -> dict[int, Change]:
    """Compare two sides' packed outputs at one size. Give each trial that differs, by its index."""
    trials = enumerate(zip(fields.unpack(first), fields.unpack(second), strict=False))
    return {index: change for index, (a, b) in trials if (change := bits.change(a, b))}


def measured(crossing: Crossing, by_size: Mapping[int, dict[int, Change]], iterates: bool) -> Crossing:
    """Add the size of the difference to a crossing, from its changes at some sizes."""
    gaps = []
    for size, by_trial in by_size.items():
        if by_trial:
            difference = bits.combine(list(by_trial.values())).difference
            eps = float("inf") if difference.nonfinite else difference.max_eps or 0.0
            gaps += [] if difference.max_abs is None else [Gap(size, difference.max_abs, eps)]
        elif not ranges.contains(crossing.differs, size):
            gaps.append(Gap(size, 0.0, 0.0))
    every_change = [change for by_trial in by_size.values() for change in by_trial.values()]
    if not every_change:
        return crossing
    crossing = replace(
        crossing,
        **vars(bits.combine(every_change).difference),
        gaps=tuple((gap.size, gap.largest) for gap in gaps),
    )
    # An iteration's state is no set of scores, so its argmax means nothing.
    return replace(crossing, growth=growth(gaps), argmax_flips=None) if iterates else crossing


def to_judge(by_size: Mapping[int, dict[int, Change]], iterates: bool) -> dict[int, dict[int, Change]]:
    """Keep the sizes that differ. Of an iteration's, keep the first, and the last unless another is far larger."""
    differing = {size: by_trial for size, by_trial in by_size.items() if by_trial}
    if not (iterates and differing):
        return differing
    gaps = {
        size: max(change.relative for change in by_trial.values()) for size, by_trial in differing.items()
    }
    worst = max(size for size, gap in gaps.items() if gap >= max(gaps.values()) / 4)
    return {size: differing[size] for size in (min(differing), worst)}


def growth(gaps: Sequence[Gap]) -> Growth | None:
    """Tell whether the gap between two iterations grows or stays bounded.

    It grows if it ends far above where it began, or is still rising at the end. None if too few steps follow.
    """
    parted = [gap for gap in gaps if gap.largest]
    if not parted:
        return None
    far_above = 100 * max(parted[0].in_eps, 1)
    end = gaps[-1].size
    if end < 16 * parted[0].size:
        return "grows" if max(gap.in_eps for gap in parted) > far_above else None
    early = max(gap.in_eps for gap in parted if gap.size <= end / 8)
    late = max((gap.in_eps for gap in parted if gap.size > end / 2), default=0)
    return "grows" if late > far_above or late > max(2.5 * early, 8) else "bounded"
