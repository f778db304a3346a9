"""Rows that are written straight into a store are those that MLflow's client writes."""

import math
import sqlite3
from contextlib import closing

import pytest

from bitsweep.publish.tracking import rows_internals
from bitsweep.publish.tracking.writer import ThroughClient
from support.tracking import client

TABLES = ("runs", "tags", "params", "metrics", "latest_metrics")


@pytest.mark.slow
def test_both_ways_leave_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database = tmp_path / "mlflow.db"
    store = client(database)
    experiment = store.create_experiment("both", "file:///some%20where")
    assert rows_internals.are_known(database)

    def written(sink):
        run, _ = sink.create_run(
            experiment, {"mlflow.runName": "first", "mlflow.user": "me", "note": "it's; --"}
        )
        points = [("z", 1, 5, 9), ("z", 2.5, 5, 3), ("far", math.inf, 5, 0), ("none", math.nan, 5, 0)]
        for _ in range(2):
            sink.log(run, points, {"size": "1..4"}, {"note": "é"})
        sink.log(run, [("z", 7, 5, 4), ("far", -math.inf, 6, 0)], {}, {"mlflow.runName": "second"})
        sink.end_run(run, "KILLED")
        sink.commit()
        assert store.get_run(run).info.end_time
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("UPDATE runs SET start_time = 0, end_time = 0")
            rows = (
                connection.execute(f"SELECT * FROM {table} WHERE run_uuid = ?", (run,)) for table in TABLES
            )
            return [sorted(repr(row).replace(run, "ID") for row in table) for table in rows]

    with closing(rows_internals.Rows(database)) as rows:
        assert written(rows) == written(ThroughClient(store))
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("ALTER TABLE runs ADD COLUMN later TEXT")
    assert not rows_internals.are_known(database)
