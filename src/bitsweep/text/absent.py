"""The series that did not run, and the settings that therefore went unmeasured."""

from __future__ import annotations

import textwrap

from bitsweep.results import Results, Series
from bitsweep.text import findings, layout, phrases
from bitsweep.text.groups import GroupNamer

_TRACEBACK_LINES = 30
_NEEDS_GPU = "it needs a GPU"


def _needs_gpu(series: Series) -> bool:
    """Tell whether a series lacked a GPU, which is all that can leave it with no hardware class."""
    return series.status == "unsupported" and series.hardware is None


def unmeasured(results: Results) -> dict[str, str]:
    """Say why, for each axis that was swept and has no crossing whose sides both ran."""
    by_id = {series.id: series for series in results.series}
    reasons = {}
    for axis, own in findings.grouped(results.crossings, lambda crossing: crossing.axis).items():
        lacking = [[by_id[name] for name in c.series if by_id[name].status != "ok"] for c in own]
        if all(lacking):
            reasons[axis] = _why(lacking[0][0])
    return reasons | dict.fromkeys(_only_on_gpu(results), _NEEDS_GPU)


def _only_on_gpu(results: Results) -> list[str]:
    """List the settings that only the series which lacked a GPU have."""
    measured = {name for series in findings.measured(results) for name in series.settings}
    names = dict.fromkeys(name for series in filter(_needs_gpu, results.series) for name in series.settings)
    return [name for name in names if name not in measured]


def _why(series: Series) -> str:
    return _NEEDS_GPU if _needs_gpu(series) else f"a side is {phrases.finding(series)}"


def lines(results: Results, most: int | None = 4) -> list[str]:
    """Give up to `most` reasons for not running, with their tracebacks, and then what lacked a GPU."""
    namer = GroupNamer(results.series)
    groups = [[series for series in group if not _needs_gpu(series)] for group in findings.not_run(results)]
    groups = [group for group in groups if group]
    shown = []
    for group in groups[:most]:
        if len(group) < len(results.series):
            who = namer.name(group)
        else:
            who = phrases.listed(dict.fromkeys(series.task for series in group))
        first = group[0]
        shown += layout.wrapped(f"{first.status.capitalize()} ({who}): {first.reason}")
        shown += textwrap.indent(first.traceback or "", "    ").splitlines()[-_TRACEBACK_LINES:]
    if hidden := groups[len(groups[:most]) :]:
        shown.append(f"More did not run, for {phrases.counted(len(hidden), 'other reason')}.")
    if lacking := list(filter(_needs_gpu, results.series)):
        shown += layout.wrapped(_gpu_line(results, lacking, namer))
    return shown


def _gpu_line(results: Results, lacking: list[Series], namer: GroupNamer) -> str:
    if len(lacking) == len(results.series):
        return "All of this sweep needs a GPU, and no node has one."
    names = _only_on_gpu(results)
    consequence = f" So {phrases.listed(names)} went unmeasured." if names else ""
    return f"Not run, for lack of a GPU: {namer.name(lacking, 1)}.{consequence}"
