"""The summary of a sweep for a terminal: the answer first, and no more than fits a screen."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterable
from pathlib import Path

from bitsweep.results import Results, Series
from bitsweep.text import accuracy, causes, effects, findings, layout, phrases, tokens
from bitsweep.text.findings import Row, grouped
from bitsweep.text.groups import GroupNamer

MOST_ROWS = 18
MOST_REASONS = 4
# A longer name gets a line of its own, and does not widen its column.
LONGEST_NAME = 46


def text(results: Results, folder: Path | None = None) -> str:
    axes = effects.axis_lines(results)
    blocks = [
        [*layout.wrapped(results.question or ""), *layout.wrapped(" ".join(findings.lead(results)), "")],
        _wrapped(accuracy.lines(results)),
        _tables(results),
        layout.columns(axes, max((len(line.axis) for line in axes), default=0), indent=""),
        tokens.lines(results),
        _wrapped([*findings.evidence(results), *effects.evidence(results), *findings.caveats(results)]),
        causes.lines(results),
        _not_run(results),
        _footer(results, folder) if folder else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrapped(paragraphs: Iterable[str]) -> list[str]:
    return [line for paragraph in paragraphs for line in layout.wrapped(paragraph)]


def _tables(results: Results) -> list[str]:
    """Lay out a table for each task, or a single line where all its series have one result."""
    ran = findings.measured(results)
    rows = findings.rows(ran, most=5)
    shown = _worst(rows)
    series_of = grouped(ran, lambda series: series.task)
    rows_of = grouped(shown, lambda row: row.series[0].task)
    namers = {task: GroupNamer(series_of[task]) for task in rows_of}
    tables = {
        task: [(namers[task].name(row.series), _result(row)) for row in own] for task, own in rows_of.items()
    }
    widths = (len(name) for table in tables.values() for name, _ in table)
    name_width = max((width for width in widths if width <= LONGEST_NAME), default=1)
    lines = []
    for task, [first_row, *_] in rows_of.items():
        trials = phrases.counted(max(series.trials for series in series_of[task]), "trial")
        heading = f"{task}, {series_of[task][0].label} {phrases.coverage(results.sizes)}, {trials}"
        if namers[task].needs_name(first_row.series):
            lines += [f"{heading}. Bits change at:", *layout.columns(tables[task], name_width)]
        else:
            lines += layout.wrapped(f"{heading}: {_result(first_row)}")
    if len(rows) > len(shown):
        hidden = sum(len(row.series) for row in rows) - sum(len(row.series) for row in shown)
        lines.append(f"  and {hidden:,} more series, none with a worse verdict, in the report")
    return lines


def _worst(rows: list[Row]) -> list[Row]:
    """Keep the MOST_ROWS rows with the worst verdicts, in their own order."""
    ranked = sorted(range(len(rows)), key=lambda index: -rows[index].severity)
    return [rows[index] for index in sorted(ranked[:MOST_ROWS])]


def _result(row: Row) -> str:
    notes = ", ".join(filter(None, [row.verdict, row.magnitude]))
    return f"{row.result}  [{notes}]" if notes else row.result


def _needs_gpu(series: Series) -> bool:
    """Tell whether a series lacked a GPU, which is all that can leave it with no hardware class."""
    return series.status == "unsupported" and series.hardware is None


def _not_run(results: Results) -> list[str]:
    namer = GroupNamer(results.series)
    groups = [[series for series in group if not _needs_gpu(series)] for group in findings.not_run(results)]
    groups = [group for group in groups if group]
    lines = []
    for group in groups[:MOST_REASONS]:
        if len(group) < len(results.series):
            who = namer.name(group)
        else:
            who = phrases.listed(dict.fromkeys(series.task for series in group))
        first, count = group[0], phrases.counted(len(group), "series")
        lines += layout.wrapped(f"{count} {first.status} ({who}): {first.reason}")
        lines += textwrap.indent(first.traceback or "", "    ").splitlines()[-30:]
    if hidden := sum(map(len, groups[MOST_REASONS:])):
        lines.append(f"{hidden:,} more series did not run; results.json has each reason.")
    if lacking := list(filter(_needs_gpu, results.series)):
        lines.append(_gpu_line(results, lacking, namer))
    return lines


def _gpu_line(results: Results, lacking: list[Series], namer: GroupNamer) -> str:
    count, verb = phrases.counted(len(lacking), "series"), "need" if len(lacking) > 1 else "needs"
    if len(lacking) == len(results.series):
        return f"{count} {verb} a GPU."
    measured = {name for series in findings.measured(results) for name in series.settings}
    unmeasured = dict.fromkeys(name for series in lacking for name in series.settings if name not in measured)
    consequence = f", so {phrases.listed(unmeasured)} went unmeasured" if unmeasured else ""
    return f"{count} ({namer.name(lacking, 1)}) {verb} a GPU{consequence}."


def _footer(results: Results, folder: Path) -> list[str]:
    where = shlex.quote(str(folder))
    lines = [f"Results: {where} (results.json, report.html)"]
    unrepeated = any(c.status == "differs" and not c.repeated for c in results.crossings)
    if results.pending or (unrepeated and not results.complete):
        lines.append(f"Finish it with: bitsweep resume {where}")
    elif any(series.status == "failed" for series in results.series):
        lines.append(f"Run the failed series again with: bitsweep resume {where} --retry")
    return lines
