"""Long sets of sizes, cut down to what one line can say of them.

An outline holds exactly the facts that its words show. So code can group series or crossings by their
outlines, and put each group in words afterwards.

A list has one reading, since each of its items stands alone and says where it ends:

    5                                      that size
    13..19                                 every size from 13 to 19
    4..64 in steps of 4                    4, 8, 12, and so on to 64
    (23, 25) repeating every 8 up to 63    23, 25, 31, 33, and so on to 63
    somewhere in 17..32                    one change between two sizes that were measured, 16 and 32
    and 35 more up to 64                   the list is cut short here
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from bitsweep.core import ranges
from bitsweep.core.errors import unhandled
from bitsweep.core.ranges import Ranges
from bitsweep.method import patterns
from bitsweep.results import Crossing, Pattern, Series, Threshold
from bitsweep.text import labels


class _Tally(NamedTuple):
    """Sizes that are counted and not listed."""

    number: int
    last: int


@dataclass(frozen=True)
class _Gap:
    """A change that lies somewhere in first..last."""

    first: int
    last: int
    count = 1

    def words(self) -> str:
        return f"somewhere in {self.first}..{self.last}"


@dataclass(frozen=True)
class _Stretch(patterns.Stretch):
    last_rows_only: bool = False
    # Later changes that an adaptive search sampled, and that fit the period.
    sampled: _Tally | None = None

    def words(self) -> str:
        notes = ["last rows only"] * self.last_rows_only
        if self.sampled:
            notes.append(f"{self.sampled.number:,} sampled changes up to {self.sampled.last} fit that period")
        return self._sizes() + f" ({'; '.join(notes)})" * bool(notes)

    def _sizes(self) -> str:
        if self.count == 1:
            return str(self.first)
        if self.period == 1:
            return f"{self.first}..{self.last}"
        starts = [self.first + offset for offset in self.offsets]
        if len(starts) > 1:
            return f"({', '.join(map(str, starts))}) repeating every {self.period} up to {self.last}"
        if self.count <= 5 and not (self.last_rows_only or self.sampled):
            return ", ".join(map(str, range(self.first, self.last + 1, self.period)))
        return f"{self.first}..{self.last} in steps of {self.period}"


@dataclass(frozen=True)
class Outline:
    """Sizes in rising order, and how many more are left out."""

    items: tuple[_Stretch | _Gap, ...]
    further: _Tally | None

    def words(self, label: str | None = None) -> str:
        """Return such as "2, 4..64 in steps of 4", after what the series calls its size if that is given."""
        parts = [item.words() for item in self.items]
        # After "in steps of 4", a bare number would read as another step.
        parts[1:] = ["then " * any(map(str.isalpha, before)) + part for before, part in pairwise(parts)]
        if self.further:
            parts.append(f"and {self.further.number:,} more up to {self.further.last}")
        text = ", ".join(parts)
        if label is None:
            return text
        return f"a {labels.noun(label)} {text}" if isinstance(self.items[0], _Gap) else labels.at(label, text)


def _cut(items: Sequence[_Stretch | _Gap], most: int | None) -> Outline:
    """Keep `most` items, or all if that leaves out only one."""
    if most is None or len(items) <= most + 1:
        return Outline(tuple(items), None)
    rest = items[most:]
    return Outline(tuple(items[:most]), _Tally(sum(item.count for item in rest), rest[-1].last))


def _stretches(sizes: Sequence[int]) -> list[_Stretch]:
    return [_Stretch(**vars(stretch)) for stretch in patterns.stretches(sizes)]


def of_sizes(sizes: Iterable[int], most: int | None = 8) -> Outline:
    return _cut(_stretches(sorted(sizes)), most)


def of_ranges(sizes: Ranges, most: int | None = 6) -> Outline:
    """Outline sizes that were measured. They are given as ranges, unless a period says it in fewer words."""
    plain = [_Stretch(first, last, last - first + 1, 1) for first, last in sizes]
    periodic = _stretches(ranges.expand(sizes)) if len(plain) > 3 else plain
    return _cut(min(plain, periodic, key=lambda items: sum(len(item.words()) + 2 for item in items)), most)


def of_thresholds(series: Series, most: int | None = 8) -> Outline:
    """Outline a series' thresholds in about `most` items, or in full."""
    pattern = series.pattern
    sampled = {
        threshold.size
        for threshold in series.thresholds
        if pattern and series.search == "adaptive" and _continues(pattern, threshold)
    }
    # A full list names each of those too.
    sampled = sampled if most else set()
    others = [threshold for threshold in series.thresholds if threshold.size not in sampled]

    def noted(stretch: patterns.Stretch) -> _Stretch:
        own = pattern if pattern and pattern.first == stretch.first else None
        return _Stretch(
            **vars(stretch),
            last_rows_only=bool(own and own.last_rows_only),
            sampled=_Tally(len(sampled), max(sampled)) if own and sampled else None,
        )

    items: list[_Stretch | _Gap] = [
        *map(noted, patterns.stretches([t.size for t in others if t.previous == t.size - 1])),
        *(_Gap(t.previous + 1, t.size) for t in others if t.previous != t.size - 1),
    ]
    return _cut(sorted(items, key=lambda item: item.last), most)


def _continues(pattern: Pattern, threshold: Threshold) -> bool:
    """Tell whether a change lies past the end of a pattern, and is one that the pattern predicts."""
    due = patterns.following(pattern, threshold.previous) <= threshold.size
    same_rows = not pattern.last_rows_only or patterns.last_rows(threshold, pattern.period)
    return threshold.size > pattern.last and due and same_rows


@dataclass(frozen=True)
class CrossingOutline:
    """Where two series differ. A span that holds unmeasured sizes is never given as a plain range."""

    kind: Literal["every", "every_measured", "every_measured_from", "listed"]
    listed: Outline | None = None
    first: int = 0

    def words(self, label: str | None = None) -> str:
        noun = labels.noun(label or "size")
        match self.kind:
            case "every":
                return f"every {noun}"
            case "every_measured":
                return f"every measured {noun}"
            case "every_measured_from":
                return f"every measured {noun} from {self.first}"
            case "listed":
                assert self.listed
                return self.listed.words(label)
            case _:
                raise unhandled(self.kind)


def of_crossing(crossing: Crossing, most: int | None = 6) -> CrossingOutline:
    """Outline the sizes of a crossing that differs."""
    differs, compared = crossing.differs, crossing.compared
    if differs == compared and ranges.count(compared) > 1:
        return CrossingOutline("every" if len(compared) == 1 else "every_measured")
    first = differs[0][0]
    from_first = Ranges(tuple((max(low, first), high) for low, high in compared if high >= first))
    if len(differs) > 1 and differs == from_first:
        return CrossingOutline("every_measured_from", first=first)
    return CrossingOutline("listed", of_ranges(differs, most))
