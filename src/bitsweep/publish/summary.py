"""A sweep for a terminal: the answer, the next command, one table, and no more than fits a screen."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from bitsweep.publish import next_steps, terminal
from bitsweep.results import Results
from bitsweep.store import folders
from bitsweep.text import (
    absent,
    accuracy,
    answer,
    causes,
    command_runs,
    effects,
    findings,
    layout,
    phrases,
    remedy_lists,
    table,
    terms,
    tokens,
)

# With the line about MLflow that follows a summary, a screen of 40.
LINES = 39
# The table has this many lines, however long the rest is.
_LEAST_TABLE = 8
_TITLES = ("Bits", "Verdict, how much")

Block = list[str]
Part = Literal["causes", "remedies"]


def text(results: Results, folder: Path | None = None) -> str:
    """Summarise a sweep. What does not fit is left to `full`; the answer, the caveats and the failures never are."""
    said = answer.of(results)
    lead = _lead(results, said, folder)
    closing = [*_wrapped(said.notes), *absent.lines(results), *_footer(folder)]
    rows = table.brief(results)
    remedies = next(remedy_lists.entries(results, only_first=True), [])
    # A command needs no `explain`, which is what shows a function's scripts.
    entries = causes.entries(results, folder=folder if command_runs.is_command(results) else None)
    first_cause = next(entries, [])

    def page(shown: Sequence[table.Row], why: Block) -> list[str]:
        blocks = [lead, _table(results, shown, len(rows) - len(shown)), why, remedies, closing]
        return _joined(results, blocks, results.question)

    # Where there are causes, the table leaves them half of the room.
    most = LINES - (LINES - len(page([], []))) // 2 * bool(first_cause)
    shown = _most_rows(
        rows, lambda some: len(_table(results, some, 0)) <= _LEAST_TABLE or len(page(some, [])) <= most
    )
    why = _fitting(chain([first_cause], entries), "causes", lambda lines: len(page(shown, lines)) <= LINES)
    return "\n".join(page(shown, why))


def _most_rows(rows: list[table.Row], fits: Callable[[list[table.Row]], bool]) -> list[table.Row]:
    """Take the most important row, and the next for as long as they fit. They keep their own order."""
    place = {row: index for index, row in enumerate(rows)}
    shown: list[table.Row] = []
    for row in table.by_importance(rows):
        longer = sorted([*shown, row], key=place.__getitem__)
        if shown and not fits(longer):
            break
        shown = longer
    return shown


def full(results: Results, folder: Path | None = None) -> str:
    """Give every series, crossing, size, cause and remedy."""
    said = answer.of(results)
    led = {*said.changes, *said.worry}
    evidence = [
        *findings.evidence(results, len(results.series)),
        *effects.evidence(results, len(results.crossings)),
    ]
    notes = dict.fromkeys([*evidence, *said.notes, *accuracy.lines(results)])
    trials = sorted({series.trials for series in findings.measured(results) if not series.command})
    blocks = [
        _lead(results, said, folder, most_texts=None),
        _table(results, table.full(results), 0),
        _wrapped(note for note in notes if note not in led),
        [f"Trials of each series: {phrases.listed(trials, last='or')}."] if trials else [],
        *causes.entries(results, full=True, folder=folder or Path()),
        *remedy_lists.entries(results, full=True),
        absent.lines(results, most=None),
        _footer(folder)[:1],
    ]
    return "\n".join(_joined(results, blocks, results.question))


def added(results: Results, folder: Path, part: Part) -> str:
    """Give only what `explain` or `fix` has added."""
    is_causes = part == "causes"
    entries = causes.entries(results, folder=folder) if is_causes else remedy_lists.entries(results)
    closing = [*next_steps.lines(results, folder), *_footer(folder)]
    shown = _fitting(entries, part, lambda lines: len(_joined(results, [lines, closing])) <= LINES)
    if not shown:
        shown = _wrapped([f"There are no {part} to show.", *answer.of(results).changes[:1]])
    return "\n".join(_joined(results, [shown, closing]))


def _lead(results: Results, said: answer.Answer, folder: Path | None, most_texts: int | None = 3) -> Block:
    return [
        *_wrapped(said.changes),
        *tokens.lines(results, most_texts),
        *_wrapped(said.worry),
        *(next_steps.lines(results, folder) if folder else []),
    ]


def _wrapped(paragraphs: Iterable[str]) -> Block:
    return [line for paragraph in paragraphs for line in layout.wrapped(paragraph)]


def _table(results: Results, rows: Sequence[table.Row], hidden: int) -> Block:
    headings = table.headings(results)
    cells: list[Sequence[str]] = []
    for task, own in findings.grouped(rows, lambda row: row.task).items():
        cells.append((headings[task],) if cells else (headings[task], *_TITLES))
        for row in own:
            size = row.magnitude.removeprefix("up to ")
            cells.append((f"  {row.name()}", row.result, ", ".join(filter(None, [row.verdict, size]))))
    more = f"  and {phrases.counted(hidden, 'more row')}, none with a worse verdict, in `show --full`"
    return layout.table(cells) + [more] * bool(hidden)


def _fitting(entries: Iterator[Block], noun: str, fits: Callable[[Block], bool]) -> Block:
    """Take the first entry, and those after it that fit."""
    more = [f"`show --full` has more {noun}."]
    lines = next(entries, [])
    following = next(entries, None)
    while following:
        entry, following = following, next(entries, None)
        if not fits([*lines, *entry, *more * bool(following)]):
            return [*lines, *more]
        lines += entry
    return lines


def _joined(results: Results, blocks: Iterable[Block], question: str | None = None) -> list[str]:
    """Put a blank line between blocks, and under each the key to the terms that it is the first to use."""
    key, lines = terms.Key(results), ["", *layout.wrapped(question)] if question else []
    for block in filter(None, blocks):
        lines += ["", *block, *layout.wrapped(key.under(" ".join(block)), " ")]
    return lines[1:]


def _footer(folder: Path | None) -> Block:
    if folder is None:
        return []
    where = shlex.quote(str(folder))
    files = "results.json, report.html" + ", scripts/" * (folder / folders.SCRIPTS).is_dir()
    return [f"Results: {where} ({files})", f"In full: {terminal.program()} show {where} --full"]
