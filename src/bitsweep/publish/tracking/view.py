"""Saved views for the MLflow UI, which by itself shows no param or metric and folds the child runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from bitsweep.publish.tracking import examples, mlflow_internals, runs
from bitsweep.results import Results
from bitsweep.text import command_runs

_BY_THRESHOLD, _BY_GAP = ["thresholds", "change_eps"], ["crossing_gap", "crossings_differing"]
_MOST_AXES = 8
# The columns of the findings, with their widths.
_OF_TASKS = {
    "tags.`finding`": 400,
    "tags.`verdict`": 115,
    "tags.`differs_across`": 180,
    "metrics.`first_threshold`": 130,
    "metrics.`thresholds`": 105,
    "metrics.`max_eps`": 100,
}
_OF_A_COMMAND = {
    "metrics.`first_differing_step`": 160,
    "tags.`crossing_verdict`": 140,
    "tags.`crossing_where`": 400,
    "tags.`differs_across`": 180,
    "metrics.`max_crossing_gap`": 150,
    "tags.`finding`": 240,
}


def name(sweep: str) -> str:
    return f"bitsweep-{sweep}"


def charts_name(sweep: str) -> str:
    return f"{name(sweep)}-charts"


def build(sweep: str, axes: Sequence[str], ended: Results | None = None) -> dict[str, dict[str, Any]]:
    """Build a sweep's views, by name. Series that could not run are left out, unless there is no other kind.

    Once the sweep has `ended`, the charts keep to the series that were chosen for them.
    """
    is_command = ended and command_runs.is_command(ended)
    widths = {
        f"params.`{runs.LABEL}`": 150,
        **(_OF_A_COMMAND if is_command else _OF_TASKS),
        **{f"params.`{runs.key(axis)}`": 110 for axis in axes[:_MOST_AXES]},
        # The runs of earlier releases have no label.
        f"tags.`{runs.SWEEP}`": 190,
    }
    statuses = {series.status for series in ended.series} if ended else set()
    own = f"tags.`{runs.SWEEP}` = '{sweep}'"
    listed = f"{own} and tags.status {'=' if statuses == {'unsupported'} else '!='} 'unsupported'"
    charts = (
        _BY_GAP + _BY_THRESHOLD if ended and not examples.has_thresholds(ended) else _BY_THRESHOLD + _BY_GAP
    )
    table = mlflow_internals.view_state(listed, runs.ORDER, widths, _BY_GAP if is_command else charts)
    chosen = mlflow_internals.lines_named_by(table, own, runs.LINE) if "ok" in statuses else table
    return {name(sweep): table, charts_name(sweep): chosen}
