"""All that bitsweep uses of MLflow beyond its documented interface. A test checks each name against MLflow.

That is its SQL tables, the addresses of the UI's pages, and the state that the UI saves for a view.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

# The UI hides the tags whose names start with this.
HIDDEN_TAG = "mlflow."
# Marks an experiment as one of runs, and not of traces.
EXPERIMENT_KIND = {"mlflow.experimentKind": "custom_model_development"}
# Followed by a view's name, this is the experiment's tag that holds the view.
VIEW_TAG = "mlflow.sharedViewState."

# Nothing that fetches from the network.
VIEWER_ONLY = {"MLFLOW_ENABLE_AI_GATEWAY": "false", "MLFLOW_MODEL_CATALOG_URI": ""}

# The columns that hold the address of an experiment's artifacts, by table.
_ARTIFACT_COLUMNS = {"experiments": "artifact_location", "runs": "artifact_uri", "experiment_tags": "value"}
_NAME_COLUMN = "attributes.`Run Name`"
# The UI's own defaults. Older UIs do not fill them in, and crash on a view that lacks them.
_VIEW_DEFAULTS: dict[str, Any] = {
    "runsExpanded": {},
    "runsPinned": [],
    "runsHidden": [],
    "runsVisibilityMap": {},
    "groupBy": None,
    "groupsExpanded": {},
    "hideEmptyCharts": True,
    "autoRefreshEnabled": True,
    "startTime": "ALL",
    "lifecycleFilter": "Active",
    "datasetsFilter": [],
    "modelVersionFilter": "All Runs",
}


def move_artifacts(database: Path, tag: str, location: str) -> None:
    """Point each experiment whose `tag` names another location, and its runs, at `location`.

    MLflow stores absolute addresses and has no call to change them.
    """
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        moved = "SELECT experiment_id, value FROM experiment_tags WHERE key = ? AND value != ?"
        for experiment, former in connection.execute(moved, (tag, location)).fetchall():
            for table, column in _ARTIFACT_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?",
                    (former, location, experiment),
                )


def view_state(search: str, order: str, widths: Mapping[str, int], charts: Sequence[str]) -> dict[str, Any]:
    """Build a view of the runs that match `search`, sorted by the tag `order`, with these columns and line charts."""
    # A smoothed line would put a threshold at the wrong size.
    line = {"metricSectionId": "sizes", "type": "LINE", "xAxisKey": "step", "lineSmoothness": 0}
    return {
        **_VIEW_DEFAULTS,
        "searchFilter": search,
        "orderByKey": f"tags.`{order}`",
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": [_NAME_COLUMN, *widths],
        "columnWidths": {_NAME_COLUMN: 380, **widths},
        "runsHiddenMode": "FIRST_10_RUNS",
        "compareRunSections": [{"uuid": "sizes", "name": "By size", "display": True, "columns": 1}],
        "compareRunCharts": [{"uuid": metric, "metricKey": metric, **line} for metric in charts],
        # Otherwise the sections are sorted by name.
        "isAccordionReordered": True,
    }


def lines_named_by(view: Mapping[str, Any], search: str, tag: str) -> dict[str, Any]:
    """Make a view draw the runs that match `search` and have `tag`, whose value must differ in each.

    The list beside the charts shows 18 characters of a name, and the legend has two rows. So the list is hidden,
    and each run is a group of its own, which the legend calls by the tag's value.
    """
    return {
        **view,
        "searchFilter": f"{search} and tags.`{tag}` LIKE '%'",
        "runListHidden": True,
        "groupBy": {"aggregateFunction": "max", "groupByKeys": [{"mode": "tag", "groupByData": tag}]},
    }


def _page(server: str, route: str, **query: str) -> str:
    # Without the workflow type the UI opens an empty page about traces.
    return f"{server}/#/{route}?{urlencode({**query, 'workflowType': 'machine_learning'}, quote_via=quote)}"


def experiments_page(server: str) -> str:
    return _page(server, "experiments")


def view_page(server: str, experiment: str, view: str, *, charts: bool = False) -> str:
    mode = {"compareRunsMode": "CHART"} if charts else {}
    return _page(server, f"experiments/{experiment}/runs", viewStateShareKey=view, **mode)


def artifact_page(server: str, experiment: str, run: str, name: str) -> str:
    return _page(server, f"experiments/{experiment}/runs/{run}/artifacts/{name}")


def compare_page(server: str, runs: Sequence[str], experiments: Sequence[str]) -> str:
    def listed(ids: Sequence[str]) -> str:
        return json.dumps(list(dict.fromkeys(ids)), separators=(",", ":"))

    # The page finds its runs only if they come first.
    return _page(server, "compare-runs", runs=listed(runs), experiments=listed(experiments))
