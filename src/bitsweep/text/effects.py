"""What each crossed axis did to the bits, in a line."""

from __future__ import annotations

from bitsweep.method.blame import confounders
from bitsweep.protocol.settings import as_typed
from bitsweep.results import Crossing, CrossingStatus, Results, Series
from bitsweep.text import phrases
from bitsweep.text.findings import grouped, label_of

_NOT_COMPARABLE: dict[CrossingStatus, str] = {
    "inputs_differ": "the inputs differ",
    "nondeterministic": "a side is nondeterministic",
}


def axis_lines(results: Results) -> list[tuple[str, str]]:
    """For each crossed axis, whether and where it changed bits. Axes that nothing could run are left out."""
    series = {one.id: one for one in results.series}
    lines = []
    for axis, found in grouped(results.crossings, lambda crossing: crossing.axis).items():
        ran = [c for c in found if all(series[name].status == "ok" for name in c.series)]
        if ran:
            lines.append((axis, _axis_line(ran, series)))
    return lines


def _axis_line(found: list[Crossing], series: dict[str, Series]) -> str:
    statuses = grouped(found, lambda crossing: crossing.status)
    differing, same = statuses["differs"], statuses["same"]
    parts = []
    if differing:
        parts.append(_differences(differing, len(differing) + len(same), series))
    elif same:
        caveat = ", but the setting could not be read back, so it may have been ignored"
        parts.append(
            f"no change in {phrases.counted(len(same), 'crossing')}{caveat * any(c.unverified for c in same)}"
        )
    if same and found[0].axis == "hardware":
        pairs = [
            pair
            for pair, group in grouped(found, lambda c: c.values).items()
            if all(c.status == "same" for c in group)
        ]
        parts += [f"identical bits on {a} and {b}" for a, b in pairs[:4]]
    for status, words in _NOT_COMPARABLE.items():
        if statuses[status]:
            parts.append(f"{words} in {phrases.counted(len(statuses[status]), 'crossing')}")
    return "; ".join(parts) or f"not compared: {found[0].reason}"


def _differences(differing: list[Crossing], total: int, series: dict[str, Series]) -> str:
    label = label_of(series[c.series[0]] for c in differing)
    places = grouped(differing, phrases.crossing_sizes)
    where = phrases.at(label, next(iter(places)))
    if len(places) > 1:
        firsts = sorted({c.differs[0][0] for c in differing})
        where = f"{label} {phrases.listed(firsts, 5, 'or')}"
    share = f" in {len(differing):,} of {total:,} crossings" if total > 1 else ""
    text = f"differs{share}, first at {where}" if len(places) > 1 else f"differs at {where}{share}"
    pairs = grouped(differing, lambda crossing: repr(crossing.values))
    if len(pairs) == 1:
        text = f"{' against '.join(_value(differing[0], side, series) for side in (0, 1))} {text}"
    if size := phrases.magnitude(differing):
        text += f", {size}"
    if fields := phrases.changed_fields(differing):
        text += f", in {fields}"
    if any(crossing.blamed for crossing in differing):
        return text
    if others := dict.fromkeys(name for crossing in differing for name in confounders(crossing)):
        return f"{text}; so does {phrases.listed(others)}, so neither alone is to blame"
    return f"{text}; not repeated in another process, so the axis is not blamed"


def _value(crossing: Crossing, side: int, series: dict[str, Series]) -> str:
    value = crossing.values[side]
    if value is None and crossing.axis.startswith("env."):
        return "unset"
    return as_typed(series[crossing.series[side]].effective.get(crossing.axis) if value is None else value)
