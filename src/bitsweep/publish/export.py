"""A sweep as CSV for a spreadsheet, and as Markdown for an issue or a pull request."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bitsweep.protocol.settings import as_typed
from bitsweep.publish.terminal import plain
from bitsweep.results import Results, Threshold
from bitsweep.text import accuracy, causes, effects, findings, names, phrases
from bitsweep.text.groups import GroupNamer

# GitHub refuses a comment of more than 65,536 characters.
MOST_ROWS, LONGEST_CELL = 40, 400

_OF_SERIES = ("status", "reason", "verdict", "measured", "differs_across")
_OF_THRESHOLD = (
    *("size", "previous", "threshold_verdict", "fields", "first_row", "last_row"),
    *("max_abs", "max_eps", "max_ulp", "cause"),
)
# Where a spreadsheet would start a formula: at a cell's start, or after what some locales split cells on.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[=+\-@])""")
# An underscore inside a word is plain text already.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")


def table(results: Results) -> str:
    """Write CSV, with a row for each threshold, and one for each series that has none."""
    axes = list(dict.fromkeys(axis for series in results.series for axis in series.settings))
    differing: dict[str, set[str]] = defaultdict(set)
    for crossing in results.crossings:
        for side in crossing.series if crossing.status == "differs" else ():
            differing[side].add(crossing.axis)
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_cell, ("series", "task", "hardware", *axes, *_OF_SERIES, *_OF_THRESHOLD)))
    for series in results.series:
        own = (
            *(series.id, series.task, series.hardware, *map(series.settings.get, axes)),
            *(series.status, series.reason, series.verdict),
            " ".join(f"{first}..{last}" for first, last in series.measured),
            " ".join(sorted(differing[series.id])),
        )
        cells = list(map(_cell, own))
        for rest in map(_threshold, series.thresholds) if series.thresholds else [[""] * len(_OF_THRESHOLD)]:
            writer.writerow([*cells, *rest])
    return stream.getvalue().removesuffix("\n")


def _threshold(t: Threshold) -> list[str]:
    values = (t.size, t.previous, t.verdict, " ".join(t.fields), *(t.rows or (None, None)))
    return list(map(_cell, (*values, t.max_abs, t.max_eps, t.max_ulp, t.cause and t.cause.summary)))


def _cell(value: Any) -> str:
    if value is None or type(value) in (int, float):
        return "" if value is None else str(value)
    return _FORMULA.sub(r"\1'", plain(as_typed(value)))


def markdown(results: Results) -> str:
    libraries = {
        f"{name} {version}" for series in results.series for name, version in series.libraries.items()
    }
    machines = map(names.machine, results.hardware.values())
    footer = f"bitsweep {results.version}, sweep {results.id}, sizes {phrases.coverage(results.sizes)}. "
    footer += "; ".join([*machines, *sorted(libraries)])
    notes = [
        *findings.evidence(results),
        *effects.evidence(results),
        *findings.caveats(results),
        *_not_run(results),
    ]
    blocks = [
        f"### {_text(results.question or f'bitsweep {results.name}')}",
        _text(" ".join(findings.lead(results))),
        _grid(("Task", "Series", "Bits change at", "Verdict", "Difference"), _rows(results)),
        _grid(("Axis", "Effect"), effects.axis_lines(results)),
        "\n".join(f"- {_text(note)}" for note in notes[:MOST_ROWS]),
        _verbatim(accuracy.lines(results)),
        _verbatim(causes.lines(results)),
        _text(footer),
    ]
    return "\n\n".join(filter(None, blocks))


def _rows(results: Results) -> list[Sequence[str]]:
    """List the rows with the worst verdicts first, so that none is among the rows left out."""
    by_task = findings.grouped(findings.measured(results), lambda series: series.task)
    namers = {task: GroupNamer(own) for task, own in by_task.items()}
    rows = findings.rows(findings.measured(results))
    rows.sort(key=lambda row: -row.severity)
    shown: list[Sequence[str]] = []
    for row in rows[:MOST_ROWS]:
        task = row.series[0].task
        shown.append((task, namers[task].name(row.series), row.result, row.verdict, row.magnitude))
    if rest := sum(len(row.series) for row in rows[MOST_ROWS:]):
        shown.append(("", f"and {rest:,} more series", "", "", ""))
    return shown


def _not_run(results: Results) -> list[str]:
    return [f"{len(group):,} series {phrases.finding(group[0])}" for group in findings.not_run(results)]


def _text(text: str) -> str:
    """Make text one line in which nothing is markup, a link or a mention."""
    line = " ".join(text.split())
    line = line if len(line) <= LONGEST_CELL else line[:LONGEST_CELL] + "…"
    return _MARKUP.sub(lambda match: "\\" + match[0], line).replace("@", "@&#8203;")


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _verbatim(lines: list[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return text and f"{fence}text\n{text}\n{fence}"
