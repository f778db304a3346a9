"""Writing runs straight into a SQLite store's tables, since MLflow's client spends most of its time on each row.

The rows are those that the client would write, which a test checks against it; only `show` does more.
Tables that have other columns than these are left to the client.
"""

from __future__ import annotations

import math
import sqlite3
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

# (key, value, timestamp, step)
Point = tuple[str, float, int, int]

_POINT = {"key", "value", "timestamp", "step", "is_nan", "run_uuid"}
_COLUMNS = {
    "runs": {
        *(
            "run_uuid",
            "name",
            "source_type",
            "source_name",
            "entry_point_name",
            "user_id",
            "status",
            "start_time",
        ),
        *("end_time", "source_version", "lifecycle_stage", "artifact_uri", "experiment_id", "deleted_time"),
    },
    "tags": {"key", "value", "run_uuid"},
    "params": {"key", "value", "run_uuid"},
    "metrics": _POINT,
    "latest_metrics": _POINT,
}
_NAME, _USER = "mlflow.runName", "mlflow.user"
_INTO = "(key, value, timestamp, step, is_nan, run_uuid) VALUES (?, ?, ?, ?, ?, ?)"
_KEEP_LATEST = f"""
    INSERT INTO latest_metrics {_INTO} ON CONFLICT (key, run_uuid) DO UPDATE
    SET value = excluded.value, timestamp = excluded.timestamp, step = excluded.step, is_nan = excluded.is_nan
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"""


def are_known(database: Path) -> bool:
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        return all(
            {row[1] for row in connection.execute(f"PRAGMA table_info({table})")} == columns
            for table, columns in _COLUMNS.items()
        )


def _now() -> int:
    return int(time.time() * 1000)


class Rows:
    """What is written stays in one transaction until `commit`."""

    def __init__(self, database: Path) -> None:
        self._connection = sqlite3.connect(database, timeout=20)

    def create_run(self, experiment: str, tags: Mapping[str, str]) -> tuple[str, int]:
        """Give the new run's id, and when it started."""
        run, started = uuid.uuid4().hex, _now()
        query = (
            "SELECT artifact_location FROM experiments WHERE experiment_id = ? AND lifecycle_stage = 'active'"
        )
        [(location,)] = self._connection.execute(query, (experiment,))
        self._connection.execute(
            "INSERT INTO runs (run_uuid, name, user_id, start_time, artifact_uri, experiment_id, status, source_type, "
            "source_name, entry_point_name, source_version, lifecycle_stage) "
            "VALUES (?, ?, ?, ?, ?, ?, 'RUNNING', 'UNKNOWN', '', '', '', 'active')",
            (
                run,
                tags[_NAME],
                tags.get(_USER, "unknown"),
                started,
                f"{location.rstrip('/')}/{run}/artifacts",
                experiment,
            ),
        )
        self.log(run, [], {}, tags)
        return run, started

    def log(
        self, run: str, points: Sequence[Point], params: Mapping[str, str], tags: Mapping[str, str]
    ) -> None:
        write = self._connection.executemany
        rows = [(key, _storable(y), when, step, math.isnan(y), run) for key, y, when, step in points]
        write(f"INSERT OR IGNORE INTO metrics {_INTO}", rows)
        # The compare page opens on the metric whose row comes first.
        order = {key: place for place, key in enumerate(dict.fromkeys(row[0] for row in rows))}
        write(
            _KEEP_LATEST,
            {row[0]: row for row in sorted(rows, key=lambda row: (order[row[0]], row[3]))}.values(),
        )
        write(
            "INSERT OR IGNORE INTO params (key, value, run_uuid) VALUES (?, ?, ?)",
            [(*p, run) for p in params.items()],
        )
        write(
            "INSERT OR REPLACE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)",
            [(*t, run) for t in tags.items()],
        )
        if _NAME in tags:
            self._connection.execute("UPDATE runs SET name = ? WHERE run_uuid = ?", (tags[_NAME], run))

    def show(self, run: str, key: str, step: int, value: float) -> None:
        """Make tables and searches use this point of a metric in place of its last. Its history stays as it is."""
        self._connection.execute(
            "UPDATE latest_metrics SET step = ?, value = ?, is_nan = ? WHERE key = ? AND run_uuid = ?",
            (step, _storable(value), math.isnan(value), key, run),
        )

    def end_run(self, run: str, status: str) -> None:
        self._connection.execute(
            "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", (status, _now(), run)
        )

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        """Drop what has not been committed."""
        self._connection.close()


def _storable(value: float) -> float:
    """SQL has no NaN and no infinity."""
    return 0.0 if math.isnan(value) else max(-sys.float_info.max, min(float(value), sys.float_info.max))
