"""The remedies of a sweep as plain lines, with code that stays fit to paste."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator

from bitsweep.results import Results, Series
from bitsweep.text import details, layout
from bitsweep.text.findings import grouped, measured
from bitsweep.text.groups import GroupNamer

_NAMES = {"model": "your module", "fn": "your function"}


def entries(results: Results, full: bool = False, only_first: bool = False) -> Iterator[list[str]]:
    """Yield the lines for each distinct list of remedies. Unless `full`, those with other costs count as one."""
    ran = measured(results)
    namer = GroupNamer(ran)
    tried = (series for series in ran if series.remedies or series.failed_remedies)
    groups = grouped(tried, _words if full else _outcomes).values()
    for group in sorted(groups, key=lambda group: not group[0].remedies):
        first = group[0]
        heading = "Remedies" + f" for {namer.name(group)}" * namer.needs_name(group)
        if len(set(map(_words, group))) > 1:
            heading += f", as measured for {namer.name([first])}"
        heading += _names_in_code(first)
        yield [*layout.wrapped(f"{heading}:"), *_lines(first, only_first)]


def _names_in_code(series: Series) -> str:
    code = "\n".join(remedy.code or "" for remedy in series.remedies)
    used = [f"`{name}` is {meaning}" for name, meaning in _NAMES.items() if re.search(rf"\b{name}[ .]", code)]
    return f" ({', '.join(used)})" if used else ""


def _words(series: Series) -> Hashable:
    return series.task, *((r.summary, r.code) for r in (*series.remedies, *series.failed_remedies))


def _outcomes(series: Series) -> Hashable:
    held = frozenset((details.of_remedy(r).name or r.summary, r.code) for r in series.remedies)
    return (series.task, held) if held else _words(series)


def _lines(series: Series, only_first: bool) -> list[str]:
    lines = []
    for rank, remedy in enumerate(series.remedies[: 1 if only_first else None], 1):
        lines += _wrapped(f"{rank}. {remedy.summary}")
        lines += [f"       {code}" for code in (remedy.code or "").splitlines()]
    if only_first and series.remedies:
        return lines
    failures = [(remedy, details.of_remedy(remedy)) for remedy in series.failed_remedies]
    named = [facts for _, facts in failures if facts.name is not None]
    if named and not series.remedies:
        lines += _wrapped("None of those tried held.")
    lines += [line for remedy, facts in failures if facts.name is None for line in _wrapped(remedy.summary)]
    for (was_measured, why), group in grouped(named, lambda f: (bool(f.measured), f.reason)).items():
        outcome, names = "Failed" if was_measured else "Not tested", (facts.name or "" for facts in group)
        lines += _wrapped(f"{outcome}{f', since {why}' * bool(why)}: {'; '.join(names)}.")
    return lines


def _wrapped(text: str) -> list[str]:
    return layout.wrapped(f"  {text}", "    ")
