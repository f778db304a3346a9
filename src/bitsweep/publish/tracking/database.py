"""Making a SQLite store ready."""

from __future__ import annotations

import os
from pathlib import Path

from filelock import FileLock

from bitsweep.publish.tracking import mlflow_internals

ARTIFACTS = "mlflow-artifacts"
# Names the folder that an experiment of ours last had its artifacts in.
ARTIFACTS_TAG = "bitsweep.artifacts"


def create(database: Path) -> None:
    """Create the store unless it is there. Its folder must be the current one.

    It is built aside under a lock, since two creators collide and a killed one leaves a file that never opens.
    """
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
    """Point the store's runs at the artifacts beside it, in case its folder has been moved."""
    mlflow_internals.move_artifacts(database, ARTIFACTS_TAG, database.with_name(ARTIFACTS).as_uri())
