"""Causes as a few plain lines. results.json holds them in words, and those that are alike are shown once."""

from __future__ import annotations

import shlex
from collections.abc import Hashable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bitsweep.results import Cause, Results, Series
from bitsweep.text import concern, details, effects, layout, outlines, phrases
from bitsweep.text.effects import Effect
from bitsweep.text.findings import grouped, measured
from bitsweep.text.groups import GroupNamer


class _Found(NamedTuple):
    """The cause of one threshold or crossing, or of a series' variation."""

    series: Series
    # The two values of a crossing's axis, in words.
    across: str
    size: int | None
    cause: Cause
    facts: details.CauseDetails
    level: int


def _found(results: Results, crossings: list[Effect]) -> Iterator[_Found]:
    for series in measured(results):
        for threshold in series.thresholds:
            if threshold.cause:
                level = concern.of_difference(threshold, series).level
                yield _Found(
                    series, "", threshold.size, threshold.cause, details.of_cause(threshold.cause), level
                )
        if series.variation and (cause := series.variation.cause):
            size, level = varied_at(series), concern.Level.NONDETERMINISTIC
            yield _Found(series, "run against run", size, cause, details.CauseDetails(), level)
    for effect in crossings:
        if cause := effect.crossings[0].cause:
            facts = details.of_cause(cause)
            # A command's files follow its last step, if it has any.
            size = None if effect.parting and effect.parting.kind == "files" else facts.size
            yield _Found(effect.sides[0], effect.name(), size, cause, facts, effect.level)


def varied_at(series: Series) -> int | None:
    """Give the size that the cause of a series' variation is about. A command's runs are traced where they part."""
    return series.variation.size if series.variation and not series.command else phrases.varies_from(series)


def _likeness(found: _Found, full: bool) -> Hashable:
    words = found.cause.summary if full else found.facts.likeness or found.cause.summary
    return found.series.task, found.across, words


def entries(results: Results, full: bool = False, folder: Path | None = None) -> Iterator[list[str]]:
    """Yield the lines of each distinct cause, the worst first, with its script if the sweep's `folder` is given.

    In `full`, only causes with the very same words are shown as one, and nothing is left out of them.
    """
    crossings = effects.one_by_one(results) if any(c.cause for c in results.crossings) else []
    is_passed_over = grouped(_found(results, crossings), lambda found: found.facts.is_passed_over)
    by_task = grouped(measured(results), lambda series: series.task)
    between = grouped(crossings, lambda effect: (effect.task, effect.name()))

    @cache
    def namer(task: str, across: str) -> GroupNamer:
        """A crossing goes by its first side, among the first sides of those between the same values."""
        return GroupNamer([effect.sides[0] for effect in between[task, across]] or by_task[task])

    last_place = None
    groups = grouped(is_passed_over[False], lambda found: _likeness(found, full)).values()
    for group in sorted(groups, key=lambda group: -max(found.level for found in group)):
        # The longest has every caveat.
        shown = max((f for f in group if f.size == group[0].size), key=lambda found: len(found.cause.summary))
        place = (shown.series.task, (shown.facts.parts or {}).get("where"))
        is_same_place = bool(not full and place[1] and place == last_place)
        last_place = place
        heading = _heading(group, namer(shown.series.task, shown.across), len(by_task) > 1)
        left_out = ["operands"] * (not full) + ["where"] * is_same_place
        lines = [
            *layout.wrapped(heading + ", in the same place" * is_same_place + ":"),
            *_body(shown, left_out),
        ]
        if folder and shown.facts.script:
            lines.append(f"  To reproduce: python {shlex.quote(str(folder / shown.facts.script))}")
        yield lines
    if is_passed_over[True]:
        yield layout.wrapped(_passed_over(is_passed_over[True]))


def _body(found: _Found, left_out: list[str]) -> list[str]:
    parts = found.facts.parts or {}
    lines = [f"{topic.capitalize()}: {words}" for topic, words in parts.items() if topic not in left_out]
    return [
        text
        for line in (lines if parts else [found.cause.summary])
        for text in layout.wrapped(f"  {line}", "    ")
    ]


def _heading(group: list[_Found], namer: GroupNamer, names_task: bool) -> str:
    """Say whose cause it is. Series with other sizes are named apart, so that none is given another's."""
    first = group[0]
    by_series = grouped(group, lambda found: found.series.id).values()
    by_sizes = grouped(by_series, lambda own: tuple(found.size for found in own if found.size))
    places = []
    for sizes, alike in list(by_sizes.items())[:2]:
        members = [own[0].series for own in alike]
        where = f"at {outlines.of_sizes(sizes, 4).words(first.series.label)}" if sizes else ""
        places.append(" ".join(filter(None, [where, namer.which(members)])))
    where = "; ".join(places) + "; and more" * (len(by_sizes) > 2)
    subject = ", ".join(filter(None, [first.series.task * names_task, first.across]))
    return f"Cause{subject and f' ({subject})'} {where}".rstrip()


def _passed_over(found: list[_Found]) -> str:
    repeating = sum(each.facts.repeats is not None for each in found)
    reasons = [f"{repeating:,} that repeat an examined one with its period"] * bool(repeating)
    skipped = grouped((each.facts.skipped for each in found if each.facts.skipped), str)
    reasons += [f"{len(own):,}, since {why}" for why, own in skipped.items()]
    return f"Changes that were not examined: {'; '.join(reasons)}."
