"""Long sets of sizes, cut down to what one line can say of them.

An outline holds exactly the facts that its words show. So code can group series or crossings by their
outlines, and put each group in words afterwards. Thresholds at 2, 4, 8, 12, ... 64 have an outline of two
stretches, the lone size 2 and a period of 4 from 4, which reads "2, 4, then every 4".

`words` takes what the series calls its size. That label goes before a list ("batch size 2, 4") and inside a
phrase ("every batch size from 3"). With no label, a list is bare and a phrase says "size".
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from bitsweep.core import ranges
from bitsweep.core.errors import unhandled
from bitsweep.core.ranges import Ranges
from bitsweep.method import patterns
from bitsweep.results import Crossing, Pattern, Series, Threshold

_MOST_GAPS = 3
_MOST_RANGES = 6


class _Tally(NamedTuple):
    """Sizes that are counted and not listed."""

    number: int
    last: int


class _Gap(NamedTuple):
    """A change that lies somewhere in (previous, size]."""

    previous: int
    size: int


@dataclass(frozen=True, kw_only=True)
class _Stretch:
    """What is shown of a `patterns.Stretch`."""

    starts: tuple[int, ...]
    period: int
    # Where the period stops, if that is before the measured sizes do.
    until: int | None
    last_rows_only: bool
    # Later changes that an adaptive search sampled, and that fit the period.
    sampled: _Tally | None

    def words(self, noun: str, is_last: bool) -> str:
        text = ", ".join(map(str, self.starts))
        if self.period:
            text = f"every {noun} from {text}" if self.period == 1 else f"{text}, then every {self.period}"
        if self.until is not None:
            text += f" to {self.until}"
        if self.last_rows_only:
            text += ", last rows only" if is_last else " (last rows only)"
        if self.sampled:
            text += f" ({self.sampled.number:,} sampled changes up to {self.sampled.last} fit that period)"
        return text


@dataclass(frozen=True, kw_only=True)
class ThresholdOutline:
    """Where a series' bits change. Changes that were not narrowed to one size come last."""

    stretches: tuple[_Stretch, ...]
    further: _Tally | None
    # Each gap, or one that spans them all where there are too many to list.
    gaps: tuple[_Gap, ...]
    gap_count: int

    def words(self, label: str | None = None) -> str:
        """Return such as "2, 4, then every 4, last rows only"."""
        starts_as_phrase = bool(self.stretches) and self.stretches[0].period == 1
        parts = [
            stretch.words(
                label if label is not None and number == 1 else "size",
                is_last=number == len(self.stretches) and not self.further,
            )
            for number, stretch in enumerate(self.stretches, 1)
        ]
        if self.further:
            parts.append(f"and {self.further.number:,} more up to {self.further.last}")
        if self.gap_count > len(self.gaps):
            [span] = self.gaps
            parts.append(f"{self.gap_count} gaps between measured sizes from {span.previous} to {span.size}")
        else:
            parts += [f"somewhere in {gap.previous + 1}..{gap.size}" for gap in self.gaps]
        text = ", ".join(parts)
        return text if label is None or starts_as_phrase else f"{label} {text}"


def of_thresholds(series: Series, most: int = 8) -> ThresholdOutline:
    """Outline a series' thresholds in at most `most` stretches."""
    pattern = series.pattern
    sampled = {
        threshold.size
        for threshold in series.thresholds
        if pattern and series.search == "adaptive" and _continues(pattern, threshold)
    }
    others = [threshold for threshold in series.thresholds if threshold.size not in sampled]
    stretches = patterns.stretches([t.size for t in others if t.previous == t.size - 1])
    gaps = tuple(_Gap(t.previous, t.size) for t in others if t.previous != t.size - 1)

    def shown(stretch: patterns.Stretch) -> _Stretch:
        own = pattern if pattern and pattern.first == stretch.first else None
        stops = stretch.period and stretch.last + stretch.period <= series.measured[-1][1]
        return _Stretch(
            starts=tuple(stretch.first + offset for offset in stretch.offsets),
            period=stretch.period,
            until=stretch.last if stops else None,
            last_rows_only=bool(own and own.last_rows_only),
            sampled=_Tally(len(sampled), max(sampled)) if own and sampled else None,
        )

    rest = stretches[most:]
    return ThresholdOutline(
        stretches=tuple(map(shown, stretches[:most])),
        further=_Tally(sum(stretch.count for stretch in rest), rest[-1].last) if rest else None,
        gaps=gaps if len(gaps) <= _MOST_GAPS else (_Gap(gaps[0].previous, gaps[-1].size),),
        gap_count=len(gaps),
    )


def _continues(pattern: Pattern, threshold: Threshold) -> bool:
    """Tell whether a change lies past the end of a pattern, and is one that the pattern predicts."""
    due = patterns.following(pattern, threshold.previous) <= threshold.size
    same_rows = not pattern.last_rows_only or patterns.last_rows(threshold, pattern.period)
    return threshold.size > pattern.last and due and same_rows


@dataclass(frozen=True)
class CrossingOutline:
    """Where two series differ. A span that holds unmeasured sizes is never given as a plain range."""

    kind: Literal["every", "every_measured", "every_measured_from", "listed", "counted"]
    listed: Ranges = ranges.EMPTY
    # The first size that differs, how many do, and how many were compared from that one on.
    first: int = 0
    differing: int = 0
    compared: int = 0

    def words(self, label: str | None = None) -> str:
        noun = "size" if label is None else label
        match self.kind:
            case "every":
                return f"every {noun}"
            case "every_measured":
                return f"every measured {noun}"
            case "every_measured_from":
                return f"every measured {noun} from {self.first}"
            case "listed":
                return ranges.text(self.listed) if label is None else f"{label} {ranges.text(self.listed)}"
            case "counted":
                return f"{self.differing:,} of the {self.compared:,} measured {noun}s from {self.first}"
            case _:
                raise unhandled(self.kind)


def of_crossing(crossing: Crossing) -> CrossingOutline:
    """Outline the sizes of a crossing that differs."""
    differs, compared = crossing.differs, crossing.compared
    if differs == compared and ranges.count(compared) > 1:
        return CrossingOutline("every" if len(compared) == 1 else "every_measured")
    first = differs[0][0]
    from_first = Ranges(tuple((max(low, first), high) for low, high in compared if high >= first))
    if len(differs) > 1 and differs == from_first:
        return CrossingOutline("every_measured_from", first=first)
    if len(differs) <= _MOST_RANGES:
        return CrossingOutline("listed", listed=differs)
    return CrossingOutline(
        "counted", first=first, differing=ranges.count(differs), compared=ranges.count(from_first)
    )
