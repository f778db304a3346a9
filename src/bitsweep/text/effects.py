"""What each crossed axis did to the bits.

Crossings share a finding only if they are of one task, compare the same values and have the same kind of result. The finding
names the settings under which it holds. Anything but ordinary rounding also stands apart for each param and dtype.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from bitsweep.method.bits import ORDINARY_EPS
from bitsweep.method.blame import confounders
from bitsweep.protocol.settings import HARDWARE, VARIABLE, as_typed
from bitsweep.results import Crossing, Results, Series
from bitsweep.text import absent, concern, outlines, partings, phrases, problems
from bitsweep.text.findings import grouped
from bitsweep.text.groups import GroupNamer

MOST_FOR_AN_AXIS = 8
MOST_EVIDENCE = 3

# Two values of an axis, as they are shown.
_Pair = tuple[str, str]


class AxisLine(NamedTuple):
    axis: str
    effect: str


@dataclass(frozen=True)
class Effect:
    """Crossings that one line tells of."""

    crossings: Sequence[Crossing]
    pairs: Sequence[_Pair]
    # For the first pair: the first sides of these crossings, and of all the task's crossings between those values.
    sides: Sequence[Series]
    among: Sequence[Series]
    by_id: Mapping[str, Series]

    @property
    def axis(self) -> str:
        return self.crossings[0].axis

    @property
    def task(self) -> str:
        return self.sides[0].task

    @property
    def differing(self) -> list[Crossing]:
        return [crossing for crossing in self.crossings if crossing.status == "differs"]

    @property
    def level(self) -> int:
        return concern.worst(concern.of_difference(c, self.sides[0]) for c in self.differing)

    @property
    def parting(self) -> partings.Parting | None:
        """When the runs of a command part. That is the same in all of these crossings."""
        return partings.of(self.crossings[0], self.by_id)

    def name(self) -> str:
        """Return such as "threads=1 against 2, for torch float32"."""
        which = GroupNamer(self.among).which(self.sides) if len(self.sides) < len(self.among) else ""
        return f"{self.axis}={_compared(self.pairs)}{which and ', '}{which}"

    def result(self, most: int | None = 4) -> str:
        first = self.crossings[0]
        match first.status:
            case "differs":
                parting = self.parting
                where = parting.words() if parting else _where(self.crossings, self.sides[0].label, most)
                return "; ".join(filter(None, [where, self.unblamed()]))
            case "same" if first.unverified:
                return "equal bits, but the setting is unverified, so it may have been ignored"
            case "same":
                return "equal bits"
            case "inputs_differ":
                return "not compared: the inputs differ"
            case "nondeterministic":
                return "not compared: a side is nondeterministic"
        return f"not compared: {first.reason}"

    def unblamed(self) -> str:
        """Say why the axis cannot be blamed for the difference; empty if it can."""
        if self.crossings[0].blamed:
            return ""
        if others := dict.fromkeys(name for crossing in self.crossings for name in confounders(crossing)):
            return f"{phrases.listed(others)} changed too"
        return "not confirmed by a second run"

    def verdict(self) -> str:
        return phrases.judged(self.differing, self.crossings[0].verdict)


def of(results: Results) -> list[Effect]:
    """Group the crossings whose sides both ran. Where two values differ, the settings under which they agree go unsaid."""
    by_id, titles = {series.id: series for series in results.series}, problems.titles(results)
    effects: dict[Hashable, list[Effect]] = {}
    by_pair = grouped(_both_ran(results), lambda c: (by_id[c.series[0]].task, c.axis, _pair(c, by_id)))
    for (task, axis, pair), crossings in by_pair.items():
        among = [by_id[c.series[0]] for c in crossings]
        statuses, everywhere = {c.status for c in crossings}, _others(among, axis)
        for kind, own in grouped(crossings, lambda c: _kind(c, titles[c.series[0]], by_id)).items():
            is_implied = own[0].status == "same" and not own[0].unverified and "differs" in statuses
            if not (is_implied or (own[0].status == "not_compared" and len(statuses) > 1)):
                sides = [by_id[c.series[0]] for c in own]
                key = (task, axis, kind, _others(sides, axis), everywhere)
                effects.setdefault(key, []).append(Effect(own, [pair], sides, among, by_id))
    return [
        Effect(
            [c for e in alike for c in e.crossings],
            [e.pairs[0] for e in alike],
            alike[0].sides,
            alike[0].among,
            by_id,
        )
        for alike in effects.values()
    ]


def one_by_one(results: Results) -> list[Effect]:
    by_id = {series.id: series for series in results.series}
    return [
        Effect([c], [_pair(c, by_id)], [by_id[c.series[0]]], [by_id[c.series[0]]], by_id)
        for c in _both_ran(results)
    ]


def harmless(results: Results) -> list[str]:
    """List the axes that were shown to leave the bits as they are."""
    return [
        axis
        for axis, crossings in grouped(results.crossings, lambda crossing: crossing.axis).items()
        if {c.unverified for c in crossings if c.status == "same"} == {False}
        and not any(c.status in ("differs", "nondeterministic") for c in crossings)
    ]


def _both_ran(results: Results) -> list[Crossing]:
    ran = {series.id for series in results.series if series.status == "ok"}
    return [crossing for crossing in results.crossings if ran.issuperset(crossing.series)]


def _others(sides: Sequence[Series], axis: str) -> frozenset[str]:
    """Identify the settings of some series, apart from one axis."""
    return frozenset(
        repr(sorted(({HARDWARE: s.hardware} | s.settings | {axis: None}).items())) for s in sides
    )


def _kind(crossing: Crossing, title: str, by_id: Mapping[str, Series]) -> Hashable:
    if crossing.status != "differs":
        return crossing.status, crossing.unverified, crossing.reason
    parting = partings.of(crossing, by_id)
    # The answer quotes one cause for all of a command's crossings that share a line.
    cause = [words for topic, words in partings.parts(crossing).items() if topic != "size"]
    place = parting and (parting, crossing.fields, *cause)
    return phrases.severity(crossing), crossing.blamed, title if _is_notable(crossing) else None, place


def _is_notable(crossing: Crossing) -> bool:
    """Tell whether a crossing is anything but rounding at its ordinary size."""
    is_large = crossing.computed_in or crossing.nonfinite or (crossing.max_eps or 0) > ORDINARY_EPS
    return bool(crossing.verdict not in (None, "rounding") or is_large or crossing.amplified or crossing.flip)


def _pair(crossing: Crossing, by_id: dict[str, Series]) -> _Pair:
    """Word the axis' values. For a default, give the value that was in force."""

    def shown(value: object, side: str) -> str:
        if value is None and crossing.axis.startswith(VARIABLE):
            return "unset"
        return as_typed(by_id[side].effective.get(crossing.axis) if value is None else value)

    first, second = map(shown, crossing.values, crossing.series)
    return first, second


def _compared(pairs: Sequence[_Pair]) -> str:
    values = list(dict.fromkeys(value for pair in pairs for value in pair))
    if len(pairs) > 1 and set(map(frozenset, pairs)) == set(map(frozenset, combinations(values, 2))):
        return f"{phrases.listed(values)} against one another"
    by_first = grouped(pairs, lambda pair: pair[0])
    parts = [f"{a} against {phrases.listed((b for _, b in own), last='or')}" for a, own in by_first.items()]
    return "; ".join(parts[:3]) + "; and more" * (len(parts) > 3)


def _where(differing: Sequence[Crossing], label: str, most: int | None) -> str:
    places = {outlines.of_crossing(crossing, most) for crossing in differing}
    if len(places) == 1:
        [place] = places
        text = f"differ at {place.words(None if place.listed else label)}"
    else:
        text = f"differ, {phrases.first_at(c.differs[0][0] for c in differing)}"
    fields = phrases.changed_fields(differing)
    return text + f"; in {fields}" * bool(fields)


def axis_lines(results: Results) -> list[AxisLine]:
    """Say what each axis that was swept did to the bits, the worst findings first, or why that went unmeasured."""
    lines = []
    for axis, own in grouped(of(results), lambda effect: effect.axis).items():
        own.sort(key=lambda effect: -effect.level)
        for effect in own[:MOST_FOR_AN_AXIS]:
            notes = ", ".join(filter(None, [effect.verdict(), phrases.magnitude(effect.differing)]))
            words = f"{effect.task}, {effect.name()}: {effect.result()}{notes and f' [{notes}]'}"
            lines.append(AxisLine(axis, words))
        if hidden := own[MOST_FOR_AN_AXIS:]:
            lines.append(
                AxisLine(
                    axis, f"and {phrases.counted(len(hidden), 'more finding')}, none with a worse verdict"
                )
            )
    return lines + [
        AxisLine(axis, f"not measured: {why}") for axis, why in absent.unmeasured(results).items()
    ]


def evidence(results: Results, most: int = MOST_EVIDENCE) -> list[str]:
    """Give the evidence for the crossings that are worst, unless they are rounding at its ordinary size."""
    titles, by_id = problems.titles(results), {series.id: series for series in results.series}
    notable = [crossing for crossing in results.crossings if crossing.evidence and _is_notable(crossing)]
    notable.sort(key=lambda c: concern.of_difference(c, by_id[c.series[0]]), reverse=True)
    worst = grouped(notable, lambda c: (titles[c.series[0]], phrases.severity(c)))
    return [
        f"{phrases.verdict(c.verdict).capitalize()} across {c.axis} in {title}: {phrases.lower(c.evidence or '')}"
        for (title, _), [c, *_] in list(worst.items())[:most]
    ]
