"""A saved view for the MLflow UI, which by itself shows no param or metric and folds the child runs."""

from __future__ import annotations

from typing import Any

from bitsweep.protocol.plan import Plan
from bitsweep.publish.tracking import mlflow_internals, runs

_CHARTS = ("thresholds", "change_eps", "crossings_differing")
_MOST_AXES = 8


def name(sweep: str) -> str:
    return f"bitsweep-{sweep}"


def build(plan: Plan, axes: list[str], any_ran: bool) -> dict[str, Any]:
    """Build a sweep's view. Series that could not run are left out, unless there is no other kind."""
    widths = {
        "metrics.`first_threshold`": 130,
        "metrics.`thresholds`": 105,
        "metrics.`max_eps`": 100,
        "tags.`verdict`": 115,
        "tags.`finding`": 460,
        "tags.`differs_across`": 180,
        **{f"params.`{runs.key(axis)}`": 110 for axis in axes[:_MOST_AXES]},
    }
    condition = "!=" if any_ran else "="
    search = f"tags.`{runs.SWEEP}` = '{plan.id}' and tags.status {condition} 'unsupported'"
    return mlflow_internals.view_state(search, widths, _CHARTS)
