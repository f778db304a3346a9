"""What a sweep found, as sentences and grouped rows that any renderer can lay out."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from bitsweep.core import ranges
from bitsweep.results import VERDICTS, Results, Series, Verdict
from bitsweep.text import details, outlines, phrases, variation
from bitsweep.text.groups import GroupNamer

T = TypeVar("T")
K = TypeVar("K")

# The figures in a layer's path or in a library's message, such as an index or a shape.
_FIGURES = re.compile(r"\d[\d.e+-]*")
_LARGE_ROUNDING = ("truncates", "accumulates", "near_tie", "overflows", "amplified")


@dataclass(frozen=True)
class Row:
    """Series of one task that have the same result."""

    series: tuple[Series, ...]
    # Where the bits change, or that they do not.
    result: str
    magnitude: str
    verdict: str

    @property
    def severity(self) -> int:
        """Rank the row's verdict: the worse, the higher."""
        return _severity(self.series[0])


class Changes(NamedTuple):
    """What a line tells of how a series' bits change."""

    outline: outlines.ThresholdOutline
    fields: phrases.Abridged
    nondeterministic_from: int | None


def changes(series: Series, most: int = 8) -> Changes:
    fields = phrases.abridged(phrases.field_names(series.thresholds), phrases.MOST_FIELDS)
    return Changes(outlines.of_thresholds(series, most), fields, series.nondeterministic_from)


def _severity(series: Series) -> int:
    return VERDICTS.index(series.verdict or VERDICTS[0])


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group items by `key`, in order of first appearance. A key that no item has gives an empty list."""
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def measured(results: Results) -> list[Series]:
    return [series for series in results.series if series.status == "ok"]


def not_run(results: Results) -> list[list[Series]]:
    """Group the series that did not run by their status and reason, the failed ones first."""
    others = sorted((s for s in results.series if s.status != "ok"), key=lambda series: series.status)
    return list(grouped(others, lambda series: (series.status, series.reason)).values())


def _result(series: Series, most: int) -> str:
    if not series.thresholds:
        return "no change" if series.verdict == "no_change" else phrases.finding(series)
    text = outlines.of_thresholds(series, most).words()
    if fields := phrases.changed_fields(series.thresholds):
        text += f" in {fields}"
    if series.nondeterministic_from:
        text += f"; nondeterministic from {series.nondeterministic_from}"
    return text


def _judged(group: list[Series]) -> str:
    return phrases.judged((t for series in group for t in series.thresholds), group[0].verdict)


def rows(ran: Iterable[Series], most: int = 8) -> list[Row]:
    """Group series into rows. Those that have only crossings get none. `most` caps the sizes that a row lists."""
    groups = grouped(
        (series for series in ran if series.verdict != "not_compared"),
        lambda s: (s.task, _judged([s]), tuple(t.size for t in s.thresholds), changes(s, most)),
    )
    return [
        Row(
            series=tuple(group),
            result=_result(group[0], most),
            magnitude=phrases.magnitude(d for series in group for d in phrases.differences(series)),
            verdict=_judged(group) if group[0].thresholds else "",
        )
        for group in groups.values()
    ]


def lead(results: Results) -> list[str]:
    """Give the answer in a few sentences."""
    ran = measured(results)
    if not ran:
        return ["No series ran, so there is no finding."]
    varying = label_of(series for series in ran if series.nondeterministic_from is not None)
    sentences = [
        *variation.sentences(results, ran, varying),
        *_size_sentence(ran),
        *_verdict_sentence(ran),
        *_settings_sentence(results),
    ]
    if not sentences:
        sentences = [
            "Nothing was compared: these outputs depend on the size, so sweep a setting, such as threads=1,2."
        ]
    if failed := sum(series.status == "failed" for series in results.series):
        sentences.append(f"{phrases.counted(failed, 'series')} failed.")
    if results.pending:
        sentences.append(f"This is incomplete: {phrases.counted(results.pending, 'series')} did not run yet.")
    return sentences


def label_of(group: Iterable[Series]) -> str:
    """Return what the series call their size, or "size" if they disagree."""
    labels = {series.label for series in group}
    return labels.pop() if len(labels) == 1 else "size"


def _size_sentence(ran: list[Series]) -> list[str]:
    compared = [series for series in ran if series.thresholds or series.verdict == "no_change"]
    changing = [series for series in compared if series.thresholds]
    if not compared:
        return []
    label = label_of(compared)
    if not changing:
        which = "" if len(ran) == 1 else f" in {phrases.counted(len(compared), 'series')}"
        return [f"No bits change with the {label}{which}, at the sizes and inputs measured."]
    which = "" if len(ran) == 1 else f" in {len(changing):,} of {len(ran):,} series"
    if len({(series.label, changes(series)) for series in changing}) == 1:
        finding = phrases.finding(changing[0])
        return [f"{finding[0].upper()}{finding[1:]}{which}."]
    firsts = sorted({series.thresholds[0].size for series in changing})
    return [f"Bits change with the {label}{which}, first at {phrases.listed(firsts, 5, 'or')}."]


def _verdict_sentence(ran: list[Series]) -> list[str]:
    order: tuple[Verdict, ...] = ("not_rounding", "rounding", "undetermined")
    counts = Counter(_judged([series]) for name in order for series in ran if series.verdict == name)
    if len(counts) > 1:
        return [f"Verdicts: {phrases.listed(f'{number:,} {name}' for name, number in counts.items())}."]
    return [f"Verdict: {name}." for name in counts]


def _crossing_verdicts(results: Results) -> str:
    judged = sorted((c for c in results.crossings if c.verdict), key=phrases.severity, reverse=True)
    counts = Counter(phrases.judged([crossing], crossing.verdict) for crossing in judged)
    if len(counts) > 1:
        return ": " + phrases.listed(
            f"{name} in {phrases.counted(n, 'crossing')}" for name, n in counts.items()
        )
    return "".join(f": {name}" for name in counts)


def _settings_sentence(results: Results) -> list[str]:
    by_axis = grouped(results.crossings, lambda crossing: crossing.axis)
    blamed = [axis for axis, crossings in by_axis.items() if any(crossing.blamed for crossing in crossings)]
    if blamed:
        places = {outlines.of_crossing(crossing) for crossing in results.crossings if crossing.blamed}
        where = f" at {places.pop().words(label_of(measured(results)))}" if len(places) == 1 else ""
        return [
            f"Changing {phrases.listed(blamed, 12, 'or')} changes bits{where}{_crossing_verdicts(results)}."
        ]
    if any(crossing.status == "differs" for crossing in results.crossings):
        return [
            f"Bits differ between settings, and no single one can be blamed{_crossing_verdicts(results)}."
        ]
    harmless = [
        axis
        for axis, crossings in by_axis.items()
        if any(c.status == "same" and not c.unverified for c in crossings)
        and not any(c.status == "nondeterministic" for c in crossings)
    ]
    return [f"No change was seen with {phrases.listed(harmless)}."] if harmless else []


def evidence(results: Results, most: int = 3) -> list[str]:
    """Give a line for each kind of evidence, worst verdict first, from the series with the largest change."""
    ran = measured(results)
    namer = GroupNamer(ran)
    groups = grouped((series for series in ran if series.evidence), _evidence_key).values()
    lines = []
    for group in sorted(groups, key=lambda group: (-_severity(group[0]), _is_ordinary(group[0])))[:most]:
        example = max(group, key=lambda series: max((t.max_eps or 0 for t in series.thresholds), default=0))
        if any(series.evidence != example.evidence for series in group):
            who = f", as in {namer.name([example])}"
        else:
            who = "" if len(group) == len(ran) else f" in {namer.name(group)}"
        verdict = phrases.verdict(example.verdict).capitalize()
        lines.append(f"{verdict}{who}: {phrases.lower(example.evidence or '')}")
    return lines


def _is_ordinary(series: Series) -> bool:
    return series.verdict == "rounding" and details.of_evidence(series).kind not in _LARGE_ROUNDING


def _evidence_key(series: Series) -> Hashable:
    """Return what is equal for series whose evidence differs in its figures alone, or is of ordinary rounding."""
    if _is_ordinary(series):
        return series.verdict
    facts = details.of_evidence(series)
    names_a_size = series.thresholds or series.nondeterministic_from is not None
    subjects = (_FIGURES.sub("", text or "") for text in (facts.detail, facts.layer_class, facts.layer))
    return series.verdict, facts.kind, facts.hint, series.label if names_a_size else None, *subjects


def caveats(results: Results) -> list[str]:
    """Say what was measured less fully than asked, or could not be checked."""
    ran = measured(results)
    namer = GroupNamer(ran)

    def about(group: list[Series]) -> str:
        return "" if len(group) == len(ran) else f" ({namer.name(group, 1)})"

    raising = grouped(
        (series for series in ran if series.errors),
        lambda series: (
            series.label,
            ranges.of(error.size for error in series.errors),
            series.errors[0].message,
        ),
    )
    lines = [f"It {phrases.errors(group[0])}{about(group)}" for group in list(raising.values())[:3]]
    if moved := [series for series in ran if series.position_dependent]:
        which = "" if len(moved) == len(ran) else f" in {phrases.counted(len(moved), 'series')}"
        lines.append(f"A row's bits depend on its position among the rows{which}.")
    limited = grouped(((clause, s) for s in ran for clause in phrases.limits(s)), lambda pair: pair[0])
    lines += [f"{clause}{about([s for _, s in pairs])}." for clause, pairs in list(limited.items())[:4]]
    for name in dict.fromkeys(name for series in ran for name in series.unverified):
        group = [series for series in ran if name in series.unverified]
        lines.append(f"Unverified: nothing shows that {name} reached the code that ran{about(group)}.")
    if sampled := [ranges.count(series.measured) for series in ran if series.search == "adaptive"]:
        count = f"{min(sampled):,}" + (f" to {max(sampled):,}" if max(sampled) > min(sampled) else "")
        lines.append(
            f"The search was adaptive: {count} of {ranges.count(results.sizes):,} sizes ran. "
            "A change that ends again between two of them is not seen."
        )
    return lines
