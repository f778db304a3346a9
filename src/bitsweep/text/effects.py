"""What each crossed axis did to the bits, in a line."""

from __future__ import annotations

from typing import NamedTuple

from bitsweep.method.blame import confounders
from bitsweep.protocol.settings import HARDWARE, VARIABLE, as_typed
from bitsweep.results import Crossing, CrossingStatus, Results, Series
from bitsweep.text import outlines, phrases
from bitsweep.text.findings import grouped, label_of

_NOT_COMPARABLE: dict[CrossingStatus, str] = {
    "inputs_differ": "the inputs differ",
    "nondeterministic": "a side is nondeterministic",
}


class AxisLine(NamedTuple):
    axis: str
    effect: str


def axis_lines(results: Results) -> list[AxisLine]:
    """Say whether and where each crossed axis changed bits. Axes that nothing could run are left out."""
    by_id = {series.id: series for series in results.series}
    lines = []
    for axis, crossings in grouped(results.crossings, lambda crossing: crossing.axis).items():
        ran = [c for c in crossings if all(by_id[name].status == "ok" for name in c.series)]
        if ran:
            lines.append(AxisLine(axis, _effect(ran, by_id)))
    return lines


def _effect(crossings: list[Crossing], by_id: dict[str, Series]) -> str:
    statuses = grouped(crossings, lambda crossing: crossing.status)
    differing, same = statuses["differs"], statuses["same"]
    parts = []
    if differing:
        parts.append(_differences(differing, len(differing) + len(same), by_id))
    elif same:
        caveat = ", but the setting could not be read back, so it may have been ignored"
        parts.append(
            f"no change in {phrases.counted(len(same), 'crossing')}{caveat * any(c.unverified for c in same)}"
        )
    if same and crossings[0].axis == HARDWARE:
        pairs = [
            pair
            for pair, group in grouped(crossings, lambda c: c.values).items()
            if all(c.status == "same" for c in group)
        ]
        parts += [f"identical bits on {a} and {b}" for a, b in pairs[:4]]
    for status, words in _NOT_COMPARABLE.items():
        if statuses[status]:
            parts.append(f"{words} in {phrases.counted(len(statuses[status]), 'crossing')}")
    return "; ".join(parts) or f"not compared: {crossings[0].reason}"


def _differences(differing: list[Crossing], total: int, by_id: dict[str, Series]) -> str:
    label = label_of(by_id[c.series[0]] for c in differing)
    places = set(map(outlines.of_crossing, differing))
    share = f" in {len(differing):,} of {total:,} crossings" if total > 1 else ""
    if len(places) == 1:
        text = f"differs at {places.pop().words(label)}{share}"
    else:
        firsts = sorted({c.differs[0][0] for c in differing})
        text = f"differs{share}, first at {label} {phrases.listed(firsts, 5, 'or')}"
    if len({repr(crossing.values) for crossing in differing}) == 1:
        text = f"{' against '.join(_value(differing[0], side, by_id) for side in (0, 1))} {text}"
    if magnitude := phrases.magnitude(differing):
        text += f", {magnitude}"
    if fields := phrases.changed_fields(differing):
        text += f", in {fields}"
    if any(crossing.blamed for crossing in differing):
        return text
    if others := dict.fromkeys(name for crossing in differing for name in confounders(crossing)):
        return f"{text}; so does {phrases.listed(others)}, so neither alone is to blame"
    return f"{text}; not repeated in another process, so the axis is not blamed"


def _value(crossing: Crossing, side: int, by_id: dict[str, Series]) -> str:
    """Word one side's value of the axis. For a default, give the value that was in force."""
    value = crossing.values[side]
    if value is None and crossing.axis.startswith(VARIABLE):
        return "unset"
    return as_typed(by_id[crossing.series[side]].effective.get(crossing.axis) if value is None else value)
