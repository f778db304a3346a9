"""What a sweep's series show: their groups, the evidence for their verdicts, and the caveats."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from bitsweep.core import ranges
from bitsweep.results import VERDICTS, Results, Series
from bitsweep.text import command_runs, details, outlines, phrases
from bitsweep.text.groups import GroupNamer

T = TypeVar("T")
K = TypeVar("K")

# The figures in a layer's path or in a library's message, such as an index or a shape.
_FIGURES = re.compile(r"\d[\d.e+-]*")
_LARGE_ROUNDING = ("truncates", "accumulates", "near_tie", "overflows", "amplified")


class Changes(NamedTuple):
    """What a line tells of how a series' bits change."""

    outline: outlines.Outline
    fields: phrases.Abridged
    nondeterministic_from: int | None


def changes(series: Series, most: int | None = 8) -> Changes:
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


def label_of(group: Iterable[Series]) -> str:
    """Return what the series call their size, or "size" if they disagree."""
    labels = {series.label for series in group}
    return labels.pop() if len(labels) == 1 else "size"


def evidence(results: Results, most: int = 3, ordinary: bool = True) -> list[str]:
    """Give a line for each kind of evidence, worst verdict first, from the series with the largest change.

    Without `ordinary`, leave out that of rounding at its ordinary size.
    """
    ran = measured(results)
    namer = GroupNamer(ran)
    groups = grouped(
        (s for s in ran if s.evidence and (ordinary or not _is_ordinary(s))), _evidence_key
    ).values()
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


def _clauses(ran: list[Series], of: Callable[[Series], Iterable[str]], most: int) -> list[str]:
    """Make a sentence of each distinct clause, naming its series unless it is true of all."""
    namer = GroupNamer(ran)
    by_clause = grouped(((clause, series) for series in ran for clause in of(series)), lambda pair: pair[0])
    return [
        f"{clause}{'' if len(pairs) == len(ran) else f' ({namer.name([s for _, s in pairs], 1)})'}."
        for clause, pairs in list(by_clause.items())[:most]
    ]


def overrides(results: Results, most: int = 3) -> list[str]:
    """Say which settings a command changed itself. Each clause has the value that was asked for."""
    clauses = dict.fromkeys(c for series in measured(results) for c in command_runs.overrides(series))
    return [f"{clause}." for clause in clauses][:most]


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
        which = "" if len(moved) == len(ran) else " under some settings"
        lines.append(f"A row's bits depend on its position among the rows{which}.")
    lines += [*_clauses(ran, phrases.limits, 4), *_clauses(ran, command_runs.notes, 6)]
    for name in dict.fromkeys(name for series in ran for name in command_runs.unverified(series)):
        group = [series for series in ran if name in command_runs.unverified(series)]
        lines.append(f"Unverified: nothing shows that {name} reached the code that ran{about(group)}.")
    if sampled := [ranges.count(series.measured) for series in ran if series.search == "adaptive"]:
        count = f"{min(sampled):,}" + (f" to {max(sampled):,}" if max(sampled) > min(sampled) else "")
        lines.append(
            f"The search was adaptive: {count} of {ranges.count(results.sizes):,} sizes ran. "
            "A change that ends again between two of them is not seen."
        )
    return lines
