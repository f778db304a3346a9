"""Making a SQLite store ready. Call these with the store's folder as the current one."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock

ARTIFACTS = "mlflow-artifacts"
# Names the folder that an experiment of ours last had its artifacts in.
HOME_TAG = "bitsweep.artifacts"


def create(database: Path) -> None:
    """Two creators at once collide, and a killed one leaves a file that never opens: so build it aside."""
    from mlflow import MlflowClient

    with FileLock(database.with_name(f".{database.name}.lock")):
        if database.exists() and database.stat().st_size:
            return
        draft = database.with_name(".mlflow-draft.db")
        for leftover in database.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        MlflowClient(f"sqlite:///{draft.name}").get_experiment("0")
        os.replace(draft, database)


def follow_move(database: Path) -> None:
    """MLflow stores artifacts' absolute paths and has no call to change them, but folders get renamed."""
    home = database.with_name(ARTIFACTS).as_uri()
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        moved = "SELECT experiment_id, value FROM experiment_tags WHERE key = ? AND value != ?"
        for experiment, former in connection.execute(moved, (HOME_TAG, home)).fetchall():
            for table, column in (
                ("experiments", "artifact_location"),
                ("runs", "artifact_uri"),
                ("experiment_tags", "value"),
            ):
                connection.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?",
                    (former, home, experiment),
                )
