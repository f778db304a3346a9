"""What `--dry-run` shows."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.plan import commands
from bitsweep.plan.build import Planned
from bitsweep.plan.matrix import Folded, OnTask, Place
from bitsweep.protocol import placeholders
from bitsweep.protocol.plan import Plan, TaskRef
from bitsweep.text import phrases
from bitsweep.text.terms import TERMS

_MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class _Counts:
    """The size of a plan, on one hardware class that can run everything. These are the names in the JSON."""

    combinations: int
    excluded: int
    folded: int
    series: int
    need_gpu: int
    # None for a command: only a run tells how many steps it has, and each run is a process of its own.
    cells: int | None
    probes: int | None
    crossings: int


def _having(plan: Plan, names: list[str], holds: Callable[[dict[str, Any]], bool]) -> list[bool]:
    """Test these settings of each series, once for each distinct combination of them."""
    test = functools.cache(
        lambda values: holds({n: v for n, v in zip(names, values, strict=True) if v is not None})
    )
    return [test(tuple(map(point.settings.get, names))) for point in plan.points]


def _probes(plan: Plan) -> int:
    """Count the distinct values of `executor.process_key`, whose hashing takes seconds for a large sweep."""
    varying = [name for name, axis in catalog.axes().items() if axis.varies_by_process]
    names = {name for point in plan.points for name in point.settings}
    shared = [name for name in names if not catalog.may_differ_in_a_probe(name)]
    files = {name: None if task.bundled else (task.root, task.module) for name, task in plan.tasks.items()}
    alone = _having(plan, varying, catalog.varies_by_process)
    groups = {
        (files[point.task], *map(point.settings.get, shared))
        for point, is_alone in zip(plan.points, alone, strict=True)
        if not is_alone
    }
    return sum(alone) + len(groups)


def _command(plan: Plan) -> TaskRef | None:
    return next((task for task in plan.tasks.values() if task.command), None)


def _count(planned: Planned) -> _Counts:
    plan, matrix = planned.plan, planned.matrix
    placing = [name for name, axis in catalog.axes().items() if axis.resources]
    return _Counts(
        combinations=matrix.combinations,
        excluded=matrix.excluded,
        folded=matrix.combinations - matrix.excluded - len(plan.points),
        series=len(plan.points),
        need_gpu=sum(_having(plan, placing, lambda settings: catalog.resources(settings).gpu)),
        cells=None if _command(plan) else len(plan.points) * planned.sizes,
        probes=None if _command(plan) else _probes(plan),
        crossings=len(plan.links),
    )


def _note(place: Place, folded: list[Folded]) -> str:
    """Say what was folded in one place, as in "tf32 for torch on cpu"."""
    what = phrases.listed((axis if value is None else f"{axis}={value}" for axis, value in folded), 20)
    if isinstance(place, OnTask):
        return f"{what} for the task {place.task}"
    return f"{what} for {place.framework}{', which runs only' if place.only else ''} on {place.device}"


def document(planned: Planned) -> dict[str, Any]:
    """Return what `--dry-run --json` prints."""
    plan = planned.plan
    task = _command(plan)
    return {
        "name": plan.name,
        **({"command": list(task.command), "files": list(task.files)} if task else {}),
        "sizes": [list(span) for span in plan.sizes],
        "search": plan.search,
        "trials": plan.trials,
        "counts": asdict(_count(planned)),
        "folded": [_note(place, folded) for place, folded in planned.matrix.folded.items()],
        "series": [vars(point) for point in plan.points],
    }


def _as_typed(argument: str) -> str:
    """Quote an argument for a shell, to which a placeholder's braces mean nothing."""
    bare = re.sub(r"[{}]", "_", argument) if not re.search(r",|\.\.", argument) else argument
    return argument if shlex.quote(bare) == bare else shlex.quote(argument)


def _about_command(plan: Plan, task: TaskRef, counts: _Counts) -> list[str]:
    last = plan.sizes[-1][1]
    steps = "to its end" if last == ranges.LARGEST else f"and ended after step {last:,}"
    lines = [
        f"{plan.name}: {phrases.counted(counts.series, 'series')} and "
        f"{phrases.counted(counts.crossings, 'crossing')} for each hardware class, of the command",
        f"  {' '.join(map(_as_typed, task.command))}",
        f"Each series is run twice, {steps}. Runs that part are run again, to find where.",
        "  series: the command under one choice of settings",
        "  step: an optimizer's step or, where there is none, a call of an outermost module",
        "  crossing: two series that differ in one setting, compared step by step",
    ]
    if placeholders.OUT not in placeholders.names(task.command):
        lines.append("The command has no {out} and may write anywhere, so its runs go one at a time.")
    lines.append(f"Files that travel to other machines: {phrases.listed(task.files, 8) or 'none'}.")
    if missing := commands.not_found(task, plan.points):
        lines.append(f"Not found on this machine: {phrases.listed(missing, 8)}.")
    return lines


def _about_tasks(plan: Plan, counts: _Counts) -> list[str]:
    more = " at first, as the search is adaptive" if plan.search == "adaptive" else ""
    return [
        f"{plan.name}: {phrases.counted(counts.series, 'series')} at sizes {ranges.text(plan.sizes)}, "
        f"on {phrases.counted(plan.trials, 'trial')}.",
        *(f"  {term}: {TERMS[term]}" for term in ("series", "trial")),
        f"{phrases.counted(counts.cells or 0, 'cell')}{more}, {phrases.counted(counts.probes or 0, 'probe')} and "
        f"{phrases.counted(counts.crossings, 'crossing')} for each hardware class.",
        "  cell: one series at one size",
        "  probe: a process that runs series",
        f"  crossing: {TERMS['crossing']}",
    ]


def text(planned: Planned) -> str:
    plan, counts = planned.plan, _count(planned)
    task = _command(plan)
    lines = _about_command(plan, task, counts) if task else _about_tasks(plan, counts)
    if counts.need_gpu:
        lines.append(f"Series that need a GPU: {counts.need_gpu:,}.")
    if counts.excluded or counts.folded:
        lines.append(
            f"Of {counts.combinations:,} combinations, {counts.excluded:,} are excluded and "
            f"{counts.folded:,} fold into others."
        )
    lines += [f"  folded: {_note(place, folded)}" for place, folded in planned.matrix.folded.items()]
    lines += [
        "",
        *(f"{point.task}  {phrases.settings(point.settings)}" for point in plan.points[:_MOST_LISTED]),
    ]
    if counts.series > _MOST_LISTED:
        lines.append(f"and {counts.series - _MOST_LISTED:,} more; --json lists them all")
    return "\n".join(lines)
