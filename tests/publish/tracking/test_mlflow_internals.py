"""Each private name of MLflow's that bitsweep relies on is still there."""

import importlib.util
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from bitsweep.publish.tracking import database, mlflow_internals
from support.tracking import client


@pytest.fixture(scope="module")
def ui_source():
    built = Path(importlib.util.find_spec("mlflow").origin).parent / "server/js/build"
    return b"".join(file.read_bytes() for file in built.rglob("*.js"))


def keys(value):
    if isinstance(value, dict):
        return [*value, *keys(list(value.values()))]
    return [key for item in value for key in keys(item)] if isinstance(value, list) else []


def test_the_tables_that_hold_artifacts_addresses_can_be_rewritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = client(tmp_path / "mlflow.db")
    experiment = store.create_experiment("moved", "file:///old", {database.ARTIFACTS_TAG: "file:///old"})
    run = store.create_run(experiment).info.run_id
    mlflow_internals.move_artifacts(tmp_path / "mlflow.db", database.ARTIFACTS_TAG, "file:///new")
    moved = store.get_experiment(experiment)
    assert (moved.artifact_location, moved.tags[database.ARTIFACTS_TAG]) == ("file:///new", "file:///new")
    assert store.get_run(run).info.artifact_uri == f"file:///new/{run}/artifacts"


def test_the_server_has_each_variable():
    from mlflow import environment_variables

    assert [name for name in mlflow_internals.VIEWER_ONLY if not hasattr(environment_variables, name)] == []


def test_the_ui_knows_each_tag_and_each_key_of_a_view(ui_source):
    state = mlflow_internals.lines_named_by(mlflow_internals.view_state("", "", {}, ["metric"]), "", "tag")
    [(kind_tag, kind)] = mlflow_internals.EXPERIMENT_KIND.items()
    names = [
        mlflow_internals.VIEW_TAG,
        kind_tag,
        kind,
        state["runsHiddenMode"],
        *keys(state | {"columnWidths": {}}),
    ]
    assert [name for name in names if name.encode() not in ui_source] == []


def test_the_ui_knows_each_page_and_query(ui_source):
    view = mlflow_internals.view_page("", "1", "view", charts=True)
    query = dict(parse_qsl(view.partition("?")[2]))
    names = [*query, query["workflowType"], query["compareRunsMode"], "/compare-runs", "/artifacts"]
    assert [name for name in names if name.encode() not in ui_source] == []
