"""The MLflow store that bitsweep 0.1.0 logged a sweep in."""

import gzip
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from bitsweep.driver import viewing
from bitsweep.publish.tracking import mlflow_internals, stores
from support import stored
from support.tracking import assert_whole, client


def runs(store):
    reader = client(store)
    stored_runs = reader.search_runs([experiment.experiment_id for experiment in reader.search_experiments()])
    return sorted((run.data.tags.get("bitsweep.series", ""), run.info.run_id) for run in stored_runs)


@pytest.mark.slow
def test_its_runs_keep_their_links_and_gain_what_this_release_logs(tmp_path):
    folder = shutil.copytree(stored.STORED, tmp_path / "sweep")
    store = tmp_path / "bitsweep-runs/mlflow.db"
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(gzip.decompress((folder / "mlflow.sql.gz").read_bytes()).decode())
    logged = stored.read("mlflow.json")
    stores.write_logged(folder, stores.local(store), stores.read_logged(folder))
    printed = viewing.links_text(viewing.select(folder, None), "http://server")
    views = client(store).get_experiment(logged["experiment"]).tags
    for name in re.findall(r"viewStateShareKey=([^&]+)", printed):
        assert mlflow_internals.VIEW_TAG + name in views

    assert "the runs are in" in stored.succeed("resume", folder, cwd=tmp_path)
    assert runs(store) == sorted([("", logged["parent"]), *logged["runs"].items()])
    assert_whole(store, folder)
