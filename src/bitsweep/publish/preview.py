"""What `--dry-run` shows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bitsweep.axes import catalog
from bitsweep.core import ranges
from bitsweep.schedule.executor import process_key
from bitsweep.text import phrases

if TYPE_CHECKING:
    from bitsweep.plan.build import Planned

_MOST_LISTED = 20


def describe(planned: Planned) -> dict[str, Any]:
    """Describe a plan. The counts are for one hardware class that can run everything."""
    plan, matrix = planned.plan, planned.matrix
    return {
        "name": plan.name,
        "sizes": [list(span) for span in plan.sizes],
        "search": plan.search,
        "trials": plan.trials,
        "counts": {
            "combinations": matrix.combinations,
            "excluded": matrix.excluded,
            "folded": matrix.combinations - matrix.excluded - len(plan.points),
            "series": len(plan.points),
            "need_gpu": sum(catalog.resources(point.settings).gpu for point in plan.points),
            "cells": len(plan.points) * planned.sizes,
            "probes": len({process_key(plan.tasks[point.task], point.settings) for point in plan.points}),
            "crossings": len(plan.links),
        },
        "folded": list(matrix.notes),
        "series": [vars(point) for point in plan.points],
    }


def text(described: dict[str, Any]) -> str:
    counts, series = described["counts"], described["series"]
    more = " at first, as the search is adaptive" if described["search"] == "adaptive" else ""
    sizes = ranges.text(ranges.merge(described["sizes"]))
    lines = [
        f"{described['name']}: {phrases.counted(counts['series'], 'series')} at sizes {sizes}, "
        f"on {phrases.counted(described['trials'], 'trial')}.",
        f"{phrases.counted(counts['cells'], 'cell')}{more}, {phrases.counted(counts['probes'], 'probe')} and "
        f"{phrases.counted(counts['crossings'], 'crossing')} for each hardware class.",
    ]
    if counts["need_gpu"]:
        lines.append(f"Series that need a GPU: {counts['need_gpu']:,}.")
    if counts["excluded"] or counts["folded"]:
        lines.append(
            f"Of {counts['combinations']:,} combinations, {counts['excluded']:,} are excluded and "
            f"{counts['folded']:,} fold into others."
        )
    lines += [f"  folded: {note}" for note in described["folded"]]
    lines += [
        "",
        *(f"{point['task']}  {phrases.settings(point['settings'])}" for point in series[:_MOST_LISTED]),
    ]
    if len(series) > _MOST_LISTED:
        lines.append(f"and {len(series) - _MOST_LISTED:,} more; --json lists them all")
    return "\n".join(lines)
