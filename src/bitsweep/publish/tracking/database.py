"""Making a SQLite store ready."""

from __future__ import annotations

import filecmp
import itertools
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import mlflow_internals, schema_internals

ARTIFACTS = "mlflow-artifacts"
# Names the folder that an experiment of ours last had its artifacts in.
ARTIFACTS_TAG = "bitsweep.artifacts"


def _lock(database: Path) -> AbstractContextManager[object]:
    # Imported late, since cluster/mlflow-server.sh may run where only MLflow is installed.
    from filelock import FileLock

    return FileLock(database.with_name(f".{database.name}.lock"))


def create(database: Path) -> None:
    """Create the store unless it is there. Its folder must be the current one.

    It is built aside under a lock, since two creators collide and a killed one leaves a file that never opens.
    """
    from mlflow import MlflowClient

    with _lock(database):
        if database.exists() and database.stat().st_size:
            return
        draft = database.with_name(".mlflow-draft.db")
        for leftover in database.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        MlflowClient(f"sqlite:///{draft.name}").get_experiment("0")
        os.replace(draft, database)


def upgrade(database: Path, tell: Callable[[str], None]) -> None:
    """Back up and upgrade a store that an older MLflow made. `tell` hears when that begins and ends.

    MLflow's client would either refuse the store or migrate it in place, with no backup and not atomically.
    """
    # Most stores need no lock, which a read-only folder could not hold. One that is being upgraded is busy.
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database, timeout=0)) as store:
        if not _is_older(store, database):
            return
    with _lock(database), closing(sqlite3.connect(database, timeout=20)) as store:
        if not _is_older(store, database):
            return
        tell(f"{database} is from an older MLflow: backing it up and upgrading it.")
        # Until the connection closes, nobody can write what the copy would lack.
        store.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        backup = _upgrade_through_copy(store, database)
    tell(f"{database} is upgraded. The older MLflow can open only its backup, {backup.name}.")


def _is_older(store: sqlite3.Connection, database: Path) -> bool:
    has_table = store.execute(f"PRAGMA table_info({schema_internals.REVISION_TABLE})").fetchall()
    rows = store.execute(schema_internals.REVISION_QUERY).fetchall() if has_table else []
    age = schema_internals.age(rows[0][0] if rows else None)
    if age == "newer":
        raise UserError(f"{database} is from a newer MLflow than this one: `pip install --upgrade mlflow`")
    return age == "older"


def _upgrade_through_copy(store: sqlite3.Connection, database: Path) -> Path:
    """Migrate a copy, and write it back in one transaction, so that a kill leaves the old store or the new."""
    aside = database.with_name(f".{database.name}.upgrading")
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(mode=0o700)
    old, new = aside / "old.db", aside / "new.db"
    try:
        with closing(sqlite3.connect(old)) as copy:
            store.backup(copy)
        shutil.copyfile(old, new)
        schema_internals.migrate(new)
        shutil.copymode(database, old)
        backup = old.replace(_backup_name(database, old))
        with closing(sqlite3.connect(new)) as upgraded:
            upgraded.backup(store)
        return backup
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def _backup_name(database: Path, content: Path) -> Path:
    """Choose a name that overwrites no other backup. An upgrade that was killed may have left this very one."""
    names = (database.with_name(f"{database.name}.backup-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists() or filecmp.cmp(name, content, shallow=False))


def follow_move(database: Path) -> None:
    """Point the store's runs at the artifacts beside it, in case its folder has been moved."""
    mlflow_internals.move_artifacts(database, ARTIFACTS_TAG, database.with_name(ARTIFACTS).as_uri())
