"""What each crossed axis did to the bits, in a line for each task, param and dtype under which it changed them."""

from __future__ import annotations

from typing import NamedTuple

from bitsweep.method.bits import ORDINARY_EPS
from bitsweep.method.blame import confounders
from bitsweep.protocol.settings import HARDWARE, VARIABLE, as_typed
from bitsweep.results import Crossing, CrossingStatus, Results, Series
from bitsweep.text import outlines, phrases, problems
from bitsweep.text.findings import grouped, label_of

MOST_FINDINGS = 8
MOST_EVIDENCE = 3

_NOT_COMPARABLE: dict[CrossingStatus, str] = {
    "inputs_differ": "the inputs differ",
    "nondeterministic": "a side is nondeterministic",
}


class AxisLine(NamedTuple):
    axis: str
    effect: str


def axis_lines(results: Results) -> list[AxisLine]:
    """Say whether and where each crossed axis changed bits. Axes that nothing could run are left out."""
    by_id, titles = {series.id: series for series in results.series}, problems.titles(results)
    ran = [c for c in results.crossings if all(by_id[name].status == "ok" for name in c.series)]
    is_crowded = len({(c.axis, titles[c.series[0]]) for c in ran if c.status == "differs"}) > MOST_FINDINGS
    return [
        AxisLine(axis, effect)
        for axis, crossings in grouped(ran, lambda crossing: crossing.axis).items()
        for effect in _findings(grouped(crossings, lambda c: titles[c.series[0]]), by_id, is_crowded)
    ]


def _is_notable(crossing: Crossing) -> bool:
    """Tell whether a crossing is anything but rounding at its ordinary size."""
    is_large = crossing.computed_in or crossing.nonfinite or (crossing.max_eps or 0) > ORDINARY_EPS
    return bool(crossing.verdict not in (None, "rounding") or is_large or crossing.amplified or crossing.flip)


def _findings(by_problem: dict[str, list[Crossing]], by_id: dict[str, Series], is_crowded: bool) -> list[str]:
    """Word each problem whose bits differ, the worst first, and then the rest together.

    Where there are too many for a screen, those that are ordinary rounding go with the rest.
    """
    apart = [
        title
        for title, own in by_problem.items()
        if len(by_problem) > 1 and any(_is_notable(c) if is_crowded else c.status == "differs" for c in own)
    ]
    apart.sort(key=lambda title: max(map(phrases.severity, by_problem[title])), reverse=True)
    lines = [f"{title}: {_effect(by_problem[title], by_id)}" for title in apart[:MOST_FINDINGS]]
    if hidden := apart[MOST_FINDINGS:]:
        lines.append(f"and {len(hidden):,} more, none with a worse verdict, in the report")
    if rest := [crossing for title, own in by_problem.items() if title not in apart for crossing in own]:
        lines.append("otherwise " * bool(apart) + _effect(rest, by_id))
    return lines


def evidence(results: Results) -> list[str]:
    """Give the evidence for the crossings that are worst, unless they are rounding at its ordinary size."""
    titles = problems.titles(results)
    notable = [crossing for crossing in results.crossings if crossing.evidence and _is_notable(crossing)]
    notable.sort(key=lambda c: (phrases.severity(c), c.max_eps or 0), reverse=True)
    worst = grouped(notable, lambda c: (titles[c.series[0]], phrases.severity(c)))
    return [
        f"{phrases.verdict(c.verdict).capitalize()} across {c.axis} in {title}: {phrases.lower(c.evidence or '')}"
        for (title, _), [c, *_] in list(worst.items())[:MOST_EVIDENCE]
    ]


def _effect(crossings: list[Crossing], by_id: dict[str, Series]) -> str:
    statuses = grouped(crossings, lambda crossing: crossing.status)
    differing, same = statuses["differs"], statuses["same"]
    parts = []
    if differing:
        parts.append(_differences(differing, len(differing) + len(same), by_id))
        if doubtful := sum(c.unverified for c in same):
            parts.append(f"the setting is unverified in {doubtful:,} of those that agree")
    elif same:
        caveat = ", but the setting is unverified, so it may have been ignored"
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
    if (worst := max(differing, key=phrases.severity)).verdict:
        alike = sum(phrases.severity(crossing) == phrases.severity(worst) for crossing in differing)
        text += f" [{phrases.judged([worst], worst.verdict)}{f' in {alike:,}' * (alike < len(differing))}]"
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
