"""The MLflow store that bitsweep 0.1.0 logged a sweep in."""

import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest

from support import stored


def runs(store):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{store}")
    stored_runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    return sorted((run.data.tags.get("bitsweep.series", ""), run.info.run_id) for run in stored_runs)


@pytest.mark.slow
def test_its_runs_are_found_again_and_not_logged_twice(tmp_path):
    folder = shutil.copytree(stored.STORED, tmp_path / "sweep")
    store = tmp_path / "bitsweep-runs/mlflow.db"
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(gzip.decompress((folder / "mlflow.sql.gz").read_bytes()).decode())
    logged = stored.read("mlflow.json")

    assert "the runs are in" in stored.succeed("resume", folder, cwd=tmp_path)
    assert runs(store) == sorted([("", logged["parent"]), *logged["runs"].items()])
