"""A sweep as CSV for a spreadsheet, and as Markdown for an issue or a pull request."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bitsweep.protocol.settings import as_typed
from bitsweep.publish.terminal import plain
from bitsweep.results import Crossing, Results, Series, Threshold
from bitsweep.text import (
    accuracy,
    answer,
    causes,
    command_runs,
    details,
    findings,
    names,
    partings,
    phrases,
    remedy_lists,
    terms,
    tokens,
)
from bitsweep.text import table as rows

# GitHub refuses a comment of more than 65,536 characters.
MOST_ROWS, LONGEST_CELL, LONGEST_PARAGRAPH, MOST_ENTRIES = 40, 400, 1200, 6

_OF_SERIES = ("status", "reason", "verdict", "measured", "differs_across")
_OF_THRESHOLD = (
    *("size", "previous", "threshold_verdict", "fields", "first_row", "last_row"),
    *("max_abs", "max_eps", "max_ulp", "cause"),
)
# A command has no thresholds, so its rows are of its crossings.
_OF_CROSSING = (
    *("axis", "against", "first_differing_step", "crossing_verdict"),
    *("phase", "operator", "source", "rank", "max_abs", "max_eps", "cause"),
)
# Where a spreadsheet would start a formula: at a cell's start, or after what some locales split cells on.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@])""")
# An underscore inside a word is plain text already.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")


def table(results: Results) -> str:
    """Write CSV, with a row for each threshold or crossing of a command that differs, and one for each other series."""
    axes = list(dict.fromkeys(axis for series in results.series for axis in series.settings))
    by_id, is_command = {series.id: series for series in results.series}, command_runs.is_command(results)
    columns = _OF_CROSSING if is_command else _OF_THRESHOLD
    differing: dict[str, list[Crossing]] = defaultdict(list)
    for crossing in results.crossings:
        for side in crossing.series if crossing.status == "differs" else ():
            differing[side].append(crossing)
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_cell, ("series", "task", "hardware", *axes, *_OF_SERIES, *columns)))
    for series in results.series:
        own = (
            *(series.id, series.task, series.hardware, *map(series.settings.get, axes)),
            *(series.status, series.reason, series.verdict),
            " ".join(f"{first}..{last}" for first, last in series.measured),
            " ".join(sorted({crossing.axis for crossing in differing[series.id]})),
        )
        cells = list(map(_cell, own))
        if is_command:
            found = [_crossing(crossing, series, by_id) for crossing in differing[series.id]]
        else:
            found = list(map(_threshold, series.thresholds))
        for rest in found or [[""] * len(columns)]:
            writer.writerow([*cells, *rest])
    return stream.getvalue().removesuffix("\n")


def _threshold(t: Threshold) -> list[str]:
    values = (t.size, t.previous, t.verdict, " ".join(t.fields), *(t.rows or (None, None)))
    return list(map(_cell, (*values, t.max_abs, t.max_eps, t.max_ulp, t.cause and t.cause.summary)))


def _crossing(c: Crossing, series: Series, by_id: dict[str, Series]) -> list[str]:
    facts, parting = details.of_cause(c.cause) if c.cause else details.CauseDetails(), partings.of(c, by_id)
    other = c.values[c.series[0] == series.id]
    values = (c.axis, other, parting and parting.first_step, c.verdict)
    place = (facts.phase, facts.operator, facts.source, facts.rank)
    return list(map(_cell, (*values, *place, c.max_abs, c.max_eps, c.cause and c.cause.summary)))


def _cell(value: Any) -> str:
    if value is None or type(value) in (int, float):
        return "" if value is None else str(value)
    return _FORMULA.sub(r"\1'", plain(as_typed(value)))


def markdown(results: Results) -> str:
    libraries = {
        f"{name} {version}" for series in results.series for name, version in series.libraries.items()
    }
    machines = map(names.machine, results.hardware.values())
    ran = findings.measured(results)
    command = next((series.command for series in ran if series.command), None)
    scope = f", sizes {phrases.coverage(results.sizes)}" * bool(ran)
    footer = f"bitsweep {results.version}, sweep {results.id}{'' if command else scope}. "
    footer += "; ".join([*machines, *sorted(libraries)])
    said = answer.of(results)
    lead = [*said.changes, *said.worry]
    notes = dict.fromkeys([*said.notes, *_not_run(results), *accuracy.lines(results)])
    explained = [
        *islice(causes.entries(results, folder=Path()), MOST_ENTRIES),
        *islice(remedy_lists.entries(results), MOST_ENTRIES),
    ]
    blocks = [
        f"### {_text(results.question or f'bitsweep {results.name}')}",
        *(_text(paragraph, LONGEST_PARAGRAPH) for paragraph in lead),
        _verbatim([command_runs.line(command.arguments)] if command else tokens.lines(results)),
        _grid(("Task", "Settings", "Bits", "Verdict", "Difference"), _rows(results)),
        "\n".join(f"- {_text(note)}" for note in [note for note in notes if note not in lead][:MOST_ROWS]),
        _verbatim(list(chain(*explained))),
    ]
    key = _text(terms.Key(results).under(" ".join(blocks[1:])), LONGEST_PARAGRAPH)
    return "\n\n".join(filter(None, [*blocks, key, _text(footer)]))


def _rows(results: Results) -> list[Sequence[str]]:
    """List the rows with the worst verdicts, in their own order."""
    every_row = rows.brief(results)
    kept = set(rows.by_importance(every_row)[:MOST_ROWS])
    shown: list[Sequence[str]] = [
        (row.task, row.name(), row.result, row.verdict, row.magnitude) for row in every_row if row in kept
    ]
    if rest := len(every_row) - len(kept):
        shown.append(("", f"and {phrases.counted(rest, 'more row')}", "", "", ""))
    return shown


def _not_run(results: Results) -> list[str]:
    return [f"{len(group):,} series {phrases.finding(group[0])}" for group in findings.not_run(results)]


def _text(text: str, longest: int = LONGEST_CELL) -> str:
    """Make text one line in which nothing is markup, a link or a mention."""
    line = " ".join(text.split())
    line = line if len(line) <= longest else line[:longest] + "…"
    return _MARKUP.sub(lambda match: "\\" + match[0], line).replace("@", "@&#8203;")


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _verbatim(lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return text and f"{fence}text\n{text}\n{fence}"
