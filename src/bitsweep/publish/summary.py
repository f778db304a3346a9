"""The summary of a sweep for a terminal: the answer first, and no more than fits a screen."""

from __future__ import annotations

import shlex
import textwrap
from pathlib import Path

from bitsweep.results import VERDICTS, Results, Series
from bitsweep.text import accuracy, causes, effects, findings, phrases
from bitsweep.text.findings import Row, grouped
from bitsweep.text.groups import ALL, GroupNamer

WIDTH = 110
MOST_ROWS = 18
MOST_PROBLEMS = 4


def text(results: Results, folder: Path | None = None) -> str:
    blocks = [
        [
            *_wrapped([results.question] if results.question else []),
            *_wrapped([" ".join(findings.lead(results))], ""),
        ],
        _wrapped(accuracy.lines(results)),
        _table(results),
        _columns([[axis, line] for axis, line in effects.axis_lines(results)], indent=""),
        _wrapped([*findings.evidence(results), *findings.caveats(results)]),
        causes.lines(results),
        _problems(results),
        _footer(results, folder) if folder else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrapped(lines: list[str], indent: str = "  ") -> list[str]:
    return [
        textwrap.fill(line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        for line in lines
    ]


def _columns(rows: list[list[str]], indent: str = "  ", first: int = 0) -> list[str]:
    """Two columns, the second wrapped under itself."""
    first = first or max((len(row[0]) for row in rows), default=0)
    margin = " " * (len(indent) + first + 2)
    lines = []
    for name, rest in rows:
        if len(name) > first:
            lines += _wrapped([indent + name], indent * 2)
            name = ""
        start = f"{indent}{name:{first}}  "
        lines.append(
            textwrap.fill(rest, WIDTH, initial_indent=start, subsequent_indent=margin, break_on_hyphens=False)
        )
    return lines


def _table(results: Results) -> list[str]:
    ran = findings.measured(results)
    rows = findings.rows(ran, most=5)
    shown = _worst(rows)
    by_task = grouped(ran, lambda one: one.task)
    tables = {}
    for task, own in grouped(shown, lambda row: row.series[0].task).items():
        namer = GroupNamer(by_task[task])
        tables[task] = [[namer.name(row.series), _cell(row)] for row in own]
    first = max((len(name) for table in tables.values() for name, _ in table if len(name) <= 46), default=1)
    lines = []
    for task, table in tables.items():
        one = by_task[task][0]
        trials = phrases.counted(max(one.trials for one in by_task[task]), "trial")
        heading = f"{task}, {one.label} {phrases.coverage(results.sizes)}, {trials}"
        if table[0][0] == ALL:
            lines += _wrapped([f"{heading}: {table[0][1]}"])
        else:
            lines += [f"{heading}. Bits change at:", *_columns(table, first=first)]
    if len(rows) > len(shown):
        hidden = sum(len(row.series) for row in rows) - sum(len(row.series) for row in shown)
        lines.append(f"  and {hidden:,} more series, none with a worse verdict, in the report")
    return lines


def _worst(rows: list[Row]) -> list[Row]:
    """The rows that fit, in their own order."""
    ranked = sorted(range(len(rows)), key=lambda index: -VERDICTS.index(rows[index].series[0].verdict or ""))
    return [rows[index] for index in sorted(ranked[:MOST_ROWS])]


def _cell(row: Row) -> str:
    notes = ", ".join(filter(None, [row.verdict, row.magnitude]))
    return f"{row.result}  [{notes}]" if notes else row.result


def _needs_gpu(series: Series) -> bool:
    """Only the lack of a GPU leaves a series with no hardware class."""
    return series.status == "unsupported" and series.hardware is None


def _problems(results: Results) -> list[str]:
    namer = GroupNamer(results.series)
    groups = grouped(
        (one for one in results.series if one.status != "ok"),
        lambda one: (one.status, _needs_gpu(one), one.reason),
    )
    lines = []
    ordered = sorted(groups, key=lambda key: key[:2])
    for index, (status, needs_gpu, reason) in enumerate(ordered):
        group = groups[status, needs_gpu, reason]
        count = phrases.counted(len(group), "series")
        if needs_gpu:
            swept = dict.fromkeys(name for one in group for name in one.settings)
            only = [
                name for name in swept if all(name not in one.settings for one in findings.measured(results))
            ]
            unseen = (
                f", so {phrases.listed(only)} went unmeasured"
                if only and len(group) < len(results.series)
                else ""
            )
            who = "" if len(group) == len(results.series) else f" ({namer.name(group, 1)})"
            lines.append(f"{count}{who} {'need' if group[1:] else 'needs'} a GPU{unseen}.")
        elif index < MOST_PROBLEMS:
            who = (
                namer.name(group)
                if len(group) < len(results.series)
                else phrases.listed({one.task: 0 for one in group})
            )
            lines += _wrapped([f"{count} {status} ({who}): {reason}"])
            lines += textwrap.indent(group[0].traceback or "", "    ").splitlines()[-30:]
        elif index == MOST_PROBLEMS:
            rest = sum(len(groups[key]) for key in ordered[index:] if not key[1])
            lines.append(f"{rest:,} more series did not run; results.json has each reason.")
    return lines


def _footer(results: Results, folder: Path) -> list[str]:
    where = shlex.quote(str(folder))
    lines = [f"Results: {where} (results.json, report.html)"]
    unrepeated = any(c.status == "differs" and not c.repeated for c in results.crossings)
    if results.pending or (unrepeated and not results.complete):
        lines.append(f"Finish it with: bitsweep resume {where}")
    return lines
