"""Causes and remedies as a few plain lines.

results.json holds them in words. Where several series would show the very same lines, those are shown once.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from bitsweep.results import Cause, Crossing, Results, Series
from bitsweep.text import details, layout, phrases
from bitsweep.text.findings import grouped
from bitsweep.text.names import Namer

MOST_GROUPS = 6
MOST_CAUSES = 4
# This many of the cheapest remedies are shown with their code.
WITH_CODE = 2


class _Line(NamedTuple):
    text: str
    indent: int = 2
    is_code: bool = False

    def laid_out(self) -> list[str]:
        """Wrap the line, unless it is code, which must stay fit to paste."""
        line = " " * self.indent + self.text
        return [line] if self.is_code else layout.wrapped(line, " " * (self.indent + 2))


class _Entry(NamedTuple):
    """What is shown for one series or one crossing."""

    name: str
    lines: tuple[_Line, ...]
    scripts: tuple[str, ...] = ()


def lines(results: Results) -> list[str]:
    namer = Namer((series.task, series.settings) for series in results.series)
    names = {series.id: namer(series, with_hardware=len(results.hardware) > 1) for series in results.series}
    causes = [_threshold_causes(series, names[series.id]) for series in results.series]
    causes += [_crossing_cause(c, c.cause, names) for c in results.crossings if c.cause]
    remedies = [_remedies(series, names[series.id]) for series in results.series]
    sections = (*_section("Causes", causes), *_section("Remedies", remedies))
    return [text for line in sections for text in line.laid_out()]


def _section(heading: str, entries: Iterable[_Entry]) -> list[_Line]:
    """Show equal entries once, under all their names and with the scripts of the first."""
    groups = list(grouped((entry for entry in entries if entry.lines), lambda entry: entry.lines).values())
    shown = []
    for group in groups[:MOST_GROUPS]:
        shown.append(_Line(f"{heading} for {phrases.listed((entry.name for entry in group), 3)}:", indent=0))
        shown += group[0].lines
        if group[0].scripts:
            shown.append(_Line(f"To reproduce: {', '.join(group[0].scripts)}"))
    if hidden := sum(map(len, groups[MOST_GROUPS:])):
        shown.append(_Line(f"{heading} for {hidden:,} more: see report.html or results.json.", indent=0))
    return shown


def _cause_lines(cause: Cause, indent: int) -> tuple[_Line, ...]:
    if parts := details.of_cause(cause).parts:
        return tuple(_Line(f"{topic.capitalize()}: {words}", indent) for topic, words in parts.items())
    return (_Line(cause.summary, indent),)


def _crossing_cause(crossing: Crossing, cause: Cause, names: dict[str, str]) -> _Entry:
    facts = details.of_cause(cause)
    name = " against ".join(names[side] for side in crossing.series)
    return _Entry(
        name + (f" (size {facts.size})" if facts.size else ""),
        _cause_lines(cause, indent=2),
        (facts.script,) if facts.script else (),
    )


def _threshold_causes(series: Series, name: str) -> _Entry:
    causes = {threshold.size: threshold.cause for threshold in series.thresholds if threshold.cause}
    facts = {size: details.of_cause(cause) for size, cause in causes.items()}
    unanswered = (causes[size].summary for size in causes if facts[size].unexamined is not None)
    shown = [_Line(summary) for summary in dict.fromkeys(unanswered)]
    examined = [size for size in causes if facts[size].parts is not None]
    for size in examined[:MOST_CAUSES]:
        repeats = sum(other.repeats == size for other in facts.values())
        again = f" ({repeats:,} later ones of its period were not examined)" if repeats else ""
        shown += [_Line(f"At {series.label} {size}{again}:"), *_cause_lines(causes[size], indent=4)]
    if examined[MOST_CAUSES:]:
        shown.append(_Line(f"At {phrases.listed(examined[MOST_CAUSES:])}: see report.html or results.json."))
    if skipped := [size for size in causes if facts[size].skipped is not None]:
        shown.append(_Line(f"At {phrases.listed(skipped)}: not examined."))
    scripts = (facts[size].script for size in examined[:MOST_CAUSES])
    return _Entry(name, tuple(shown), tuple(filter(None, scripts)))


def _remedies(series: Series, name: str) -> _Entry:
    shown = []
    for rank, remedy in enumerate(series.remedies, 1):
        shown.append(_Line(f"{rank}. {remedy.summary}"))
        if remedy.code and rank <= WITH_CODE:
            shown += [_Line(code, indent=9, is_code=True) for code in remedy.code.splitlines()]
    failures = [(remedy, details.of_remedy(remedy)) for remedy in series.failed_remedies]
    named = [facts for _, facts in failures if facts.name is not None]
    if named and not series.remedies:
        shown.append(_Line("None of those tried held."))
    shown += [_Line(remedy.summary) for remedy, facts in failures if facts.name is None]
    for (measured, why), group in grouped(named, lambda facts: (bool(facts.measured), facts.reason)).items():
        names = "; ".join(facts.name or "" for facts in group)
        shown.append(
            _Line(f"{'Failed' if measured else 'Could not be tried'}{f', since {why}' * bool(why)}: {names}.")
        )
    return _Entry(name, tuple(shown))
