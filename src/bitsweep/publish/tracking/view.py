"""A saved view for the MLflow UI, which by itself shows no param or metric and folds the child runs."""

from __future__ import annotations

from typing import Any

from bitsweep.protocol.plan import Plan
from bitsweep.publish.tracking import runs

_NAME = "attributes.`Run Name`"
_CHARTS = ("thresholds", "change_eps", "crossings_differing")
# A smoothed line would put a threshold at the wrong size.
_LINE = {"metricSectionId": "sizes", "type": "LINE", "xAxisKey": "step", "lineSmoothness": 0}
_MOST_AXES = 8


def of(plan: Plan, axes: list[str], any_ran: bool) -> dict[str, Any]:
    """Series that could not run are left out, unless there is no other kind."""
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
    return {
        "searchFilter": f"tags.`{runs.SWEEP}` = '{plan.id}' and tags.status {condition} 'unsupported'",
        "orderByKey": "tags.`mlflow.runName`",
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": [_NAME, *widths],
        "columnWidths": {_NAME: 380, **widths},
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [{"uuid": "sizes", "name": "By size", "display": True, "columns": 1}],
        "compareRunCharts": [{"uuid": key, "metricKey": key, **_LINE} for key in _CHARTS],
        # Otherwise the sections are sorted by name.
        "isAccordionReordered": True,
    }
