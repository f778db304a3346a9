"""What two series' digests say about the one setting in which they differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import Any, TypeVar

from bitsweep.core import ranges
from bitsweep.protocol.measuring import Observation, Sample
from bitsweep.results import Crossing
from bitsweep.text import phrases

T = TypeVar("T")

ALL_PAIRS_UP_TO = 8


def pairs(values: Sequence[T]) -> Iterator[tuple[T, T]]:
    """The values of an axis that are crossed: every pair, or neighbours where there are many."""
    return combinations(values, 2) if len(values) <= ALL_PAIRS_UP_TO else pairwise(values)


def same_inputs(axis: str, a: Observation | Sample, b: Observation | Sample) -> bool:
    def digest(side: Observation | Sample) -> str | None:
        if axis.startswith("variant."):
            return side.arguments_digest if isinstance(side, Sample) else side.footprint.arguments_digest
        return side.inputs_digest if isinstance(side, Sample) else side.series.inputs_digest

    return digest(a) == digest(b)


def draw(axis: str, values: tuple[Any, Any], a: Observation, b: Observation) -> Crossing:
    first, second = a.series, b.series
    crossing = Crossing(axis=axis, values=values, series=(first.id, second.id), status="not_compared")
    for value, side in zip(values, (first, second), strict=True):
        if side.status != "ok":
            return replace(crossing, reason=f"{axis}={phrases.value(value)} is {side.status}")
    others = tuple(
        name
        for name, value in first.effective.items()
        if name != axis and second.effective.get(name, value) != value
    )
    crossing = replace(
        crossing, also_differs=others, unverified=axis in (*first.unverified, *second.unverified)
    )
    if first.nondeterministic_from is not None or second.nondeterministic_from is not None:
        return replace(crossing, status="nondeterministic")
    if not same_inputs(axis, a, b):
        return replace(crossing, status="inputs_differ")
    shared = first.digests.keys() & second.digests.keys()
    differs = ranges.of(size for size in shared if first.digests[size] != second.digests[size])
    if differs:
        return replace(crossing, status="differs", compared=ranges.of(shared), differs=differs)
    if not shared:
        return replace(crossing, reason="no size ran on both sides")
    if a.footprint.vacuous:
        return replace(crossing, reason="the output is empty or all NaN")
    if axis in first.effective and first.effective[axis] == second.effective.get(axis):
        return replace(crossing, reason=f"both ran with {axis}={phrases.value(first.effective[axis])}")
    return replace(crossing, status="same", compared=ranges.of(shared))


def growth(gaps: Sequence[tuple[int, float, float]]) -> str | None:
    """Whether the gap between two iterations "grows" or stays "bounded", from (step, gap, gap in eps).

    It grows if it ends far above where it began, or is still rising at the end. None if too few steps follow.
    """
    parted = [(step, gap, eps) for step, gap, eps in gaps if gap]
    if not parted or gaps[-1][0] < 16 * parted[0][0]:
        return "grows" if parted and max(eps for *_, eps in parted) > 100 * max(parted[0][2], 1) else None
    end = gaps[-1][0]
    early = max(eps for step, _, eps in parted if step <= end / 8)
    late = max((eps for step, _, eps in parted if step > end / 2), default=0)
    return "grows" if late > 100 * max(parted[0][2], 1) or late > max(2.5 * early, 8) else "bounded"
