"""Causes and remedies as a few plain lines. Series with the same ones share them."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable

from bitsweep.results import Cause, Crossing, Remedy, Results, Series
from bitsweep.text import phrases
from bitsweep.text.names import Namer

WIDTH = 110
MOST_GROUPS = 6
MOST_CAUSES = 4
# The cheapest remedies are shown with their code.
WITH_CODE = 2
# Code is indented this far, and never wrapped.
_CODE = " " * 7

Lines = tuple[str, ...]


def lines(results: Results) -> list[str]:
    namer = Namer((one.task, one.settings) for one in results.series)
    names = {one.id: namer(one, with_hardware=len(results.hardware) > 1) for one in results.series}
    why = [(names[one.id], *_thresholds(one)) for one in results.series]
    why += [(_between(c, names), *_cause(c.cause, "")) for c in results.crossings if c.cause]
    fixes = [(names[one.id], _remedies(one), ()) for one in results.series]
    return [
        part for line in (*_grouped("Causes", why), *_grouped("Remedies", fixes)) for part in _wrapped(line)
    ]


def _wrapped(line: str) -> list[str]:
    if line.startswith(_CODE):
        return [line]
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    return textwrap.wrap(
        line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _between(crossing: Crossing, names: dict[str, str]) -> str:
    size = crossing.cause and crossing.cause.details.get("size")
    return " against ".join(names[name] for name in crossing.series) + (f" (size {size})" if size else "")


def _grouped(heading: str, entries: Iterable[tuple[str, Lines, Lines]]) -> list[str]:
    """Each entry is (name, lines, scripts). A group shows the scripts of its first."""
    groups: dict[Lines, list[tuple[str, Lines]]] = defaultdict(list)
    for name, text, scripts in entries:
        if text:
            groups[text].append((name, scripts))
    found = []
    for text, members in list(groups.items())[:MOST_GROUPS]:
        found.append(f"{heading} for {phrases.listed((name for name, _ in members), 3)}:")
        found += [f"  {line}" for line in text]
        if scripts := members[0][1]:
            found.append(f"  To reproduce: {', '.join(scripts)}")
    if left := sum(len(members) for members in list(groups.values())[MOST_GROUPS:]):
        found.append(f"{heading} for {left:,} more: see report.html or results.json.")
    return found


def _cause(cause: Cause, indent: str) -> tuple[Lines, Lines]:
    parts = cause.details.get("parts")
    text = [f"{topic.capitalize()}: {words}" for topic, words in parts.items()] if parts else [cause.summary]
    script = cause.details.get("script")
    return tuple(indent + line for line in text), (script,) if script else ()


def _thresholds(one: Series) -> tuple[Lines, Lines]:
    causes = {t.size: t.cause for t in one.thresholds if t.cause}
    failures = dict.fromkeys(cause.summary for cause in causes.values() if "unexamined" in cause.details)
    examined = [size for size, cause in causes.items() if "parts" in cause.details]
    text: Lines = tuple(failures)
    scripts: Lines = ()
    for size in examined[:MOST_CAUSES]:
        repeats = sum(cause.details.get("repeats") == size for cause in causes.values())
        words, script = _cause(causes[size], "  ")
        again = f" (standing for {repeats:,} more of its period):" if repeats else ":"
        text += (f"At {one.label} {size}{again}", *words)
        scripts += script
    if examined[MOST_CAUSES:]:
        text += (f"At {phrases.listed(examined[MOST_CAUSES:])}: see report.html or results.json.",)
    if skipped := [size for size, cause in causes.items() if "skipped" in cause.details]:
        text += (f"At {phrases.listed(skipped)}: not examined.",)
    return text, scripts


def _remedies(one: Series) -> Lines:
    text = []
    for rank, remedy in enumerate(one.remedies, 1):
        text.append(f"{rank}. {remedy.summary}")
        if remedy.code and rank <= WITH_CODE:
            text += [_CODE + line for line in remedy.code.splitlines()]
    failed = [remedy for remedy in one.failed_remedies if "name" in remedy.details]
    if failed and not one.remedies:
        text.append("None of those tried held.")
    text += [remedy.summary for remedy in one.failed_remedies if "name" not in remedy.details]
    return (*text, *_failed(failed))


def _failed(remedies: list[Remedy]) -> list[str]:
    groups = defaultdict(list)
    for remedy in remedies:
        groups["Failed" if remedy.details["measured"] else "Could not be tried"].append(
            remedy.details["name"]
        )
    return [f"{title}: {'; '.join(names)}." for title, names in groups.items()]
