"""What a sweep found, as sentences and grouped rows that any renderer can lay out."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from bitsweep.core import ranges
from bitsweep.results import VERDICTS, Results, Series, Verdict
from bitsweep.text import phrases
from bitsweep.text.groups import GroupNamer

T = TypeVar("T")
K = TypeVar("K")


@dataclass(frozen=True)
class Row:
    """Series of one task that have the same result."""

    series: tuple[Series, ...]
    # Where the bits change, or that they do not.
    result: str
    magnitude: str
    verdict: str


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def measured(results: Results) -> list[Series]:
    return [one for one in results.series if one.status == "ok"]


def _result(one: Series, most: int) -> str:
    if not one.thresholds:
        return "no change" if one.verdict == "no_change" else phrases.finding(one)
    fields = phrases.changed_fields(one.thresholds)
    unsteady = f"; nondeterministic from {one.nondeterministic_from}" if one.nondeterministic_from else ""
    return f"{phrases.thresholds(one, most)}{fields and ' in '}{fields}{unsteady}"


def rows(series: Iterable[Series], most: int = 8) -> list[Row]:
    """Series that have only crossings get no row. `most` caps the sizes listed in one."""
    groups = grouped(
        (one for one in series if one.verdict != "not_compared"),
        lambda one: (one.task, _result(one, most), one.verdict, tuple(t.size for t in one.thresholds)),
    )
    return [
        Row(
            tuple(group),
            result,
            phrases.magnitude(t for one in group for t in one.thresholds),
            phrases.verdict(verdict) if sizes else "",
        )
        for (_, result, verdict, sizes), group in groups.items()
    ]


def lead(results: Results) -> list[str]:
    """The answer, in a few sentences."""
    ran = measured(results)
    if not ran:
        return ["No series ran, so there is no finding."]
    sentences = [*_size_sentence(ran), *_verdict_sentence(ran), *_settings_sentence(results)]
    if unsteady := [one for one in ran if one.nondeterministic_from is not None]:
        first = min(one.nondeterministic_from or 0 for one in unsteady)
        who = (
            "The result is"
            if len(ran) == 1
            else f"Of {len(ran):,} series, {len(unsteady):,} {'is' if len(unsteady) == 1 else 'are'}"
        )
        sentences.insert(0, f"{who} nondeterministic, from {label_of(unsteady)} {first}.")
    if not sentences:
        sentences = [
            "Nothing was compared: these outputs depend on the size, so sweep a setting, such as threads=1,2."
        ]
    if failed := sum(one.status == "failed" for one in results.series):
        sentences.append(f"{phrases.counted(failed, 'series')} failed.")
    if results.pending:
        sentences.append(f"This is incomplete: {phrases.counted(results.pending, 'series')} did not run yet.")
    return sentences


def label_of(series: Iterable[Series]) -> str:
    labels = {one.label for one in series}
    return labels.pop() if len(labels) == 1 else "size"


def _size_sentence(ran: list[Series]) -> list[str]:
    compared = [one for one in ran if one.thresholds or one.verdict == "no_change"]
    changing = [one for one in compared if one.thresholds]
    if not compared:
        return []
    label = label_of(compared)
    if not changing:
        which = "" if len(ran) == 1 else f" in {phrases.counted(len(compared), 'series')}"
        return [f"No bits change with the {label}{which}, at the sizes and inputs measured."]
    findings = {phrases.finding(one) for one in changing}
    which = "" if len(ran) == 1 else f" in {len(changing):,} of {len(ran):,} series"
    if len(findings) == 1:
        finding = findings.pop()
        return [f"{finding[0].upper()}{finding[1:]}{which}."]
    firsts = sorted({one.thresholds[0].size for one in changing})
    return [f"Bits change with the {label}{which}, first at {phrases.listed(firsts, 5, 'or')}."]


def _lacks_wider_type(series: Series) -> bool:
    return (
        series.verdict == "undetermined" and bool(series.thresholds) and series.settings["dtype"] == "float64"
    )


def _verdict_sentence(ran: list[Series]) -> list[str]:
    counts = Counter(one.verdict for one in ran)
    judged: tuple[Verdict, ...] = ("not_rounding", "rounding", "undetermined")
    verdicts = [name for name in judged if counts[name]]
    undetermined = [one for one in ran if one.verdict == "undetermined"]
    wide = all(map(_lacks_wider_type, undetermined))
    why = " (float64 has no wider type to check it against)" if undetermined and wide else ""
    if len(verdicts) == 1:
        return [f"Verdict: {phrases.verdict(verdicts[0])}{why}."]
    counted = phrases.listed(f"{counts[name]:,} {phrases.verdict(name)}" for name in verdicts)
    return [f"Verdicts: {counted}{why}."] if verdicts else []


def _settings_sentence(results: Results) -> list[str]:
    by_axis = grouped(results.crossings, lambda crossing: crossing.axis)
    guilty = [axis for axis, found in by_axis.items() if any(crossing.blamed for crossing in found)]
    if guilty:
        places = {phrases.crossing_sizes(crossing) for crossing in results.crossings if crossing.blamed}
        where = f" at {phrases.at(label_of(measured(results)), places.pop())}" if len(places) == 1 else ""
        return [f"Changing {phrases.listed(guilty, 12, 'or')} changes bits{where}."]
    if any(crossing.status == "differs" for crossing in results.crossings):
        return ["Bits differ between settings, and no single one can be blamed."]
    quiet = [
        axis for axis, found in by_axis.items() if any(c.status == "same" and not c.unverified for c in found)
    ]
    return [f"No change was seen with {phrases.listed(quiet)}."] if quiet else []


def evidence(results: Results, most: int = 3) -> list[str]:
    """For each kind of evidence, worst verdict first, that of the series with the largest change."""
    ran = measured(results)
    namer = GroupNamer(ran)
    groups = grouped(
        (one for one in ran if one.evidence and not _lacks_wider_type(one)),
        lambda one: (one.verdict or "", _gist(one)),
    )
    lines = []
    for key in sorted(groups, key=lambda key: -VERDICTS.index(key[0]))[:most]:
        group = groups[key]
        example = max(group, key=lambda one: max((t.max_eps or 0 for t in one.thresholds), default=0))
        if len({one.evidence for one in group}) > 1:
            who = f", as in {namer.name([example])}"
        else:
            who = "" if len(group) == len(ran) else f" in {namer.name(group)}"
        lines.append(f"{phrases.verdict(key[0]).capitalize()}{who}: {phrases.lower(example.evidence or '')}")
    return lines


def _gist(one: Series) -> str:
    """The evidence less its figures. All evidence of rounding says the same."""
    return "" if one.verdict == "rounding" else re.sub(r"\d[\d.e+-]*", "", one.evidence or "")


def caveats(results: Results) -> list[str]:
    """What was measured less fully than asked, or could not be checked."""
    ran = measured(results)
    namer = GroupNamer(ran)

    def about(group: list[Series]) -> str:
        return "" if len(group) == len(ran) else f" ({namer.name(group, 1)})"

    lines = [
        f"It {text}{about(group)}"
        for text, group in list(grouped((one for one in ran if one.errors), phrases.errors).items())[:3]
    ]
    if moved := [one for one in ran if one.position_dependent]:
        which = "" if len(moved) == len(ran) else f" in {phrases.counted(len(moved), 'series')}"
        lines.append(f"A row's bits depend on its position among the rows{which}.")
    for name in dict.fromkeys(name for one in ran for name in one.unverified):
        group = [one for one in ran if name in one.unverified]
        lines.append(f"Unverified: nothing shows that {name} reached the code that ran{about(group)}.")
    if sampled := [ranges.count(one.measured) for one in ran if one.search == "adaptive"]:
        count = f"{min(sampled):,}" + (f" to {max(sampled):,}" if max(sampled) > min(sampled) else "")
        lines.append(
            f"The search was adaptive: {count} of {ranges.count(results.sizes):,} sizes ran. "
            "A change that ends again between two of them is not seen."
        )
    return lines
